import subprocess
import sys
from itertools import pairwise

import numpy as np
import soundfile

from earmark_trainer.data.outliers import AUDIO, SAMPLE_RATE, load_outliers, read_credits

LICENCES = {"CC0-1.0", "public domain", "CC-BY-3.0", "CC-BY-4.0"}
STARTER_WORDS = "baby chainsaw clock dog fire helicopter sneeze rain rooster waves"


def spans():
    return [(int(row["start"]), int(row["start"]) + int(row["length"])) for row in read_credits()]


def test_every_sound_may_ship_and_has_its_credit():
    for row in read_credits():
        assert row["licence"] in LICENCES
        assert row["steady"] in {"yes", "no"}
        assert all(row[column] for column in ("label", "package", "version", "path", "author"))


def test_the_table_marks_out_the_audio():
    audio, sample_rate = soundfile.read(AUDIO, dtype="float32")
    assert (sample_rate, audio.shape) == (SAMPLE_RATE, (spans()[-1][1],))
    for start, end in spans():
        assert end - start <= 4 * SAMPLE_RATE
        assert np.abs(audio[start:end]).max() > 0.2
    for (_, end), (start, _) in pairwise(spans()):
        middle = (end + start) // 2
        assert end < start
        assert np.abs(audio[middle - 80 : middle + 80]).max() < 0.1


def test_the_coding_leaves_no_band_limit():
    steady = np.concatenate([sound.samples for sound in load_outliers() if sound.steady])
    frames = steady[: len(steady) // 160 * 160].reshape(-1, 160) * np.hanning(160)
    power = (np.abs(np.fft.rfft(frames)) ** 2).mean(axis=0)  # bins of 100 Hz
    assert power[70:75].mean() > power[55:60].mean() / 4


def test_a_label_holds_a_starter_class_only_as_a_whole_word():
    for label in {row["label"] for row in read_credits()}:
        assert all(word in label.split() for word in STARTER_WORDS.split() if word in label)


def test_sounds_come_at_the_rate_asked_for():
    for sound, row in zip(load_outliers(8000), read_credits(), strict=True):
        assert (sound.label, sound.steady) == (row["label"], row["steady"] == "yes")
        assert len(sound.samples) == int(row["length"]) // 2
        assert sound.samples.dtype == np.float32
        assert np.abs(sound.samples).max() == 1
        assert not sound.samples.flags.writeable


def test_loading_needs_no_pytorch():
    code = "import sys, earmark_trainer.data.outliers; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0

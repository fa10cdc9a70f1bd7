"""The audio that every contender gets."""

import itertools
import os
import subprocess
from pathlib import Path

import numpy as np
import soundfile

CLIPS = 16
FOLDER_FILES = 1000
RATE = 44_100
FORMATS = {"wav": [], "flac": [], "mp3": [], "m4a": [], "webm": ["-c:a", "libopus"]}


class Audio:
    """Real 5 s clips in each format, an hour of them as one WAV, and a folder of them."""

    def __init__(self, recordings: Path, target: Path) -> None:
        self.hour, self.folder = target / "hour.wav", target / "folder"
        self.clips = {
            kind: [target / f"{index}.{kind}" for index in range(CLIPS)] for kind in FORMATS
        }
        clips = without_silence(recordings)
        for index, samples in enumerate(clips):
            wav = self.clips["wav"][index]
            soundfile.write(wav, samples, RATE)
            for kind, options in list(FORMATS.items())[1:]:
                encode = ["ffmpeg", "-v", "error", "-i", str(wav), *options]
                subprocess.run([*encode, self.clips[kind][index]], check=True)
        with soundfile.SoundFile(self.hour, "w", RATE, 1) as hour:
            for samples in itertools.islice(itertools.cycle(clips), 3600 // 5):
                hour.write(samples)
        self.folder.mkdir()
        for index in range(FOLDER_FILES):
            os.link(self.clips["wav"][index % CLIPS], self.folder / f"{index:04}.wav")


def without_silence(recordings: Path) -> list[np.ndarray]:
    """Earmark would skip silent frames, and the peers would not."""
    paths = sorted(recordings.rglob("*.ogg"))
    np.random.default_rng(0).shuffle(paths)
    clips = (soundfile.read(path, 5 * RATE, fill_value=0)[0].clip(-1, 1) for path in paths)
    heard = (clip for clip in clips if np.abs(clip).reshape(10, -1).max(axis=1).min() > 1e-3)
    return list(itertools.islice(heard, CLIPS))

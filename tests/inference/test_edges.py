"""Events begin and end with their sound, whatever the frames."""

import io
import tracemalloc
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest
import soundfile

from earmark import Model
from earmark.audio.info import AudioInfo
from earmark.audio.skips import Skips
from earmark.inference.options import Options
from earmark.inference.pipeline import Pipeline
from earmark.model.bundle import Bundle
from earmark.model.layers import Dense, GlobalPool
from earmark.model.manifest import Manifest
from earmark.model.network import Network
from earmark.runtime.scoring import Runner, Scores

RATE, FRAME, HERTZ = 8000, 16_000, 1000
LAYERS = GlobalPool(), Dense(width=1)
NETWORK = Network(architecture="ear", sample_rate=RATE, frame_samples=FRAME, layers=LAYERS)
BUNDLE = Bundle(Manifest(network=NETWORK, labels=("beep",), activation="sigmoid"), {})


class Ear(Runner):
    """Hears a tone of HERTZ anywhere in a frame."""

    device, workers = "cpu", 1

    def score(self, spans):
        frames = np.stack([span.samples[at : at + FRAME] for span in spans for at in span.starts])
        tone = np.abs(np.fft.rfft(frames)[:, [2 * HERTZ]])
        return Scores(np.where(tone > 10, np.float32(4), np.float32(-4)), np.float32(tone))


MODEL = Model(BUNDLE, Ear())


def recording(seconds, *beeps, noise=0.01, level=0.1):
    samples = np.random.default_rng(0).normal(0, noise, round(seconds * RATE))
    for start, end in beeps:
        at = np.arange(round(start * RATE), round(end * RATE))
        samples[at] += level * np.sin(2 * np.pi * HERTZ * at / RATE)
    return samples.astype(np.float32)


def spans(events):
    return [pytest.approx((event.start, event.end), abs=0.04) for event in events]


@pytest.mark.parametrize("noise", [0, 0.001, 0.05])
@pytest.mark.parametrize(
    "beeps",
    [[(5.3, 5.6)], [(0.2, 0.9)], [(6.4, 12)], [(3.1, 3.4), (5.2, 5.5)], [(4.5, 70.25)]],
)
def test_events_have_the_edges_of_their_sounds(beeps, noise):
    samples = recording(max(12, beeps[-1][1] // 70 * 80), *beeps, noise=noise)
    assert spans(MODEL.classify(samples, RATE).events) == beeps


def test_a_short_pause_is_part_of_a_sound_and_merge_gap_joins_longer_ones():
    samples = recording(12, (3, 3.3), (3.9, 4.2), (6, 6.3))
    assert spans(MODEL.classify(samples, RATE).events) == [(3, 4.2), (6, 6.3)]
    assert spans(MODEL.classify(samples, RATE, merge_gap=2).events) == [(3, 6.3)]
    assert spans(MODEL.classify(samples, RATE, min_duration=1).events) == [(3, 4.2)]


def test_an_event_has_its_level_and_its_height_above_the_background():
    (event,) = MODEL.classify(recording(12, (6, 7), noise=0.005, level=0.5), RATE).events
    assert event.peak_dbfs == pytest.approx(20 * np.log10(0.5), abs=0.5)
    assert event.snr_db == pytest.approx(10 * np.log10(0.125 / 0.005**2), abs=1.5)


def test_a_sound_that_never_stands_out_keeps_its_frames():
    (event,) = MODEL.classify(recording(9.5, (0, 9.5)), RATE).events
    assert (event.start, event.end, event.snr_db) == (0, 9.5, pytest.approx(0, abs=1))


def test_a_stream_tells_of_an_onset_within_a_frame_and_equals_an_upload():
    samples, onsets, events = recording(100, (5.3, 65), (70, 70.4)), [], []
    with MODEL.stream(RATE, onsets=True) as stream:
        for number, block in enumerate(samples.reshape(-1, RATE // 10), 1):
            update = stream.push(block)
            onsets += [(number / 10, onset.start) for onset in update.onsets]
            events += update.events
        events += stream.finish().events
    assert onsets == [pytest.approx(pair, abs=0.04) for pair in [(6, 5.3), (71, 70)]]
    assert events == MODEL.classify(samples, RATE).events


@pytest.mark.parametrize("size", [97, 1000, 12_345, 200_000])
def test_sounds_after_long_quiet_keep_their_edges_however_the_audio_is_cut(size):
    samples = recording(90.01, *(beeps := [(31.3, 31.7), (40, 41.5), (88.6, 90.01)]))
    stream = MODEL.stream(RATE)
    updates = [stream.push(samples[at : at + size]) for at in range(0, len(samples), size)]
    events = [event for update in [*updates, stream.finish()] for event in update.events]
    assert spans(events) == beeps
    assert events == MODEL.classify(samples, RATE).events


@pytest.mark.parametrize("beeps", [[], [(0, 60)]])
def test_memory_is_flat_through_quiet_or_an_event_of_any_length(beeps):
    minute = recording(60, *beeps)
    with MODEL.stream(RATE, frames=False) as stream:
        stream.push(minute)
        tracemalloc.start()
        try:
            sizes = [stream.push(minute) and tracemalloc.get_traced_memory()[0] for _ in range(12)]
        finally:
            tracemalloc.stop()
    assert max(sizes[6:]) < max(sizes[:6]) + 50_000


def test_no_event_spans_a_skip_and_the_clock_counts_it():
    info = AudioInfo(0, RATE, 1, started_at=datetime(2026, 5, 1), skips=Skips.of([(3.5, 600)]))
    pipeline = Pipeline(BUNDLE, Ear(), Options(), info=info)
    updates = [pipeline.push(recording(3.5, (3, 3.5)), RATE), pipeline.skip(info)]
    updates += [pipeline.push(recording(3, (0, 0.5)), RATE), pipeline.finish()]
    before, after = (event for update in updates for event in update.events)
    assert spans([before, after]) == [(3, 3.5), (3.5, 4)]
    assert (after.start_time - before.end_time).total_seconds() == pytest.approx(600)


def test_a_name_gives_the_start_time_and_timezone_its_zone():
    soundfile.write(file := io.BytesIO(), recording(4, (2, 3)), RATE, format="WAV")
    file.name = "SITE_20260501_053000.wav"
    assert MODEL.classify(file).audio.start_time == datetime(2026, 5, 1, 5, 30)
    (event,) = MODEL.classify(file, timezone="Europe/Berlin").events
    expected = datetime(2026, 5, 1, 5, 30, 2, tzinfo=ZoneInfo("Europe/Berlin"))
    assert abs((event.start_time - expected).total_seconds()) < 0.04

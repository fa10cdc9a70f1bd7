"""What is reported of a source's audio."""

import threading
import time

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from earmark import Model
from earmark.audio.limits import AudioLimits
from earmark.formats.documents import describe
from earmark.inference.options import Options
from earmark.live.clock import Clock
from earmark.live.models import Version, local_versions
from earmark.live.monitor import Monitor
from earmark.live.reader import Block
from earmark.live.saving import ClipFolder
from earmark.live.sounds import Sounds
from earmark.live.sources import Source
from earmark.model.manifest import Ontology
from earmark.settings import Settings
from tests.live.audio import RATE, bursts
from tests.support import scorers

FAMILY = scorers.toy(("Dog", "Bark"), activation="sigmoid", ontology=Ontology(children=((1,), ())))


def a_clock():
    (clock := Clock(0, None, None)).add(0, 1, time.monotonic())
    return clock


@settings(max_examples=150)
@given(
    rows=st.lists(
        st.none() | st.tuples(*[st.sampled_from([0.1, 0.45, 0.9])] * 2), min_size=1, max_size=30
    ),
    merge_gap=st.sampled_from([0, 0.5, 2]),
    min_duration=st.sampled_from([0, 2]),
)
def test_every_onset_ends_soon_after_its_events(rows, merge_gap, min_duration):
    options = {"merge_gap": merge_gap, "min_duration": min_duration}
    model, samples = (
        Model(FAMILY, scorers.Echo(FAMILY)),
        scorers.saying(rows + [None] * 5, "sigmoid"),
    )
    stream = model.stream(scorers.RATE, onsets=True, top_k=0, **options)
    sounds = Sounds(Version(model.id, FAMILY.manifest, None), Options(**options), a_clock(), 0)
    going_on = {}
    for block in samples.reshape(-1, scorers.RATE):
        for report in sounds.add(describe(stream.push(block))):
            if report["type"] == "onset":
                assert going_on.setdefault(report["label"], report["id"]) == report["id"]
            assert going_on[report["label"]] == report["id"]
            if report["type"] == "end":
                del going_on[report["label"]]
    assert not going_on  # though the stream is still open
    assert not stream.finish().events


def test_a_source_that_falls_behind_skips_ahead_and_keeps_its_times(home):
    reports, clock = [], a_clock()
    with local_versions(None, Settings()) as latest:
        shared = Options(), AudioLimits(), None, reports.append, threading.Event()
        monitor = Monitor(Source("door", "-"), latest, *shared)
        monitor.reader.start = lambda: None
        for second, samples in enumerate(bursts(30, (2, 9), (25, 26)).reshape(-1, RATE)):
            due = time.monotonic() - (24 - second) if 4 <= second < 20 else np.inf
            monitor.reader.queue.put(Block(second, samples, RATE, clock, due))
        monitor.reader.queue.put(None)
        monitor.run()
    told = [
        (each["type"], round(each.get("seconds") or each["start"]))
        for each in reports
        if each["type"] not in ("status", "event")
    ]
    assert told == [("onset", 2), ("end", 2), ("skipped", 16), ("onset", 25), ("end", 25)]


def test_only_the_oldest_saved_clips_make_room(tmp_path):
    def save(folder, minute):
        event = {"source": "door", "id": "0123abcd", "label": "../=x", "probability": 1}
        times = {"start": 0, "end": 1, "start_time": f"2026-05-01T05:{minute}:00Z"}
        return folder.save(event | times, np.zeros(RATE, np.int16), RATE, 0)

    (mine := tmp_path / "door" / "2026-05-01" / "0.wav").parent.mkdir(parents=True)
    mine.write_bytes(bytes(100_000))
    for minutes in ((10, 11), (12, 13, 14)):  # two runs
        folder = ClipFolder(tmp_path, 50_000, 3, None)
        paths = [save(folder, minute) for minute in minutes]
    kept = [str(mine), *paths, *(f"{path}.csv" for path in paths)]
    assert sorted(map(str, tmp_path.glob("*/*/*"))) == sorted(kept)

    warnings = []
    (tmp_path / "blocked").mkdir()
    (tmp_path / "blocked" / "door").touch()
    assert save(ClipFolder(tmp_path / "blocked", 50_000, 3, warnings.append), 15) is None
    assert "Not a directory" in warnings[0]

import csv
import io
import tracemalloc

import numpy as np
import orjson
import pytest

from benchmarks.bundles import noise
from earmark.formats import spools
from earmark.formats.exports import MEDIA_TYPES, Writer
from earmark.inference.options import Options
from tests.support.scorers import RATE, Echo, export, respond, results, saying, toy

DOG = saying([(0.1, 0.8, 0.1), None])
LEVELS = {"peak_dbfs": 14, "snr_db": 0}


def test_json_is_the_contract():
    probabilities = {"dog": 0.8, "cat": 0.1}
    assert respond(toy(), DOG, top_k=2) == {
        "model": {"name": "toy", "version": 1},
        "audio": {"duration": 2.0, "sample_rate": RATE, "channels": 1, "complete": True},
        "label": "dog",
        "probabilities": probabilities,
        "unknown": None,
        "frames": [
            {"start": 0, "end": 1, "label": "dog", "probabilities": probabilities, "unknown": None},
            {"start": 1, "end": 2, "label": None, "probabilities": {}, "unknown": None},
        ],
        "events": [{"start": 0, "end": 1, "label": "dog", "probability": 0.8} | LEVELS],
        "warnings": [],
    }


def test_ndjson_holds_the_same():
    lines = [orjson.loads(line) for line in export("ndjson", toy(), DOG).splitlines()]
    assert [line.pop("type") for line in lines] == ["frame", "frame", "event", "summary"]
    assert {**lines[3], "frames": lines[:2], "events": lines[2:3]} == respond(toy(), DOG)


def test_tables():
    assert export("audacity", toy(), DOG) == "0.000000\t1.000000\tdog\n"
    assert export("csv", toy(), DOG, start_time="2026-05-01T05:30Z").splitlines() == [
        "start,end,label,probability,start_time,end_time,peak_dbfs,snr_db",
        "0.000000,1.000000,dog,0.800000,"
        "2026-05-01T05:30:00.000+00:00,2026-05-01T05:30:01.000+00:00,14.0,0.0",
    ]
    (row,) = csv.DictReader(io.StringIO(export("raven", toy(), DOG)), delimiter="\t")
    assert list(row.items())[:8] == [
        ("Selection", "1"),
        ("View", "Spectrogram 1"),
        ("Channel", "1"),
        ("Begin Time (s)", "0.000000"),
        ("End Time (s)", "1.000000"),
        ("Low Freq (Hz)", "0.0"),
        ("High Freq (Hz)", "500.0"),
        ("Annotation", "dog"),
    ]


@pytest.mark.parametrize("format", ["csv", "raven", "audacity"])
@pytest.mark.parametrize(
    ("label", "cell"),
    [
        ("=1+1", "'=1+1"),
        (" @SUM(A1)", "' @SUM(A1)"),
        ('"-1"', '\'"-1"'),
        ("a\t=1\r\n+2", "a =1  +2"),
        ('Grünspecht, "laughing"', 'Grünspecht, "laughing"'),
    ],
)
def test_a_label_stays_one_cell_of_text(format, label, cell):
    text = export(format, toy(("cat", label, "rain")), DOG)
    *_, row = csv.reader(io.StringIO(text), delimiter="," if format == "csv" else "\t")
    assert cell in row


@pytest.mark.parametrize("top_k", [0, 1, 10, 999])
def test_many_classes_are_listed_most_probable_first(top_k):
    samples = noise(RATE)
    (frame,) = respond(toy(tuple(map(str, range(521)))), samples, top_k=top_k)["frames"]
    expected = np.argsort(-samples[:521])[: top_k or None]
    assert [samples[int(label)] for label in frame["probabilities"]] == pytest.approx(
        samples[expected].tolist(), abs=1e-6
    )


def shrink_spools(monkeypatch, chunk_bytes, chunk_events):
    monkeypatch.setattr(spools, "CHUNK_BYTES", chunk_bytes)
    monkeypatch.setattr("earmark.formats.export.CHUNK_BYTES", chunk_bytes)
    monkeypatch.setattr(spools, "CHUNK_EVENTS", chunk_events)


@pytest.mark.parametrize("format", MEDIA_TYPES)
def test_spooling_changes_nothing(format, monkeypatch):
    bundle, samples = toy(activation="sigmoid"), 30 * noise(100 * RATE)
    in_memory = export(format, bundle, samples)
    shrink_spools(monkeypatch, 100, 7)
    assert export(format, bundle, samples) == in_memory
    assert in_memory.count("dog") > 7


@pytest.mark.parametrize("format", ["json", "ndjson", "raven"])
def test_memory_stays_flat(format, monkeypatch):
    shrink_spools(monkeypatch, 20_000, 100)
    bundle, options = toy(tuple(map(str, range(30))), activation="sigmoid"), Options(top_k=0)
    block = noise(10 * RATE)

    def peak_bytes(blocks):
        scorer = Echo(bundle)
        tracemalloc.start()
        with Writer(format, options) as writer:
            for item in results(bundle, scorer, [block] * blocks, options):
                writer.write(item)
                scorer.submissions.clear()
            sum(map(len, writer.rest()))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    assert peak_bytes(100) < 1.5 * peak_bytes(10)

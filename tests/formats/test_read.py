import base64
import json
import random
import re

import pytest

from earmark.errors import InvalidDataset
from earmark.formats import finder, tables
from earmark.formats.exports import EXPORTS
from earmark.formats.read import read_labels
from earmark.inference.options import Options
from earmark_trainer.data.layouts.read import read_dataset
from tests.support.datasets import touch
from tests.support.tables import EVENTS, RAVEN, SAMPLES, flat, regions, task, write_recordings


def read(path, text=None):
    """Each recording's events, or else its labels."""
    if text is not None:
        path.parent.mkdir(exist_ok=True)
        path.write_text(text if isinstance(text, str) else json.dumps(text))
    _, recordings = read_labels(path)
    return {
        recording.name: [each for row in rows for each in row.labels or ()]
        or [event[:3] for row in rows for event in row.events or ()]
        for recording, rows in recordings.items()
    }


@pytest.mark.parametrize("name", SAMPLES)
def test_every_tools_table_gives_the_same_events(tmp_path, name):
    assert read(write_recordings(tmp_path) / name, SAMPLES[name]) == EVENTS
    entries = read_dataset(tmp_path).entries
    assert {entry.path.name: [*entry.annotations] for entry in entries} == EVENTS


def written(format, recordings):
    export, output = EXPORTS[format](Options()), b""
    for file, events in recordings.items():
        named = {"file": file}
        clock = {"start_time": "2026-05-01T05:30:00.000", "end_time": "2026-05-01T05:30:05.000"}
        documents = [
            {"start": start, "end": end, "label": label, "probability": 0.9, **clock, **named}
            for start, end, label in events
        ]
        audio = {"duration": 15.0, "sample_rate": 8000}
        output += export.add("event", documents)
        summary = {**named, "audio": audio, "probabilities": {}, "warnings": []}
        output += export.add("summary", [summary]) + b"".join(export.rest())
    return output.decode()


@pytest.mark.parametrize("format", EXPORTS)
def test_what_is_written_is_read_back(tmp_path, format):
    events = {"-a.wav": [(0.5, 2, "=dog"), (3, 4, "Chicken, rooster")], "b.wav": [(1, 2, "owl")]}
    touch(tmp_path / "field", *events, "quiet.wav")
    suffix = {"raven": "Table.1.selections.txt", "audacity": "labels.txt"}.get(format, format)
    if format != "audacity":
        text = written(format, {f"field/{file}": each for file, each in events.items()})
        assert read(tmp_path / f"elsewhere/all.{suffix}", text) == events
        (tmp_path / f"elsewhere/all.{suffix}").unlink()
    events["quiet.wav"] = []
    for file, each in events.items():
        (tmp_path / f"field/{file}.{suffix}").write_text(written(format, {file: each}))
    assert {e.path.name: [*e.annotations] for e in read_dataset(tmp_path).entries} == events


@pytest.mark.parametrize(("format", "separator"), [("csv", ","), ("raven", "\t")])
def test_levels_are_the_last_columns(format, separator):
    export = EXPORTS[format](Options())
    event = {"start": 0, "end": 1, "label": "dog", "probability": 0.9}
    export.add("event", [event | {"peak_dbfs": -12.34, "snr_db": None}, event | {"snr_db": 0}])
    export.add("summary", [{"file": "a.wav", "audio": {"duration": 1, "sample_rate": 8000}}])
    header, *rows = [row.split(separator) for row in b"".join(export.rest()).decode().splitlines()]
    assert [tables.simplify(name) for name in header[-2:]] == ["peakdbfs", "snrdb"]
    assert [row[len(header) - 2 :] for row in rows] == [["-12.3", ""], ["", "0.0"]]


@pytest.mark.parametrize(
    ("name", "text", "events"),
    [
        ("results.txt", "0\t3\tStrix aluco, Tawny Owl\t0.9", [(0, 3, "Tawny Owl")]),
        ("results.txt", "0\t3\tStrix aluco_Tawny Owl\t0.9", [(0, 3, "Tawny Owl")]),
        ("results.txt", "", []),
        ("results.csv", "Start (s),End (s),Scientific name,Common name,Confidence,File\n", []),
        ("selection.table.txt", RAVEN + "Common Name\n1\tS\t1\t0\t3\tnocall", []),
    ],
)
def test_birdnet_results_of_one_recording(tmp_path, name, text, events):
    touch(tmp_path, "2026.05.01.wav", "2026.wav")
    (tmp_path / f"2026.05.01.BirdNET.{name}").write_text(text)
    (tmp_path / "2026.txt").write_text("1\t2\twren")
    entries = {each.path.name: [*each.annotations] for each in read_dataset(tmp_path).entries}
    assert entries["2026.05.01.wav"] == events


def selections(columns, *rows):
    return RAVEN + columns + "".join("\n1\tS\t1\t" + "\t".join(map(str, row)) for row in rows)


@pytest.mark.parametrize(
    ("rows", "events"),
    [
        ([(1, 2, "a.wav"), (26, 27, "c.wav")], {"a.wav": [(1, 2)], "c.wav": [(1, 2)]}),
        ([(26, 27, "c.wav")], {"c.wav": [(1, 2)]}),
        ([(1, 2, "b.wav"), (11, 12, "c.wav")], {"b.wav": [(1, 2)], "c.wav": [(1, 2)]}),
        ([(6, 7, "a.wav"), (16, 17, "b.wav")], {"a.wav": [(6, 7)], "b.wav": [(1, 2)]}),
        ([(1, 2, "c.wav"), (16, 17, "a.wav")], {"c.wav": [(1, 2)], "a.wav": [(11, 12)]}),
    ],
)
def test_raven_counts_time_through_files_with_and_without_selections(tmp_path, rows, events):
    write_recordings(tmp_path, {"a.wav": 15, "b.wav": 10, "c.wav": 5})
    text = selections("Begin File\tSpecies", *((*row, "owl") for row in rows))
    found = read(tmp_path / "all.txt", text)
    assert {name: [event[:2] for event in each] for name, each in found.items()} == events


@pytest.mark.parametrize(
    ("start", "file", "message"),
    [
        (20, "b.wav", "may count from the start of each file, or run on"),
        (99, "b.wav", "fit its recordings neither"),
        (20, "gone.wav", r"needs the length of .*gone\.wav\. No such file"),
    ],
)
def test_raven_times_that_cannot_be_placed(tmp_path, start, file, message):
    write_recordings(tmp_path, {"a.wav": 15, "b.wav": 30})
    rows = (1, 2, "a.wav", "owl"), (start, start + 1, file, "owl")
    with pytest.raises(InvalidDataset, match=message):
        read(tmp_path / "all.txt", selections("Begin File\tSpecies", *rows))


def test_a_raven_selection_may_cross_into_the_next_file(tmp_path):
    text = selections(
        "Begin File\tEnd File\tFile Offset (s)\tSpecies", (14, 17, *EVENTS, 14, "owl")
    )
    found = read(write_recordings(tmp_path) / "all.txt", text)
    assert found == {"a.wav": [(14, 17, "owl")], "b.wav": [(0, 2, "owl")]}


def test_a_raven_table_that_was_corrected_in_a_spreadsheet(tmp_path):
    table = touch(tmp_path, "b.wav") / "b.wav.Table.1.selections.txt"
    columns, first = "Annotation\tBegin Path\tFile Offset (s)", (16, 17, "owl", "b.wav", 1)
    added = read(table, selections(columns, first, (20, 21, "wren")))
    assert added == {"b.wav": [(1, 2, "owl"), (5, 6, "wren")]}
    with pytest.raises(InvalidDataset, match=r"line 3: it starts 3 s into b\.wav .* but 5 s"):
        read(table, selections(columns, first, (20, 21, "wren", "b.wav", 3)))


def test_a_copy_beside_the_table_wins_over_the_path_in_it(tmp_path):
    touch(tmp_path, "old/a.wav", "old/b.wav", "new/a.wav", "new/other/b.wav")
    rows = ((1, 2, tmp_path / f"old/{name}", 1, "owl") for name in EVENTS)
    table = tmp_path / "new/all.txt"
    table.write_text(selections("Begin Path\tFile Offset (s)\tSpecies", *rows))
    assert [*read_labels(table)[1]] == [tmp_path / "new/a.wav", tmp_path / "old/b.wav"]


def test_a_missing_recording_is_not_replaced_by_its_namesake(tmp_path):
    table = touch(tmp_path, "north/a.wav") / "mine.csv"
    table.write_text("file,label\nnorth/a.wav,dog\nsouth/a.wav,cat")
    assert [*read_labels(table)[1]] == [tmp_path / "north/a.wav", tmp_path / "south/a.wav"]


def test_looking_for_namesakes_takes_work_in_step_with_their_number(tmp_path, monkeypatch):
    names = [f"site{index}/a.wav" for index in range(300)]
    table = touch(tmp_path / "audio", *names).parent / "mine.csv"
    table.write_text("file,label\n" + "".join(f"D:/old/{name},dog\n" for name in names))
    compared, fold_case = [], finder.fold_case
    monkeypatch.setattr(finder, "fold_case", lambda name: compared.append(name) or fold_case(name))
    assert [*read_labels(table)[1]] == [tmp_path / "audio" / name for name in names]
    assert len(compared) < 20 * len(names)


@pytest.mark.parametrize(
    "address",
    [
        "/data/upload/12/0a1b2c3d-dawn_1.wav",
        "http://localhost:8080/data/local-files/?d=farm/dawn%20%281%29.wav",
        "https://bucket.example.com/farm/dawn%20(1).wav?X-Amz-Expires=60",
        "s3://bucket/farm/dawn (1).wav",
        "/tasks/1/presign/?fileuri=" + base64.urlsafe_b64encode(b"gs://b/dawn (1).wav").decode(),
    ],
)
def test_label_studio_addresses(tmp_path, address):
    table = touch(tmp_path, "audio/dawn (1).wav") / "project.json"
    assert read(table, [task(address, regions("b.wav"))]) == {"dawn (1).wav": EVENTS["b.wav"]}


def test_label_studio_counts_only_finished_annotations(tmp_path):
    a, b = map(regions, EVENTS)
    quality = {"from_name": "quality", "value": {"start": 1, "end": 4, "choices": ["faint"]}}
    tasks = [
        task("a.wav", b, {"values": a, "ground_truth": True}),
        task("b.wav", {"values": a, "was_cancelled": True}, b),
        task("quiet.wav", []),
        task("skipped.wav", {"values": [], "was_cancelled": True}),
        task("predicted.wav") | {"predictions": task("", a)["annotations"]},
    ]
    tasks[1]["annotations"][1]["result"] += [quality, {"type": "relation"}]
    assert read(tmp_path / "project.json", tasks) == EVENTS | {"quiet.wav": []}
    stored = {"result": tasks[1]["annotations"][1]["result"], "task": {"data": {"audio": "b.wav"}}}
    assert read(tmp_path / "7.json", stored) == {"b.wav": EVENTS["b.wav"]}
    with pytest.raises(InvalidDataset, match=r"a\.wav has two annotations that differ"):
        read(tmp_path / "project.json", [task("a.wav", a, b)])


def test_label_studio_choices_label_whole_recordings(tmp_path):
    expected = {"a.wav": ["dog"], "b.wav": ["dog", "Bee, wasp"]}
    both = {"choices": expected["b.wav"]}
    tasks = [task("a.wav", [{"taxonomy": [["animal", "dog"]]}]), task("b.wav", [both])]
    assert read(tmp_path / "project.json", tasks) == expected
    records = [
        {"id": 1, "annotator": 1, "annotation_id": number, "audio": file, "kind": kind}
        for number, file, kind in [(1, "a.wav", "dog"), (2, "b.wav", both), (None, "c.wav", "")]
    ]
    assert read(tmp_path / "min.json", records) == expected
    assert read(tmp_path / "project.csv", flat(records)) == expected
    with pytest.raises(InvalidDataset, match="may be those of 'kind' or of 'site'"):
        read(tmp_path / "project.csv", flat([each | {"site": "north"} for each in records]))


def test_a_table_over_the_limit_is_refused_unread(tmp_path):
    with (table := tmp_path / "huge.csv").open("wb") as file:
        file.truncate(tables.MAX_BYTES + 1)
    with pytest.raises(InvalidDataset, match="over the limit for one table, 200 MB"):
        read_dataset(table)


FUZZED = SAMPLES | {
    "a.txt": "1.5\t2\towl\n\\\t100\t900\n3\t3\twren\n",
    "metadata.csv": "file_name,labels,fold,split,source\na.wav,\"['dog', 'cat']\",1,train,x\n",
    "metadata.jsonl": '{"file_names": ["a.wav"], "label": "dog", "audio": {"path": "b.wav"}}\n',
    "results.ndjson": written("ndjson", EVENTS),
}
ODD = [
    *('"', "\\", "\0", "\n", "\t", ",", ";", "..", "/", "\udcff", "", "-1", "1e99", "9" * 5000),
    *("null", "NaN", "true", "[]", "{}", "[[]]", "[{}]", '"\\ud800"', '"\\u0000"', "[" * 5000),
]


def mutated(text, rng):
    """Words, strings and marks are replaced, so that much of what comes out still parses."""
    tokens = re.findall(r'"[^"]*"|\[[^][]*]|[\w.]+|.', text, re.DOTALL)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(tokens))
        tokens[at] = rng.choice([rng.choice(ODD), rng.choice(tokens), tokens[at] * 50])
    return "".join(tokens).encode(errors="surrogateescape")


@pytest.mark.parametrize("name", FUZZED)
def test_a_damaged_table_gives_a_dataset_or_a_clear_error(tmp_path, name):
    rng, outcomes = random.Random(name), set()
    write_recordings(tmp_path)
    for _ in range(60):
        (tmp_path / name).write_bytes(mutated(FUZZED[name], rng))
        try:
            entries = read_dataset(tmp_path).entries
        except InvalidDataset as error:
            outcomes.add(str(error))
        else:
            outcomes.add("read")
            events = [event for entry in entries for event in entry.annotations or ()]
            assert all(0 <= start <= end < float("inf") and label for start, end, label in events)
    assert "read" in outcomes
    assert len(outcomes) > 1

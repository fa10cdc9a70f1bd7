from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from earmark.batch.clips import class_folders
from earmark.batch.detections import Detection, choose
from earmark.registry.s3 import open_bucket
from earmark_trainer.data.layouts.read import read_dataset
from tests.support.archives import events_table, record, report, run, tone_model


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(("subtype", "peak"), [("PCM_16", 1), ("PCM_24", 1), ("FLOAT", 3)])
def test_clips_hold_the_recordings_own_samples(subtype, peak):
    rate = 44_100
    soundfile.write(
        "a.wav", np.random.default_rng(0).uniform(-peak, peak, 20 * rate), rate, subtype
    )
    spans = [(0.25, 1), (5, 13), (6, 7), (19, 20)]
    table = events_table(*(("a.wav", *span, "dog", 0.5) for span in spans))
    whole = soundfile.read("a.wav")[0]
    made = report("clips", table, "--output", "out", "--context", 0.5)
    for (start, end), each in zip(spans, made, strict=True):
        samples, clip_rate = soundfile.read(each["clip"])
        assert (clip_rate, soundfile.info(each["clip"]).subtype) == (rate, subtype)
        first, last = round(max(start - 0.5, 0) * rate), round((end + 0.5) * rate)
        assert np.array_equal(samples, whole[first:last])


@pytest.mark.parametrize("format", ["json", "ndjson", "csv", "raven"])
def test_an_output_folder_gives_class_folders_that_keep_their_sources(format):
    record("in/north/x.wav", 8, (1, 2, "a"), (5, 6, "b"))
    record("in/south/x.wav", 8, (1, 2, "a"))
    record("in/south/quiet.wav", 2)
    run("classify", "in", *tone_model(), "--format", format, "--output", "results")
    assert not run("clips", "results", "--output", "out").stderr
    entries = read_dataset(Path("out")).entries
    found = sorted((each.source, *each.labels) for each in entries)
    assert found == [("north_x", "a"), ("north_x", "b"), ("south_x", "a")]


def test_a_full_path_wins_over_a_namesake_and_a_moved_recording_is_found():
    meant = record("south/x.wav", 3).absolute()
    record("here/x.wav", 3)
    table = events_table((meant, 1, 2, "dog", 0.5), name="here/events.csv")
    assert report("clips", table, "--output", "out")[0]["file"] == str(meant)
    meant.unlink()
    assert report("clips", table, "--output", "out")[0]["file"].endswith("here/x.wav")


def test_missing_and_shortened_recordings_are_listed_and_the_rest_is_kept():
    record("a.wav", 3), record("b.wav", 3)
    rows = [(name, start, start + 1, "dog", 0.5) for name, start in [("a.wav", 1), ("b.wav", 9)]]
    table = events_table(*rows, ("gone.wav", 0, 1, "dog", 0.5))
    errors = run("clips", table, "--output", "out", status=1).stderr
    assert "gone.wav: No such file" in errors
    assert "b.wav: It ends at 3 s" in errors
    (clip,) = Path("out/dog").iterdir()
    clip.write_text("edited")
    run("clips", table, "--output", "out", status=1)
    assert clip.read_text() == "edited"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["no.csv"], "No such file"),
        (["a.wav"], "holds no events"),
        (["events.csv", "--label", "cat"], "There are: dog"),
        (["events.csv", "--best", 1, "--sample", 1], "not both"),
        (["events.csv", "--context", "nan"], "--context"),
    ],
)
def test_bad_input_is_named(arguments, cause):
    events_table((record("a.wav", 3), 1, 2, "dog", 0.5))
    assert cause in run("clips", *arguments, "--output", "out", status=1).stderr
    assert not Path("out").exists()


def test_a_label_cannot_steer_a_path():
    labels = ["../up", "/etc/x", "..", "a/b", "a_b", "A_B", "-rf", "nul", "é" * 300]
    table = events_table(*((record("a.wav", 2), 0, 1, label, 0.5) for label in labels))
    folders = {Path(each["clip"]).parent for each in report("clips", table, "--output", "out/in")}
    assert folders == {*Path("out/in").iterdir()}
    assert len(folders) == len(labels)
    assert [*Path("out").iterdir()] == [Path("out/in")]


@given(st.sets(st.text() | st.text("aA./\\_ ")))
def test_classes_get_plain_folders_of_their_own(labels):
    names = class_folders(labels).values()
    assert len({name.casefold() for name in names}) == len(labels)
    assert all(name[0] not in ".-" and not {*name} & {*"/\\\0:"} for name in names)


def test_the_best_and_a_sample_across_the_probabilities():
    scores = [*np.linspace(0.99, 1, 100), *np.linspace(0.5, 0.59, 10), 0.25]
    detections = [
        Detection(Path("a.wav"), at, at + 1, label, score)
        for label in ("cat", "dog")
        for at, score in enumerate(scores)
    ]
    assert [each.start for each in choose(detections, 2, None)] == [99, 99, 98, 98]
    sample = choose(detections, None, 9)
    assert Counter(each.band for each in sample) == {11: 8, 5: 8, 2: 2}
    assert choose(detections[::-1], None, 20)[: len(sample)] == sample


def test_a_bucket_is_searched_and_cut(s3_url):
    open_bucket(s3_url, 60).put("north/x.wav", record("x.wav", 6, (2, 3, "a")).read_bytes())
    example = record("a.wav", 1, (0, 1, "a"))
    Path("found.csv").write_text(run("search", example, s3_url, *tone_model(), "--top", 1).stdout)
    Path("x.wav").write_text("a namesake beside the table")
    (clip,) = report("clips", "found.csv", "--output", "out", "--context", 0)
    assert (clip["file"], clip["label"]) == (f"{s3_url}/north/x.wav", "match")
    assert soundfile.read(clip["clip"])[0].std() > 0.1


def test_what_listen_saved_is_read():
    for day in ("2026-05-01", "2026-05-02"):
        wav = record(f"saved/porch/{day}/x.wav", 3)
        events_table(("x.wav", 1, 2, "dog", 0.5), name=f"{wav}.csv")
    days = [Path(each["file"]).parent.name for each in report("clips", "saved", "--output", "out")]
    assert days == ["2026-05-01", "2026-05-02"]

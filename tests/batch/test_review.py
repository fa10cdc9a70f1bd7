from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import soundfile
from scipy.stats import binomtest

from earmark.batch.clips import Cutting
from earmark.batch.detections import Detection, choose, read_detections
from earmark.batch.precision import precisions, wilson
from earmark.batch.review import Review, Verdicts
from earmark.errors import Conflict, InvalidInput
from earmark.settings import Settings
from earmark_trainer.data.layouts.read import read_dataset, read_datasets
from tests.support.archives import events_table, record, report, run


@pytest.fixture(autouse=True)
def events(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    record("a.wav", 30)
    events_table(*(("a.wav", 4 * n, 4 * n + 0.5 * n, "=dog", 1 - n / 10) for n in range(1, 6)))


def opened(folder="set"):
    detections = read_detections(Path("events.csv"))
    review = Review(Verdicts(Path(folder), detections), choose(detections.wanted, 9, None))
    heard = {each: review.heard(each) for each in review.waiting}
    assert not Cutting(heard, Settings().audio_limits).run(1, lambda: None)
    return closing(review)


def test_verdicts_are_a_dataset_with_sources_and_a_review_resumes():
    with opened() as review:
        review.decide("right")
        review.decide("skip")
        review.decide("wrong")
        review.decide("other", "  Bee,  wasp ")
        entries = read_dataset(Path("set")).entries  # before the review has ended
    assert [each.labels for each in sorted(entries, key=lambda each: each.path)] == [
        ("Bee, wasp",),
        (),
        ("=dog",),
    ]
    assert {each.source for each in entries} == {str(Path("a.wav").absolute()).casefold()}
    assert sorted(soundfile.info(each.path).duration for each in entries) == [1, 1.5, 2]
    with opened() as review:
        assert [each.start for each in review.waiting] == [20, 8]  # what was skipped is last
        review.undo()
        assert review.waiting[0].start == 16
    assert len(read_dataset(Path("set")).entries) == len([*Path("set/clips").iterdir()]) == 2


def test_a_table_that_was_edited_in_a_spreadsheet_counts_and_is_kept():
    table = Path("set/metadata.csv")
    with opened() as review:
        review.decide("wrong")
        header, row = table.read_text().replace("background", "=DOG").splitlines()
        table.write_text(f"{header},note\r\n{row},faint\r\n".replace(",", ";"), "utf-8-sig")
        review.decide("wrong")
    assert "faint" in table.read_text()
    (dog,) = report("review", "events.csv", "--output", "set", "--report")["classes"]
    assert (dog["overall"]["reviewed"], dog["overall"]["right"]) == (2, 1)


def test_what_cannot_be_a_verdict_or_a_dataset_is_refused():
    with opened() as review:
        for label in ("", "n/a", "0.5", "a\x1bb", "x" * 201):
            with pytest.raises(InvalidInput, match="not the name of a class"):
                review.decide("other", label)
        assert len(review.waiting) == 5
        with pytest.raises(Conflict, match="Another review"):
            opened()
    record("mine/dog/a.wav", 1)
    with pytest.raises(Conflict, match="holds other files"):
        opened("mine")
    Path("mine/metadata.csv").write_text("file,label\ndog/a.wav,dog\n")
    with pytest.raises(Conflict, match="not a review's"):
        opened("mine")
    for path in ("a.wav", "mine/dog/a.wav"):
        Path(path).unlink()
    assert "a.wav: No such" in run("review", "events.csv", "--output", "new", status=1).stderr


@pytest.mark.parametrize(("right", "count"), [(0, 7), (3, 10), (20, 20)])
def test_intervals_are_scipys(right, count):
    expected = binomtest(right, count).proportion_ci(method="wilson")
    assert wilson(right / count, count) == pytest.approx(expected, abs=1e-5)


def test_a_sample_gives_the_precision_of_all_the_detections():
    """Most of them are probable and right, but most of a sample is not."""
    covered, errors = 0, []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        scores = rng.beta(5, 1, 1500)
        found = [Detection(Path("a"), at, at, "dog", score) for at, score in enumerate(scores)]
        truth = dict(zip(found, (rng.random(len(found)) < scores).tolist(), strict=True))
        (dog,) = precisions(found, {each: truth[each] for each in choose(found, None, 150)}, 0.85)
        low, high = dog.overall.interval
        covered += low <= np.mean([*truth.values()]) <= high
        if dog.threshold:
            kept = [truth[each] for each in found if each.score >= dog.threshold.low]
            assert len(kept) == dog.threshold.detections
            errors.append(np.mean(kept) - 0.85)
    assert covered >= 18
    assert len(errors) >= 18
    assert abs(np.mean(errors)) < 0.03


def test_no_threshold_rests_on_a_band_that_nobody_heard():
    found = [Detection(Path("a"), n, n, "dog", 0.95 if n == 0 else 0.55) for n in range(9)]
    (dog,) = precisions(found, dict.fromkeys(found[1:], True), 0.9)
    assert (dog.threshold, dog.overall.precision) == (None, None)
    (dog,) = precisions(found, dict.fromkeys(found, True), 0.9)
    assert dog.threshold.low == 0.55


def test_clips_stay_on_the_side_of_the_recording_that_they_were_cut_from():
    record("site/b.wav", 9)
    Path("site/metadata.csv").write_text("file,start,end,label,split\nb.wav,1,2,dog,test\n")
    Path("link").symlink_to("site")
    events_table((Path("link/b.wav").absolute(), 1, 2, "dog", 0.9))
    with opened() as review:
        review.decide("right")
    clip, whole = read_datasets([Path("set"), Path("site")]).entries
    assert whole.source
    assert (clip.source, clip.part) == (whole.source, "test")

import csv
import io
from pathlib import Path

import numpy as np
import pytest

from earmark.batch import embeddings
from earmark.batch.search import fill_dips, sounds
from earmark.inference.probabilities import unit
from tests.support.archives import record, report, run, tone_model
from tests.support.datasets import write


@pytest.fixture(autouse=True)
def archive(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("EARMARK_HOME", str(tmp_path / "home"))
    record("a.wav", 1, (0, 1, "a"))
    record("in/one.wav", 20, (2, 5, "a"), (9, 10, "b"), (15, 16, "ac"))
    record("in/=two.wav", 12, (3, 3.4, "a"), (4, 4.4, "a"), (9, 10, "c"))


@pytest.fixture
def listened(monkeypatch):
    names, real = [], embeddings.Embedding.__call__

    def spy(self, model, source, warnings):
        names.append(source.path.name)
        return real(self, model, source, warnings)

    monkeypatch.setattr(embeddings.Embedding, "__call__", spy)
    return names


def search(*arguments, status=0):
    return report("search", *arguments, *tone_model(), status=status)


def places(matches):
    return [(Path(each["file"]).name, round((each["start"] + each["end"]) / 2)) for each in matches]


def test_each_sound_is_listed_once_and_the_likest_first():
    matches = search("a.wav", "in", "--top", 3)
    spans = sorted((each["file"], each["start"], each["end"]) for each in matches[:2])
    assert [span[0] for span in spans] == ["in/=two.wav", "in/one.wav"]
    assert np.allclose([span[1:] for span in spans], [(3, 4.4), (2, 5)], atol=0.15)
    assert 15 < (matches[2]["start"] + matches[2]["end"]) / 2 < 16
    assert 1 >= matches[1]["similarity"] > 0.95 > matches[2]["similarity"]


def test_quiet_around_the_example_does_not_count():
    record("padded.wav", 30, (20, 21, "a"))
    plain, padded = (search(name, "in", "--top", 3) for name in ("a.wav", "padded.wav"))
    assert sorted(places(plain)) == sorted(places(padded))
    assert padded[2]["similarity"] == pytest.approx(plain[2]["similarity"], abs=0.01)


def test_every_example_finds_its_own():
    record("b.wav", 1, (0, 1, "b"))
    matches = search("a.wav", "in", "--also", "b.wav", "--top", 3)
    assert [each for each in matches if 8.8 < each["start"] < 9.2 and "one" in each["file"]]
    assert matches[2]["similarity"] > 0.95


def test_only_new_changed_and_damaged_embeddings_are_made(listened):
    model = tone_model()
    first = report("search", "a.wav", "in", *model)
    assert report("search", "a.wav", "in", *model) == first
    assert sorted(listened) == ["=two.wav", "one.wav"]

    record("in/one.wav", 20, (17, 19, "a"))
    assert ("one.wav", 18) in places(report("search", "a.wav", "in", *model, "--top", 2))
    assert listened[2:] == ["one.wav"]

    for path in Path("home/embeddings").glob("*/*"):
        path.write_bytes(path.read_bytes()[:-5])
    report("search", "a.wav", "in", *model)
    assert len(listened) == 5
    report("search", "a.wav", "in", *tone_model())  # another bundle
    assert len(listened) == 7


def test_a_search_needs_no_room_for_its_cache():
    Path("home").mkdir()
    Path("home/embeddings").touch()
    assert len(search("a.wav", "in", "--top", 2)) == 2


def test_bad_files_are_listed_and_silence_is_no_match():
    Path("in/bad.wav").write_text("no audio")
    result = run("search", "a.wav", "in", *tone_model(), "--top", 2, status=1)
    assert "Error: in/bad.wav" in result.stderr
    assert len(result.stdout.splitlines()) == 3
    assert search("a.wav", "in/bad.wav", status=1) == []
    assert search("a.wav", write(Path("silent.wav"), np.zeros(8000))) == []


@pytest.mark.parametrize(
    ("example", "cause"),
    [("silent.wav", "silent"), ("in", "--also"), ("no.wav", "No such"), ("long.wav", "300 s")],
)
def test_a_bad_example_is_named(example, cause):
    write(Path("silent.wav"), np.zeros(8000))
    write(Path("long.wav"), np.ones(301_000) / 2, 1000)
    error = run("search", example, "in", *tone_model(), status=1).stderr
    assert example in error
    assert cause in error


@pytest.mark.parametrize("format", ["table", "csv", "json", "raven"])
def test_every_format_can_be_cut(format):
    text = run("search", "a.wav", "in", *tone_model(), "--top", 3, "--format", format).stdout
    if format == "csv":
        assert next(csv.reader(io.StringIO(text))) == ["file", "start", "end", "similarity"]
    Path(name := f"found.{'txt' if format in ('table', 'raven') else format}").write_text(text)
    cut = report("clips", name, "--output", "out", "--label", "hum")
    matches = search("a.wav", "in", "--top", 3)
    assert sorted(places(cut)) == sorted(places(matches))
    assert [each["similarity"] for each in cut] == [each["similarity"] for each in matches]
    assert len([*Path("out/hum").iterdir()]) == 3


def test_a_ripple_or_a_short_pause_does_not_part_a_sound():
    ripple = np.float32([0.3, 0.9, 0.89, 0.91, 0.3, 0.3, 0.3, 0.8, 0.3, 0.7, 0.3])
    assert [best for best, *_ in sounds(ripple, 0.5)] == [3, 7, 9]
    assert [best for best, *_ in sounds(fill_dips(ripple, 2), 0.5)] == [3, 7]


def test_short_vectors_keep_their_angles():
    wide = np.random.default_rng(0).exponential(size=(50, 1000)).astype(np.float32) ** 6
    exact, short = unit(np.sqrt(wide)), embeddings.shorten(wide)
    assert np.abs(exact @ exact.T - short @ short.T).mean() < 0.06

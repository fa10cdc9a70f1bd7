"""`search` beside the other commands, and with other kinds of input."""

from pathlib import Path

import pytest

from earmark.model.archive import pack
from earmark.runtime.onnx.foreign import seal_graph
from tests.support.archives import record, report, run, tone_model
from tests.support.graphs import imported


@pytest.fixture(autouse=True)
def archive(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    record("example.wav", 1, (0, 1, "a"))
    record("in/north/a.wav", 9, (2, 3, "b"))
    record("in/south/a.wav", 9, (5, 6, "a"))


@pytest.mark.parametrize("format", ["table", "csv", "json", "raven"])
def test_matches_in_every_format_can_be_cut(format):
    found = run("search", "example.wav", "in", *tone_model(), "--top=1", "--format", format)
    Path(table := "matches.json" if format == "json" else "matches.txt").write_text(found.stdout)
    (clip,) = report("clips", table, "--output", "clips", "--label", "owl")
    assert clip["file"].endswith("south/a.wav")
    assert (clip["label"], clip["start"]) == ("owl", pytest.approx(5, abs=0.2))


def test_a_version_with_no_classes_can_search(tmp_path):
    whole = imported(tmp_path)
    network = whole.manifest.network.model_copy(update={"scores": None})
    manifest = whole.manifest.model_copy(update={"network": network, "labels": ()})
    Path("base.zip").write_bytes(pack(seal_graph(manifest, whole.tensors)))
    assert report("search", "example.wav", "in", "--model", "base.zip")


@pytest.mark.parametrize("command", [("classify",), ("search", "example.wav")])
def test_a_cameras_address_is_refused_without_its_password(command):
    message = run(*command, "rtsp://me:s3cr3t@127.0.0.1/door", *tone_model(), status=1).stderr
    assert "earmark listen" in message
    assert "s3cr3t" not in message

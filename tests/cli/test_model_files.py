"""`earmark models import`, `export` and `combine`, and training on what they make."""

import pytest

from tests.cli.test_registry_commands import Earmark
from tests.support.datasets import write_classes
from tests.support.graphs import LABELS, graph


@pytest.fixture
def earmark(tmp_path, monkeypatch):
    monkeypatch.setenv("EARMARK_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    return Earmark()


def test_a_graph_comes_in_takes_heads_is_combined_and_goes_out(earmark, tmp_path):
    (tmp_path / "own.onnx").write_bytes(graph((1, "samples")).SerializeToString())
    (tmp_path / "labels.txt").write_text("\n".join(LABELS))
    (tmp_path / "quick.toml").write_text("augment = false")
    write_classes(tmp_path / "clips", 10)
    assert "--sample-rate" in earmark.refusal("models", "import", "own.onnx", "--name", "own")
    flags = [
        "--sample-rate",
        "8000",
        "--frame-seconds",
        "0.5",
        "--labels",
        "labels.txt",
        "--activation",
        "Softmax",
    ]
    version = earmark.json("models", "import", "own.onnx", "--name", "own", *flags)
    assert (version["labels"], version["frame_seconds"]) == (list(LABELS), 0.5)

    def head(base, name):
        earmark("train", "clips", "--from", base, "--name", name, "--recipe", "quick.toml")
        return earmark.json("models", "show", name)["metrics"]["accuracy"]

    assert head("own", "first") > 0.8
    earmark("models", "export", "first", "first.ONNX")
    earmark("models", "import", "first.ONNX", "--name", "second")
    both = earmark.json("models", "combine", "first", "second", "--name", "both")
    assert both["architecture"] == "onnx + onnx"
    assert earmark.json("evaluate", "both", "clips")["accuracy"] > 0.8
    assert head("both", "third") > 0.8
    assert "--labels" in earmark.refusal("models", "import", "x.zip", "--name", "x", *flags[4:6])

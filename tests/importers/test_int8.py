import pytest
import soundfile
from typer.testing import CliRunner

import earmark
from benchmarks.bundles import make_bundle, noise
from earmark.cli.main import cli
from earmark.model import archive
from earmark.registry.reading import read_version
from earmark.settings import Settings
from tests.support.graphs import imported
from tests.support.processors import needs_int8

pytestmark = needs_int8


@pytest.fixture
def run_import(embedded, tmp_path):
    (audio := tmp_path / "audio").mkdir()
    (audio / "labels.csv").write_text("not audio")

    def run(bundle, *seconds):
        for seed, length in enumerate(seconds):
            soundfile.write(audio / f"{seed}.wav", noise(8000 * length, seed), 8000)
        archive.write_folder(bundle, tmp_path / "bundle")
        arguments = "models", "import", tmp_path / "bundle", "--name", "new", "--int8", audio
        return CliRunner().invoke(cli, [*map(str, arguments)], catch_exceptions=False)

    return run


def test_a_bundle_gets_scales_and_its_old_accuracy_gets_a_warning(run_import):
    assert run_import(make_bundle("compact", metrics={"accuracy": 0.9}), 400, 200, 1).exit_code == 0
    assert earmark.load("new").runner.precision == "int8"
    assert "measured in float32" in read_version(Settings(), "new")[0].warnings[0]


def test_too_little_audio_and_a_graph_are_refused(run_import, tmp_path):
    assert "found no audio" in run_import(make_bundle("compact")).stderr
    assert "needs 300" in run_import(make_bundle("compact"), 30).stderr
    assert "a graph or an ensemble" in run_import(imported(tmp_path), 30).stderr

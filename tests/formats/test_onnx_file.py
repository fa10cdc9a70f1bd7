import json

import numpy as np
import onnx
import pytest

from benchmarks.bundles import trained_like
from earmark.formats.onnx_file import write_onnx
from earmark.importers.ensemble import combine
from earmark.importers.flags import Flags
from earmark.importers.onnx import import_onnx
from earmark.model import archive
from earmark.model.layers import Conv, Dense, GlobalPool, MaxPool
from earmark.model.manifest import Manifest
from earmark.model.network import Network
from earmark.registry.registry import STARTER
from earmark.runtime.torch.reference import seal
from tests.support.graphs import LABELS, graph, imported, listed, loaded, run
from tests.support.registries import tiny_bundle
from tests.support.sounds import sound


def long_filters(_):
    """The server runs these in a loop, which an export must do without."""
    layers = Conv(channels=2, kernel=(1, 256)), MaxPool(size=(1, 8)), GlobalPool(), Dense(width=3)
    network = Network(architecture="bank", sample_rate=8000, frame_samples=2000, layers=layers)
    manifest = Manifest(network=network, labels=LABELS, activation="sigmoid", temperature=2)
    return seal(manifest, trained_like(network, 0))


BUNDLES = {
    "starter": lambda _: archive.read_folder(STARTER),
    "long filters": long_filters,
    "onnx": lambda folder: imported(folder, graph((2, 8000), opset=11)),
    "ensemble": lambda folder: combine({"a:1": imported(folder), "b:1": tiny_bundle(LABELS)}),
}


@pytest.mark.parametrize("kind", BUNDLES)
def test_the_file_gives_the_servers_answers_and_imports_again(tmp_path, kind):
    model = loaded(BUNDLES[kind](tmp_path))
    (tmp_path / "out.onnx").write_bytes(data := write_onnx(model.bundle))
    onnx.checker.check_model(data, full_check=True)
    stated = {
        each.key: json.loads(each.value) for each in onnx.load_from_string(data).metadata_props
    }
    audio = sound(4, stated["sample_rate"]).astype(np.float32)
    served = model.classify(audio, stated["sample_rate"], top_k=0)
    frame = audio[stated["hop_samples"] :][None, : stated["frame_samples"]]
    expected = listed(served.frames[1], stated["labels"])
    np.testing.assert_allclose(run(data, frame)[0][0], expected, atol=1e-4)

    again = loaded(import_onnx(tmp_path / "out.onnx", Flags()))
    result = again.classify(audio, stated["sample_rate"], top_k=0)
    assert result.probabilities == pytest.approx(served.probabilities, abs=1e-4)
    assert result.unknown == pytest.approx(served.unknown, abs=1e-4)
    assert [(f.start, f.label) for f in result.frames] == [
        (f.start, f.label) for f in served.frames
    ]
    assert again.bundle.manifest.thresholds == model.bundle.manifest.thresholds

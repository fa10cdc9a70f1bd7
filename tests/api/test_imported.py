"""An imported graph is an ordinary version, and any version gives embeddings."""

import io
import json

import numpy as np
import pytest

from earmark.api.embed import Embeddings
from earmark.model import archive
from earmark.model.bundle import Bundle
from earmark.model.onnx_network import GRAPH
from earmark.registry.registry import STARTER
from tests.importers.test_onnx import costly, external
from tests.support.clients import CLIP, finish, problem, publish, stream
from tests.support.graphs import RATE, graph, imported, loaded
from tests.support.server import ADMIN
from tests.support.sounds import pcm, sound, written


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return imported(tmp_path_factory.mktemp("graph"))


def test_it_answers_files_and_streams(server, bundle):
    publish(server, "graph", bundle)
    audio = sound(3, RATE)
    result = server.client.post("/classify?model=graph", content=written(audio, rate=RATE)).json()
    expected = loaded(bundle).classify(audio, RATE).probabilities
    assert result["probabilities"] == pytest.approx(expected, abs=1e-3)
    with stream(server, f"sample_rate={RATE}&model=graph") as socket:
        socket.send(pcm(audio))
        assert finish(socket)[-1]["probabilities"] == pytest.approx(expected, abs=1e-3)
    status = server.client.get("/status").json()
    placed = {"name": "graph", "version": 1, "device": "cpu", "precision": "float32"}
    assert placed in status["loaded"]


@pytest.mark.parametrize(
    ("model", "message"),
    [(graph(before=[external()]), "another file"), (costly(30_000, 0), "out of memory")],
    ids=["file", "memory"],
)
def test_an_uploaded_bundle_is_checked_as_an_import_is(server, bundle, model, message):
    data = np.frombuffer(model.SerializeToString(), np.uint8)
    changes = {"graph_bytes": len(data), "frame_samples": 400, "shortest_samples": 400}
    network = bundle.manifest.network.model_copy(update=changes)
    manifest = bundle.manifest.model_copy(update={"network": network})
    files = {"file": archive.pack(Bundle(manifest, {**bundle.tensors, GRAPH: data}))}
    response = server.client.post("/admin/models/bad/versions", files=files, headers=ADMIN)
    assert message in problem(response, 422, "invalid_bundle")


def test_embed_gives_a_vector_for_each_frame(server):
    data = written(np.concatenate([sound(40), 0 * sound(5)]))
    expected = loaded(archive.read_folder(STARTER), "auto").embed(data, overlap=0.25)
    as_json, as_npy = (
        server.client.post(f"/embed?overlap=0.25&format={name}", content=data).raise_for_status()
        for name in ("json", "NPY")
    )
    answer = Embeddings.model_validate(json.loads(as_json.content))
    np.testing.assert_allclose(answer.vectors, expected.vectors, atol=1e-4)
    np.testing.assert_allclose(np.load(io.BytesIO(as_npy.content)), answer.vectors, rtol=1e-6)
    frames = server.client.post("/classify?overlap=0.25", content=data).json()["frames"]
    assert [*zip(answer.starts, answer.ends, strict=True)] == [
        (f["start"], f["end"]) for f in frames
    ]
    assert not any(answer.vectors[-1])


def test_embed_refuses_what_classify_does(server):
    problem(server.client.post("/embed?format=csv", content=CLIP), 422, "invalid_parameter")
    assert server.client.post("/embed", content=b"not audio").status_code == 422

from dataclasses import replace

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from scipy.special import expit, softmax

from earmark.errors import InvalidBundle, InvalidInput
from earmark.importers.flags import Flags
from earmark.importers.onnx import import_onnx
from earmark.model.onnx_network import GRAPH
from earmark.runtime.onnx.inspection import read_graph
from tests.support.graphs import FLOAT, LABELS, RATE, graph, imported, listed, loaded, node, run
from tests.support.sounds import sound

AUDIO = sound(3, RATE).astype(np.float32)
FRAMES = np.stack([AUDIO[at : at + RATE] for at in range(0, 2 * RATE + 1, RATE // 2)])
EMBEDDINGS, LOGITS = run(graph(), FRAMES)


@pytest.mark.parametrize(
    ("shape", "last", "activation", "expected"),
    [
        (("batch", RATE), "Identity", "softmax", softmax(LOGITS, 1)),
        ((4, 1, RATE), "Identity", "sigmoid", expit(LOGITS)),
        ((1, "samples"), "Softmax", "none", softmax(LOGITS, 1)),
        (("samples",), "Sigmoid", "none", expit(LOGITS)),
    ],
)
def test_each_frame_gets_the_graphs_own_answer(tmp_path, shape, last, activation, expected):
    model = loaded(imported(tmp_path, graph(shape, last), activation=activation, frame_seconds=1))
    result = model.classify(AUDIO, RATE)
    np.testing.assert_allclose([listed(f, LABELS) for f in result.frames], expected, atol=1e-4)
    np.testing.assert_allclose(model.embed(AUDIO, RATE).vectors, EMBEDDINGS, atol=1e-5)
    assert (
        model.bundle.manifest.activation == (last if activation == "none" else activation).lower()
    )
    assert result.unknown is None


@pytest.mark.parametrize(
    ("model", "flags", "message"),
    [
        (graph(("batch", 128, 98)), {}, r"takes 'given' \(float \[batch, 128, 98\]\).*spectrogram"),
        (graph(), {"labels": ["a", "b"]}, r"2 labels, but .*'scores' \[1, 3\]"),
        (graph(), {"labels": ["a", "b", "a"]}, "'a' 2 times"),
        (graph(), {"sample_rate": None, "activation": None}, "Add --sample-rate N; --activation"),
        (graph(), {"frame_seconds": 3}, "takes 8,000 samples, which is 1 s"),
        (graph(), {"activation": "none"}, "not probabilities"),
        (graph(last="Softmax"), {}, "probabilities already"),
        (graph(last="Sigmoid"), {"activation": "sigmoid"}, "probabilities already"),
        (graph((1, "n")), {"frame_seconds": 0.01, "sample_rate": 2000}, "does not run on 20 sam"),
    ],
)
def test_a_mismatch_is_explained(tmp_path, model, flags, message):
    with pytest.raises(InvalidInput, match=message):
        imported(tmp_path, model, **flags)


@pytest.mark.parametrize("content", [b"", b"not a model", graph().SerializeToString()[:999]])
def test_another_file_is_not_taken_for_a_graph(tmp_path, content):
    (tmp_path / "x.onnx").write_bytes(content)
    with pytest.raises(InvalidBundle, match="not a whole ONNX file"):
        import_onnx(tmp_path / "x.onnx", Flags())


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "\ufeffSpeech\r\n\r\n Child speech, kid \r\n"),
        ("a.csv", 'index,mid,display_name\n0,/m/0,Speech\n1,/m/1,"Child speech, kid"\n'),
        ("a.csv", "ID;Label\n0;Speech\n1;Child speech, kid\n"),
        ("a.json", '["Speech", "Child speech, kid"]'),
        ("a.JSON", '{"10": "Child speech, kid", "9": "Speech"}'),
    ],
)
def test_labels_are_read_as_people_keep_them(tmp_path, name, text):
    (tmp_path / name).write_text(text, "utf-8")
    assert Flags(labels=tmp_path / name).read_labels() == ("Speech", "Child speech, kid")


def branch(*nodes):
    output = helper.make_tensor_value_info(nodes[-1].output[0], FLOAT, None)
    return helper.make_graph(nodes, "branch", [], [output])


def choice(condition, *nodes):
    otherwise = branch(node("Identity", ["given"], ["same"]))
    return node("If", [condition], ["audio"], then_branch=branch(*nodes), else_branch=otherwise)


def external():
    tensor = numpy_helper.from_array(np.zeros(4, np.float32))
    onnx.external_data_helper.set_external_data(tensor, "labels.txt")
    return node("Constant", [], ["read"], value=tensor)


LOUDEST = node("ArgMax", ["given"], ["loudest"], axis=1, keepdims=0)


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([external()], "another file"),
        ([choice("yes", external())], "another file"),
        ([node("Loop", [], ["audio"])], "'Loop'"),
        ([choice("yes", node("Scan", [], ["x"]))], "'Scan'"),
        ([node("Gelu", ["given"], ["audio"], domain="com.microsoft")], "'com.microsoft.Gelu'"),
        ([LOUDEST, node("Tile", ["given", "loudest"], ["audio"])], "depends on the sound"),
        ([node("Tile", ["given", "loudest"], ["audio"]), LOUDEST], "depends on the sound"),
        ([LOUDEST, choice("loudest", node("Neg", ["given"], ["x"]))], "depends on the sound"),
    ],
)
def test_a_graph_that_a_trial_could_not_vouch_for_is_never_run(nodes, message):
    with pytest.raises(InvalidBundle, match=message):
        read_graph(graph(before=nodes, constants={"yes": True}).SerializeToString())


def test_a_branchs_constant_does_not_stand_for_an_outer_value_of_its_name():
    hiding = choice("yes", node("Neg", ["given"], ["x"]))
    hiding.attribute[0].g.initializer.append(numpy_helper.from_array(np.ones(1, int), "loudest"))
    nodes = [LOUDEST, hiding, node("Tile", ["given", "loudest"], ["tiled"])]
    with pytest.raises(InvalidBundle, match="depends on the sound"):
        read_graph(graph(before=nodes, constants={"yes": True}).SerializeToString())


def test_changed_weights_are_noticed(tmp_path):
    bundle = imported(tmp_path)
    other = graph(constants={"classes": np.ones((8, 3), np.float32)}).SerializeToString()
    with pytest.raises(InvalidBundle, match="have been changed"):
        loaded(replace(bundle, tensors={**bundle.tensors, GRAPH: np.frombuffer(other, np.uint8)}))


def test_sizes_may_depend_on_the_length():
    nodes = [node("Shape", ["given"], ["shape"]), node("Expand", ["given", "shape"], ["audio"])]
    assert read_graph(graph(before=nodes).SerializeToString()).graph.node[1].op_type == "Expand"


def costly(side, products):
    nodes = [node("ReduceMax", ["given"], ["peak"]), node("Expand", ["peak", "square"], ["x0"])]
    nodes += [node("MatMul", [f"x{n}", "x0"], [f"x{n + 1}"]) for n in range(products)]
    nodes += [node("ReduceMax", [f"x{products}"], ["y"]), node("Min", ["given", "y"], ["audio"])]
    return graph((1, 400), before=nodes, constants={"square": [side, side]})


@pytest.mark.parametrize(
    ("model", "message"),
    [(costly(30_000, 0), "ran out of memory"), (costly(4000, 500), "stopped in its trial")],
    ids=["memory", "time"],
)
def test_a_frame_that_costs_too_much_is_refused(tmp_path, model, message):
    with pytest.raises(InvalidBundle, match=message):
        imported(tmp_path, model)

"""Small ONNX files, such as a team might bring."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from earmark.importers.flags import Flags
from earmark.importers.onnx import import_onnx

RATE, LABELS = 8000, ("low", "middle", "high")
FLOAT = onnx.TensorProto.FLOAT
node = helper.make_node


def graph(shape=("batch", RATE), last="Identity", before=(), constants=(), opset=13):
    """Eight tones' levels are its embeddings. The nodes `before` may turn `given` into `audio`."""
    tones = np.sin(np.outer(np.geomspace(0.1, 2.5, 8), np.arange(64)))[:, None] / 4
    weights = {
        "layout": np.array([0 if len(shape) > 1 else 1, 1, -1]),
        "tones": tones.astype(np.float32),
        "classes": np.random.default_rng(0).normal(0, 3, (8, len(LABELS))).astype(np.float32),
        **dict(constants),
    }
    nodes = [
        *(before or [node("Identity", ["given"], ["audio"])]),
        node("Reshape", ["audio", "layout"], ["signal"]),
        node("Conv", ["signal", "tones"], ["bands"], strides=[16]),
        node("Abs", ["bands"], ["levels"]),
        node("ReduceMean", ["levels"], ["embedding"], axes=[2], keepdims=0),
        node("MatMul", ["embedding", "classes"], ["logits"]),
        node(last, ["logits"], ["scores"]),
    ]
    body = helper.make_graph(
        nodes,
        "tones",
        [helper.make_tensor_value_info("given", FLOAT, shape)],
        [helper.make_tensor_value_info(name, FLOAT, None) for name in ("embedding", "scores")],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in weights.items()],
    )
    return helper.make_model(body, opset_imports=[helper.make_opsetid("", opset)], ir_version=8)


def run(model, frames):
    """In plain ONNX Runtime."""
    data = model if isinstance(model, bytes) else model.SerializeToString()
    session = onnxruntime.InferenceSession(data)
    return session.run(None, {session.get_inputs()[0].name: frames})


def imported(folder, model=None, labels=LABELS, **flags):
    (folder / "model.onnx").write_bytes((model or graph()).SerializeToString())
    (folder / "labels.txt").write_text("\n".join(labels))
    usual = {"sample_rate": RATE, "labels": folder / "labels.txt", "activation": "softmax"}
    return import_onnx(folder / "model.onnx", Flags(**usual | flags))


def loaded(bundle, precision="float32"):
    """As a server would have it, after storage."""
    from earmark import Model
    from earmark.model import archive
    from earmark.runtime.runners import load_runner

    bundle = archive.unpack(archive.pack(bundle))
    return Model(bundle, load_runner(bundle, "cpu", precision))


def listed(result, labels):
    return np.array([result.probabilities[label] for label in labels])

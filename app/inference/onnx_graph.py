"""A network as an ONNX graph. Building one takes milliseconds and needs no PyTorch.

Every tensor is (batch, channels, bands, steps), since ONNX Runtime keeps its fastest kernels for
2-D convolutions.
"""

from collections.abc import Sequence
from typing import Any, assert_never

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from app.inference.folding import Step, steps_of
from app.inference.trunk import Trunk
from app.networks import layers as table
from app.networks.layers import Shape

Operand = str | NDArray[Any] | list[int] | float


class Graph:
    """Calling it adds a node, and gives the name of the node's output."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def __call__(self, operator: str, *operands: Operand, **attributes: Any) -> str:
        inputs = [self._name(operand) for operand in operands]
        output = f"{operator}{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [output], output, **attributes))
        return output

    def _name(self, operand: Operand) -> str:
        if isinstance(operand, str):
            return operand
        array = np.asarray(operand)
        array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        self.constants.append(numpy_helper.from_array(array, f"constant{len(self.constants)}"))
        return self.constants[-1].name


def build(steps: Sequence[Step], frame: Shape, trunk: Trunk) -> bytes:
    """From `audio` to logits and embeddings. With a trunk, `audio` is one long signal and
    `first_steps` says where its frames begin. Without, it is a batch of frames."""
    graph = Graph()
    inputs = [helper.make_tensor_value_info("audio", TensorProto.FLOAT, ["batch", 1, 1, "samples"])]
    x = _chain(graph, "audio", steps[: trunk.depth], frame)
    if trunk.depth:
        inputs.append(helper.make_tensor_value_info("first_steps", TensorProto.INT64, ["frames"]))
        x = _cut_frames(graph, x, trunk.frame)
    embeddings = _chain(graph, x, steps[trunk.depth : -1], trunk.frame)
    embedding = table.output_shape([step.layer for step in steps[:-1]], frame)
    logits = _layer(graph, embeddings, steps[-1], embedding)
    outputs = [
        helper.make_tensor_value_info(graph("Flatten", name), TensorProto.FLOAT, None)
        for name in (logits, embeddings)
    ]
    body = helper.make_graph(graph.nodes, "earmark", inputs, outputs, graph.constants)
    model = helper.make_model(body, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)
    return bytes(model.SerializeToString())


def _cut_frames(graph: Graph, x: str, frame: Shape) -> str:
    # With channels last, a step is one contiguous copy.
    indices = graph("Add", graph("Unsqueeze", "first_steps", [1]), np.arange(frame.steps))
    x = graph("Gather", graph("Transpose", x, perm=[0, 2, 3, 1]), indices, axis=2)
    x = graph("Transpose", graph("Squeeze", x, [0]), perm=[1, 0, 2, 3])
    x = graph("Reshape", x, [-1, frame.bands, frame.steps, frame.channels])
    return graph("Transpose", x, perm=[0, 3, 1, 2])


def _chain(graph: Graph, x: str, steps: Sequence[Step], shape: Shape) -> str:
    for step in steps:
        x = _layer(graph, x, step, shape)
        shape = step.layer.output(shape)
    return x


def _layer(graph: Graph, x: str, step: Step, shape: Shape) -> str:
    layer, tensors = step
    match layer:
        case table.Hamming():
            return graph("Mul", x, tensors["window"])
        case table.LogMel():
            return _log_mel(graph, x, layer, tensors["window"], tensors["mel"])
        case table.Conv():
            below, above, before, after = layer.padding
            return graph(
                "Conv",
                x,
                *(tensors[name] for name in layer.tensors(shape)),
                strides=layer.stride,
                pads=[below, before, above, after],
                group=layer.groups,
            )
        case table.BatchNorm():
            parameters = (tensors[name] for name in layer.tensors(shape))
            return graph("BatchNormalization", x, *parameters, epsilon=layer.epsilon)
        case table.ReLU():
            return graph("Relu", x)
        case table.Sqrt():
            return graph("Sqrt", graph("Clip", x, table.SQRT_FLOOR))
        case table.Dropout():
            return x
        case table.MaxPool():
            return graph("MaxPool", x, kernel_shape=layer.size, strides=layer.size)
        case table.MeanOverBands():
            return graph("AveragePool", x, kernel_shape=[shape.bands, 1])
        case table.GlobalPool():
            mean = graph("GlobalAveragePool", x)
            return (
                graph("Concat", mean, graph("GlobalMaxPool", x), axis=1) if layer.with_max else mean
            )
        case table.Flatten():
            return graph("Reshape", x, [0, -1, 1, 1])
        case table.Dense():
            x = graph("Gemm", graph("Flatten", x), tensors["weight"], tensors["bias"], transB=1)
            return graph("Reshape", x, [0, -1, 1, 1])
        case table.Residual():
            return _residual(graph, x, steps_of(layer.layers, tensors), shape, layer.output(shape))
        case _:
            assert_never(layer)


def _residual(graph: Graph, x: str, steps: Sequence[Step], shape: Shape, output: Shape) -> str:
    y = _chain(graph, x, steps, shape)
    if lost := shape.steps - output.steps:
        x = graph("Slice", x, [lost // 2], [lost // 2 - lost], [3])
    if added := output.channels - shape.channels:
        x = graph("Pad", x, [0, 0, 0, 0, 0, added, 0, 0])
    return graph("Add", y, x)


def _log_mel(
    graph: Graph, x: str, layer: table.LogMel, window: NDArray[Any], mel: NDArray[Any]
) -> str:
    """The DFT as two convolutions, which ONNX Runtime runs far faster than its own STFT."""
    used = np.flatnonzero(mel.any(axis=0))
    basis = np.fft.rfft(np.diag(window.astype(np.float64)), layer.fft_samples).T[used, None, None]
    real, imaginary = (
        graph("Conv", x, part, strides=[1, layer.hop_samples]) for part in (basis.real, basis.imag)
    )
    energy = graph("Add", graph("Mul", real, real), graph("Mul", imaginary, imaginary))
    if layer.power == 1:
        energy = graph("Sqrt", energy)
    bands = graph("Conv", energy, mel[:, used, None, None], np.full(layer.bands, layer.floor))
    return graph("Reshape", graph("Log", bands), [0, 1, layer.bands, -1])

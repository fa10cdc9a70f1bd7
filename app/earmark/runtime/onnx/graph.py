"""A network as an ONNX graph. Building one takes milliseconds and needs no PyTorch.

Every tensor is (batch, channels, bands, steps), since ONNX Runtime keeps its fastest kernels for
2-D convolutions.
"""

from collections.abc import Sequence
from itertools import takewhile
from typing import assert_never

import numpy as np

from earmark.model import layers as table
from earmark.model.layers import Shape
from earmark.runtime.folding import Step, steps_of
from earmark.runtime.onnx import fourier, int8
from earmark.runtime.onnx.builder import Graph
from earmark.runtime.trunk import Trunk


def build(steps: Sequence[Step], frame: Shape, trunk: Trunk) -> bytes:
    """From `audio` to logits and embeddings. With a trunk, `audio` is one long signal and
    `first_steps` says where its frames begin. Without, it is a batch of frames."""
    graph = Graph()
    x = graph.input("audio", np.float32, ["batch", 1, 1, "samples"])
    if trunk.depth:
        x = _cut_frames(graph, _chain(graph, x, steps[: trunk.depth], frame), trunk.frame)
    return graph.serialize(*score_frames(graph, x, steps[trunk.depth :], trunk.frame))


def score_frames(graph: Graph, x: str, steps: Sequence[Step], frame: Shape) -> tuple[str, str]:
    """The logits and the embeddings of a batch of frames."""
    embeddings = _chain(graph, x, steps[:-1], frame)
    embedding = table.output_shape([step.layer for step in steps[:-1]], frame)
    logits = _layer(graph, embeddings, steps[-1], embedding)
    return graph("Flatten", logits), graph("Flatten", embeddings)


def _cut_frames(graph: Graph, x: str, frame: Shape) -> str:
    first_steps = graph.input("first_steps", np.int64, ["frames"])
    indices = graph("Add", graph("Unsqueeze", first_steps, [1]), np.arange(frame.steps))
    # With time first, a step is one contiguous copy.
    width = frame.channels * frame.bands
    x = graph("Transpose", graph("Reshape", x, [1, width, 1, -1]), perm=[0, 2, 3, 1])
    x = graph("Reshape", graph("Gather", x, indices, axis=2), [-1, 1, frame.steps, width])
    return graph("Reshape", graph("Transpose", x, perm=[0, 3, 1, 2]), [-1, *frame])


def _chain(graph: Graph, x: str, steps: Sequence[Step], shape: Shape) -> str:
    match steps:
        case [Step(table.Conv() as conv, tensors), Step(table.MaxPool() as pool, _), *rest] if (
            graph.loops and fourier.is_long_filter_bank(conv, pool, shape)
        ):
            bias = tensors.get("bias", np.zeros(conv.channels, np.float32))
            x = fourier.filter_and_pool(graph, x, tensors["weight"][:, 0, 0], bias, pool.size[1])
            return _chain(graph, x, rest, pool.output(conv.output(shape)))
    while steps:
        if int8.RANGES in steps[0].tensors:
            taken = list(takewhile(int8.in_8_bits, steps))
            x = int8.convolutions(graph, x, taken)
        else:
            taken = [steps[0]]
            x = _layer(graph, x, steps[0], shape)
        shape = table.output_shape([step.layer for step in taken], shape)
        steps = steps[len(taken) :]
    return x


def _layer(graph: Graph, x: str, step: Step, shape: Shape) -> str:
    layer, tensors = step
    match layer:
        case table.Hamming():
            return graph("Mul", x, tensors["window"])
        case table.LogMel():
            return fourier.log_mel(graph, x, layer, tensors["window"], tensors["mel"])
        case table.Conv():
            parameters = (tensors[name] for name in layer.tensors(shape))
            return graph("Conv", x, *parameters, **int8.conv_attributes(layer))
        case table.BatchNorm():
            parameters = (tensors[name] for name in layer.tensors(shape))
            return graph("BatchNormalization", x, *parameters, epsilon=layer.epsilon)
        case table.ReLU():
            return graph("Clip", x, 0.0, layer.ceiling) if layer.ceiling else graph("Relu", x)
        case table.Sqrt():
            return graph("Sqrt", graph("Clip", x, table.SQRT_FLOOR))
        case table.Sigmoid():
            return graph("Sigmoid", x)
        case table.Normalize():
            norm = graph("Clip", graph("ReduceL2", x, [1]), table.NORM_FLOOR)
            return graph("Mul", x, graph("Div", float(layer.length), norm))
        case table.Branches():
            chains = (
                steps_of(branch, tensors, f"branches.{index}.")
                for index, branch in enumerate(layer.branches)
            )
            return graph("Concat", *(_chain(graph, x, steps, shape) for steps in chains), axis=1)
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

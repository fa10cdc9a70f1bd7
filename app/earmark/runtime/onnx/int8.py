"""Convolutions in 8-bit integers, with a scale for each output channel."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from earmark.arrays import Floats, Tensors
from earmark.model import layers as table
from earmark.model.int8 import Int8
from earmark.model.network import Network
from earmark.runtime.folding import Step
from earmark.runtime.onnx.builder import Graph
from earmark.runtime.onnx.sessions import open_session

RANGES = "ranges"  # among a convolution's tensors, where it is to run in 8 bits


class Scale(NamedTuple):
    """A value is `step` times its distance from `zero`."""

    step: float
    zero: NDArray[np.uint8]

    @classmethod
    def of(cls, low: float, high: float) -> "Scale":
        step = float(high - low) / 255
        return cls(step, np.array(round(-low / step), np.uint8))


def with_ranges(network: Network, tensors: Tensors, int8: Int8) -> Tensors:
    return dict(tensors) | {
        name + RANGES: np.array([ranges.input, ranges.output], np.float32)
        for name, ranges in zip(network.convolutions, int8.convolutions, strict=True)
        if ranges
    }


def in_8_bits(step: Step) -> bool:
    """Whether it can follow a convolution that has ranges, with no return to float32."""
    return RANGES in step.tensors or isinstance(step.layer, table.MaxPool | table.ReLU)


def convolutions(graph: Graph, x: str, steps: Sequence[Step]) -> str:
    """From float32 to float32. The first step has ranges, and the rest are `in_8_bits`."""
    scale = Scale.of(*steps[0].tensors[RANGES][0])
    x = graph("QuantizeLinear", x, *scale)
    for layer, tensors in steps:
        if isinstance(layer, table.MaxPool):
            x = graph("MaxPool", x, kernel_shape=layer.size, strides=layer.size)
        elif isinstance(layer, table.Conv):
            weight, units = _rounded(tensors["weight"])
            bias = np.rint(tensors.get("bias", 0) / (units * scale.step)).clip(-(2**30), 2**30)
            before, scale = scale, Scale.of(*tensors[RANGES][1])
            kernel = weight, units, np.zeros(len(units), np.int8)
            operands = x, *before, *kernel, *scale, bias.astype(np.int32)
            x = graph("QLinearConv", *operands, **conv_attributes(layer))
    return graph("DequantizeLinear", x, *scale)


def conv_attributes(layer: table.Conv) -> dict[str, object]:
    below, above, before, after = layer.padding
    return {"strides": layer.stride, "pads": [below, before, above, after], "group": layer.groups}


def _rounded(weight: Floats) -> tuple[NDArray[np.int8], Floats]:
    """Also gives what 1 stands for in each row."""
    units = np.abs(weight).reshape(len(weight), -1).max(axis=1) / 127
    units = units.clip(min=1e-4 * units.max() + 1e-12)  # or an unused row's bias would overflow
    return np.rint(weight.T / units).T.astype(np.int8), units


@functools.cache
def products_are_exact() -> bool:
    """An x86 processor without VNNI adds pairs of products in 16 bits, where they saturate."""
    graph, ones = Graph(), np.ones((64, 64, 1, 1), np.float32)
    tensors = {"weight": ones, RANGES: np.array([[0, 1], [0, 64]], np.float32)}
    step = Step(table.Conv(channels=64, kernel=(1, 1), bias=False), tensors)
    sums = convolutions(graph, graph.input("x", np.float32, ones.shape), [step])
    return bool(open_session(graph.serialize(sums)).run(None, {"x": ones})[0].min() > 63)

"""The values that a network's convolutions meet on real audio, which set their 8-bit scales."""

from collections.abc import Iterator, Sequence
from itertools import takewhile

import numpy as np
import torch
from torch import Tensor

from earmark.arrays import Floats, Tensors
from earmark.model import layers as table
from earmark.model.int8 import ConvRanges, Range
from earmark.model.layers import Shape
from earmark.model.network import Network
from earmark.runtime.folding import fold, steps_of, tensors_of
from earmark.runtime.torch.modules import PlainNetwork

BATCH_FRAMES = 8
MIN_CHANNELS = 16  # a first layer's few inputs need more than 8 bits, and would gain little


@torch.inference_mode()
def measure_ranges(
    network: Network, tensors: Tensors, frames: Sequence[Floats]
) -> tuple[ConvRanges | None, ...]:
    steps = fold(steps_of(network.layers, tensors))
    folded = network.model_copy(update={"layers": tuple(step.layer for step in steps)})
    plain = PlainNetwork(folded, tensors_of(steps)).eval()
    seen: dict[str, list[list[float]]] = {name: [] for name in folded.convolutions}
    for name, extremes in seen.items():
        plain.get_submodule(name.rstrip(".")).register_forward_hook(
            lambda _, x, y, extremes=extremes: extremes.append(_extremes(x[0], y))
        )
    for at in range(0, len(frames), BATCH_FRAMES):
        plain(torch.from_numpy(np.stack(frames[at : at + BATCH_FRAMES])))
    found = []
    for extremes, (shape, following) in zip(
        seen.values(), _convolutions(folded.layers, network.input), strict=True
    ):
        (low_in, _, low, _), (_, high_in, _, high) = np.min(extremes, 0), np.max(extremes, 0)
        for relu in (layer for layer in following if isinstance(layer, table.ReLU)):
            low, high = 0, min(high, relu.ceiling or high)
        ranges = ConvRanges(input=_range(low_in, high_in), output=_range(low, high))
        found.append(ranges if shape.channels >= MIN_CHANNELS else None)
    return tuple(found)


def _convolutions(
    layers: Sequence[table.Layer], frame: Shape
) -> Iterator[tuple[Shape, list[table.Layer]]]:
    """Each one's input, and the pools and ReLUs right after it."""
    for index, (layer, shape) in enumerate(table.walk(layers, frame)):
        if isinstance(layer, table.Conv):
            rest = layers[index + 1 :]
            yield shape, [*takewhile(lambda x: isinstance(x, table.MaxPool | table.ReLU), rest)]
        elif isinstance(layer, table.Residual):
            yield from _convolutions(layer.layers, shape)
        elif isinstance(layer, table.Branches):
            for branch in layer.branches:
                yield from _convolutions(branch, shape)


def _extremes(*tensors: Tensor) -> list[float]:
    return [float(each) for tensor in tensors for each in tensor.aminmax()]


def _range(low: float, high: float) -> Range:
    return min(float(low), 0), max(float(high), 1e-6)

"""Skipping the zeros that fill out a short recording's frame.

Where a network ends in a mean over time and one dense layer, each step adds its own share to the
output, and a step that hears only zeros adds the same as it does in an empty frame. So a shorter
frame gives the whole one's answer: the empty frame's, plus what the sound changed.
"""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from earmark.arrays import Floats
from earmark.model import layers as table
from earmark.model.layers import Layer, Shape, output_shape
from earmark.runtime.scoring import Scores

_LENGTHS = 32  # at most, since each needs the answer for an empty frame


class ZeroTail:
    """`score` takes one frame of any length."""

    def __init__(
        self, layers: Sequence[Layer], frame_samples: int, score: Callable[[Floats], Scores]
    ) -> None:
        body, self._frame_samples, self._score = layers[:-2], frame_samples, score
        self._steps = functools.cache(
            lambda samples: output_shape(body, Shape(1, 1, samples)).steps
        )
        self._empty = functools.cache(lambda samples: score(np.zeros(samples, np.float32)))
        field, stride = _receptive_field(body)
        # No step may hear both the sound and the frame's end.
        self._margin = field + 2 * stride
        self._unit = stride * (frame_samples // (stride * _LENGTHS) + 1)

    @staticmethod
    def suits(layers: Sequence[Layer]) -> bool:
        *body, pool, _ = layers
        is_local = not any(isinstance(layer, table.WholeFrame) for layer in body)
        return is_local and pool == table.GlobalPool(with_max=False)

    def score(self, frame: Floats) -> Scores:
        kept = self._frame_samples
        while (start := kept - self._unit - self._margin) > 0 and not frame[start:kept].any():
            kept -= self._unit
        heard = self._score(frame[:kept])
        if kept == self._frame_samples:
            return heard
        share = self._steps(kept) / self._steps(self._frame_samples)
        parts = zip(self._empty(self._frame_samples), heard, self._empty(kept), strict=True)
        return Scores(*(whole + share * (sound - empty) for whole, sound, empty in parts))


def _receptive_field(layers: Sequence[Layer]) -> tuple[int, int]:
    """How many samples one output step hears, and how far apart two steps are."""
    field = stride = 1
    for layer in layers:
        match layer:
            case table.Conv():
                width, step = layer.kernel[1], layer.stride[1]
            case table.MaxPool():
                width = step = layer.size[1]
            case table.LogMel():
                width, step = layer.step_samples, layer.hop_samples
            case table.Residual():
                width, step = _receptive_field(layer.layers)
            case _:
                width = step = 1
        field, stride = field + (width - 1) * stride, stride * step
    return field, stride

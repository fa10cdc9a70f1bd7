"""Rewrites that leave a trained network's function alone and make it cheaper to run."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from earmark.arrays import Floats, Tensors
from earmark.model.layers import BatchNorm, Conv, Dropout, Layer, MaxPool, ReLU, Residual


class Step(NamedTuple):
    """A layer with its tensors, named as within that layer."""

    layer: Layer
    tensors: dict[str, Floats]


def steps_of(layers: Sequence[Layer], tensors: Tensors, within: str = "") -> list[Step]:
    prefixes = (f"{within}layers.{index}." for index in range(len(layers)))
    return [
        Step(layer, {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)})
        for layer, prefix in zip(layers, prefixes, strict=True)
    ]


def tensors_of(steps: Sequence[Step]) -> dict[str, Floats]:
    return {
        f"layers.{index}.{name}": tensor
        for index, step in enumerate(steps)
        for name, tensor in step.tensors.items()
    }


def fold(steps: Sequence[Step]) -> list[Step]:
    folded: list[Step] = []
    for step in steps:
        if isinstance(step.layer, Residual):
            inner = fold(steps_of(step.layer.layers, step.tensors))
            block = step.layer.model_copy(update={"layers": tuple(part.layer for part in inner)})
            step = Step(block, tensors_of(inner))
        folded.append(step)
        match [step.layer for step in folded]:
            case [*_, Dropout()]:
                folded.pop()
            case [*_, Conv(), BatchNorm()]:
                folded[-2:] = [_scale_output(folded[-2], *affine(step))]
            case [*_, BatchNorm(), Conv(groups=1, padding=(0, 0, 0, 0))]:
                folded[-2:] = [_scale_input(step, *affine(folded[-2]))]
            case [*_, Conv(), ReLU(), MaxPool()]:
                folded[-2:] = [step, folded[-2]]
            case [*_, Conv(), ReLU(), BatchNorm(), MaxPool()]:
                folded[-4:] = _pool_first(*folded[-4:])
    return folded


def _pool_first(conv: Step, relu: Step, norm: Step, pool: Step) -> list[Step]:
    """A channel that the batch norm turns upside down needs its minimum, so it is negated on
    either side of the pool."""
    sign = np.where(affine(norm)[0] < 0, np.float32(-1), np.float32(1))
    if (sign > 0).all():
        return [conv, pool, relu, norm]
    zeros, half = np.zeros_like(sign), np.full_like(sign, 0.5)
    flip = {"weight": sign, "bias": zeros, "running_mean": zeros, "running_var": half}
    return [_scale_output(conv, sign, zeros), pool, Step(BatchNorm(epsilon=0.5), flip), relu, norm]


def affine(norm: Step) -> tuple[Floats, Floats]:
    """A batch norm's scale and shift."""
    assert isinstance(norm.layer, BatchNorm)
    scale = norm.tensors["weight"] / np.sqrt(norm.tensors["running_var"] + norm.layer.epsilon)
    return scale, norm.tensors["bias"] - norm.tensors["running_mean"] * scale


def _scale_output(conv: Step, scale: Floats, shift: Floats) -> Step:
    weight = conv.tensors["weight"] * scale[:, None, None, None]
    return _conv(conv, weight, conv.tensors.get("bias", 0) * scale + shift)


def _scale_input(conv: Step, scale: Floats, shift: Floats) -> Step:
    weight = conv.tensors["weight"]
    bias = conv.tensors.get("bias", 0) + (weight * shift[:, None, None]).sum((1, 2, 3))
    return _conv(conv, weight * scale[:, None, None], bias)


def _conv(conv: Step, weight: Floats, bias: Floats) -> Step:
    layer = conv.layer.model_copy(update={"bias": True, "fixed": None})
    return Step(layer, conv.tensors | {"weight": weight, "bias": bias})

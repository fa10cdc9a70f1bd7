"""Giving a version 8-bit scales, and finding out whether its answers survive them."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from earmark.arrays import Floats
from earmark.audio.framing import pad
from earmark.classifier import Model
from earmark.inference.results import Result
from earmark.model.bundle import Bundle
from earmark.model.int8 import Int8
from earmark.model.network import Network
from earmark.runtime.runners import load_runner
from earmark.runtime.torch.ranges import measure_ranges
from earmark.runtime.torch.reference import seal

MIN_FRAMES, MIN_AGREEMENT, MAX_ACCURACY_LOSS = 300, 0.99, 0.005
RANGE_FRAMES = 400  # at most


class Sound(NamedTuple):
    samples: Floats  # at the network's rate
    labels: Sequence[str] = ()  # the right answers, if they are known


class Check(NamedTuple):
    frames: int
    agreement: float  # the share of them with the same label as in float32
    accuracy_loss: float

    @property
    def objection(self) -> str | None:
        if self.frames < MIN_FRAMES:
            return f"it was tried on only {self.frames} audible frames, and needs {MIN_FRAMES}"
        if self.agreement < MIN_AGREEMENT:
            return f"it changed the label of {1 - self.agreement:.1%} of {self.frames:,} frames"
        if self.accuracy_loss > MAX_ACCURACY_LOSS:
            return f"it lost {100 * self.accuracy_loss:.1f} points of accuracy"
        return None

    def __str__(self) -> str:
        if self.objection:
            return f"not used, since {self.objection}"
        return f"the same label as float32 on {self.agreement:.1%} of {self.frames:,} frames"


def quantize(bundle: Bundle, sounds: Sequence[Sound]) -> Bundle:
    """With ranges set from `sounds`. It comes back without any where nothing could run in int8."""
    manifest = bundle.manifest
    if not isinstance(network := manifest.network, Network) or not sounds:
        return bundle
    size = network.frame_samples
    padded = (pad(sound.samples, size, manifest.padding) for sound in sounds)
    frames = [x[at : at + size] for x in padded for at in range(0, len(x) - size + 1, size)]
    ranges = measure_ranges(network, bundle.tensors, frames[:: -(-len(frames) // RANGE_FRAMES)])
    int8 = Int8(convolutions=ranges) if any(ranges) else None
    return seal(manifest.model_copy(update={"int8": int8}), bundle.tensors, bundle.report)


def check(bundle: Bundle, sounds: Iterable[Sound]) -> Check:
    """Compares int8 with float32. The sounds must not be those that set the ranges."""
    models = [Model(bundle, load_runner(bundle, "cpu", each)) for each in ("float32", "auto")]
    same, losses = list[bool](), list[int]()
    for samples, labels in sounds:
        wide, narrow = (model.classify(samples, model.sample_rate, top_k=1) for model in models)
        pairs = zip(wide.frames, narrow.frames, strict=True)
        same += [one.label == other.label for one, other in pairs if one.probabilities]
        if labels:
            losses.append((_top_class(wide) in labels) - (_top_class(narrow) in labels))
    return Check(len(same), float(np.mean(same or 0)), float(np.mean(losses or 0)))


def _top_class(result: Result) -> str | None:
    return next(iter(result.probabilities), None)

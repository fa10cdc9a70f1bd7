"""Bundles of format 1, which are converted as they are read. Nothing else knows of them.

That format refused a frame outright if it was too little like its class's prototype, or more like
noise than like its class. Each of the two tests becomes a novelty score, whose odds are a little
better than even where the test's limit was.
"""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from earmark.arrays import Tensors
from earmark.model.layers import Frozen, TensorShapes
from earmark.model.manifest import AnyNetwork, Manifest, Unknown

SIMILARITY_SLOPE, NOISE_SLOPE = 16, 8  # log-odds for each unit of a test
MARGIN = 0.5  # log-odds at a test's limit, so that what passed it keeps its label

Limit = Annotated[float, Field(ge=-1e6, le=1e6)]


class Rule(Frozen):
    logit_weight: float = Field(ge=0, le=1e3)
    threshold: Limit
    hold: Limit
    sure: Limit
    axes: int = Field(ge=1, le=256)

    def tensors(self, network: AnyNetwork) -> TensorShapes:
        classes, width = network.classes, network.embedding_width
        return {
            "unknown.centre": (width,),
            "unknown.axes": (self.axes, width),
            "unknown.prototypes": (classes, width),
            "unknown.vetoes": (classes, width),
            "unknown.offsets": (classes, 3),
        }


class OldManifest(Manifest):
    format: Literal[1] = 1  # type: ignore[assignment]
    unknown: Rule | None = None  # type: ignore[assignment]


def convert(old: OldManifest, tensors: Tensors) -> tuple[Manifest, Tensors]:
    """With no tensors, only the manifest is converted."""
    rule, unknown, converted = old.unknown, None, dict(tensors)
    if rule:
        unknown = Unknown(logit_weights=(SIMILARITY_SLOPE * rule.logit_weight, 0), axes=rule.axes)
    if rule and tensors:
        prototypes, noises, offsets = (
            converted.pop(f"unknown.{name}") for name in ("prototypes", "vetoes", "offsets")
        )
        limits = rule.threshold + offsets[:, 0] + rule.logit_weight * offsets[:, 1]
        weights = SIMILARITY_SLOPE * prototypes, -NOISE_SLOPE * noises
        biases = SIMILARITY_SLOPE * limits, -NOISE_SLOPE * offsets[:, 2]
        converted["unknown.weights"] = np.stack(weights, axis=1)
        converted["unknown.biases"] = np.stack(biases, axis=1) - MARGIN
    return Manifest(**dict(old) | {"format": 2, "unknown": unknown}), converted

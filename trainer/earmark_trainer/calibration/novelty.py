"""Where a model's classes lie among its embeddings, so that a sound far from them is doubted."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from earmark.arrays import Floats
from earmark.inference.probabilities import directions, unit
from earmark_trainer.fitting.examples import Example
from earmark_trainer.fitting.head import Frames
from earmark_trainer.fitting.within_class import within_class_axes

MAX_VALUES = 30_000_000  # of embeddings
# From the origin every embedding points much the same way, and from the mean an unfamiliar one
# points anywhere. Most of the way there tells them apart best.
CENTRE_SHARE = 0.65
AXES, AXIS_VARIANCE = 32, 0.007
OFFSET_SHARE = 0.5  # of a class's typical cosine, so that a varied class is not doubted for that


class Prototypes(NamedTuple):
    centre: Floats
    axes: Floats
    vectors: Floats  # each class's mean direction
    offsets: Floats

    @classmethod
    def of(cls, examples: Sequence[Example], classes: int) -> "Prototypes":
        frames = Frames.of([e for e in examples if np.any(e.target)], classes, MAX_VALUES)
        shares = frames.class_shares
        weights = shares.sum(axis=1) / shares.sum()
        centre = CENTRE_SHARE * (weights @ frames.embeddings)
        points = unit(frames.embeddings - centre)
        axes = within_class_axes(points, frames.targets, weights, AXES, AXIS_VARIANCE)
        means = shares.T @ directions(frames.embeddings, centre, axes)
        return cls(centre, axes, unit(means), OFFSET_SHARE * np.linalg.norm(means, axis=1))

    def similarities(self, embeddings: Floats) -> Floats:
        """[frames, classes]"""
        return directions(embeddings, self.centre, self.axes) @ self.vectors.T - self.offsets

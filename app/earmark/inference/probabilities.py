"""Saying that a sound is none of a model's classes.

A frame's *familiarity* is how closely its embedding points along its likeliest class's prototype,
plus a share of that class's logit. Each class also has a linear *veto*, which tells it from hiss,
hum, tones and the dataset's background.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from earmark.arrays import Floats, Indices, Tensors
from earmark.model.bundle import Bundle
from earmark.model.manifest import Unknown
from earmark.runtime.scoring import Scores

# Refused audio counts as one new chance of a false alarm in this time.
CHANCE_SECONDS = 10
# A steady hiss strays under its veto now and then, so recent vetoes lower the bar by up to this.
VETO_HYSTERESIS = 0.5


class Likeness(NamedTuple):
    """One row per frame."""

    classes: Indices  # the likeliest
    cosines: Floats  # this and the next two are less their class's offset
    logits: Floats
    vetoes: Floats  # above 0, the frame is more like a negative than its class

    def familiarity(self, logit_weight: float) -> Floats:
        return self.cosines + np.float32(logit_weight) * self.logits


def unit(rows: Floats) -> Floats:
    scaled: Floats = rows / (np.sqrt(np.vecdot(rows, rows))[:, None] + np.float32(1e-12))
    return scaled


def directions(embeddings: Floats, centre: Floats, axes: Floats) -> Floats:
    """From the centre, damped along the axes on which a class's own frames differ most."""
    centred = embeddings - centre
    return unit(centred - np.einsum("fa,aw->fw", np.vecdot(centred[:, None], axes), axes))


def likeness(scores: Scores, tensors: Tensors) -> Likeness:
    """With no matrix product, which would start threads and round differently in each batch."""
    classes = scores.logits.argmax(axis=1)
    points = directions(scores.embeddings, tensors["unknown.centre"], tensors["unknown.axes"])
    offsets = tensors["unknown.offsets"][classes]
    return Likeness(
        classes,
        np.vecdot(points, tensors["unknown.prototypes"][classes]) - offsets[:, 0],
        scores.logits.max(axis=1) - offsets[:, 1],
        np.vecdot(points, tensors["unknown.vetoes"][classes]) - offsets[:, 2],
    )


class Judge:
    """Follows one recording's audible frames, in order, in constant memory.

    Where classes overlap, a frame must also reach one of the request's event `thresholds`.
    """

    def __init__(
        self, bundle: Bundle, hop_samples: int, thresholds: Sequence[float], hysteresis: float
    ) -> None:
        manifest = bundle.manifest
        self._rule, self._tensors = manifest.unknown, bundle.tensors
        self._chance_frames = CHANCE_SECONDS * manifest.network.sample_rate / hop_samples
        self._overlapping = manifest.activation == "sigmoid"
        if self._overlapping and self._rule:
            self._on = np.minimum(thresholds, manifest.event_thresholds, dtype=np.float32)
            self._off = self._on * np.float32(1 - hysteresis)
        self._previous: int | None = None  # the class of the last frame, if it was known
        self._best: dict[int, float] = {}  # each class's most familiar frame
        self._vetoes = 0.0  # their share of the last few frames
        self._frames = self._known = 0
        self._refused = self._refused_sum = self._refused_squares = 0.0

    def push(self, scores: Scores, probabilities: Floats) -> NDArray[np.bool_]:
        """Which of these frames are one of the classes. Once heard, a class is easier to hold."""
        if not (rule := self._rule):
            return np.ones(len(probabilities), bool)
        like = likeness(scores, self._tensors)
        familiarity = like.familiarity(rule.logit_weight)
        starts, holds = familiarity >= rule.threshold, familiarity >= rule.hold
        if self._overlapping:
            starts &= (probabilities >= self._on).any(axis=1)
            holds &= (probabilities >= self._off).any(axis=1)

        known = []
        columns = [c.tolist() for c in (like.classes, familiarity, like.vetoes, starts, holds)]
        for index, value, veto, start, hold in zip(*columns, strict=True):
            vetoed = veto > -VETO_HYSTERESIS * self._vetoes
            self._vetoes += ((veto > 0) - self._vetoes) / 4
            heard = not vetoed and (start or (hold and index == self._previous))
            self._previous = index if heard else None
            known.append(heard)
            if heard:
                self._best[index] = max(value, self._best.get(index, value))
            elif not vetoed and value < rule.threshold:
                self._refused += 1
                self._refused_sum += value
                self._refused_squares += value * value
        self._frames += len(known)
        self._known += sum(known)
        return np.array(known, bool)

    def label(self, aggregate: Floats) -> int | None:
        """The recording's class, if any. Where a long one is mostly other sounds, the aggregate
        says only what those resemble, so the class that was heard most clearly wins."""
        if not self._rule:
            return int(aggregate.argmax())
        bar = self._bar(self._rule)
        heard = sorted(index for index, best in self._best.items() if best >= bar)
        outweighed = self._frames - self._known > max(self._known, self._chance_frames)
        if self._overlapping or not outweighed:
            return max(heard, key=aggregate.item, default=None)
        return max(heard, key=self._best.__getitem__, default=None)

    def _bar(self, rule: Unknown) -> float:
        """Hours of other sound reach the threshold by chance, so a class must also beat the peak
        that the refused frames' own spread predicts, or else be beyond doubt."""
        chances = self._refused / self._chance_frames
        if chances <= 1:
            return -math.inf
        mean = self._refused_sum / self._refused
        variance = max(0.0, self._refused_squares / self._refused - mean * mean)
        return min(rule.sure, mean + math.sqrt(2 * variance * math.log(chances)))

"""From logits to probabilities, and from a recording's frames to one probability a class."""

import numpy as np

from earmark.arrays import Floats, Indices
from earmark.model.manifest import Aggregate, Manifest


def probabilities(logits: Floats, manifest: Manifest) -> Floats:
    """One row per frame, with the manifest's temperature and activation."""
    scaled = logits / np.float32(manifest.temperature)
    if manifest.activation == "sigmoid":
        powers = np.exp(np.minimum(scaled, 80))  # float32 overflows past e^88
        totals = 1 + powers
    else:
        powers = np.exp(scaled - scaled.max(axis=1, keepdims=True))
        totals = powers.sum(axis=1, keepdims=True)
    return np.asarray(powers / totals, np.float32)


class Aggregator:
    """Where classes exclude each other, a frame votes for its most probable. Where they overlap,
    it votes for each that reaches the manifest's threshold."""

    def __init__(self, rule: Aggregate, manifest: Manifest) -> None:
        self._rule, self._manifest = rule, manifest
        self._sums = np.zeros(len(manifest.labels))
        self._tally = np.zeros(len(manifest.labels))  # votes or maxima
        self.frames = 0

    def push(self, probabilities: Floats) -> None:
        """Takes audible frames only, and at least one."""
        self.frames += len(probabilities)
        self._sums += probabilities.sum(axis=0, dtype=np.float64)
        if self._rule == "max":
            np.maximum(self._tally, probabilities.max(axis=0), out=self._tally)
        elif self._rule == "vote" and self._manifest.activation == "sigmoid":
            thresholds = np.array(self._manifest.event_thresholds, np.float32)
            self._tally += (probabilities >= thresholds).sum(axis=0)
        elif self._rule == "vote":
            self._tally += np.bincount(probabilities.argmax(axis=1), minlength=len(self._tally))

    def result(self) -> tuple[Floats, Indices]:
        """Each class's probability, and the classes in falling order. The sum rule breaks ties."""
        totals = self._sums if self._rule == "mean" else self._tally
        values = totals if self._rule == "max" else totals / self.frames
        return values.astype(np.float32), np.lexsort((-self._sums, -values))

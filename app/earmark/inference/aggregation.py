"""From a recording's frames to one probability for each class, and one label."""

from typing import NamedTuple

import numpy as np

from earmark.arrays import Floats, Indices
from earmark.inference.labels import Labeller
from earmark.inference.results import NO_CLASS
from earmark.model.manifest import Aggregate, Manifest


class Aggregated(NamedTuple):
    probabilities: Floats
    unknown: float
    ranking: Indices  # the classes in falling order; the mean breaks ties
    label: int | None


class Aggregator:
    """Where classes exclude each other, a frame votes for the likeliest of them and "unknown".
    Where they overlap, it votes for each that reaches the model's threshold, or for "unknown"."""

    def __init__(self, rule: Aggregate, manifest: Manifest, labeller: Labeller) -> None:
        self._rule, self._manifest, self._labeller = rule, manifest, labeller
        # "Unknown" is one more column, the last.
        self._sums = np.zeros(len(manifest.labels) + 1)
        self._votes = np.zeros(len(manifest.labels) + 1)
        self._highest = np.zeros(len(manifest.labels), np.float32)
        self._least_unknown = 1.0
        self._labelled = np.full(len(manifest.labels), manifest.unknown is None)
        self.frames = 0

    def push(self, probabilities: Floats, unknown: Floats, labels: Indices) -> None:
        """Takes audible frames only, and at least one."""
        table = np.concatenate([probabilities, unknown[:, None]], axis=1)
        self.frames += len(table)
        self._sums += table.sum(axis=0, dtype=np.float64)
        np.maximum(self._highest, probabilities.max(axis=0), out=self._highest)
        self._least_unknown = min(self._least_unknown, *unknown.tolist())
        self._labelled[labels[labels != NO_CLASS]] = True
        if self._rule == "vote" and self._manifest.activation == "sigmoid":
            votes = probabilities >= np.array(self._manifest.event_thresholds, np.float32)
            self._votes += np.column_stack([votes, ~votes.any(axis=1)]).sum(axis=0)
        elif self._rule == "vote":
            self._votes += np.bincount(table.argmax(axis=1), minlength=len(self._votes))

    def result(self) -> Aggregated:
        """The label is a class that some frame had, so hours of other sound cannot outweigh it."""
        if self._rule == "max":
            values, unknown = self._highest, self._least_unknown
        else:
            shares = (self._sums if self._rule == "mean" else self._votes) / self.frames
            values, unknown = shares[:-1].astype(np.float32), float(shares[-1])
        ranking = np.lexsort((-self._sums[:-1], -values))
        candidates = ranking[self._labelled[ranking]]
        label = int(candidates[0]) if len(candidates) else None
        if label is not None and self._manifest.ontology:
            heard = self._highest >= self._labeller.thresholds
            label = self._labeller.choose((values * self._labelled)[None], heard[None]).item()
        return Aggregated(values, unknown, ranking, label)

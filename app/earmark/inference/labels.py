"""A request's thresholds, the classes whose events it wants, and the choice of a label."""

import difflib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from earmark.arrays import Floats, Indices
from earmark.errors import InvalidInput
from earmark.inference.options import Options, split_threshold
from earmark.inference.results import NO_CLASS
from earmark.model.manifest import Manifest

# A more specific class is clearly heard if it has this share of its parent's probability.
CLEARLY_HEARD = 0.6


class Labeller:
    """Making one refuses options that name a class which the model lacks."""

    def __init__(self, manifest: Manifest, options: Options) -> None:
        self._names, self._can_refuse = manifest.labels, manifest.unknown is not None
        self.descendants = manifest.ontology.descendants if manifest.ontology else None
        self._ambient = np.zeros(len(self._names), bool)
        if manifest.ontology:
            self._ambient.put(manifest.ontology.ambient, True)

        self.thresholds = np.array(manifest.event_thresholds, np.float32)
        # Those for every class come first, so that a class's own wins wherever it was typed.
        pairs = sorted(map(split_threshold, options.threshold), key=lambda pair: bool(pair[0]))
        for name, value in pairs:
            self.thresholds[class_index(name, self._names) if name else slice(None)] = value

        self.wanted = self._with_descendants(options.label) if options.label else ~self._ambient
        self.excluded = self._with_descendants(options.exclude)

    def of_frames(self, probabilities: Floats, unknown: Floats) -> Indices:
        """The most probable class that reaches its threshold or is likelier than no class."""
        if self._can_refuse:
            passes = probabilities >= np.minimum(self.thresholds, unknown[:, None])
            probabilities = np.where(passes, probabilities, np.float32(-1))
        if self.descendants is None:
            top: Indices = probabilities.argmax(axis=1)
        else:
            top = self.choose(probabilities, probabilities >= self.thresholds)
        return np.where(passes.any(axis=1), top, NO_CLASS) if self._can_refuse else top

    def choose(self, values: Floats, heard: NDArray[np.bool_]) -> Indices:
        """Each row's highest class, or the most specific kind of it that is clearly heard. A class
        such as silence gives way to any sound that was `heard`."""
        assert self.descendants is not None
        gives_way = (heard & ~self._ambient).any(axis=1, keepdims=True) & self._ambient
        values = np.where(gives_way, np.float32(-1), values)
        chosen: Indices = values.argmax(axis=1)
        rows = np.arange(len(values))
        while True:
            below = values * self.descendants[chosen]
            best = below.argmax(axis=1)
            clear = below[rows, best] > CLEARLY_HEARD * np.maximum(values[rows, chosen], 0)
            if not np.count_nonzero(clear):
                return chosen
            chosen[clear] = best[clear]

    def _with_descendants(self, names: Sequence[str]) -> NDArray[np.bool_]:
        named = np.zeros(len(self._names), bool)
        for index in (class_index(name, self._names) for name in names):
            named[index] = True
            if self.descendants is not None:
                named |= self.descendants[index]
        return named


def class_index(name: str, labels: Sequence[str]) -> int:
    """Letter case matters only where two labels differ by nothing else."""
    if name in labels:
        return labels.index(name)
    folded = [label.casefold() for label in labels]
    if folded.count(typed := name.strip().casefold()) == 1:
        return folded.index(typed)
    nearest = difflib.get_close_matches(name[:200], labels, n=5, cutoff=0)
    raise InvalidInput(
        f"The model has no class {name[:200]!r}. The nearest are {', '.join(map(repr, nearest))}. "
        "To name several, repeat the option.",
        code="unknown_label",
    )

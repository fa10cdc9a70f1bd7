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
        self._ambient[list(manifest.ontology.ambient if manifest.ontology else ())] = True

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
        top: Indices = probabilities.argmax(axis=1)
        if self.descendants is not None:
            top = np.array([self.choose(row, row >= self.thresholds) for row in probabilities])
        return np.where(probabilities.max(axis=1) < 0, NO_CLASS, top)

    def choose(self, values: Floats, heard: NDArray[np.bool_]) -> int:
        """The highest class, or the most specific kind of it that is clearly heard. A class such
        as silence gives way to any sound that was `heard`."""
        if (heard & ~self._ambient).any():
            values = np.where(self._ambient, -1, values)
        chosen = int(values.argmax())
        while self.descendants is not None:
            below = np.where(self.descendants[chosen], values, -1)
            if below.max() <= CLEARLY_HEARD * values[chosen]:
                break
            chosen = int(below.argmax())
        return chosen

    def _with_descendants(self, names: Sequence[str]) -> NDArray[np.bool_]:
        named = np.zeros(len(self._names), bool)
        named[[class_index(name, self._names) for name in names]] = True
        return named if self.descendants is None else named | self.descendants[named].any(axis=0)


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

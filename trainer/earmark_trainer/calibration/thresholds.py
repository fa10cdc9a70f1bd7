"""Choosing the probability at which each class's events start."""

import numpy as np

from earmark.arrays import Floats, Indices
from earmark.model.manifest import DEFAULT_THRESHOLD

CANDIDATES = np.linspace(0.1, 0.9, 17).round(2)
# A false frame makes a false event, while a missed one is mostly covered by its neighbours. This is
# F0.5's weight on recall.
RECALL_WEIGHT = 0.2
# What moving a threshold by 1 costs, in F times the class's clips: 0.2 must mend about one clip.
MOVE_COST = 2.5


def choose_thresholds(probabilities: Floats, clips: Indices, targets: Floats) -> tuple[float, ...]:
    """The best F-score on held-out frames. `clips` gives each frame's row of `targets`, and a
    clip's frames together count as one."""
    weights = 1 / np.bincount(clips)[clips]
    wanted = targets[clips] > 0
    positives = weights @ wanted
    merits = []
    for candidate in CANDIDATES:
        found = probabilities >= candidate
        size = (1 - RECALL_WEIGHT) * (weights @ found) + RECALL_WEIGHT * positives
        score = weights @ (found & wanted) / np.maximum(size, RECALL_WEIGHT)
        merits.append(score - MOVE_COST * abs(candidate - DEFAULT_THRESHOLD) / (positives + 1))
    return tuple(CANDIDATES[np.argmax(merits, axis=0)].tolist())

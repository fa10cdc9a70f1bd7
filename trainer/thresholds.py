"""Choosing the probability at which each class's events start."""

import numpy as np

from app.arrays import Floats
from app.manifest import DEFAULT_THRESHOLD

CANDIDATES = np.linspace(0.1, 0.9, 17).round(2)
# What moving a threshold by 1 costs, in F1 times the class's clips: 0.2 must mend about one clip.
MOVE_COST = 2.5


def choose_thresholds(peaks: Floats, targets: Floats) -> tuple[float, ...]:
    """The best F1 on held-out clips, given each clip's highest probability for each class."""
    wanted = targets > 0
    positives = wanted.sum(axis=0)
    merits = []
    for candidate in CANDIDATES:
        found = peaks >= candidate
        f1 = 2 * (found & wanted).sum(axis=0) / np.maximum(1, found.sum(axis=0) + positives)
        merits.append(f1 - MOVE_COST * abs(candidate - DEFAULT_THRESHOLD) / (positives + 1))
    return tuple(CANDIDATES[np.argmax(merits, axis=0)].tolist())

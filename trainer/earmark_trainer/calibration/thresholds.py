"""Choosing the probability at which each class's events start."""

import numpy as np

from earmark.arrays import Floats
from earmark.model.manifest import DEFAULT_THRESHOLD

CANDIDATES = np.linspace(0.2, 0.95, 16).round(2)
# What it costs, in F1, to move a threshold by 1: from the default for all classes together, and
# from their common one for a single class, whose few sounds are weak evidence.
COMMON_MOVE_COST, OWN_MOVE_COST = 0.02, 0.3


def choose_thresholds(probabilities: Floats, targets: Floats, weights: Floats) -> tuple[float, ...]:
    """For the best F1. Each row is a held-out sound, with each class's highest probability."""
    wanted = targets > 0
    found = probabilities >= CANDIDATES[:, None, None].astype(np.float32)
    hits, sizes = weights @ (found & wanted), weights @ found + weights @ wanted

    pooled = 2 * hits.sum(axis=1) / np.maximum(sizes.sum(axis=1), 1)
    common = CANDIDATES[np.argmax(pooled - COMMON_MOVE_COST * abs(CANDIDATES - DEFAULT_THRESHOLD))]
    own = 2 * hits / np.maximum(sizes, 1) - OWN_MOVE_COST * abs(CANDIDATES - common)[:, None]
    return tuple(CANDIDATES[own.argmax(axis=0)].tolist())

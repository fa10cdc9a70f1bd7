"""Telling one class from sounds that are no class, by ridge regression on their directions.

A network that never heard plain hiss is sure that it is rain, but its embeddings still differ.
"""

import numpy as np

from earmark.arrays import Floats, Indices
from earmark_trainer.calibration.bounds import lower_bound

MAX_FRAMES = 300  # of a class, and of background
PENALTY = 2e-3
VETOED_SHARE = 0.05  # of a class's clips, at most
# The class scores -1 and negatives 1. One whose own clips score above this is itself a hiss or a
# tone, and gets no veto.
INSEPARABLE = -0.3


def thinned(rows: Indices) -> Indices:
    return rows[:: max(1, -(-len(rows) // MAX_FRAMES))]


def fit_veto(
    points: Floats, clips: Indices, sources: Indices, negatives: Floats
) -> tuple[Floats, float]:
    """A weight, and the offset that a frame's product with it must pass to be vetoed."""
    never = np.zeros(points.shape[1], np.float32), 1.0
    if not len(points):
        return never
    nearest = np.argsort(-negatives @ points.mean(axis=0))[: len(negatives) // 3]
    negatives = negatives[nearest]  # the rest are easy, and would only blunt the fit
    x, sizes = np.concatenate([points, negatives]), [len(points), len(negatives)]
    y = np.repeat([-1.0, 1.0], sizes)
    inverse = np.linalg.inv(x @ x.T + 1 + np.diag(np.repeat(sizes, sizes) * 2 * PENALTY))
    dual = inverse @ y

    # What each source would score had it been left out follows exactly from the one inverse.
    held_out = np.empty(len(points), np.float32)
    for source in np.unique(sources):
        rows = np.flatnonzero(sources == source)
        held_out[rows] = y[rows] - np.linalg.solve(inverse[np.ix_(rows, rows)], dual[rows])
    lowest = np.array([held_out[clips == clip].min() for clip in np.unique(clips)])
    if np.median(lowest) > INSEPARABLE:
        return never
    bar = max(0.0, -lower_bound(-lowest, VETOED_SHARE))
    return (dual @ x).astype(np.float32), bar - float(dual.sum())

"""Listing each frame's most probable classes by name."""

import numpy as np
from numpy.typing import NDArray

from earmark.inference.results import DECIMALS, NO_CLASS, Frame, FrameTable

FULL_SORT_CLASSES = 64  # with more, picking the best before sorting them is quicker


def list_frames(frames: FrameTable, labels: NDArray[np.object_], top_k: int) -> list[Frame]:
    table, rows = frames.probabilities, np.arange(len(frames.starts))[:, None]
    listed = min(top_k or len(labels), len(labels))
    if len(labels) > max(FULL_SORT_CLASSES, listed):
        best = np.argpartition(-table, listed - 1, axis=1)[:, :listed]
        best.sort(axis=1)
        best = best[rows, np.argsort(-table[rows, best], axis=1, kind="stable")]
    else:
        best = np.argsort(-table, axis=1, kind="stable")[:, :listed]
    return [
        Frame(
            start,
            end,
            None if index == NO_CLASS else labels[index],
            dict(zip(names, values, strict=True)) if audible else {},
        )
        for start, end, index, names, values, audible in zip(
            frames.starts.round(DECIMALS).tolist(),
            frames.ends.round(DECIMALS).tolist(),
            frames.classes.tolist(),
            labels[best].tolist(),
            table[rows, best].astype(np.float64).round(DECIMALS).tolist(),
            frames.audible.tolist(),
            strict=True,
        )
    ]

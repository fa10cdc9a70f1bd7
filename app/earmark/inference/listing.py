"""Listing each frame's most probable classes by name."""

import numpy as np
from numpy.typing import NDArray

from earmark.inference.results import DECIMALS, NO_CLASS, Frame, FrameTable, rounded

FULL_SORT_CLASSES = 64  # with more, picking the best before sorting them is quicker


def list_frames(
    frames: FrameTable, labels: NDArray[np.object_], top_k: int, *, with_unknown: bool
) -> list[Frame]:
    """A frame's label is always among its listed classes, even past `top_k`."""
    table, rows = frames.probabilities, np.arange(len(frames.starts))[:, None]
    count = min(top_k or len(labels), len(labels))
    if len(labels) > max(FULL_SORT_CLASSES, count):
        best = np.argpartition(-table, count - 1, axis=1)[:, :count]
        best.sort(axis=1)
        best = best[rows, np.argsort(-table[rows, best], axis=1, kind="stable")]
    else:
        best = np.argsort(-table, axis=1, kind="stable")[:, :count]
    numbers = np.concatenate([[frames.starts, frames.ends, frames.unknown], table[rows, best].T]).T
    columns = numbers.round(DECIMALS), labels[best], frames.audible, frames.classes

    listed = []
    for row, ((start, end, unknown, *values), names, audible, index) in enumerate(
        zip(*(column.tolist() for column in columns), strict=True)
    ):
        label = None if index == NO_CLASS else labels[index]
        named = dict(zip(names, values, strict=True)) if audible else {}
        if label is not None and label not in named:
            named[label] = rounded(float(table[row, index]))
        listed.append(Frame(start, end, label, named, unknown if with_unknown else None))
    return listed

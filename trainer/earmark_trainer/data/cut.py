"""Cutting an annotated recording into clips of one frame, labelled as serving should label them."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from earmark_trainer.data.layouts.dataset import Annotation

# Hours without an event would drown the classes, so a recording gives only so much background.
BACKGROUND_PER_LABELLED = 3
BACKGROUND_AT_LEAST = 200


class Cut(NamedTuple):
    start: int
    length: int
    labels: tuple[str, ...]


def cut(annotations: Sequence[Annotation], length: int, rate: int, frame: int) -> list[Cut]:
    """Half-overlapping frames. One has a label if it holds half of the event or is half filled by
    it. One that only touches events is left out, since neither answer would be wrong."""
    frame = min(frame, length)
    starts = np.unique([*range(0, length - frame, max(frame // 2, 1)), length - frame])
    labels: dict[int, set[str]] = defaultdict(set)
    touched = np.zeros(len(starts), bool)
    for start_seconds, end_seconds, label in annotations:
        begin = min(round(start_seconds * rate), length - 1)
        end = min(max(round(end_seconds * rate), begin + 1), length)
        first, last = np.searchsorted(starts, [begin - frame + 1, end])
        near = starts[first:last]
        shared = np.minimum(near + frame, end) - np.maximum(near, begin)
        touched[first:last] = True
        for start in near[2 * shared >= min(end - begin, frame)]:
            labels[int(start)].add(label)

    quiet = starts[~touched][::2]
    wanted = min(len(quiet), max(BACKGROUND_PER_LABELLED * len(labels), BACKGROUND_AT_LEAST))
    for start in quiet[np.linspace(0, len(quiet) - 1, wanted).astype(int)]:
        labels[int(start)] = set()
    return [Cut(start, frame, tuple(sorted(labels[start]))) for start in sorted(labels)]

"""Cutting an annotated recording into clips, each with the labels of what is heard all through."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from earmark_trainer.data.layouts.dataset import Annotation

CLIP_SECONDS = 5  # at most, unless a frame is longer
# Hours without an event would drown the classes, so a recording gives only so much background.
BACKGROUND_PER_LABELLED = 3
BACKGROUND_AT_LEAST = 200


class Cut(NamedTuple):
    start: int
    length: int
    labels: tuple[str, ...]


def cut(annotations: Sequence[Annotation], length: int, rate: int, frame: int) -> list[Cut]:
    """Cuts wherever an event begins or ends. An event that is shorter than a frame is widened to
    one, and a gap between events that is shorter than a frame is left out."""
    frame = min(frame, length)
    changes: dict[int, Counter[str]] = {0: Counter(), length: Counter()}
    for start_seconds, end_seconds, label in annotations:
        begin = min(round(start_seconds * rate), length - 1)
        end = min(max(round(end_seconds * rate), begin + 1), length)
        if end - begin < frame:
            begin = min(max(0, (begin + end - frame) // 2), length - frame)
            end = begin + frame
        changes.setdefault(begin, Counter())[label] += 1
        changes.setdefault(end, Counter())[label] -= 1

    cuts, heard = [], Counter[str]()
    for begin, end in pairwise(sorted(changes)):
        heard += changes[begin]
        if end - begin < (frame / 2 if heard else frame):
            continue
        begin = min(begin, max(0, min((begin + end - frame) // 2, length - frame)))
        end = max(end, begin + frame)
        pieces = max(1, min(-(-(end - begin) // (CLIP_SECONDS * rate)), (end - begin) // frame))
        edges = np.linspace(begin, end, pieces + 1).astype(int).tolist()
        cuts += [Cut(first, last - first, tuple(sorted(heard))) for first, last in pairwise(edges)]

    labelled, quiet = [c for c in cuts if c.labels], [c for c in cuts if not c.labels]
    wanted = min(len(quiet), max(BACKGROUND_PER_LABELLED * len(labelled), BACKGROUND_AT_LEAST))
    return sorted(labelled + [quiet[i] for i in np.linspace(0, len(quiet) - 1, wanted).astype(int)])

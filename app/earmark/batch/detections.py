"""The events in what `classify`, `search` or `listen` wrote, and choosing some of them."""

import hashlib
import os
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple, TypeVar

from earmark.batch.sources import absolute, in_bucket
from earmark.errors import InvalidInput
from earmark.formats import matches
from earmark.formats.finder import Finder
from earmark.formats.read import read_labels
from earmark.formats.tables import NoRows, NotLabels

MATCH = "match"  # the class of what `search` found, until it is given one
EDGES = 0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 1  # scores crowd near 1

Key = TypeVar("Key", bound=Hashable)


class Detection(NamedTuple):
    recording: Path
    start: float
    end: float
    label: str
    score: float | None  # a probability, or a similarity

    @property
    def band(self) -> int:
        """Its score lies between the edge with this index and the next."""
        return bisect_right(EDGES[1:-1], self.score or 0)


class Detections(NamedTuple):
    wanted: list[Detection]
    labels: list[str]  # also of those that were not wanted
    scored_by: str
    warnings: list[tuple[Path, str]]  # about tables that were passed over


def read_detections(path: Path, labels: Sequence[str] = ()) -> Detections:
    """From a table, or a folder of them. With `labels`, only those of these classes."""
    path = absolute(path.expanduser())
    path.stat()
    finder = Finder(path) if path.is_dir() else Finder.around(path)
    if not path.is_dir() and not path.is_file():
        raise InvalidInput(f"{path} is a pipe or a device. Save the events in a file.")
    found: dict[Detection, None] = {}
    tables, scored_by, warnings = 0, "probability", []
    for each in finder.tables if path.is_dir() else [path]:
        try:
            read = read_labels(each, finder, labels[0] if len(labels) == 1 else MATCH)
        except NoRows:  # as `classify` writes for a recording with no events
            tables += 1
            continue
        except NotLabels as error:
            warnings.append((each, error.reason))
            continue
        if read:
            tables += 1
            scored_by = "similarity" if matches.are_in(read[0]) else scored_by
            for recording, rows in read[1].items():
                places = {name: _place(name, recording) for name in {row.file for row in rows}}
                for row in rows:
                    events = (Detection(places[row.file], *event) for event in row.events or ())
                    found |= dict.fromkeys(events)
    if not found:
        hint = "" if tables else " Give a table or a folder that `classify` or `search` wrote."
        why = " {}: {}".format(*warnings[0]) if warnings else hint
        raise InvalidInput(f"{path} holds no events.{why}")

    known = sorted({each.label for each in found})
    folded = {label.casefold() for label in labels}
    for label in folded - {each.casefold() for each in known}:
        raise InvalidInput(f"No event is labelled {label!r}. There are: {', '.join(known[:30])}.")
    wanted = [each for each in found if not folded or each.label.casefold() in folded]
    return Detections(wanted, known, scored_by, warnings)


def _place(written: str, found: Path) -> Path:
    """A full path that still holds is believed. Recorders at other sites use the same names."""
    path = Path(written)
    holds = in_bucket(path) or (path.is_absolute() and os.path.isfile(path))  # noqa: PTH113
    return path if holds else found


def grouped(
    detections: Iterable[Detection], key: Callable[[Detection], Key]
) -> dict[Key, list[Detection]]:
    groups = defaultdict(list)
    for each in detections:
        groups[key(each)].append(each)
    return dict(groups)


def choose(
    detections: Iterable[Detection], best: int | None, sample: int | None
) -> list[Detection]:
    """Of each class, the `best`, or a `sample` with as many from each band as it can give.

    Classes and bands alternate, so the first few are such a choice too. The same events always
    give the same sample, and a larger one holds the smaller.
    """
    if best and sample:
        raise InvalidInput("Give --best or --sample, not both.")
    chosen = []
    for _, own in sorted(grouped(detections, lambda each: each.label).items()):
        if sample:
            bands = grouped(sorted(own, key=_shuffled), lambda each: each.band)
            chosen.append(
                _interleaved(bands[band] for band in sorted(bands, reverse=True))[:sample]
            )
        else:
            chosen.append(sorted(own, key=lambda each: -(each.score or 0))[:best])
    return _interleaved(chosen)


def _shuffled(detection: Detection) -> bytes:
    return hashlib.sha256(ascii((detection.recording.name, *detection[1:])).encode()).digest()


def _interleaved(groups: Iterable[list[Detection]]) -> list[Detection]:
    return [each for row in zip_longest(*groups) for each in row if each]

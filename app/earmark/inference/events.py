"""Merging frames into events. Each class has its own, so they can overlap."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from earmark.errors import InvalidInput
from earmark.inference.options import Options, split_threshold
from earmark.inference.results import NO_CLASS, Event, FrameTable, rounded
from earmark.model.manifest import Manifest

TOLERANCE_SECONDS = 1e-7  # above the rounding of a difference of times, and below any one sample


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


def event_thresholds(manifest: Manifest, options: Options) -> Sequence[float]:
    """One per class, with the request's overrides. No probability reaches an unwanted class's."""
    thresholds = list(manifest.event_thresholds)
    # Those for every class come first, so that a class's own wins wherever it was typed.
    for name, value in sorted(map(split_threshold, options.threshold), key=lambda p: bool(p[0])):
        if name:
            thresholds[class_index(name, manifest.labels)] = value
        else:
            thresholds = [value] * len(thresholds)
    if wanted := {class_index(name, manifest.labels) for name in options.label}:
        return [value if index in wanted else np.inf for index, value in enumerate(thresholds)]
    return thresholds


@dataclass(slots=True)
class _OpenEvent:
    start: float
    end: float
    probability: float
    last_frame: int


class EventFinder:
    """An event starts with a frame that reaches its class's threshold, and ends with the last of
    the following frames that stay within `hysteresis` of it."""

    def __init__(
        self, labels: Sequence[str], thresholds: Sequence[float], options: Options
    ) -> None:
        self._labels = labels
        self._on = np.array(thresholds, np.float32)
        self._off = self._on * np.float32(1 - options.hysteresis)
        self._gap_seconds = options.merge_gap + TOLERANCE_SECONDS
        self._min_seconds = options.min_duration - TOLERANCE_SECONDS
        self._open: dict[int, _OpenEvent] = {}
        self._frames_seen = 0

    def push(self, frames: FrameTable) -> list[Event]:
        """The events that no later frame can extend."""
        rows, classes = (
            (frames.probabilities >= self._off) & (frames.classes != NO_CLASS)[:, None]
        ).nonzero()
        values = frames.probabilities[rows, classes]
        starts, ends = frames.starts.tolist(), frames.ends.tolist()
        ended = []
        for row, index, value, is_onset in zip(
            rows.tolist(),
            classes.tolist(),
            values.tolist(),
            (values >= self._on[classes]).tolist(),
            strict=True,
        ):
            number, event = self._frames_seen + row, self._open.get(index)
            if event and (
                event.last_frame == number - 1
                or (is_onset and starts[row] - event.end <= self._gap_seconds)
            ):
                event.end, event.last_frame = ends[row], number
                event.probability = max(event.probability, value)
            elif is_onset:
                if event:
                    ended.append((index, event))
                self._open[index] = _OpenEvent(starts[row], ends[row], value, number)
        self._frames_seen += len(starts)
        for index, event in list(self._open.items()):
            if starts and starts[-1] - event.end > self._gap_seconds - 2 * TOLERANCE_SECONDS:
                ended.append((index, self._open.pop(index)))
        return self._events(ended)

    def finish(self) -> list[Event]:
        return self._events(list(self._open.items()))

    def _events(self, ended: list[tuple[int, _OpenEvent]]) -> list[Event]:
        """In the order of their ends, which is the same however the frames were batched."""
        ended.sort(key=lambda pair: (pair[1].end, pair[0]))
        return [
            Event(
                rounded(event.start),
                rounded(event.end),
                self._labels[index],
                rounded(event.probability),
            )
            for index, event in ended
            if event.end - event.start >= self._min_seconds
        ]

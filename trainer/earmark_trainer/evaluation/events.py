"""How well a version finds timed events in whole recordings."""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from earmark import Event, Model, Update
from earmark.arrays import Floats
from earmark.audio.blocks import to_block
from earmark.inference.edges import EdgeFinder
from earmark.inference.events import EventFinder
from earmark.inference.labels import Labeller
from earmark.inference.options import Options
from earmark_trainer.data.layouts.dataset import Annotation
from earmark_trainer.fitting.examples import in_threads
from earmark_trainer.progress import Progress, quiet

THRESHOLDS = [round(step / 10, 1) for step in range(1, 10)]
JOIN_SECONDS = 1  # on both sides, a class's events that are closer than this count as one
COLLAR_SECONDS, COLLAR_SHARE = 0.2, 0.2  # of a sharp event's edges, as in DCASE
SEGMENT_SECONDS = 60  # a real recording is resampled in such pieces, for the interval
RESAMPLES = 1000
MOST_CURVES = 1000  # with more classes, a curve for each would not fit in a manifest

Span = tuple[float, float]
Counts = NDArray[np.int64]  # the last axis: found, missed, false, and found with sharp edges
TestedOn = Literal["recordings", "mixtures"]


class Timed(NamedTuple):
    """A recording whose every event is known."""

    name: str
    read: Callable[[], Floats | NDArray[np.int16]]
    truth: Sequence[Annotation]
    source: str | None = None  # of its one wanted sound, if it is a mixture


class Outcome(NamedTuple):
    """An event that was found, missed or false, at the version's own thresholds."""

    recording: str
    label: str
    true: Span | None
    given: Span | None


class Tally(NamedTuple):
    """Groups are independent of each other: a source's mixtures, or a minute of a recording."""

    seconds: float
    groups: dict[str, Counts]  # at the version's own thresholds, over all classes
    classes: Counts  # [own thresholds and then THRESHOLDS, classes, 4]
    outcomes: list[Outcome]

    @classmethod
    def join(cls, parts: Sequence["Tally"]) -> "Tally":
        groups: dict[str, Counts] = defaultdict(lambda: np.zeros(4, np.int64))
        for part in parts:
            for key, counts in part.groups.items():
                groups[key] += counts
        classes = np.sum([part.classes for part in parts], axis=0)
        outcomes = [outcome for part in parts for outcome in part.outcomes]
        return cls(sum(part.seconds for part in parts), dict(groups), classes, outcomes)


class Score(BaseModel):
    found: int
    missed: int
    false: int
    false_per_hour: float
    precision: float
    recall: float
    f1: float
    sharp_f1: float  # an event also needs its start and end in the right place


class AtThreshold(Score):
    threshold: float


class Curve(Score):
    thresholds: list[AtThreshold]


class ClassScore(Curve):
    label: str


class EventResults(Curve):
    """With the version's own thresholds, over all classes."""

    tested_on: TestedOn
    hours: float
    f1_interval: tuple[float, float]  # 95%, by the bootstrap
    classes: list[ClassScore]

    def where(self, clips: int) -> str:
        """What the events were counted in, to end a sentence."""
        counted = f"on {self.found + self.missed:,} events in {self.hours * 60:,.1f} minutes"
        if self.tested_on == "recordings":
            return f"{counted} of annotated recordings"
        return f"{counted}, mixed from {clips:,} held-out clips, backgrounds and other sounds"


def tally(
    model: Model, recordings: Sequence[Timed], labels: Sequence[str], progress: Progress = quiet
) -> Tally:
    """Counts the events of `labels`, which are among the model's."""
    return Tally.join(
        in_threads(lambda one: _tally(model, one, labels), recordings, model, progress)
    )


def event_results(tally: Tally, labels: Sequence[str], tested_on: TestedOn) -> EventResults:
    hours = tally.seconds / 3600

    def scores(counts: Counts, curve: bool = True) -> dict[str, object]:
        points = [
            AtThreshold(threshold=threshold, **dict(_score(row, hours)))
            for threshold, row in zip(THRESHOLDS, counts[1:], strict=True)
        ]
        return {**dict(_score(counts[0], hours)), "thresholds": points if curve else []}

    groups, rng = np.array(list(tally.groups.values())), np.random.default_rng(0)
    resampled = (groups[rng.integers(len(groups), size=len(groups))] for _ in range(RESAMPLES))
    f1s = [_score(each.sum(axis=0), hours).f1 for each in resampled]
    return EventResults.model_validate(
        {
            **scores(tally.classes.sum(axis=1)),
            "tested_on": tested_on,
            "hours": hours,
            "f1_interval": np.quantile(f1s, [0.025, 0.975]).tolist(),
            "classes": [
                {"label": label, **scores(tally.classes[:, at], curve=len(labels) <= MOST_CURVES)}
                for at, label in enumerate(labels)
                if tally.classes[:, at].any()
            ],
        }
    )


def join(spans: Iterable[Span]) -> list[Span]:
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start - joined[-1][1] < JOIN_SECONDS:
            joined[-1] = joined[-1][0], max(joined[-1][1], end)
        else:
            joined.append((start, end))
    return joined


def match(
    truth: Sequence[Span], given: Sequence[Span]
) -> Iterator[tuple[Span | None, Span | None]]:
    """Pairs events that overlap, one to one. Both lists must be joined."""
    at = 0
    for true in truth:
        while at < len(given) and given[at][1] <= true[0]:
            yield None, given[at]
            at += 1
        if at < len(given) and given[at][0] < true[1]:
            yield true, given[at]
            at += 1
        else:
            yield true, None
    yield from ((None, rest) for rest in given[at:])


def count_sharp(truth: Sequence[Span], given: Sequence[Span]) -> int:
    """Joined events are a second apart, so each true one has at most one start that near."""
    if not (truth and given):
        return 0
    true, found = np.array(truth), np.array(given)
    near = found[np.searchsorted(found[:, 0], true[:, 0] - COLLAR_SECONDS).clip(max=len(found) - 1)]
    starts, ends = np.abs(near - true).T
    collars = np.maximum(COLLAR_SECONDS, COLLAR_SHARE * (true[:, 1] - true[:, 0]))
    return int(((starts <= COLLAR_SECONDS) & (ends <= collars)).sum())


def _tally(model: Model, recording: Timed, labels: Sequence[str]) -> Tally:
    samples, manifest = recording.read(), model.bundle.manifest
    seconds, outcomes = len(samples) / model.sample_rate, []
    minutes = range(1 + int(seconds // SEGMENT_SECONDS))
    keys = [recording.source or f"{at} {recording.name}" for at in minutes]
    groups: dict[str, Counts] = {key: np.zeros(4, np.int64) for key in keys}
    classes = np.zeros((1 + len(THRESHOLDS), len(labels), 4), np.int64)
    truths = defaultdict[str, list[Span]](list)
    for start, end, label in recording.truth:
        truths[label].append((start, max(end, start + 1e-3)))

    for row, events in enumerate(_events(model, samples, labels)):
        spans = defaultdict[str, list[Span]](list)
        for event in events:
            for label in manifest.with_ancestors(event.label):
                spans[label].append((event.start, event.end))
        for column, label in enumerate(labels):
            truth, given = join(truths[label]), join(spans[label])
            classes[row, column, 3] = count_sharp(truth, given)
            for true, found in match(truth, given):
                kind = 0 if true and found else 1 if true else 2
                classes[row, column, kind] += 1
                if not row and (span := true or found):
                    groups[keys[min(int(span[0] // SEGMENT_SECONDS), len(keys) - 1)]][kind] += 1
                    outcomes.append(Outcome(recording.name, label, true, found))
    return Tally(seconds, groups, classes, outcomes)


def _events(
    model: Model, samples: Floats | NDArray[np.int16], labels: Sequence[str]
) -> list[list[Event]]:
    """Those that a request gets, and then those at each of THRESHOLDS, from the same frames."""
    manifest, own = model.bundle.manifest, Options(frames=False, label=tuple(labels))
    size, rate = 60 * model.sample_rate, model.sample_rate
    pieces = (np.asarray(samples[None, at : at + size]) for at in range(0, len(samples), size))
    edges = EdgeFinder.of_whole(rate, (to_block(piece, rate).channels[0] for piece in pieces))
    options = [own.model_copy(update={"threshold": (str(each),)}) for each in THRESHOLDS]
    finders = [
        EventFinder(model.labels, Labeller(manifest, each), copy.copy(edges), each)
        for each in options
    ]
    found: list[list[Event]] = [[] for _ in range(1 + len(finders))]
    for update in model.updates(samples, model.sample_rate, own):
        if isinstance(update, Update):
            found[0] += update.events
            for events, finder in zip(found[1:], finders, strict=True):
                events += finder.push(update.table)[1] if len(update.table.starts) else []
    for events, finder in zip(found[1:], finders, strict=True):
        events += finder.finish()
    return found


def _score(counts: Counts, hours: float) -> Score:
    found, missed, false, sharp = counts.tolist()
    both = max(2 * found + missed + false, 1)
    return Score(
        found=found,
        missed=missed,
        false=false,
        false_per_hour=false / hours,
        precision=found / max(found + false, 1),
        recall=found / max(found + missed, 1),
        f1=2 * found / both,
        sharp_f1=2 * sharp / both,
    )

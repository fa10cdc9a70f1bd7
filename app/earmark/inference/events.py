"""From frames to events. Each class has its own, so they can overlap."""

from dataclasses import dataclass, field
from itertools import compress

import numpy as np

from earmark.arrays import Floats
from earmark.inference.edges import PAUSE_SECONDS, REACH_SECONDS, EdgeFinder, Hit, Sound
from earmark.inference.labels import Labeller
from earmark.inference.options import Options
from earmark.inference.results import Event, FrameTable, Onset, rounded

TOLERANCE_SECONDS = 1e-7  # above the rounding of a difference of times, and below any one sample
MEASURED_SECONDS = 20  # a longer run of frames is measured in pieces, so that memory stays flat
FRINGE_SECONDS = 2.5  # a parent class that is heard this briefly beside its child is that child


@dataclass(slots=True)
class _Run:
    """One class's frames that follow or overlap each other."""

    start: float
    end: float = 0
    hits: list[Hit] = field(default_factory=list)  # those that are not measured yet
    background: Floats | None = None
    beside_child: bool = False
    has_onset: bool = False

    @property
    def is_fringe(self) -> bool:
        return self.beside_child and self.end - self.start <= FRINGE_SECONDS


class EventFinder:
    """A class is heard from a frame that reaches its threshold, for as long as the frames stay
    within `hysteresis` of it. The sounds within those frames are its events.

    Results do not depend on how the frames are batched.
    """

    def __init__(
        self, names: tuple[str, ...], labeller: Labeller, edges: EdgeFinder, options: Options
    ) -> None:
        self._names, self._edges, self._options = names, edges, options
        self._descendants = labeller.descendants
        self._reported = labeller.wanted & ~labeller.excluded
        # An excluded class is still followed, or it would come back under its parents' names.
        self._on = np.where(labeller.wanted, labeller.thresholds, np.float32(np.inf))
        self._off = self._on * np.float32(1 - options.hysteresis)
        self._heard: dict[int, Hit] = {}  # in the latest frame
        self._covered: set[int] = set()  # of those, the classes with a descendant among them
        self._runs: dict[int, _Run] = {}
        self._sounds: dict[int, Sound] = {}  # each class's latest, while another may yet join it
        self._ends: dict[int, float] = {}  # of each class's latest sound
        self._events: list[Event] = []
        self._onsets: list[Onset] = []

    def push(self, frames: FrameTable) -> tuple[list[Onset], list[Event]]:
        """The sounds that have begun, and the events that no later frame can extend."""
        starts, ends, table = frames.starts.tolist(), frames.ends.tolist(), frames.probabilities
        audible = frames.audible.tolist()
        hits: list[dict[int, Hit]] = [{} for _ in starts]
        for cell in (table >= self._off).ravel().nonzero()[0].tolist():
            row, index = divmod(cell, len(self._names))
            if audible[row]:
                value = table.item(cell)
                hits[row][index] = Hit(starts[row], ends[row], value, value >= self._on.item(index))
        for start, candidates in zip(starts, hits, strict=True):
            self._add_frame(start, candidates)
        waiting = [run.hits[0].start for run in self._runs.values() if run.hits]
        self._edges.forget(min([starts[-1], *waiting]))
        if waiting:  # it will be needed, and takes less memory than the samples
            self._edges.analyse(ends[-1])
        onsets, events, self._onsets, self._events = self._onsets, self._events, [], []
        return onsets, events

    def finish(self) -> list[Event]:
        self._add_frame(np.inf, {})
        events, self._events = self._events, []
        return events

    def _add_frame(self, start: float, candidates: dict[int, Hit]) -> None:
        heard = {
            c: hit for c, hit in candidates.items() if hit.reaches_threshold or c in self._heard
        }
        covered = set()
        if self._descendants is not None and len(heard) > 1:
            classes = np.array(list(heard))
            below = self._descendants[classes[:, None], classes].tolist()
            covered = set(compress(heard, map(any, below)))

        for index, run in list(self._runs.items()):
            run.beside_child |= index in covered
            is_over = start > run.end + TOLERANCE_SECONDS or (
                start >= run.end and index not in heard
            )
            if is_over or index in covered:
                del self._runs[index]
                if not run.is_fringe:
                    self._measure(index, run)
        for index, hit in heard.items():
            if self._reported[index] and index not in covered:
                self._extend(index, hit)
        self._heard, self._covered = heard, covered

        for index, sound in list(self._sounds.items()):
            gap = self._options.merge_gap
            if index not in self._runs and (not gap or start - REACH_SECONDS - sound.end > gap):
                self._emit(index, self._sounds.pop(index))

    def _extend(self, index: int, hit: Hit) -> None:
        if not (run := self._runs.get(index)):
            run = self._runs[index] = _Run(hit.start, beside_child=index in self._covered)
        run.end = hit.end
        run.hits.append(hit)
        if self._options.onsets and not (run.has_onset or run.is_fringe):
            run.has_onset, first = True, run.hits[:1]
            start = self._edges.sounds(first, self._edges.background(first))[0].start
            start = max(start, self._ends.get(index, 0))
            self._onsets.append(Onset(rounded(start), self._names[index], rounded(hit.probability)))
        if hit.end - run.hits[0].start >= MEASURED_SECONDS:
            self._measure(index, run)

    def _measure(self, index: int, run: _Run) -> None:
        """Turns a run's newest frames into sounds, each joined to the last if that is near."""
        if not run.hits:
            return
        goes_on = run.background is not None
        if run.background is None:
            run.background = self._edges.background(run.hits)
        gap = max(self._options.merge_gap, PAUSE_SECONDS * goes_on) + TOLERANCE_SECONDS
        for sound in self._edges.sounds(run.hits, run.background):
            before = self._sounds.pop(index, None)
            if before and sound.start - before.end <= gap:
                sound = Sound(before.start, *map(max, sound[1:], before[1:]))
            else:
                if before:
                    self._emit(index, before)
                sound = sound._replace(start=max(sound.start, self._ends.get(index, 0)))
            self._sounds[index], self._ends[index] = sound, sound.end
        run.hits = []

    def _emit(self, index: int, sound: Sound) -> None:
        start, end, probability, peak_dbfs, snr_db = sound
        is_long = end - start >= self._options.min_duration - TOLERANCE_SECONDS
        if is_long and probability >= self._on.item(index):
            times, levels = (rounded(start), rounded(end)), (round(peak_dbfs, 1), round(snr_db, 1))
            self._events.append(Event(*times, self._names[index], rounded(probability), *levels))

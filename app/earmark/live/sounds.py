"""From a session's results to reports, in which every onset has its end."""

import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from earmark.formats.documents import Document, Group
from earmark.inference.edges import REACH_SECONDS
from earmark.inference.labels import Labeller
from earmark.inference.options import Options
from earmark.inference.results import rounded
from earmark.live.clock import Clock
from earmark.live.models import Version
from earmark.live.reports import Report, iso

ROUNDING = 1e-6  # of listed times and probabilities


@dataclass
class _Sound:
    id: str
    label: str
    start: float
    heard_until: float  # the end of the last frame that heard it
    is_heard: bool = True  # in the latest frame
    end: float | None = None  # of its last event
    events: int = 0


class Sounds:
    """An onset may lead to several events or to none, so the frames say when it is over.

    `origin` is the session's start, in seconds of the source's audio.
    """

    def __init__(self, version: Version, options: Options, clock: Clock, origin: float) -> None:
        self._model, self._clock, self._origin = version.id._asdict(), clock, origin
        thresholds = Labeller(version.manifest, options).thresholds.tolist()
        self._thresholds = dict(zip(version.manifest.labels, thresholds, strict=True))
        self._hysteresis = options.hysteresis
        # The pipeline holds an event back for this long, in case another sound joins it.
        self._wait_seconds = options.merge_gap and options.merge_gap + REACH_SECONDS + ROUNDING
        self._frame: Document = {"start": 0, "end": 0}
        self._going_on: dict[str, _Sound] = {}
        self._latest: dict[str, _Sound] = {}

    def add(self, groups: Iterable[Group]) -> Iterator[Report]:
        """A frame comes before the onsets and events that it settles."""
        for kind, documents in groups:
            if kind == "frame":
                yield from self._end_unheard()
            for document in documents:
                if kind == "frame":
                    self._add_frame(document)
                elif kind == "onset":
                    yield from self._add_onset(document)
                elif kind == "event":
                    sound = self._latest[document["label"]]
                    sound.end, sound.events = document["end"], sound.events + 1
                    yield self._report("event", sound, document)
        yield from self._end_unheard()

    def end_all(self) -> Iterator[Report]:
        return map(self._end, list(self._going_on.values()))

    def _add_frame(self, frame: Document) -> None:
        self._frame = frame
        for label, sound in self._going_on.items():
            least = self._thresholds[label] * (1 - self._hysteresis * sound.is_heard)
            sound.is_heard = frame["probabilities"].get(label, -1) >= least - ROUNDING
            if sound.is_heard:
                sound.heard_until = frame["end"]

    def _add_onset(self, onset: Document) -> Iterator[Report]:
        if (label := onset["label"]) not in self._going_on:
            sound = _Sound(str(uuid.uuid4()), label, onset["start"], self._frame["end"])
            self._going_on[label] = self._latest[label] = sound
            yield self._report("onset", sound, onset)

    def _end_unheard(self) -> Iterator[Report]:
        for sound in list(self._going_on.values()):
            if self._frame["start"] - sound.heard_until >= self._wait_seconds:
                yield self._end(sound)

    def _end(self, sound: _Sound) -> Report:
        del self._going_on[sound.label]
        end = sound.heard_until if sound.end is None else sound.end
        return self._report(
            "end", sound, {"start": sound.start, "end": end, "events": sound.events}
        )

    def _report(self, kind: str, sound: _Sound, fields: Document) -> Report:
        report = {"type": kind, "id": sound.id, "label": sound.label, **fields}
        for edge in ("start", "end"):
            if edge in fields:
                report[edge] = rounded(self._origin + fields[edge])
                report[f"{edge}_time"] = iso(self._clock.time(report[edge]))
        return report | {"model": self._model}

"""Events for each site, class and period, beside the time that was recorded."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta, tzinfo
from itertools import takewhile
from pathlib import Path
from typing import Literal, NamedTuple

from earmark.audio.folders import JSON, walk
from earmark.batch.sources import Failure
from earmark.errors import Conflict, InvalidInput
from earmark.formats.results import Recorded, read_recordings

# Recorders sort their files into such folders, below that of the site.
NOT_A_SITE = re.compile(r"data\d?|(19|20)\d\d([-_.]?\d\d){1,2}", re.IGNORECASE)

Hour = datetime | None  # on the wall clock, with no zone; None for a recording with no clock
Period = Literal["hour", "day"]


@dataclass
class Site:
    seconds: defaultdict[Hour, float] = field(default_factory=lambda: defaultdict(float))
    events: defaultdict[str, Counter[Hour]] = field(default_factory=lambda: defaultdict(Counter))
    offsets: set[timedelta | None] = field(default_factory=set)


class Count(NamedTuple):
    site: str
    period: str | None
    label: str | None  # None where no class was heard anywhere
    events: int
    hours_recorded: float
    events_per_hour: float | None


class Counts:
    """Of what `classify` wrote as JSON, in a file or a folder."""

    def __init__(self, results: Path, zone: tzinfo | None, labels: Sequence[str] = ()) -> None:
        self.failures: list[Failure] = []
        self.warnings: list[tuple[Path, str]] = []
        self._zone, self._folders = zone, defaultdict[str, Site](Site)
        self._seen: dict[str, tuple[int, Path]] = {}
        results.stat()
        paths = [results]
        if results.is_dir():
            paths = [path for path in walk(results) if path.suffix.lower() in JSON]
        for path in paths:
            self._read(path)
        if not self._seen:
            why = f" {self.failures[0].reason}" if self.failures else ""
            raise InvalidInput(
                f"{results} holds no JSON results of `classify`.{why} Only its formats json and "
                "ndjson say how long each recording is: run `classify PATH --output FOLDER`."
            )
        self.sites = self._named()
        heard = {label.casefold(): label for site in self.sites.values() for label in site.events}
        wanted = (heard.get(label.casefold(), label) for label in labels)
        self.labels = sorted({*wanted} or {k for site in self.sites.values() for k in site.events})
        self._check(results, {*self.labels} - {*heard.values()} if labels else set())

    def rows(self, by: Period) -> Iterator[Count]:
        """Every class has a row in every period that was recorded, and no other period has any."""

        def period(hour: Hour) -> str:
            return "" if not hour else f"{hour:%Y-%m-%d}" + (f" {hour:%H}:00" * (by == "hour"))

        labels: list[str | None] = [*self.labels] or [None]
        for name, site in self.sites.items():
            seconds, events = defaultdict[str, float](float), Counter[tuple[str, str | None]]()
            for hour, length in site.seconds.items():
                seconds[key := period(hour)] += length
                for label in site.events.keys() & self.labels:
                    events[key, label] += site.events[label][hour]
            for key in sorted(seconds):
                hours = seconds[key] / 3600
                for each in labels:
                    rate = round(events[key, each] / hours, 6) if hours else None
                    yield Count(name, key or None, each, events[key, each], round(hours, 6), rate)

    def _read(self, path: Path) -> None:
        try:
            for recording in read_recordings(path):
                content = hash(recording)
                known, first = self._seen.setdefault(recording.file, entry := (content, path))
                if self._seen[recording.file] is entry:
                    self._add(recording)
                elif known != content:
                    raise Conflict(
                        f"{first} and {path} give different results for {recording.file}. "
                        "Keep one run's results in a folder."
                    )
        except (InvalidInput, OSError) as error:
            self.failures.append(Failure.of(path, error))

    def _add(self, recording: Recorded) -> None:
        folder = Path(recording.file).parent
        while NOT_A_SITE.fullmatch(folder.name) and folder.parent.name:
            folder = folder.parent
        site, start = self._folders[str(folder)], recording.start_time
        zone = start.tzinfo and (self._zone or start.tzinfo) if start else None

        def wall(moment: datetime) -> datetime:
            return (moment.astimezone(zone) if zone else moment).replace(tzinfo=None)

        def hour(moment: datetime | None) -> Hour:
            return wall(moment).replace(minute=0, second=0, microsecond=0) if moment else None

        if not start:
            site.seconds[None] += recording.duration
        else:
            site.offsets.add(start.utcoffset())
            at = start.astimezone(UTC) if zone else start
            end = at + timedelta(seconds=recording.duration)
            while at < end:
                clock = wall(at)
                past = timedelta(0, 60 * clock.minute + clock.second, clock.microsecond)
                until = min(end, at + timedelta(hours=1) - past)
                site.seconds[hour(at)] += (until - at).total_seconds()
                at = until
        for label, moment in recording.events:
            site.events[label][hour(moment)] += 1
            site.seconds[hour(moment)] += 0  # so that no event is left without a row

    def _named(self) -> dict[str, Site]:
        """By what is left of their folders below the one that they share."""
        parts = {folder: Path(folder).parts for folder in self._folders}
        levels = zip(*(each[:-1] for each in parts.values()), strict=False)
        shared = len([*takewhile(lambda names: len({*names}) == 1, levels)])
        names = {folder: str(Path(*each[shared:])) for folder, each in parts.items()}
        return {names[folder]: self._folders[folder] for folder in sorted(names)}

    def _check(self, results: Path, unheard: set[str]) -> None:
        problems = [f"No event is labelled {label!r}." for label in sorted(unheard)]
        for name, site in self.sites.items():
            if None in site.seconds:
                problems.append(
                    f"Some recordings of {name} have no start time, so their period is empty. "
                    "Name them like 20260501_053000.wav."
                )
            if len(site.offsets - {None}) > 1 and not self._zone:
                problems.append(
                    f"The clocks of {name} are in several zones. Give --timezone to count in one."
                )
            if None in site.offsets and len(site.offsets) > 1:
                problems.append(
                    f"Some clocks of {name} have no zone, so their hours may not match the "
                    "others'. Give --timezone to `classify`."
                )
        self.warnings += [(results, problem) for problem in problems]

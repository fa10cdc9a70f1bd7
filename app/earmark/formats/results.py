"""Reading events and recordings back from what `json` and `ndjson` hold."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import orjson

from earmark.audio.limits import AudioLimits
from earmark.errors import InvalidInput
from earmark.formats.tables import Record, Table, from_json, read_text

HEADINGS = "file", "start", "end", "label", "probability"


def is_result(table: Table) -> bool:
    signs = {"type", "probabilities"}, {"model", "events"}, {"file", "events"}
    return any(sign <= row.keys() for _, row in table.rows for sign in signs)


def as_events(table: Table) -> Table:
    """A row for each event, and an empty one for each recording, which may have none."""
    rows: list[tuple[int, Record]] = []
    for number, row in table.rows:
        events = [row] if row.get("type") == "event" else row.get("events", [])
        if not isinstance(events, list) or not all(isinstance(each, dict) for each in events):
            raise table.error(number, "its `events` are not a list of objects.")
        named = {"file": row.get("file")}
        rows += [(number, named), *((number, each | named) for each in events)]
    return replace(table, headings=HEADINGS, rows=rows)


class Recorded(NamedTuple):
    file: str
    start_time: datetime | None
    duration: float  # by the clock, so with the time that a triggered recorder skipped
    events: tuple[tuple[str, datetime | None], ...]  # each one's label and start, in order


def read_recordings(path: Path) -> Iterator[Recorded]:
    """One at a time, so the file may be of any size. Other JSON gives none."""
    events: list[Record] = []  # in ndjson, they come before their summary
    try:
        for document in _documents(path):
            if document.get("type") == "event":
                events.append(document)
            elif {"model", "audio"} <= document.keys():
                yield _recorded(document, document.get("events", events), path)
                events = []
    except (AttributeError, KeyError, TypeError, ValueError, OverflowError):
        raise InvalidInput("It is damaged, or not as `classify` wrote it.") from None
    if events:
        raise InvalidInput("It is cut off: its last recording has no summary.")


def _recorded(summary: Record, events: list[Record], path: Path) -> Recorded:
    def clock(document: Record) -> datetime | None:
        return datetime.fromisoformat(text) if (text := document.get("start_time")) else None

    audio = summary["audio"]
    start, duration = clock(audio), audio["duration"]
    if start and "end_time" in audio:
        duration = (datetime.fromisoformat(audio["end_time"]) - start).total_seconds()
    if not 0 <= duration <= 100 * AudioLimits.max_seconds:
        raise ValueError
    in_order = sorted(events, key=lambda event: (event["start"], event["label"]))
    starts = tuple((str(event["label"]), clock(event)) for event in in_order)
    return Recorded(str(summary.get("file", path)), start, duration, starts)


def _documents(path: Path) -> Iterator[Record]:
    with path.open("rb") as file:
        first = None
        with suppress(orjson.JSONDecodeError):
            first = orjson.loads(file.readline())
        if isinstance(first, dict):
            yield from chain([first], map(orjson.loads, filter(bytes.strip, file)))
        else:  # as another tool has saved it: indented, as a list, or in UTF-16
            yield from (row for _, row in from_json(path, read_text(path)).rows)

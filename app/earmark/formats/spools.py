"""Holding a response until its end: in memory while it is small, then in a file with no name."""

import sqlite3
import tempfile
from collections.abc import Iterator
from itertools import islice
from typing import IO

import orjson

from earmark.formats.documents import Document

CHUNK_BYTES = 1 << 20
CHUNK_EVENTS = 4096


class ByteSpool:
    def __init__(self) -> None:
        self._tail = bytearray()
        self._file: IO[bytes] | None = None

    def __bool__(self) -> bool:
        return bool(self._tail or self._file)

    def add(self, data: bytes) -> None:
        self._tail += data
        if len(self._tail) >= CHUNK_BYTES:
            self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
            self._file.write(self._tail)
            self._tail.clear()

    def chunks(self) -> Iterator[bytes]:
        if self._file:
            self._file.seek(0)
            while chunk := self._file.read(CHUNK_BYTES):
                yield chunk
        yield bytes(self._tail)

    def clear(self) -> None:
        if self._file:
            self._file.close()
        self._tail, self._file = bytearray(), None


class EventSpool:
    """Events arrive as they end, and are listed as they start. A temporary database sorts more of
    them than memory should hold."""

    def __init__(self) -> None:
        self._events: list[Document] = []
        self._database: sqlite3.Connection | None = None

    def add(self, events: list[Document]) -> None:
        self._events += events
        if len(self._events) >= CHUNK_EVENTS:
            self._spill()

    def chunks(self) -> Iterator[list[Document]]:
        """None is empty."""
        if self._database:
            rows = self._spill().execute("SELECT event FROM events ORDER BY start, rowid")
            while chunk := [orjson.loads(event) for (event,) in islice(rows, CHUNK_EVENTS)]:
                yield chunk
        elif self._events:
            yield sorted(self._events, key=lambda event: event["start"])

    def clear(self) -> None:
        if self._database:
            self._database.close()
        self._events, self._database = [], None

    def _spill(self) -> sqlite3.Connection:
        if not self._database:
            self._database = sqlite3.connect("", check_same_thread=False)
            self._database.execute("CREATE TABLE events (start REAL, event BLOB)")
        rows = ((event["start"], orjson.dumps(event)) for event in self._events)
        self._database.executemany("INSERT INTO events VALUES (?, ?)", rows)
        self._events = []
        return self._database

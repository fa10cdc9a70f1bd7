"""Results that are printed. They are kept until their run is complete, so that it can resume."""

import shutil
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import chain, count, pairwise
from pathlib import Path

import orjson

from earmark.batch.ledger import Ledger, hashed
from earmark.batch.results import drain, spool
from earmark.batch.sources import Source, absolute
from earmark.batch.workers import Chunks, Warnings
from earmark.errors import Conflict, Unavailable

KEPT_SECONDS = 30 * 24 * 3600
# A row for each chunk, which costs far less than a file. A result's last row has its warnings.
TABLE = """chunks (
    name TEXT, position INTEGER, origin TEXT, warnings BLOB, data BLOB, PRIMARY KEY (name, position)
)"""


class Unfinished:
    """It keeps results only while there is room: printing does not depend on it."""

    def __init__(self, folder: Path, recipe: str) -> None:
        folder.mkdir(exist_ok=True)
        self._folder, self._ledger = folder, Ledger(folder, TABLE, recipe)
        self.resumable = True

    def finished(self, source: Source) -> Warnings | None:
        query = "SELECT warnings FROM chunks WHERE name = ? AND origin = ? AND warnings NOT NULL"
        rows = self._ledger.execute(query, _name(source), self._ledger.origin(source))
        return Warnings(orjson.loads(rows[0][0])) if rows else None

    def read(self, source: Source) -> Chunks:
        query = "SELECT data, warnings FROM chunks WHERE name = ? AND position = ?"
        for position in count():
            ((data, warnings),) = self._ledger.execute(query, _name(source), position)
            yield data
            if warnings:
                return

    def keep(self, source: Source, chunks: Iterable[bytes], warnings: Warnings) -> Chunks:
        result, name, origin = spool(chunks), _name(source), self._ledger.origin(source)
        try:
            self._ledger.execute("DELETE FROM chunks WHERE name = ?", name)
            for position, (data, following) in enumerate(pairwise(chain(result.chunks(), [None]))):
                row = name, position, origin, orjson.dumps(warnings) if following is None else None
                self._ledger.execute("INSERT INTO chunks VALUES (?, ?, ?, ?, ?)", *row, data)
        except Unavailable:
            self.resumable = False
            return drain(result)
        result.clear()
        return self.read(source)

    def drop_stale(self, source: Source) -> None:
        with suppress(Unavailable):
            self._ledger.execute("DELETE FROM chunks WHERE name = ?", _name(source))

    def close(self, *, complete: bool) -> None:
        self._ledger.close()
        if complete:
            shutil.rmtree(self._folder, ignore_errors=True)


def _name(source: Source) -> str:
    return ascii((str(source.typed), source.identity))


def in_cache(cache: Path, recipe: str, paths: Sequence[Path]) -> Unfinished | None:
    """A folder for this very command."""
    try:
        cache.mkdir(0o700, parents=True, exist_ok=True)
        for old in cache.glob("*/"):
            with suppress(FileNotFoundError):
                if time.time() - old.stat().st_mtime > KEPT_SECONDS:
                    shutil.rmtree(old)
        return Unfinished(cache / hashed(recipe, [*map(absolute, paths)]), recipe)
    except (OSError, Conflict):  # it is read-only or full, or the same command is running
        return None

"""Where a run keeps its results: a file for each recording, and a ledger of what each came from.

The ledger is what lets a run resume, and tells Earmark's files from ones that it must not replace.
"""

import hashlib
import os
import shutil
import sqlite3
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from earmark.batch.sources import STDIN, Source, absolute, display, in_bucket, is_folder
from earmark.batch.workers import Chunks, Warnings
from earmark.errors import Conflict, InvalidInput, Unavailable
from earmark.formats.spools import CHUNK_BYTES, ByteSpool

FILE_SUFFIXES = (".json", ".ndjson", ".csv", ".tsv", ".txt")  # which no new folder should have
KEPT_SECONDS = 30 * 24 * 3600  # for an unfinished run that prints its results


def _hash(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


def _digest(path: Path) -> str | None:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except FileNotFoundError:
        return None


def spool(chunks: Iterable[bytes]) -> ByteSpool:
    """A whole result: in memory while it is small, then in a file with no name."""
    result = ByteSpool()
    try:
        for chunk in chunks:
            result.add(chunk)
    except BaseException:
        result.clear()
        raise
    return result


def drain(result: ByteSpool) -> Chunks:
    try:
        yield from result.chunks()
    finally:
        result.clear()


class _Entry(NamedTuple):
    digest: str  # of the result as it was written
    recording: bytes
    origin: str  # stands for the recipe and the recording's state
    warnings: bytes


class Results:
    """`recipe` stands for all but the recording that a result depends on. Threads may share it."""

    resumable = True

    def __init__(self, folder: Path, recipe: str, name: Callable[[Source], str]) -> None:
        self.folder, self._recipe, self._name = folder, recipe, name
        self._scratch = folder / ".earmark" / "partial"
        self._scratch.mkdir(parents=True, exist_ok=True)
        ledger = self._scratch.parent / "ledger.db"
        self._ledger = sqlite3.connect(ledger, 0, isolation_level=None, check_same_thread=False)
        self._lock = threading.Lock()
        try:
            self._ledger.executescript(
                """PRAGMA locking_mode = EXCLUSIVE;
                PRAGMA journal_mode = WAL;
                PRAGMA synchronous = NORMAL;
                BEGIN EXCLUSIVE;
                CREATE TABLE IF NOT EXISTS results (
                    name BLOB, digest TEXT, recording BLOB, origin TEXT, warnings BLOB,
                    UNIQUE (name, digest)
                );
                COMMIT"""
            )
        except sqlite3.Error as error:
            self._ledger.close()
            raise Conflict(
                f"The ledger in {self._scratch.parent} cannot be opened ({error}). If another run "
                "is writing there, wait for it. Otherwise choose another folder."
            ) from error
        self._clear_scratch()

    def path(self, source: Source) -> Path:
        return self.folder / self._name(source)

    def finished(self, source: Source) -> Warnings | None:
        """The warnings of a result that is up to date, or None if it has to be made.

        Raises `Conflict` where that would replace a file that Earmark did not write just so.
        """
        path = self.path(source)
        if (digest := _digest(path)) is None:
            return None
        query = f"SELECT {', '.join(_Entry._fields)} FROM results WHERE name = ? ORDER BY rowid"
        entries = [_Entry(*row) for row in self._execute(query, os.fsencode(self._name(source)))]
        entry = next((each for each in entries if each.digest == digest), None)
        if not entries:
            why = "was not written by Earmark"
        elif not entry and not path.stat().st_size:  # as a power cut leaves a new file
            return None
        elif (known := entry or entries[-1]).recording != source.identity:
            why = f"belongs to another recording, {known.recording.decode(errors='replace')}"
        elif known.origin == self._origin(source):  # edited or not
            return Warnings(orjson.loads(known.warnings))
        elif entry:
            return None
        else:
            why = "is out of date, but was edited"
        raise Conflict(f"{display(path)} {why}. Move it away, or choose another --output.")

    def read(self, source: Source) -> Chunks:
        with self.path(source).open("rb") as file:
            while chunk := file.read(CHUNK_BYTES):
                yield chunk

    def keep(self, source: Source, chunks: Iterable[bytes], warnings: Warnings) -> Chunks:
        """The ledger is written first, so that a run killed in between still knows both files."""
        scratch, digest = self._scratch / uuid.uuid4().hex, hashlib.sha256()
        try:
            with scratch.open("wb") as file:
                for chunk in chunks:
                    file.write(chunk)
                    digest.update(chunk)
            if self.finished(source) is None:  # again, as much time may have passed
                origin = self._origin(source)
                entry = _Entry(digest.hexdigest(), source.identity, origin, orjson.dumps(warnings))
                query = "INSERT OR REPLACE INTO results VALUES (?, ?, ?, ?, ?)"
                self._execute(query, os.fsencode(self._name(source)), *entry)
                (path := self.path(source)).parent.mkdir(parents=True, exist_ok=True)
                scratch.replace(path)
        except BaseException:
            scratch.unlink(missing_ok=True)
            raise
        return self.read(source)

    def drop_stale(self, source: Source) -> None:
        """For a recording that failed: what it gave before must not pass for its result."""
        with suppress(Conflict, OSError):
            if self.finished(source) is None:
                self.path(source).unlink()

    def close(self, *, complete: bool) -> None:
        self._clear_scratch()
        self._ledger.close()

    def _execute(self, query: str, *values: object) -> list[Any]:
        try:
            with self._lock:
                return self._ledger.execute(query, values).fetchall()
        except sqlite3.Error as error:
            raise Unavailable(f"The ledger in {self._scratch.parent} failed: {error}.") from error

    def _clear_scratch(self) -> None:
        for path in self._scratch.glob("*"):
            path.unlink()

    def _origin(self, source: Source) -> str:
        return _hash(self._recipe, str(source.path), source.stamp)


class Cache(Results):
    """For results that are printed. They are kept only until their run is complete, and only
    while there is room: printing does not depend on it."""

    def keep(self, source: Source, chunks: Iterable[bytes], warnings: Warnings) -> Chunks:
        result = spool(chunks)
        try:
            kept = super().keep(source, result.chunks(), warnings)
        except (OSError, Unavailable):
            self.resumable = False
            return drain(result)
        result.clear()
        return kept

    def close(self, *, complete: bool) -> None:
        super().close(complete=complete)
        if complete:
            shutil.rmtree(self.folder, ignore_errors=True)


def in_folder(folder: Path, recipe: str, paths: Sequence[Path], suffix: str) -> Results:
    """The results lie as the recordings do, below the folder that they all have in common."""
    if any(path == STDIN or path.is_fifo() for path in paths):
        raise InvalidInput("A pipe has no name to give its result. Redirect the output instead.")
    if folder.suffix.lower() in FILE_SUFFIXES and not folder.exists():
        raise InvalidInput(
            f"--output is a folder, with a result for each recording, but {folder.name!r} is named "
            "like a file. For one file, choose a --format and redirect the output with >."
        )
    if len(set(map(in_bucket, paths))) > 1:
        raise InvalidInput("--output takes the results of buckets or of folders, but not of both.")
    root = os.path.commonpath(
        [absolute(path if is_folder(path) else path.parent) for path in paths]
    )
    return Results(folder, recipe, lambda source: f"{source.path.relative_to(root)}{suffix}")


def in_cache(cache: Path, recipe: str, paths: Sequence[Path]) -> Results | None:
    """A folder for this very command."""
    try:
        cache.mkdir(0o700, parents=True, exist_ok=True)
        for old in cache.glob("*/"):
            with suppress(FileNotFoundError):
                if time.time() - old.stat().st_mtime > KEPT_SECONDS:
                    shutil.rmtree(old)
        folder = cache / _hash(recipe, [*map(absolute, paths)])
        return Cache(folder, recipe, lambda source: _hash(str(source.typed), source.identity))
    except (OSError, Conflict):  # it is read-only or full, or the same command is running
        return None

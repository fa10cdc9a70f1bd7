"""A folder with a result for each recording, and a ledger of what each was made from.

The ledger is what lets a run resume, and tells Earmark's files from ones that it must not replace.
"""

import hashlib
import os
import shutil
import sqlite3
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import orjson

from earmark.batch.sources import STDIN, Source, absolute, display
from earmark.batch.workers import Warnings
from earmark.errors import Conflict, InvalidInput
from earmark.formats.exports import Format

SUFFIXES: dict[Format, str] = {
    "json": ".json",
    "ndjson": ".ndjson",
    "csv": ".csv",
    "raven": ".Table.1.selections.txt",
    "audacity": ".labels.txt",
}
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


def _identity(source: Source) -> bytes:
    return os.fsencode(source.path.resolve())


class _Entry(NamedTuple):
    digest: str  # of the result as it was written
    recording: bytes
    origin: str  # stands for the recipe and the recording's state
    warnings: bytes


class Results:
    """`recipe` stands for everything but the recording that a result depends on."""

    def __init__(self, folder: Path, recipe: str, name: Callable[[Source], Path | str]) -> None:
        self.folder, self._recipe, self._name = folder, recipe, name
        self._scratch = folder / ".earmark" / "partial"
        self._scratch.mkdir(parents=True, exist_ok=True)
        ledger = self._scratch.parent / "ledger.db"
        self._ledger = sqlite3.connect(ledger, timeout=0, isolation_level=None)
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
        entries = [_Entry(*row) for row in self._ledger.execute(query, [self._key(source)])]
        entry = next((each for each in entries if each.digest == digest), None)
        if not entries:
            why = "was not written by Earmark"
        elif not entry and not path.stat().st_size:  # as a power cut leaves a new file
            return None
        elif (known := entry or entries[-1]).recording != _identity(source):
            why = f"belongs to another recording, {known.recording.decode(errors='replace')}"
        elif known.origin == self._origin(source):  # edited or not
            return Warnings(orjson.loads(known.warnings))
        elif entry:
            return None
        else:
            why = "is out of date, but was edited"
        raise Conflict(f"{display(path)} {why}. Move it away, or choose another --output.")

    def scratch(self) -> Path:
        return self._scratch / uuid.uuid4().hex

    def keep(self, source: Source, scratch: Path, warnings: Warnings) -> None:
        """The ledger is written first, so that a run killed in between still knows both files."""
        if self.finished(source) is None:  # again, as much time may have passed
            path = self.path(source)
            path.parent.mkdir(parents=True, exist_ok=True)
            made = _digest(scratch), _identity(source), self._origin(source), orjson.dumps(warnings)
            query = "INSERT OR REPLACE INTO results VALUES (?, ?, ?, ?, ?)"
            self._ledger.execute(query, [self._key(source), *made])
            scratch.replace(path)

    def drop_stale(self, source: Source) -> None:
        """For a recording that failed: what it gave before must not pass for its result."""
        with suppress(Conflict, OSError):
            if self.finished(source) is None:
                self.path(source).unlink()

    def close(self) -> None:
        self._clear_scratch()
        self._ledger.close()

    def _clear_scratch(self) -> None:
        for path in self._scratch.glob("*"):
            path.unlink()

    def _key(self, source: Source) -> bytes:
        return os.fsencode(self._name(source))

    def _origin(self, source: Source) -> str:
        return _hash(self._recipe, str(source.path), source.stamp)


@contextmanager
def in_folder(
    folder: Path, recipe: str, paths: Sequence[Path], format: Format
) -> Iterator[Results]:
    """The results lie as the recordings do, below the folder that they all have in common."""
    if any(path == STDIN or path.is_fifo() for path in paths):
        raise InvalidInput("A pipe has no name to give its result. Redirect the output instead.")
    if folder.suffix.lower() in FILE_SUFFIXES and not folder.exists():
        raise InvalidInput(
            f"--output is a folder, with a result for each recording, but {folder.name!r} is named "
            "like a file. For one file, choose a --format and redirect the output with >."
        )
    root = os.path.commonpath([absolute(path if path.is_dir() else path.parent) for path in paths])

    def name(source: Source) -> str:
        return f"{source.path.relative_to(root)}{SUFFIXES[format]}"

    with closing(Results(folder, recipe, name)) as results:
        yield results


@contextmanager
def in_cache(
    cache: Path, recipe: str, paths: Sequence[Path], complete: Callable[[], bool]
) -> Iterator[Results]:
    """For results that are printed: a folder for this very command, kept until it is `complete`."""
    cache.mkdir(0o700, parents=True, exist_ok=True)
    for old in cache.glob("*/"):
        with suppress(FileNotFoundError):
            if time.time() - old.stat().st_mtime > KEPT_SECONDS:
                shutil.rmtree(old)

    def name(source: Source) -> str:
        return _hash(str(source.typed), _identity(source))

    try:
        results = Results(cache / _hash(recipe, [*map(absolute, paths)]), recipe, name)
    except Conflict:  # the same command is running beside this one
        results = Results(cache / uuid.uuid4().hex, recipe, name)
    with closing(results):
        yield results
        if complete():
            shutil.rmtree(results.folder, ignore_errors=True)

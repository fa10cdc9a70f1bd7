"""Where a run writes its results: a file for each recording, and a ledger of what each came from.

The ledger is what lets a run resume, and tells Earmark's files from ones that it must not replace.
"""

import hashlib
import os
import uuid
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Protocol

import orjson

from earmark.batch.ledger import Ledger
from earmark.batch.sources import STDIN, Source, absolute, display, in_bucket, is_folder
from earmark.batch.workers import Chunks, Warnings
from earmark.errors import Conflict, InvalidInput
from earmark.formats.spools import CHUNK_BYTES, ByteSpool

FILE_SUFFIXES = (".json", ".ndjson", ".csv", ".tsv", ".txt")  # which no new folder should have
TABLE = """results (
    name BLOB, digest TEXT, recording BLOB, origin TEXT, warnings BLOB, UNIQUE (name, digest)
)"""


class Results(Protocol):
    """Threads may share it."""

    resumable: bool

    def finished(self, source: Source) -> Warnings | None:
        """The warnings of a result that is up to date, or None if it has to be made."""

    def read(self, source: Source) -> Chunks: ...

    def keep(self, source: Source, chunks: Iterable[bytes], warnings: Warnings) -> Chunks:
        """Takes all the chunks at once, and returns a way to read them again."""

    def drop_stale(self, source: Source) -> None:
        """For a recording that failed: what it gave before must not pass for its result."""

    def close(self, *, complete: bool) -> None: ...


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
    origin: str
    warnings: bytes


class Folder:
    resumable = True

    def __init__(self, folder: Path, recipe: str, name: Callable[[Source], str]) -> None:
        self._folder, self._name = folder, name
        self._scratch = folder / ".earmark" / "partial"
        self._scratch.mkdir(parents=True, exist_ok=True)
        self._ledger = Ledger(self._scratch.parent, TABLE, recipe)
        self._clear_scratch()

    def path(self, source: Source) -> Path:
        return self._folder / self._name(source)

    def finished(self, source: Source) -> Warnings | None:
        """Raises `Conflict` where making it would replace a file that Earmark did not write."""
        path = self.path(source)
        if (digest := _digest(path)) is None:
            return None
        query = f"SELECT {', '.join(_Entry._fields)} FROM results WHERE name = ? ORDER BY rowid"
        rows = self._ledger.execute(query, os.fsencode(self._name(source)))
        entries = [_Entry(*row) for row in rows]
        entry = next((each for each in entries if each.digest == digest), None)
        if not entries:
            why = "was not written by Earmark"
        elif not entry and not path.stat().st_size:  # as a power cut leaves a new file
            return None
        elif (known := entry or entries[-1]).recording != source.identity:
            why = f"belongs to another recording, {known.recording.decode(errors='replace')}"
        elif known.origin == self._ledger.origin(source):  # edited or not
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
                origin = self._ledger.origin(source)
                entry = _Entry(digest.hexdigest(), source.identity, origin, orjson.dumps(warnings))
                query = "INSERT OR REPLACE INTO results VALUES (?, ?, ?, ?, ?)"
                self._ledger.execute(query, os.fsencode(self._name(source)), *entry)
                (path := self.path(source)).parent.mkdir(parents=True, exist_ok=True)
                scratch.replace(path)
        except BaseException:
            scratch.unlink(missing_ok=True)
            raise
        return self.read(source)

    def drop_stale(self, source: Source) -> None:
        with suppress(Conflict, OSError):
            if self.finished(source) is None:
                self.path(source).unlink()

    def close(self, *, complete: bool) -> None:
        self._clear_scratch()
        self._ledger.close()

    def _clear_scratch(self) -> None:
        for path in self._scratch.glob("*"):
            path.unlink()


def in_folder(folder: Path, recipe: str, paths: Sequence[Path], suffix: str) -> Folder:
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
    return Folder(folder, recipe, lambda source: f"{source.path.relative_to(root)}{suffix}")

"""From the paths that were typed to the recordings that they mean."""

import os
import shutil
import stat
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO, NamedTuple

from earmark.audio.folders import TABLES, stamp, walk
from earmark.errors import InvalidInput

STDIN = Path("-")
S3 = "s3:"  # the first part of a path that was typed as s3://bucket/key
URLS = ("http:", "https:", "rtsp:", "rtsps:")  # which may hold a password


class Source(NamedTuple):
    """A recording."""

    typed: Path
    path: Path  # absolute
    identity: bytes  # the same by whichever path or link it was reached
    size: int
    stamp: str  # differs once the file has changed, even if its modification time was put back
    copy: int | None = None  # the descriptor of a pipe's copy, which only this process can read

    @property
    def is_pipe(self) -> bool:
        return self.copy is not None

    def open(self) -> BinaryIO:
        if in_bucket(self.path):
            from earmark.batch.buckets import download

            with download(self.path) as file:
                return self._open_copy(file.fileno())
        return self.path.open("rb") if self.copy is None else self._open_copy(self.copy)

    def _open_copy(self, copy: int) -> BinaryIO:
        """Under the recording's name, which may hold its start time."""
        os.lseek(copy, 0, os.SEEK_SET)
        return open(self.path, "rb", opener=lambda *_: os.dup(copy))


class Failure(NamedTuple):
    typed: Path
    reason: str

    @classmethod
    def of(cls, typed: Path, error: Exception) -> "Failure":
        if isinstance(error, MemoryError):
            return cls(typed, "There was not enough memory for it. Try fewer --jobs.")
        reason = f"{error.strerror}." if isinstance(error, OSError) and error.strerror else error
        return cls(typed, str(reason))


class Found(NamedTuple):
    paths: Sequence[Path]  # as they were typed
    sources: list[Source]
    failures: list[Failure]  # of the paths that gave no recording


def in_bucket(path: Path) -> bool:
    return path.parts[:1] == (S3,)


def is_folder(path: Path) -> bool:
    if not in_bucket(path):
        return path.is_dir()
    from earmark.batch.buckets import head

    return head(path) is None


def absolute(path: Path) -> Path:
    """Without `..`. Links after the last one keep their own names."""
    if in_bucket(path):
        return path
    if ".." not in path.parts:
        return path.absolute()
    return path.resolve() if path.name == ".." else absolute(path.parent) / path.name


def display(path: Path) -> str:
    """A name that is not UTF-8 has its odd bytes spelled out."""
    if in_bucket(path):
        return f"{S3}//{'/'.join(path.parts[1:])}"
    return os.fsencode(path).decode(errors="backslashreplace")


def find(paths: Sequence[Path], stack: ExitStack) -> Found:
    """Each recording once, in order. Copies of pipes last until `stack` closes."""
    sources: dict[bytes, Source] = {}
    failures: list[Failure] = []

    def fail(typed: Path, error: OSError) -> None:
        failures.append(Failure.of(typed, error))

    def add(typed: Path, real: str, *, named: bool) -> None:
        if (identity := os.fsencode(real)) in sources:
            return
        try:
            if typed != STDIN and stat.S_ISREG((status := typed.stat()).st_mode):
                path, copy = absolute(typed), None
            elif named:
                path, status = typed, os.fstat(copy := _copy_pipe(typed, stack))
            else:
                return
        except OSError as error:
            fail(typed, error)
            return
        sources[identity] = Source(typed, path, identity, status.st_size, stamp(status), copy)

    def add_objects(typed: Path) -> None:
        from earmark.batch.buckets import recordings

        try:
            objects = list(recordings(typed))
        except OSError as error:
            fail(typed, error)
            return
        for path, meta in objects:
            identity, state = display(path).encode(), f"{meta['e_tag']} {meta['last_modified']}"
            sources.setdefault(identity, Source(path, path, identity, meta["size"], state))
        if not objects:
            failures.append(Failure(typed, "No recording has this key, or lies below it."))

    for typed in paths:
        if in_bucket(typed):
            add_objects(typed)
        elif typed.parts and typed.parts[0].lower() in URLS:
            raise InvalidInput("A URL is not a recording. Download it, or use `earmark listen`.")
        elif not typed.is_dir():
            add(typed, os.path.realpath(typed), named=True)
        elif found := [
            each for each in walk(typed, fail).items() if each[0].suffix.lower() not in TABLES
        ]:
            for path, real in found:
                add(path, real, named=False)
        elif not failures or failures[-1].typed != typed:
            failures.append(Failure(typed, "The folder holds no recordings."))
    return Found(paths, list(sources.values()), failures)


def _copy_pipe(typed: Path, stack: ExitStack) -> int:
    """Decoders have to seek. The copy has no name, so it goes however this process ends."""
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    pipe = sys.stdin.buffer if typed == STDIN else stack.enter_context(typed.open("rb"))
    shutil.copyfileobj(pipe, copy)
    copy.flush()
    return copy.fileno()

"""From the paths that were typed to the recordings that they mean."""

import os
import shutil
import stat
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from earmark.audio.folders import TABLES, stamp, walk

STDIN = Path("-")


class Source(NamedTuple):
    typed: Path
    path: Path  # absolute
    size: int
    stamp: str  # differs once the file has changed, even if its modification time was put back


class Failure(NamedTuple):
    typed: Path
    reason: str

    @classmethod
    def of(cls, typed: Path, error: Exception) -> "Failure":
        reason = f"{error.strerror}." if isinstance(error, OSError) and error.strerror else error
        return cls(typed, str(reason))


def absolute(path: Path) -> Path:
    """Without `..`. Links after the last one keep their own names."""
    if ".." not in path.parts:
        return path.absolute()
    return path.resolve() if path.name == ".." else absolute(path.parent) / path.name


def display(path: Path) -> str:
    """A name that is not UTF-8 has its odd bytes spelled out."""
    return os.fsencode(path).decode(errors="backslashreplace")


def find(paths: Sequence[Path], stack: ExitStack) -> tuple[list[Source], list[Failure]]:
    """Each recording once, in order. Copies of pipes last until `stack` closes."""
    sources: dict[Path, Source] = {}
    failures: list[Failure] = []

    def fail(typed: Path, error: OSError) -> None:
        failures.append(Failure.of(typed, error))

    def add(typed: Path, *, named: bool) -> None:
        try:
            if typed != STDIN and stat.S_ISREG((status := typed.stat()).st_mode):
                path = absolute(typed)
            elif named:
                status = (path := _copy_pipe(typed, stack)).stat()
            else:
                return
        except OSError as error:
            fail(typed, error)
            return
        sources.setdefault(path, Source(typed, path, status.st_size, stamp(status)))

    for typed in paths:
        if not typed.is_dir():
            add(typed, named=True)
        elif found := [path for path in walk(typed, fail) if path.suffix.lower() not in TABLES]:
            for path in found:
                add(path, named=False)
        elif not failures or failures[-1].typed != typed:
            failures.append(Failure(typed, "The folder holds no recordings."))
    return list(sources.values()), failures


def _copy_pipe(typed: Path, stack: ExitStack) -> Path:
    """Decoders have to seek."""
    copy = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="earmark-"))) / "audio"
    pipe = sys.stdin.buffer if typed == STDIN else stack.enter_context(typed.open("rb"))
    with copy.open("wb") as file:
        shutil.copyfileobj(pipe, file)
    return copy

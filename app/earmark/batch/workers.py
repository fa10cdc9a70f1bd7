"""Doing the same work on each of many recordings, several at once."""

import errno
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import closing
from typing import TYPE_CHECKING

from earmark.batch.sources import Source
from earmark.formats.spools import CHUNK_BYTES, ByteSpool

if TYPE_CHECKING:
    from earmark.classifier import Model

Chunks = Generator[bytes, None, None]
Warnings = list[str]

# Work yields one recording's result and adds to its warnings. It can be stopped only when it
# yields, so it yields often, if only b"".
Work = Callable[[Source, Warnings], Chunks]
# Work that needs a model. It must pickle, so that other processes can do it.
Task = Callable[["Model", Source, Warnings], Chunks]
# What another process sends: chunks, and then either the warnings or an error.
Message = bytes | Warnings | Exception


class Workers:
    """Up to `jobs` threads may call `run` at once. This class works in those threads."""

    def __init__(self, work: Work, jobs: int, stopped: threading.Event | None = None) -> None:
        self.jobs, self._work = jobs, work
        self._stopped = stopped or threading.Event()

    def run(self, source: Source, warnings: Warnings) -> Chunks:
        self._check_stopped()
        with closing(self._work(source, warnings)) as chunks:
            for chunk in chunks:
                self._check_stopped()
                if chunk:
                    yield chunk

    def stop(self) -> None:
        """Makes the calls in progress end soon."""
        self._stopped.set()

    def _check_stopped(self) -> None:
        if self._stopped.is_set():
            raise CancelledError


def is_disk_full(error: Exception) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def messages(work: Work, source: Source) -> Iterator[Message]:
    """Does the work within a worker process. Chunks are joined, since each message has a cost."""
    warnings, joined = Warnings(), bytearray()
    try:
        for chunk in work(source, warnings):
            joined += chunk
            if len(joined) >= CHUNK_BYTES:
                yield bytes(joined)
                joined.clear()
    except Exception as error:
        yield error
    else:
        yield bytes(joined)
        yield warnings


def receive(
    next_message: Callable[[], Message], warnings: Warnings
) -> Generator[bytes, None, Exception | None]:
    """The other end of `messages`. Returns the work's error; one of the connection is raised."""
    while isinstance(message := next_message(), bytes):
        yield message
    if isinstance(message, Exception):
        return message
    warnings += message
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

"""Doing the same work on each of many recordings, several at once."""

import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import CancelledError
from contextlib import closing
from typing import TYPE_CHECKING

from earmark.batch.sources import Source

if TYPE_CHECKING:
    from earmark.classifier import Model

Chunks = Generator[bytes, None, None]
Warnings = list[str]

# Work yields one recording's result and adds to its warnings. It can be stopped only when it
# yields, so it yields often, if only b"".
Work = Callable[[Source, Warnings], Chunks]
# Work that needs a model. It must pickle, so that other processes can do it.
Task = Callable[["Model", Source, Warnings], Chunks]


class Workers:
    """Up to `jobs` threads may call `run` at once. This class works in those threads."""

    group_files = 1  # how many small recordings one thread should take at a time

    def __init__(self, work: Work, jobs: int) -> None:
        self.jobs, self._work = jobs, work
        self._stopped = threading.Event()

    def expect(self, sources: Sequence[Source]) -> None:
        """This thread will now `run` each of these, in order."""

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

    def _check_stopped(self, wait_seconds: float = 0) -> None:
        if self._stopped.wait(wait_seconds):
            raise CancelledError

"""Taking many recordings through an engine, past the bad ones and the ones already done."""

import errno
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from queue import SimpleQueue

from earmark.batch.results import Results
from earmark.batch.sources import Failure, Source
from earmark.batch.workers import Engine, Warnings
from earmark.cli.classify.printing import Printer, Screen
from earmark.errors import Conflict, Unavailable

FATAL_CODES = {"unauthorized", "forbidden", "model_not_found", "unknown_label"}


def is_fatal(error: Exception) -> bool:
    """Whether every other file would fail the same way."""
    if isinstance(error, OSError):
        return error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EPIPE)
    return isinstance(error, Unavailable) or getattr(error, "code", None) in FATAL_CODES


class Run:
    """Results are kept as they come, and printed in the order of the sources."""

    def __init__(
        self, engine: Engine, results: Results, screen: Screen, printer: Printer | None
    ) -> None:
        self._engine, self._results, self._screen, self._printer = engine, results, screen, printer
        self._running: dict[Future[Warnings], tuple[int, Source, Path]] = {}
        self._ended = SimpleQueue[Future[Warnings]]()
        self._unprinted: dict[int, tuple[Source, Warnings | Exception]] = {}
        self._printed = 0
        self.resumed = 0
        self.failures: list[Failure] = []

    def classify(self, sources: Sequence[Source]) -> None:
        with self._screen.progress(len(sources)), ThreadPoolExecutor(self._engine.jobs) as threads:
            try:
                for index, source in enumerate(sources):
                    self._begin(threads, index, source)
                    if len(self._running) >= 4 * self._engine.jobs:
                        self._take(self._ended.get())
                while self._running:
                    self._take(self._ended.get())
            finally:
                threads.shutdown(wait=False, cancel_futures=True)
                self._engine.stop()

    def _begin(self, threads: ThreadPoolExecutor, index: int, source: Source) -> None:
        try:
            warnings = self._results.finished(source)
        except (Conflict, OSError) as error:
            return self._end(index, source, error)
        if warnings is not None:
            self.resumed += 1
            return self._end(index, source, warnings)
        scratch = self._results.scratch()
        future = threads.submit(self._engine.save, source, scratch)
        self._running[future] = index, source, scratch
        return future.add_done_callback(self._ended.put)

    def _take(self, future: Future[Warnings]) -> None:
        index, source, scratch = self._running.pop(future)
        outcome: Warnings | Exception
        try:
            self._results.keep(source, scratch, outcome := future.result())
        except Exception as error:
            if is_fatal(error):
                raise
            scratch.unlink(missing_ok=True)
            self._results.drop_stale(source)
            outcome = error
        self._end(index, source, outcome)

    def _end(self, index: int, source: Source, outcome: Warnings | Exception) -> None:
        self._screen.advance()
        self._unprinted[index] = source, outcome
        while self._printed in self._unprinted:
            source, outcome = self._unprinted.pop(self._printed)
            self._printed += 1
            if isinstance(outcome, Exception):
                self.failures.append(Failure.of(source.typed, outcome))
                continue
            if self._printer:
                self._printer.print_saved(self._results.path(source))
            self._screen.warn(source, outcome)

"""Taking many recordings through the workers, past the bad ones and the ones already done."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import islice
from queue import SimpleQueue

from earmark.batch.results import Results, drain, spool
from earmark.batch.sources import Failure, Found, Source
from earmark.batch.workers import Chunks, Warnings, Workers, is_disk_full
from earmark.errors import Unavailable

FATAL_CODES = {"unauthorized", "forbidden", "model_not_found", "unknown_label"}


@dataclass
class Outcome:
    """What became of one recording."""

    source: Source
    chunks: Iterable[bytes] = ()
    warnings: Warnings = field(default_factory=Warnings)
    resumed: bool = False
    failure: Failure | None = None

    def fail(self, error: Exception) -> None:
        """Raises an error that every other recording would meet too."""
        if (
            isinstance(error, Unavailable | CancelledError)
            or is_disk_full(error)
            or getattr(error, "code", None) in FATAL_CODES
        ):
            raise error
        self.warnings, self.failure = [], Failure.of(self.source.typed, error)


class Run:
    """One pass over the recordings, and its tally."""

    def __init__(self, found: Found, workers: Workers, results: Results | None) -> None:
        self.sources, self.failures = found.sources, [*found.failures]
        self.succeeded = self.resumed = 0
        self._workers, self._results = workers, results
        self._threads = ThreadPoolExecutor(workers.jobs)

    @property
    def resumable(self) -> bool:
        return bool(self._results and self._results.resumable)

    def outcomes(self, advance: Callable[[], object]) -> Iterator[Outcome]:
        """In the order of the sources. Each is kept, and `advance` called, as soon as it ends."""
        streams = len(self.sources) == 1 and not self.resumable
        for outcome in [self._stream(*self.sources)] if streams else self._in_order(advance):
            yield outcome
            if outcome.failure:
                self.failures.append(outcome.failure)
            else:
                self.succeeded += 1
                self.resumed += outcome.resumed

    def close(self) -> None:
        self._workers.stop()
        self._threads.shutdown(cancel_futures=True)
        if self._results:
            self._results.close(complete=self.succeeded == len(self.sources) and not self.failures)

    def _stream(self, source: Source) -> Outcome:
        """The work is done as the chunks are read, so the rest is known only after them."""

        def chunks() -> Chunks:
            try:
                yield from self._workers.run(source, outcome.warnings)
            except Exception as error:
                outcome.fail(error)

        outcome = Outcome(source, chunks())
        return outcome

    def _in_order(self, advance: Callable[[], object]) -> Iterator[Outcome]:
        unstarted, ended = enumerate(self.sources), SimpleQueue[Future[Outcome]]()
        running: dict[Future[Outcome], int] = {}
        waiting: dict[int, Outcome] = {}
        for wanted in range(len(self.sources)):
            while wanted not in waiting:
                in_memory = len(running) + (0 if self.resumable else len(waiting))
                for index, source in islice(unstarted, max(0, 4 * self._workers.jobs - in_memory)):
                    running[future := self._threads.submit(self._outcome, source)] = index
                    future.add_done_callback(ended.put)
                future = ended.get()
                waiting[running.pop(future)] = future.result()
                advance()
            yield waiting.pop(wanted)

    def _outcome(self, source: Source) -> Outcome:
        outcome, results = Outcome(source), self._results
        try:
            if results and (warnings := results.finished(source)) is not None:
                return Outcome(source, results.read(source), warnings, resumed=True)
            chunks = self._workers.run(source, warnings := outcome.warnings)
            kept = results and results.keep(source, chunks, warnings)
            outcome.chunks = kept or drain(spool(chunks))
        except Exception as error:
            outcome.fail(error)
            if results:
                results.drop_stale(source)
        return outcome

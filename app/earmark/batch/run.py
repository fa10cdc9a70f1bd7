"""Taking many recordings through the workers, past the bad ones and the ones already done."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import islice
from queue import SimpleQueue

from earmark.batch.results import Results, drain, spool
from earmark.batch.sources import Failure, Found, Source
from earmark.batch.workers import Chunks, Warnings, Workers
from earmark.disk import is_disk_full
from earmark.errors import Unavailable

FATAL_CODES = {"unauthorized", "forbidden", "model_not_found", "unknown_label"}
GROUP_BYTES = 4 << 20
GROUPS_PER_JOB = 16  # at least, so that the jobs end together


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
        """In the order of the sources. Each is kept as soon as it ends. `advance` counts them."""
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
        share = len(self.sources) // (GROUPS_PER_JOB * self._workers.jobs)
        groups = _groups(self.sources, min(self._workers.group_files, share))
        unstarted, ended = enumerate(groups), SimpleQueue[Future[list[Outcome]]]()
        running: dict[Future[list[Outcome]], int] = {}
        waiting: dict[int, list[Outcome]] = {}
        for wanted in range(len(groups)):
            while wanted not in waiting:
                in_memory = len(running) + (0 if self.resumable else len(waiting))
                for index, group in islice(unstarted, max(0, 4 * self._workers.jobs - in_memory)):
                    running[future := self._threads.submit(self._outcomes, group)] = index
                    future.add_done_callback(ended.put)
                future = ended.get()
                waiting[running.pop(future)] = outcomes = future.result()
                for _ in outcomes:
                    advance()
            yield from waiting.pop(wanted)

    def _outcomes(self, group: Sequence[Source]) -> list[Outcome]:
        outcomes = [self._attempt(self._resume, Outcome(source)) for source in group]
        new = [outcome for outcome in outcomes if not (outcome.resumed or outcome.failure)]
        self._workers.expect([outcome.source for outcome in new])
        for outcome in new:
            self._attempt(self._make, outcome)
        return outcomes

    def _attempt(self, step: Callable[[Outcome], None], outcome: Outcome) -> Outcome:
        try:
            step(outcome)
        except Exception as error:
            outcome.fail(error)
            if self._results:
                self._results.drop_stale(outcome.source)
        return outcome

    def _resume(self, outcome: Outcome) -> None:
        if self._results and (warnings := self._results.finished(outcome.source)) is not None:
            outcome.chunks = self._results.read(outcome.source)
            outcome.warnings, outcome.resumed = warnings, True

    def _make(self, outcome: Outcome) -> None:
        source, warnings, results = outcome.source, outcome.warnings, self._results
        chunks = self._workers.run(source, warnings)
        outcome.chunks = results.keep(source, chunks, warnings) if results else drain(spool(chunks))


def _groups(sources: Sequence[Source], most: int) -> list[list[Source]]:
    """Small recordings that follow each other share a group. A large one has its own."""
    groups: list[list[Source]] = []
    for source in sources:
        last = groups[-1] if groups else []
        if 0 < len(last) < most and sum(each.size for each in (*last, source)) <= GROUP_BYTES:
            last.append(source)
        else:
            groups.append([source])
    return groups

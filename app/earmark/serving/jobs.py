"""Work done in time slices, so that a few threads serve any number of recordings."""

import threading
import time
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial

from earmark.runtime.scoring import Pending, Runner, Scores, Span
from earmark.serving.scheduler import Scheduler, Unfinished

Chunks = Generator[bytes, None, None]  # an empty chunk marks a place to pause

SLICE_SECONDS = 0.02  # of CPU time
SLICE_BYTES = 1 << 19
OPEN_RECORDINGS = 24  # of one client at once; each holds several megabytes of buffers


class _Scoring:
    """Whoever comes to it first runs it: a free thread, or the job that needs its result."""

    def __init__(self, score: Callable[[], Scores]) -> None:
        self.score, self.future = score, Future[Scores]()

    def done(self) -> bool:
        return self.future.done()

    def result(self) -> Scores:
        return self.score() if self.future.cancel() else self.future.result()


class Job:
    """One request's work, and its pipeline's scorer.

    A short clip is decoded and scored in one slice. A long recording's slice ends once it has a
    span to score, and queues that ahead of its next slice. So the recording spreads over idle
    threads, and never decodes more than they can take.
    """

    def __init__(
        self, scheduler: Scheduler, client: str, runner: Runner, most_open: int = OPEN_RECORDINGS
    ) -> None:
        self.runner, self.usage, self._scheduler = runner, scheduler.new_usage(client), scheduler
        self.finished = True
        self._is_long, self._most_open = False, most_open
        self._chunks: Chunks | None = None
        self._unqueued: list[_Scoring] = []
        self._queued: list[Future[Scores]] = []
        self._in_slice = threading.RLock()

    def start(self, chunks: Chunks) -> None:
        self._chunks, self.finished = chunks, False

    def join_line(self, is_long: Callable[[], bool]) -> Chunks:
        """A long recording pauses here while its client has too many others open."""
        line = self.usage.client.recordings
        line.append(self)
        self._is_long = len(line) > self._most_open and is_long()
        yield b""

    @property
    def is_in_line(self) -> bool:
        return self._is_long and self not in self.usage.client.recordings[: self._most_open]

    def submit(self, spans: Sequence[Span]) -> Pending:
        self._unqueued.append(scoring := _Scoring(partial(self.runner.score, spans)))
        return scoring

    def next_bytes(self) -> Future[bytes]:
        """Runs slices until there is something to send, or the job is finished or in line."""
        return self._scheduler.submit(self.usage, self._run_slice, Future())

    def close(self) -> None:
        """Drops the work that is left. It waits for a slice that is under way."""
        chunks, self._chunks = self._chunks, None  # so that no further slice holds this up
        with self._in_slice:
            if chunks:
                chunks.close()
            with suppress(ValueError):
                self.usage.client.recordings.remove(self)
            for future in self._queued:
                future.cancel()
            self._unqueued, self._queued, self.finished = [], [], True

    def _run_slice(self) -> bytes | Unfinished:
        ready, deadline = bytearray(), time.thread_time() + SLICE_SECONDS
        with self._in_slice:
            try:
                for chunk in self._chunks or ():
                    ready += chunk
                    if len(ready) >= SLICE_BYTES or (not chunk and self._should_pause(deadline)):
                        return bytes(ready) if ready or self.is_in_line else Unfinished()
            except BaseException:
                self.close()
                raise
            self.close()
        return bytes(ready)

    def _should_pause(self, deadline: float) -> bool:
        return self._queue() or self.is_in_line or time.thread_time() >= deadline

    def _queue(self) -> bool:
        """Returns whether there was anything to queue."""
        left = [each for each in self._unqueued if not each.done()]
        self._unqueued = []
        self._queued = [future for future in self._queued if not future.done()]
        self._queued += [self._scheduler.submit(self.usage, s.score, s.future) for s in left]
        return bool(left)

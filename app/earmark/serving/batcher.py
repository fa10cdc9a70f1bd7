"""Shares one device among recordings.

There is no dispatcher thread. A caller that waits for its scores runs a batch itself as soon as a
worker is free. A request never waits for a batch to fill: batches form only from the work
that piled up while it was busy. Work that somebody waits for goes first come, first served. Work
that a long recording submits ahead runs in workers that nobody else is using.
"""

import logging
import threading
import time
from collections import deque
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain
from typing import Self

from earmark.errors import Unavailable
from earmark.runtime.scoring import Pending, Runner, Scores, Span
from earmark.serving import metrics
from earmark.serving.model import LoadedModel

logger = logging.getLogger(__name__)

# A caller that has just left a worker is likely to be back, and is using a core meanwhile.
RESERVED_SECONDS = 0.02


class _Work:
    def __init__(self, scorer: "RecordingScorer", spans: Sequence[Span]) -> None:
        self.scorer, self.spans = scorer, spans
        self.samples = sum(len(span.samples) for span in spans)
        self.frames = sum(len(span.starts) for span in spans)
        self.outcome: Scores | Exception | None = None

    def done(self) -> bool:
        return self.outcome is not None

    def result(self) -> Scores:
        self.scorer.batcher.wait_for(self)
        if isinstance(self.outcome, Scores):
            return self.outcome
        raise Unavailable(
            "The device failed to run the model. Try again; the server's log has the cause.",
            code="inference_failed",
        )


class RecordingScorer(Runner):
    """One recording's scorer. Closing it drops whatever it submitted that has not begun."""

    def __init__(self, batcher: "Batcher", model: LoadedModel) -> None:
        self.batcher, self.model = batcher, model
        self.unfinished = 0

    def submit(self, spans: Sequence[Span]) -> Pending:
        work = _Work(self, spans)
        self.batcher.enqueue(work)
        return work

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.unfinished:
            self.batcher.cancel(self)


class Batcher:
    def __init__(self, helpers: int) -> None:
        self.succeeded_at = float("-inf")  # on the monotonic clock; a failure resets it
        self._changed = threading.Condition(threading.Lock())
        self._awaited: list[_Work] = []
        self._ahead: list[_Work] = []
        self._callers = self._helping = 0  # workers in use
        self._reserved_until = deque[float]()
        self._helpers = ThreadPoolExecutor(helpers, "score")
        self._depth = metrics.QUEUE_DEPTH.labels("device")

    def close(self) -> None:
        self._helpers.shutdown()

    def scorer(self, model: LoadedModel) -> RecordingScorer:
        return RecordingScorer(self, model)

    def enqueue(self, work: _Work) -> None:
        with self._changed:
            self._ahead.append(work)
            work.scorer.unfinished += 1
            if work.scorer.unfinished > 1 and self._has_spare_worker(work):
                self._helping += 1
                self._helpers.submit(self._help)

    def cancel(self, scorer: RecordingScorer) -> None:
        with self._changed:
            self._ahead = [work for work in self._ahead if work.scorer is not scorer]
            self._report_depth()

    def wait_for(self, work: _Work) -> None:
        """Runs batches in this thread until `work` is done, by this thread or another."""
        scorer = work.scorer
        with self._changed:
            with suppress(ValueError):  # it has begun
                self._ahead.remove(work)
                self._awaited.append(work)
            while not work.done():
                own = (each for each in self._ahead if each.scorer is scorer)
                # Helpers are not counted: a short clip never waits for a long one's spare work.
                is_free = self._callers < scorer.model.runner.workers
                if is_free and (batch := self._take(chain(self._awaited, own))):
                    if self._reserved_until:
                        self._reserved_until.pop()
                    self._callers += 1
                    self._run(batch)
                    self._callers -= 1
                    self._reserved_until.append(time.monotonic() + RESERVED_SECONDS)
                else:
                    self._report_depth()
                    self._changed.wait()

    def _help(self) -> None:
        with self._changed:
            self._helping -= 1
            while self._ahead and self._has_spare_worker(self._ahead[0]):
                self._helping += 1
                self._run(self._take(self._ahead))
                self._helping -= 1

    def _has_spare_worker(self, work: _Work) -> bool:
        now = time.monotonic()
        while self._reserved_until and self._reserved_until[0] < now:
            self._reserved_until.popleft()
        taken = self._callers + self._helping + len(self._reserved_until)
        return taken < work.scorer.model.runner.workers

    def _take(self, candidates: Iterable[_Work]) -> list[_Work]:
        """The first, and as many of the others for the same version as fit beside it."""
        batch: list[_Work] = []
        samples = 0
        for work in candidates:
            model = (batch[0] if batch else work).scorer.model
            if not batch or (
                work.scorer.model is model and samples + work.samples <= model.runner.batch_samples
            ):
                batch.append(work)
                samples += work.samples
        self._awaited = [work for work in self._awaited if work not in batch]
        self._ahead = [work for work in self._ahead if work not in batch]
        self._report_depth()
        return batch

    def _report_depth(self) -> None:
        self._depth.set(len(self._awaited) + len(self._ahead))

    def _run(self, batch: list[_Work]) -> None:
        """Called with the lock, which it gives up while the device works."""
        self._changed.release()
        try:
            outcomes = self._score(batch)
        finally:
            self._changed.acquire()
        for work, outcome in zip(batch, outcomes, strict=True):
            work.outcome = outcome
            work.scorer.unfinished -= 1
        self._changed.notify_all()

    def _score(self, batch: list[_Work]) -> list[Scores | Exception]:
        model, began = batch[0].scorer.model, time.monotonic()
        try:
            logits, embeddings = model.runner.score([s for work in batch for s in work.spans])
        except Exception as error:
            metrics.FAILED_BATCHES.labels(*model.id).inc()
            if len(batch) > 1:  # one by one, so that only the work at fault fails
                return [outcome for work in batch for outcome in self._score([work])]
            logger.exception("%s:%d failed on a batch", *model.id)
            self.succeeded_at = float("-inf")
            return [error.with_traceback(None)]
        self.succeeded_at = time.monotonic()
        model.busy_seconds.inc(self.succeeded_at - began)
        model.batch_frames.observe(len(logits))
        outcomes: list[Scores | Exception] = []
        end = 0
        for work in batch:
            start, end = end, end + work.frames
            outcomes.append(Scores(logits[start:end], embeddings[start:end]))
        return outcomes

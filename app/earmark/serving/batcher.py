"""Joins the work that waits for a busy device into batches.

A request never waits for a batch to fill, and there is no dispatcher thread. A caller runs a batch
itself as soon as the device has room, and takes along whatever has piled up for the same version.
"""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial

from earmark.errors import Unavailable
from earmark.runtime.scoring import Runner, Scores, Span
from earmark.runtime.splitting import count_frames, score_in_parts
from earmark.serving import metrics
from earmark.serving.model import LoadedModel

logger = logging.getLogger(__name__)

# Of one recording in one call. At an overlap of 0.9, YAMNet would take 150 MB for a whole span.
MAX_FRAMES = 64


class _Work:
    def __init__(self, model: LoadedModel, spans: Sequence[Span]) -> None:
        self.model, self.spans = model, spans
        self.samples = sum(len(span.samples) for span in spans)
        self.frames = count_frames(spans)
        self.is_done = False
        self.scores: Scores | None = None


class Batcher:
    def __init__(self, batches_at_once: int, on_error: Callable[[Exception], None]) -> None:
        self.succeeded_at = float("-inf")  # on the monotonic clock; a failure resets it
        self._room, self._on_error = batches_at_once, on_error
        self._changed = threading.Condition(threading.Lock())
        self._waiting: list[_Work] = []
        self._depth = metrics.QUEUE_DEPTH.labels("device")

    def score(self, model: LoadedModel, spans: Sequence[Span]) -> Scores:
        work = _Work(model, spans)
        with self._changed:
            self._waiting.append(work)
            while not work.is_done:
                if self._room and self._waiting:
                    self._run(self._take())
                else:
                    self._depth.set(len(self._waiting))
                    self._changed.wait()
        if work.scores is None:
            raise Unavailable(
                "The device failed to run the model. Try again; the server's log has the cause.",
                code="inference_failed",
            )
        return work.scores

    def _take(self) -> list[_Work]:
        """The oldest, and as many of the others for the same version as fit beside it."""
        first, *others = self._waiting
        batch, samples, self._waiting = [first], first.samples, []
        for work in others:
            fits = samples + work.samples <= first.model.runner.batch_samples
            if fits and work.model is first.model:
                batch.append(work)
                samples += work.samples
            else:
                self._waiting.append(work)
        self._depth.set(len(self._waiting))
        return batch

    def _run(self, batch: list[_Work]) -> None:
        """Called with the lock, which it gives up while the device works."""
        self._room -= 1
        self._changed.release()
        try:
            self._score(batch)
        finally:
            self._changed.acquire()
            self._room += 1
            for work in batch:
                work.is_done = True
            self._changed.notify_all()

    def _score(self, batch: list[_Work]) -> None:
        model, began = batch[0].model, time.monotonic()
        try:
            logits, embeddings = model.runner.score([s for work in batch for s in work.spans])
        except Exception as error:
            metrics.FAILED_BATCHES.labels(*model.id).inc()
            if len(batch) > 1:  # one by one, so that only the work at fault fails
                for work in batch:
                    self._score([work])
            else:
                logger.exception("%s:%d failed on a batch", *model.id)
                self.succeeded_at = float("-inf")
                self._on_error(error)
            return
        self.succeeded_at = time.monotonic()
        model.busy_seconds.inc(self.succeeded_at - began)
        model.batch_frames.observe(len(logits))
        end = 0
        for work in batch:
            start, end = end, end + work.frames
            work.scores = Scores(logits[start:end], embeddings[start:end])


class BatchedRunner(Runner):
    """One version's runner, reached through the batcher."""

    def __init__(self, batcher: Batcher, model: LoadedModel) -> None:
        self._batcher, self._model = batcher, model

    def score(self, spans: Sequence[Span]) -> Scores:
        return score_in_parts(partial(self._batcher.score, self._model), spans, MAX_FRAMES)

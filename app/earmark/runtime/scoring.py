"""What the pipeline asks of a network, and what it gets back."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Literal, NamedTuple, Protocol

import numpy as np

from earmark.arrays import Floats, Indices

GPU_WORKERS = 2  # one call packs its audio while the other's is computed


class Span(NamedTuple):
    """Contiguous audio at the network's rate, and where in it each frame to score starts.

    Frames are not cut out, because overlapping ones share most of their work. They share the most
    when the first starts at 0 and the rest at multiples of the hop. A span is shorter than a
    frame only for a version that takes a short recording unpadded.
    """

    samples: Floats
    starts: Indices  # ascending, and not empty


class Scores(NamedTuple):
    """One row per frame, in the order of the spans and their starts."""

    logits: Floats  # from a network that gives probabilities, their logarithms
    embeddings: Floats

    @classmethod
    def join(cls, parts: Sequence["Scores"]) -> "Scores":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class Pending(Protocol):
    def done(self) -> bool: ...
    def result(self) -> Scores: ...


class Scorer(Protocol):
    def submit(self, spans: Sequence[Span]) -> Pending: ...


class Runner:
    """Runs one version's network on one device. Any thread may call it."""

    device: str
    precision: Literal["float32", "int8"] = "float32"
    batch_samples: int  # how much audio one call of `score` should get at most
    workers: int  # how many calls at once keep the device busy
    call_seconds = 0.0  # how long one frame took, when it was loaded

    @property
    def ahead(self) -> int:
        """How many pending submissions keep every worker busy."""
        return 2 * self.workers

    def score(self, spans: Sequence[Span]) -> Scores:
        raise NotImplementedError

    def submit(self, spans: Sequence[Span]) -> Pending:
        """A runner is also the simplest scorer: it works in the caller's thread."""
        future = Future[Scores]()
        future.set_result(self.score(spans))
        return future


class ParallelScorer:
    """Spreads one long recording over a runner's workers. A short one starts no thread."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._pool: ThreadPoolExecutor | None = None

    def submit(self, spans: Sequence[Span]) -> Pending:
        if self._pool:
            return self._pool.submit(self._runner.score, spans)
        if self._runner.workers > 1:
            self._pool = ThreadPoolExecutor(self._runner.workers, "earmark")
        return self._runner.submit(spans)

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown(cancel_futures=True)

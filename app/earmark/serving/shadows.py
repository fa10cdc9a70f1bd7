"""Compares an alias's version with its shadow on clips of real requests, while the server is idle.

Both versions classify the clip anew, with default options. So a comparison depends neither on the
request's options nor on how much of its audio was kept.
"""

import logging
import random
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from queue import SimpleQueue
from weakref import WeakSet

from prometheus_client import Metric

from earmark.arrays import Floats
from earmark.audio.info import AudioInfo
from earmark.inference.options import Options
from earmark.inference.pipeline import Pipeline
from earmark.inference.results import Summary
from earmark.registry.records import Disagreement, Model, ShadowReport
from earmark.runtime.scoring import Runner, Scores, Span
from earmark.runtime.splitting import score_in_parts
from earmark.serving import metrics
from earmark.serving.drift import OTHER, CommonValues
from earmark.serving.model import LoadedModel
from earmark.serving.pool import Pool
from earmark.serving.scheduler import Scheduler
from earmark.serving.shared import Shared

logger = logging.getLogger(__name__)

CLIP_SECONDS, CLIP_SAMPLES = 30, 30 * 48000
MAX_CLIPS = 16  # in memory, whether they are being gathered or waiting
MAX_STREAM_CLIPS = 8  # a stream gathers slowly, and must leave room for uploads
WAIT_SECONDS = 60  # after this, a clip is dropped
IDLE_SECONDS = 0.01  # longer than the gap between one client's requests
MAX_FRAMES = 8  # in one call of the network, which a new request cannot interrupt
OUTCOMES = ("agreed", "disagreed", "silent", "skipped", "failed")
NO_LABEL = "(none)"
OPTIONS = Options.parse({"frames": False, "top_k": 1})


class Clip:
    """The start of an upload, or a piece of a stream. It is only ever in memory."""

    def __init__(self, current: LoadedModel, shadow: LoadedModel) -> None:
        self.current, self.shadow = current, shadow
        self.series = (*shadow.id, current.id.version)
        self.blocks: list[tuple[Floats, int]] = []
        self._filled = 0.0

    @property
    def is_full(self) -> bool:
        return self._filled >= 1

    def add(self, samples: Floats, sample_rate: int) -> None:
        whole = min(CLIP_SAMPLES, CLIP_SECONDS * sample_rate)
        if len(samples) and not self.is_full:
            self.blocks.append((samples[: round((1 - self._filled) * whole)], sample_rate))
            self._filled += len(samples) / whole

    def count(self, outcome: str) -> None:
        for each in OUTCOMES:  # so that a shadow which never agrees shows as 0%, and not as no data
            metrics.SHADOW_CLIPS.labels(*self.series, each).inc(each == outcome)


class _NoIdleTime(Exception):
    pass


class _IdleRunner(Runner):
    """It goes past the batcher, so that it takes no request's place there."""

    def __init__(self, runner: Runner, wait: Callable[[], None]) -> None:
        self._runner, self._wait = runner, wait

    def score(self, spans: Sequence[Span]) -> Scores:
        return score_in_parts(self._score_part, spans, MAX_FRAMES)

    def _score_part(self, spans: Sequence[Span]) -> Scores:
        self._wait()
        return self._runner.score(spans)


class Shadows:
    """`begin` and `compare_later` never block."""

    def __init__(self, pool: Pool, scheduler: Scheduler, shared: Shared) -> None:
        self._pool, self._scheduler, self._shared = pool, scheduler, shared
        self._clips = WeakSet[Clip]()  # so a request that fails has nothing to give back
        self._waiting = SimpleQueue[tuple[Clip, float] | None]()
        self._pairs = defaultdict[object, CommonValues[tuple[str, str]]](CommonValues)
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._work, name="shadow", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closed.set()
        self._waiting.put(None)
        self._thread.join(timeout=5)

    def begin(self, reference: str | None, most: int = MAX_CLIPS) -> Clip | None:
        """An empty clip, if the reference has a shadow and this request falls into its share."""
        route = self._pool.find(reference)
        if not (route and (shadow := route.shadow) and (current := route.model)):
            return None
        if random.random() >= shadow[1]:
            return None
        clip = Clip(current, shadow[0])
        if len(self._clips) >= self._shared.share_of(most):
            clip.count("skipped")
            return None
        self._clips.add(clip)
        return clip

    def compare_later(self, clip: Clip | None) -> None:
        if clip and clip.blocks:
            self._waiting.put((clip, time.monotonic() + WAIT_SECONDS))

    def _work(self) -> None:
        while waiting := self._waiting.get():
            self._count(*waiting)
            del waiting  # or its audio would stay until the next one came

    def _count(self, clip: Clip, deadline: float) -> None:
        try:
            outcome = self._compare(clip, deadline)
        except _NoIdleTime:
            outcome = "skipped"
        except Exception:
            logger.exception("The comparison with the shadow %s:%d failed", *clip.shadow.id)
            outcome = "failed"
        clip.count(outcome)

    def _compare(self, clip: Clip, deadline: float) -> str:
        current, shadow = (self._classify(m, clip, deadline) for m in (clip.current, clip.shadow))
        if not (current.probabilities or shadow.probabilities):
            return "silent"  # agreeing on that would flatter the shadow
        if current.label == shadow.label:
            return "agreed"
        pair = (current.label or NO_LABEL, shadow.label or NO_LABEL)
        labels = pair if self._pairs[clip.series].add(pair) else (OTHER, OTHER)
        metrics.SHADOW_DISAGREEMENTS.labels(*clip.series, *labels).inc()
        return "disagreed"

    def _classify(self, model: LoadedModel, clip: Clip, deadline: float) -> Summary:
        wait = partial(self._wait_until_idle, deadline)
        wait()
        pipeline = Pipeline(model.bundle, _IdleRunner(model.runner, wait), OPTIONS)
        for block in clip.blocks:
            wait()
            pipeline.push(*block)
        pipeline.finish()
        return pipeline.summary(model.id, AudioInfo(pipeline.duration, block[1], 1))

    def _wait_until_idle(self, deadline: float) -> None:
        while time.monotonic() < deadline and not self._closed.is_set():
            if self._scheduler.idle_seconds >= IDLE_SECONDS:
                return
            time.sleep(IDLE_SECONDS)
        raise _NoIdleTime


def reports(model: Model, families: Iterable[Metric]) -> list[ShadowReport]:
    """They are read from the metrics, since those add up a server's workers."""
    samples = [each for f in families if f.name.startswith("earmark_shadow") for each in f.samples]
    found = []
    for alias, shadow in model.shadows.items():
        against = model.aliases[alias]
        series = {"model": model.name, "version": str(shadow.version), "against": str(against)}
        outcomes, pairs = Counter[str](), []
        for _, labels, value, *_ in (s for s in samples if series.items() <= s.labels.items()):
            if "outcome" in labels:
                outcomes[labels["outcome"]] += int(value)
            else:
                pairs.append(Disagreement.model_validate({**labels, "clips": value}))
        compared = outcomes["agreed"] + outcomes["disagreed"]
        found.append(
            ShadowReport(
                **dict(shadow),
                alias=alias,
                against=against,
                compared=compared,
                agreement=outcomes["agreed"] / compared if compared else None,
                skipped=outcomes["skipped"],
                failed=outcomes["failed"],
                disagreements=sorted(pairs, key=lambda pair: -pair.clips),
            )
        )
    return found

"""What each version is given and what it hears, as metrics."""

import math
import threading
from bisect import bisect_left
from collections import Counter
from functools import cache
from typing import Generic, TypeVar

import numpy as np

from earmark.arrays import Floats
from earmark.inference.results import NO_CLASS, FrameTable, ModelId
from earmark.serving import metrics

T = TypeVar("T")

MAX_SERIES, COMMON_SHARE = 50, 0.02
OTHER = "(other)"
DEAD_DBFS = -90  # a working microphone's own noise is louder
LEVELS_DBFS = (DEAD_DBFS, -75, -60, -45, -30, -15, 0)  # each is the top of its band
FULL_SCALE = 0.98  # the loudest sample of µ-law
# A long block is measured at every 23rd sample: a prime, so that no round pitch keeps step with it.
STRIDE, LONG_SAMPLES = 23, 4096


class CommonValues(Generic[T]):
    """Chooses the values that get a series of their own. One that has a series keeps it."""

    def __init__(self) -> None:
        self._counts, self._total = Counter[T](), 0
        self._chosen: set[T] = set()
        self._lock = threading.Lock()

    def add(self, value: T, count: int = 1) -> bool:
        """Returns whether the value has a series."""
        with self._lock:
            self._counts[value] += count
            self._total += count
            if self._counts[value] >= COMMON_SHARE * self._total and len(self._chosen) < MAX_SERIES:
                self._chosen.add(value)
            return value in self._chosen


class Drift:
    def __init__(self, id: ModelId, labels: tuple[str, ...]) -> None:
        self._labels = labels
        self._common = CommonValues[int]() if len(labels) > MAX_SERIES else None
        self._by_label = cache(lambda label: metrics.FRAME_LABELS.labels(*id, label))
        self._labelled, self._unknown, self._silent = (
            metrics.FRAMES.labels(*id, kind) for kind in ("labelled", "unknown", "silent")
        )
        self._levels = [metrics.LEVELS.labels(*id, top) for top in LEVELS_DBFS]
        self._clipped = metrics.CLIPPED.labels(*id)

    def count_audio(self, samples: Floats, sample_rate: int) -> float:
        """Returns the block's level in dBFS. A constant offset is no sound."""
        if not (seconds := len(samples) / sample_rate):
            return -math.inf
        some = samples[:: STRIDE if len(samples) > LONG_SAMPLES else 1].astype(np.float64)
        squares = some * some
        power = squares.sum() / len(some) - (some.sum() / len(some)) ** 2
        dbfs = 10 * math.log10(power) if power > 0 else -math.inf
        self._levels[bisect_left(LEVELS_DBFS, min(dbfs, 0))].inc(seconds)
        if clipped := np.count_nonzero(squares >= FULL_SCALE**2):
            self._clipped.inc(seconds * clipped / len(some))
        return dbfs

    def count_frames(self, table: FrameTable) -> None:
        if not (classes := table.classes.tolist()):
            return
        silent, unlabelled = table.audible.tolist().count(False), classes.count(NO_CLASS)
        if unlabelled:
            self._silent.inc(silent)
            self._unknown.inc(unlabelled - silent)
        self._labelled.inc(len(classes) - unlabelled)
        for index in set(classes) - {NO_CLASS}:
            count = classes.count(index)
            has_series = self._common is None or self._common.add(index, count)
            self._by_label(self._labels[index] if has_series else OTHER).inc(count)


@cache
def drift_of(id: ModelId, labels: tuple[str, ...]) -> Drift:
    """A version that is loaded again goes on with the series that it had."""
    return Drift(id, labels)

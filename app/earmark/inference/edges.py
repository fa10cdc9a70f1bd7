"""Finding where a sound begins and ends. The network says what was heard; the signal says when."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from earmark.arrays import Floats
from earmark.inference.spectrogram import Analyser, Steps

STEP_SECONDS, BANDS = 0.016, 32
LOOK_BACK_SECONDS = 4  # before a sound, for its background
REACH_SECONDS = 1  # a sound may begin this long before the first frame that hears it
PAUSE_SECONDS = 1  # a longer one separates two sounds
ATTACK_PAUSE_SECONDS = 0.3  # the same, where no frame has heard the sound yet
BLOCK_STEPS = 8  # averaged, to steady the estimate of the background
FLOOR_POWER = 1e-12  # of a band: under the noise of 16 bits

# In a step of the sound, its own bands have this many times the background's power,
ABOVE_BACKGROUND = 3.0
# and it has this share of the sound's greatest power. Fainter steps are its echo.
BELOW_PEAK = 0.015
STANDS_OUT = 6.0  # a sound that is never this far above its background keeps its frames' edges


class Hit(NamedTuple):
    """A frame in which a class is heard."""

    start: float
    end: float
    probability: float
    reaches_threshold: bool  # if not, the hysteresis keeps it


class Sound(NamedTuple):
    start: float
    end: float
    probability: float
    peak_dbfs: float
    snr_db: float


class EdgeFinder:
    """Keeps the spectrogram of a recording's recent past. Times are seconds in the recording."""

    def __init__(self, sample_rate: int, start: float) -> None:
        self._analyser = Analyser(sample_rate, STEP_SECONDS, BANDS)
        self._start, self._step = start, self._analyser.step
        self._parts: list[Steps] = []
        self._forgotten = 0  # steps

    def push(self, samples: Floats, *, last: bool) -> None:
        if len((steps := self._analyser.push(samples, last=last)).peaks):
            self._parts.append(steps)
        if last and self._parts:
            self._steps()  # joined now, so that copies of this finder share them

    def forget(self, earliest_hit: float) -> None:
        if (spare := self._index(earliest_hit - LOOK_BACK_SECONDS)) > 0:
            self._parts = [Steps(*(column[spare:] for column in self._steps()))]
            self._forgotten += spare

    def background(self, hits: Sequence[Hit]) -> Floats:
        """Each band's usual power before these frames, unless it is lower within them."""
        powers, first = self._steps().powers, self._index(hits[0].start)
        before = _blocks(powers[self._index(hits[0].start - LOOK_BACK_SECONDS) : first])
        within = _blocks(powers[first : max(first + 1, self._index(hits[-1].end))])
        lowest = 2 * np.sort(within, axis=0)[len(within) // 10]  # a steady noise dips by half
        usual = np.sort(before if len(before) else within, axis=0)
        background: Floats = np.minimum(usual[len(usual) // 2], lowest) + FLOOR_POWER
        return background

    def sounds(self, hits: Sequence[Hit], background: Floats) -> list[Sound]:
        """What a class's overlapping frames heard, in order."""
        powers, peaks = self._steps()
        low = self._index(hits[0].start - REACH_SECONDS)
        firsts = np.array([self._index(hit.start) for hit in hits]) - low
        lasts = np.maximum(np.array([self._index(hit.end) for hit in hits]) - low, firsts + 1)
        powers, peaks = powers[low : low + lasts[-1]], peaks[low : low + lasts[-1]]
        sounding = _sounding(powers, background, int(firsts[0]))

        # A frame that surely heard the class, though nothing in it stands out, is taken whole.
        counts = np.concatenate([[0], np.cumsum(sounding)])
        bare = counts[np.minimum(lasts, len(sounding))] == counts[firsts]
        whole = bare if bare.all() else bare & [hit.reaches_threshold for hit in hits]
        for first, last in zip(firsts[whole], lasts[whole], strict=True):
            sounding[first:last] = True

        steps = np.flatnonzero(sounding)
        pause = np.where(steps[:-1] < firsts[0], ATTACK_PAUSE_SECONDS, PAUSE_SECONDS)
        sounds = []
        for run in np.split(steps, np.flatnonzero(np.diff(steps) * self._step > pause) + 1):
            first, last = int(run[0]), int(run[-1]) + 1
            if not len(heard := np.flatnonzero((firsts < last) & (lasts > first))):
                continue
            start, end = (self._time(low + step) for step in (first, last))
            opening, closing = heard[0], heard[-1]
            snr = powers[run].sum(axis=1).mean() / background.sum()
            sounds.append(
                Sound(
                    hits[opening].start if first == firsts[opening] else start,
                    hits[closing].end if last == lasts[closing] else end,
                    max(hits[index].probability for index in heard.tolist()),
                    20 * math.log10(max(peaks[first:last].max(), 1e-10)),
                    10 * math.log10(max(snr, 1)),
                )
            )
        return sounds

    def _steps(self) -> Steps:
        if len(self._parts) > 1:
            self._parts = [Steps(*map(np.concatenate, zip(*self._parts, strict=True)))]
        return self._parts[0]

    def _index(self, seconds: float) -> int:
        return max(0, int((seconds - self._start) / self._step + 1e-6) - self._forgotten)

    def _time(self, index: int) -> float:
        return self._start + (self._forgotten + index) * self._step


def _blocks(powers: Floats) -> Floats:
    size = max(1, min(BLOCK_STEPS, len(powers)))
    whole = powers[: len(powers) - len(powers) % size]
    return np.asarray(whole.reshape(-1, size, powers.shape[1]).mean(axis=1))


def _sounding(powers: Floats, background: Floats, first_heard: int) -> NDArray[np.bool_]:
    """Which steps stand above the background, in the bands where the frames' sound does."""
    ratios = powers / background
    excess = np.maximum(ratios[first_heard:].mean(axis=0) - 2, 0.02)
    weights = excess / (1 + excess)
    above = _smooth(np.vecdot(ratios, weights / weights.sum()))
    own = _smooth(np.maximum(powers - 2 * background, 0).sum(axis=1))
    if above[first_heard:].max() < STANDS_OUT:
        return np.zeros(len(powers), bool)
    return np.asarray((above > ABOVE_BACKGROUND) & (own > BELOW_PEAK * own[first_heard:].max()))


def _smooth(values: Floats) -> Floats:
    return np.asarray(np.convolve(values, np.full(3, 1 / 3))[1:-1], np.float32)

"""Finding where a sound begins and ends. The network says what was heard; the signal says when."""

import math
from collections import deque
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from earmark.arrays import Floats, Indices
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

_THIRDS = np.full(3, 1 / 3)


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
    """Keeps a recording's recent past, and makes a spectrogram of the parts that it is asked about.

    Times are seconds in the recording. Blocks are not copied, so they must not be written to.
    """

    def __init__(self, sample_rate: int, start: float) -> None:
        self._analyser = Analyser(sample_rate, STEP_SECONDS, BANDS)
        self._start, self._step = start, self._analyser.step
        self._steps: Steps | None = None
        self._forgotten = 0  # steps before those
        self._unread: deque[Floats] = deque()  # the blocks after those
        self._read = 0  # samples before those
        self._ended = False

    @classmethod
    def of_whole(cls, sample_rate: int, blocks: Iterable[Floats]) -> Self:
        """With a whole recording's spectrogram, which copies of this finder share."""
        finder = cls(sample_rate, 0)
        parts = [finder._analyser.push(block) for block in blocks]
        finder._steps = _join([*parts, finder._analyser.push(last=True)])
        return finder

    def push(self, samples: Floats, *, last: bool) -> None:
        if len(samples) or last:
            self._unread.append(samples)
        self._ended = last

    def analyse(self, until: float) -> Steps:
        """The spectrogram, up to the step that holds this time or further."""
        wanted, blocks = (self._forgotten + self._index(until) + 1) * self._analyser.size, []
        while self._unread and self._read < wanted:
            blocks.append(self._unread.popleft())
            self._read += len(blocks[-1])
        if blocks:
            steps = self._analyser.push(*blocks, last=self._ended and not self._unread)
            self._steps = _join([self._steps, steps]) if self._steps else steps
        assert self._steps
        return self._steps

    def forget(self, earliest_hit: float) -> None:
        first = self._forgotten + self._index(earliest_hit - LOOK_BACK_SECONDS)
        if self._steps:
            spare = min(first - self._forgotten, len(self._steps.peaks))
            self._steps = Steps(*(column[spare:] for column in self._steps))
            self._forgotten += spare
        while self._unread and self._read + len(self._unread[0]) <= first * self._analyser.size:
            self._read += (samples := len(self._unread.popleft()))
            self._forgotten += self._analyser.skip(samples)

    def background(self, hits: Sequence[Hit]) -> Floats:
        """Each band's usual power before these frames, unless it is lower within them."""
        powers, first = self.analyse(hits[-1].end).powers, self._index(hits[0].start)
        before = powers[self._index(hits[0].start - LOOK_BACK_SECONDS) : first]
        within = _sorted_blocks(powers[first : max(first + 1, self._index(hits[-1].end))])
        lowest = 2 * within[len(within) // 10]  # a steady noise dips by half
        usual = _sorted_blocks(before) if len(before) else within
        background: Floats = np.minimum(usual[len(usual) // 2], lowest) + FLOOR_POWER
        return background

    def sounds(self, hits: Sequence[Hit], background: Floats) -> list[Sound]:
        """What a class's overlapping frames heard, in order."""
        low = self._index(hits[0].start - REACH_SECONDS)
        frames = []  # each one's steps, counted from `low`
        for hit in hits:
            first = self._index(hit.start) - low
            frames.append(range(first, max(self._index(hit.end) - low, first + 1)))
        powers, peaks = (each[low : low + frames[-1].stop] for each in self.analyse(hits[-1].end))
        sounding = _sounding(powers, background, frames[0].start)

        # A frame that surely heard the class, though nothing in it stands out, is taken whole.
        flags = sounding.tobytes()
        bare = [1 not in flags[frame.start : frame.stop] for frame in frames]
        for hit, frame, is_bare in zip(hits, frames, bare, strict=True):
            if is_bare and (hit.reaches_threshold or all(bare)):
                sounding[frame.start : frame.stop] = True

        sounds = []
        for run in self._runs(sounding.nonzero()[0], frames[0].start):
            first, last = run.item(0), run.item(-1) + 1
            heard = [
                at for at, each in enumerate(frames) if each.start < last and each.stop > first
            ]
            if not heard:
                continue
            start, end = self._time(low + first), self._time(low + last)
            opening, closing = heard[0], heard[-1]
            snr = powers.take(run, axis=0).sum() / background.sum() / len(run)
            sounds.append(
                Sound(
                    hits[opening].start if first == frames[opening].start else start,
                    hits[closing].end if last == frames[closing].stop else end,
                    max(hits[index].probability for index in heard),
                    20 * math.log10(max(peaks[first:last].max(), 1e-10)),
                    10 * math.log10(max(snr, 1)),
                )
            )
        return sounds

    def _runs(self, steps: Indices, first_heard: int) -> list[Indices]:
        """Splits the steps at each pause."""
        gaps = (steps[1:] - steps[:-1]) * self._step
        cuts = [
            at + 1
            for at in (gaps > ATTACK_PAUSE_SECONDS).nonzero()[0].tolist()
            if steps[at] < first_heard or gaps[at] > PAUSE_SECONDS
        ]
        return [steps[first:last] for first, last in pairwise([0, *cuts, len(steps)])]

    def _index(self, seconds: float) -> int:
        return max(0, int((seconds - self._start) / self._step + 1e-6) - self._forgotten)

    def _time(self, index: int) -> float:
        return self._start + (self._forgotten + index) * self._step


def _join(parts: Sequence[Steps]) -> Steps:
    return Steps(*map(np.concatenate, zip(*parts, strict=True)))


def _sorted_blocks(powers: Floats) -> Floats:
    """The mean of each few steps, in rising order within each band."""
    size = min(BLOCK_STEPS, len(powers))
    whole = powers[: len(powers) - len(powers) % size]
    # On rows this short, einsum adds twice as quickly as sum does.
    blocks: Floats = np.einsum("bsf->bf", whole.reshape(-1, size, powers.shape[1])) / size
    blocks.sort(axis=0)
    return blocks


def _sounding(powers: Floats, background: Floats, first_heard: int) -> NDArray[np.bool_]:
    """Which steps stand above the background, in the bands where the frames' sound does."""
    heard = powers[first_heard:]
    excess = np.maximum(np.einsum("sf->f", heard) / (len(heard) * background) - 2, 0.02)
    weights = excess / (1 + excess)
    above = _smooth(np.einsum("sf,f->s", powers, weights / (weights.sum() * background)))
    if above[first_heard:].max() < STANDS_OUT:
        return np.zeros(len(powers), bool)
    own = _smooth(np.einsum("sf->s", np.maximum(powers - 2 * background, 0)))
    return np.asarray((above > ABOVE_BACKGROUND) & (own > BELOW_PEAK * own[first_heard:].max()))


def _smooth(values: Floats) -> NDArray[np.float64]:
    return np.correlate(values, _THIRDS, "full")[1:-1]

"""Sounds as a microphone in the field hears them: over a background, and among other sounds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import soxr
from numpy.random import Generator

from earmark.arrays import Floats
from earmark_trainer.data.clips import Clips
from earmark_trainer.data.others import Other

STEP_SECONDS = 0.02
LOUD_SHARE = 0.1  # of a sound's greatest level. Quieter steps are its pauses and its echo
SNR_DB = -3, 22
PEAK_DBFS = -36, -1
FASTEST = 1.2
TELEPHONE_RATE, TELEPHONE_SHARE = 8000, 0.1  # of the scenes, which are heard at that sample rate
AMBIENCE_SHARE = 0.7  # of the backgrounds, where the site's own audio is given
AMBIENCE_DRAWS = 4  # the steadiest is taken, since the others may hold a wanted sound

OTHERS_FOR_EACH_SOUND = 4  # in a soundscape
PAUSE_SECONDS = 1.2, 2.5


class Scene(NamedTuple):
    samples: Floats
    foreground: Floats  # the sound alone, at any scale


class Soundscape(NamedTuple):
    samples: Floats
    spans: list[tuple[float, float]]  # of the wanted sound, in seconds


class Mixer:
    """Backgrounds are coloured noise, the steady ones of `others`, and pieces of `ambience`."""

    def __init__(self, sample_rate: int, others: Sequence[Other], ambience: Clips | None) -> None:
        self._rate, self._others, self._ambience = sample_rate, others, ambience
        self._step = round(STEP_SECONDS * sample_rate)
        self._steady = [other.samples for other in others if other.steady]

    def without_ambience(self) -> "Mixer":
        """For what is taught as none of the classes: a site's background may be one of them."""
        return Mixer(self._rate, self._others, None)

    def background(self, length: int, rng: Generator) -> Floats:
        """With a mean square of 1."""
        if self._ambience and rng.random() < AMBIENCE_SHARE:
            drawn = [_excerpt(self._ambience, length, rng) for _ in range(AMBIENCE_DRAWS)]
            samples = min(drawn, key=self._unsteadiness)
        elif self._steady and rng.random() < 0.5:
            sound = self._steady[rng.integers(len(self._steady))]
            looped = np.resize(np.roll(sound, rng.integers(len(sound))), length)
            samples = self._equalised(looped, rng, 6)
        else:
            noise = rng.standard_normal(length, np.float32)
            samples = self._equalised(noise, rng, 8, slope=rng.uniform(0, 2))
        return np.asarray(samples / (samples.std() + 1e-9), np.float32)

    def scene(
        self, sound: Floats, frame: int, rng: Generator, *, varied: bool, clean: bool
    ) -> Scene:
        """One sound with some background on either side. A `varied` one has another speed and
        timbre. A `clean` one has its background far below it."""
        if varied:
            faster = soxr.resample(
                sound, self._rate * FASTEST ** rng.uniform(-1, 1), self._rate, "LQ"
            )
            sound = self._equalised(faster if len(faster) else sound, rng, 5)
        sound = self._trimmed(sound)
        before = round(frame * rng.uniform(0.35, 0.65))
        foreground = np.pad(sound, (before, frame - before))
        snr_db = rng.uniform(30, 60) if clean else rng.uniform(*SNR_DB)
        samples = foreground + self.background(len(foreground), rng) * _gain(-snr_db)
        if rng.random() < TELEPHONE_SHARE:
            samples = by_telephone(samples, self._rate)
        return Scene(at_any_level(samples, rng), foreground)

    def soundscape(self, sound: Floats, others: Sequence[Other], rng: Generator) -> Soundscape:
        """The sound once, somewhere among others, all over one background."""
        weights = np.array([other.weight for other in others])
        drawn = rng.choice(len(others), OTHERS_FOR_EACH_SOUND, p=weights / weights.sum())
        sounds = [self._trimmed(others[index].samples) for index in drawn]
        sounds.insert(place := int(rng.integers(len(sounds) + 1)), wanted := self._trimmed(sound))
        pieces = [np.zeros(round(rng.uniform(*PAUSE_SECONDS) * self._rate), np.float32)]
        for each in sounds:
            pause = np.zeros(round(rng.uniform(*PAUSE_SECONDS) * self._rate), np.float32)
            pieces += [each * _gain(rng.uniform(*SNR_DB)), pause]
        foreground = np.concatenate(pieces)
        start = sum(map(len, pieces[: 2 * place + 1]))
        loud = (start + self._step * np.flatnonzero(self._loud(wanted))) / self._rate
        return Soundscape(
            at_any_level(foreground + self.background(len(foreground), rng), rng),
            [(step, step + STEP_SECONDS) for step in loud.tolist()],
        )

    def _levels(self, samples: Floats) -> Floats:
        steps = np.pad(samples, (0, -len(samples) % self._step)).reshape(-1, self._step)
        return np.asarray(np.sqrt(np.vecdot(steps, steps) / self._step))

    def _loud(self, samples: Floats) -> Floats:
        """Each step's level, or zero if it is not loud."""
        levels = self._levels(samples)
        return np.where(levels >= LOUD_SHARE * levels.max(), levels, np.float32(0))

    def _trimmed(self, sound: Floats) -> Floats:
        """From its first loud step to its last, which have a mean square of 1."""
        levels = self._loud(sound)
        if not len(loud := np.flatnonzero(levels)):
            return sound
        level = np.sqrt(np.mean(levels[loud] ** 2))
        return np.asarray(sound[loud[0] * self._step : (loud[-1] + 1) * self._step] / level)

    def _unsteadiness(self, samples: Floats) -> float:
        usual, loudest = np.quantile(self._levels(samples), [0.5, 0.98])
        return float(loudest / usual) if usual else np.inf

    def _equalised(self, samples: Floats, rng: Generator, db: float, slope: float = 0) -> Floats:
        """Through a random smooth filter. A `slope` of 1 makes white noise pink, and 2 brown."""
        size = 1 << (len(samples) - 1).bit_length()
        octaves = np.log2(np.fft.rfftfreq(size, 1 / self._rate).clip(min=30), dtype=np.float32)
        curve = np.interp(octaves, np.linspace(5.6, 13, 7), rng.uniform(-db, db, 7))
        gains = np.exp2(curve / 6 - slope / 2 * octaves, dtype=np.float32)
        filtered = np.fft.irfft(np.fft.rfft(samples, size) * gains, size)
        return np.asarray(filtered[: len(samples)], np.float32)


def by_telephone(samples: Floats, sample_rate: int) -> Floats:
    narrow = soxr.resample(samples, sample_rate, min(TELEPHONE_RATE, sample_rate))
    return np.resize(
        soxr.resample(narrow, min(TELEPHONE_RATE, sample_rate), sample_rate), len(samples)
    )


def at_any_level(samples: Floats, rng: Generator) -> Floats:
    peak = np.abs(samples).max() + 1e-9
    return np.asarray(samples * (_gain(rng.uniform(*PEAK_DBFS)) / peak), np.float32)


def _excerpt(clips: Clips, length: int, rng: Generator) -> Floats:
    row = rng.choice(len(clips), p=clips.lengths / clips.lengths.sum())
    start = rng.integers(max(1, clips.lengths[row] - length))
    stored = clips.audio[clips.offsets[row] + start :][: min(length, clips.lengths[row])]
    return np.resize(np.asarray(stored, np.float32), length)


def _gain(decibels: float) -> np.float32:
    return np.float32(10 ** (decibels / 20))

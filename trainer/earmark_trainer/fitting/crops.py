"""Which stretches of which clips a network is shown. None of them is silent."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import soxr
import torch
from numpy.typing import NDArray
from torch import Tensor

from earmark.arrays import Floats, Indices
from earmark.audio.framing import Framer, audible, pad
from earmark.errors import InvalidDataset
from earmark.model.manifest import SILENT_PEAK
from earmark.model.network import Network
from earmark.networks.architectures import ARCHITECTURES
from earmark_trainer.data.cache import FULL_SCALE
from earmark_trainer.data.clips import Clips
from earmark_trainer.data.mixing import Mixer, at_any_level
from earmark_trainer.data.others import Other
from earmark_trainer.fitting.recipe import Recipe

BLOCKS_PER_FRAME = 8
# An epoch of random crops is as long as the audio, within these bounds, so that one number of
# epochs suits 50 clips and 50,000.
EPOCH_FRAMES = 256, 8192
OTHER_SPEEDS = 0.9, 1.1, 1.35, 1.7  # a slower one would teach that a narrow band is no class
BACKGROUND_SHARE = 0.1  # of the other sounds


class Crops(NamedTuple):
    clips: Indices
    starts: Indices
    speeds: Floats  # a crop covers this many frames' worth of its clip

    def take(self, which: Indices) -> "Crops":
        return Crops(self.clips[which], self.starts[which], self.speeds[which])


class Batch(NamedTuple):
    audio: Tensor  # int16 (frames, samples)
    speeds: Tensor
    targets: Tensor


def read(clips: Clips, crops: Crops, samples: int, recipe: Recipe) -> Batch:
    audio = torch.empty((len(crops.clips), samples), dtype=torch.int16)
    firsts = clips.offsets[crops.clips] + crops.starts
    counts = np.minimum(clips.lengths[crops.clips] - crops.starts, samples)
    stored: NDArray[Any] = np.asarray(clips.audio)  # slicing a memmap is several times slower
    for row, first, count in zip(audio.numpy(), firsts.tolist(), counts.tolist(), strict=True):
        row[:] = pad(stored[first : first + count], samples, recipe.padding)
    return Batch(
        audio, torch.from_numpy(crops.speeds), torch.from_numpy(clips.targets[crops.clips])
    )


def served_crops(clips: Clips, network: Network, recipe: Recipe) -> Crops:
    """The frames that serving would score."""
    known = ARCHITECTURES.get(network.architecture)
    overlap = (known.overlap if known else 0.5) if recipe.overlap is None else recipe.overlap
    frame, found = network.frame_samples, []
    for clip in range(len(clips)):
        framer = Framer(frame, round(frame * (1 - overlap)), recipe.padding, span_frames=1024)
        for stretch in [*framer.push(clips.samples(clip)), *framer.finish()]:
            starts = stretch.starts[audible(stretch, frame, SILENT_PEAK)]
            found += [(clip, stretch.offset + start) for start in starts.tolist()]
    owners, firsts = np.array(found, np.int64).reshape(-1, 2).T
    return Crops(owners, firsts, np.ones(len(found), np.float32))


class ServedCrops:
    """Every served frame once an epoch, as in the papers."""

    def __init__(self, clips: Clips, network: Network, recipe: Recipe) -> None:
        self._crops = served_crops(clips, network, recipe)
        self.frames = _some(len(self._crops.clips))

    def draw(self, count: int, rng: np.random.Generator) -> Crops:
        return self._crops.take(np.resize(rng.permutation(self.frames), count))


class RandomCrops:
    """Crops around the louder moments of clips, with rare classes drawn more often."""

    def __init__(self, clips: Clips, network: Network, recipe: Recipe) -> None:
        self._frame = network.frame_samples
        self._lengths = clips.lengths
        self._fastest = 1 + recipe.augment.stretch if recipe.augment else 1
        block = self._frame // BLOCKS_PER_FRAME
        moments = [_moments(clips.samples(i), block, recipe.quiet_db) for i in range(len(clips))]
        self._counts = np.array([len(found) for found in moments])
        _some(self._counts.sum())
        self._moments = np.concatenate(moments)
        self._firsts = np.cumsum(self._counts) - self._counts
        self._shares = np.cumsum(_shares(clips.targets, self._counts > 0, recipe.balance))
        frames = np.maximum(1, clips.lengths / self._frame).sum()
        self.frames = int(np.clip(frames, *EPOCH_FRAMES))

    def draw(self, count: int, rng: np.random.Generator) -> Crops:
        # Evenly spaced draws give each clip its share in every epoch.
        points = (rng.permutation(count) + rng.random()) / count * self._shares[-1]
        clips = np.searchsorted(self._shares, points, side="right")
        moments = self._moments[self._firsts[clips] + rng.integers(self._counts[clips])]
        speeds = self._fastest ** rng.uniform(-1, 1, count)
        spans = np.ceil(speeds * self._frame)
        latest = np.maximum(0, self._lengths[clips] - spans)
        starts = np.clip(moments - rng.uniform(0.1, 0.9, count) * spans, 0, latest)
        return Crops(clips, starts.astype(np.int64), speeds.astype(np.float32))


class OtherCrops:
    """Sounds that are none of the classes, at several speeds, and backgrounds alone."""

    def __init__(
        self, others: Sequence[Other], mixer: Mixer, network: Network, samples: int
    ) -> None:
        rng, rate, crops, weights = np.random.default_rng(0), network.sample_rate, [], []
        for other in others:
            for speed in OTHER_SPEEDS:
                sound = soxr.resample(
                    other.samples, rate * speed * rng.uniform(0.9, 1.1), rate, "LQ"
                )
                if not other.steady:  # once in the frame, or a few times
                    sound = np.pad(
                        sound, (0, int(rng.integers(max(1, 2 * (samples - len(sound))))))
                    )
                latest = max(len(sound) - samples, 0)
                crops.append(np.resize(sound[rng.integers(latest + 1) :], samples))
                weights.append(other.weight)
        backgrounds = round(BACKGROUND_SHARE * len(crops))
        crops += [mixer.without_ambience().background(samples, rng) for _ in range(backgrounds)]
        weights += [float(np.mean(weights))] * backgrounds
        scaled = [(at_any_level(crop, rng) * FULL_SCALE).astype(np.int16) for crop in crops]
        self._audio, self._weights = torch.from_numpy(np.stack(scaled)), torch.tensor(weights)

    def add_to(self, batch: Batch, count: int) -> Batch:
        """Shuffled in, so that mixing neighbours puts them beside the classes."""
        rows = torch.multinomial(self._weights, count, replacement=True)
        added = self._audio[rows], torch.ones(count), torch.zeros(count, batch.targets.shape[1])
        order = torch.randperm(len(batch.audio) + count)
        return Batch(*(torch.cat(pair)[order] for pair in zip(batch, added, strict=True)))


def _moments(samples: Floats, block: int, quiet_db: float) -> Indices:
    """The peak of each block that is neither silent nor far below the clip's mean power."""
    blocks = np.abs(np.pad(samples, (0, -len(samples) % block))).reshape(-1, block)
    power = np.square(blocks).mean(axis=1)
    audible = blocks.max(axis=1) >= SILENT_PEAK
    if audible.any():
        audible &= power >= 0.999 * power[audible].mean() * math.pow(10, -quiet_db / 10)
    peaks = blocks.argmax(axis=1) + block * np.arange(len(blocks))
    return np.asarray(peaks[audible])


def _shares(targets: Floats, usable: NDArray[np.bool_], balance: float) -> NDArray[np.float64]:
    """A clip weighs as its rarest class does. Background is one more class."""
    member = np.column_stack([targets > 0, ~targets.any(axis=1)]) & usable[:, None]
    weights = np.maximum(1.0, member.sum(axis=0)) ** -balance
    return np.asarray((member * weights).max(axis=1))


def _some(count: int) -> int:
    if not count:
        raise InvalidDataset("Every training clip is silent. Give recordings that hold sound.")
    return count

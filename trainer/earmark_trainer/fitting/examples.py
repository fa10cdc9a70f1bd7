"""What a network makes of labelled clips and of other sounds, clean and over backgrounds."""

import hashlib
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from earmark import Model
from earmark.arrays import Floats, Tensors
from earmark.model.manifest import Manifest
from earmark.runtime.runners import load_runner
from earmark.runtime.torch.reference import seal
from earmark_trainer.data.clips import Clips
from earmark_trainer.data.mixing import Mixer, at_any_level, by_telephone
from earmark_trainer.data.others import Other
from earmark_trainer.progress import Progress, quiet

T = TypeVar("T")
Item = TypeVar("Item")

EXCERPT_SECONDS = 10
# Of the power of an example's loudest frame. A quieter one may be a pause, or lost in the mix.
LOUD_SHARE, MIXED_LOUD_SHARE = 0.004, 0.04
SCENES = 360  # wanted in all, and so several for each of a few clips
MOST_SCENES = 14  # for one clip
NARROW_CLIPS = 250
BACKGROUNDS_FOR_EACH_OTHER = 0.4
CLIP_VALUES = 250_000_000  # of the embeddings of one set of clips: three hours on YAMNet
CACHE_VALUES = 600_000_000


class Example(NamedTuple):
    """The audible frames of one sound."""

    embeddings: NDArray[np.float16]
    loud: NDArray[np.bool_]  # the frames that surely hold it
    target: Floats | None  # None for another sound, which is only likely to be none of the classes
    mixed: bool  # put over a background here, and not as it was given
    weight: float = 1


def in_threads(
    work: Callable[[Item], T], items: Sequence[Item], model: Model, progress: Progress = quiet
) -> list[T]:
    results = []
    with ThreadPoolExecutor(model.runner.workers) as pool:
        for result in pool.map(work, items):
            results.append(result)
            progress(len(results), len(items))
    return results


class Embedder:
    """Embeds each sound once, however many folds ask. A sound's scenes depend on it alone."""

    def __init__(self, manifest: Manifest, tensors: Tensors, mixer: Mixer, device: str) -> None:
        bundle = seal(manifest, tensors)
        self._model = Model(bundle, load_runner(bundle, device))
        self._mixer, self._network = mixer, manifest.network
        self._cache: dict[tuple[int, ...], Example] = {}
        self._room, self._lock = CACHE_VALUES, threading.Lock()

    def of_clips(self, clips: Clips, *, mixed: bool, progress: Progress = quiet) -> list[Example]:
        """Of a large dataset, a sample: rare classes first, and from every source in turn."""
        manifest, rate = self._model.bundle.manifest, clips.sample_rate
        excerpts = clips.excerpts(max(EXCERPT_SECONDS * rate, 2 * self._network.frame_samples))
        labelled = excerpts.labelled
        scenes = int(np.clip(SCENES // max(1, labelled.sum()), 1, MOST_SCENES)) if mixed else 0
        frames = (1 + excerpts.lengths // manifest.hop_samples()) * (1 + scenes * labelled)
        order = excerpts.in_turns()
        spent = (np.cumsum(frames[order]) - frames[order]) * self._network.embedding_width
        rows = np.sort(order[spent < CLIP_VALUES]).tolist()

        def embed(row: int) -> list[Example]:
            found = self._takes(excerpts.samples(row), 1 + scenes * labelled[row], self._mixer)
            return [example._replace(target=excerpts.targets[row]) for example in found]

        return _heard(in_threads(embed, rows, self._model, progress))

    def of_narrow_clips(self, clips: Clips) -> list[Example]:
        """Some of the labelled ones as a telephone gives them, to weigh as much as all."""
        rate, labelled = clips.sample_rate, clips.subset(clips.labelled)
        excerpts = labelled.excerpts(EXCERPT_SECONDS * rate)
        rows = excerpts.in_turns()[:NARROW_CLIPS].tolist()

        def embed(row: int) -> list[Example]:
            (example,) = self._takes(by_telephone(excerpts.samples(row), rate), 1, self._mixer)
            return [
                example._replace(target=excerpts.targets[row], weight=len(excerpts) / len(rows))
            ]

        return _heard(in_threads(embed, rows, self._model))

    def of_others(
        self, others: Sequence[Other], *, mixed: bool, progress: Progress = quiet
    ) -> list[Example]:
        """Each sound over a background, in other ways if `mixed`, and backgrounds alone."""
        mixer = self._mixer.without_ambience()

        def embed(other: Other) -> list[Example]:
            rng = np.random.default_rng(other.number)
            found = self._takes(at_any_level(other.samples, rng), 2 + mixed, mixer)
            if rng.random() < BACKGROUNDS_FOR_EACH_OTHER:
                found.append(self._cached((other.number,), partial(self._background, mixer, rng)))
            return [example._replace(weight=other.weight) for example in found]

        return _heard(in_threads(embed, others, self._model, progress))

    def _takes(self, sound: Floats, count: int, mixer: Mixer) -> list[Example]:
        """Take 0 is the sound as it is, and the others are scenes."""
        digest = int.from_bytes(hashlib.sha256(sound.data).digest()[:8])

        def make(take: int) -> Example:
            if not take:
                return self._embed(sound, sound, mixed=False)
            rng, frame = np.random.default_rng([digest, take]), self._network.frame_samples
            scene = mixer.scene(sound, frame, rng, varied=take % 4 != 1, clean=take % 6 == 0)
            return self._embed(*scene, mixed=True)

        return [self._cached((digest, take), partial(make, take)) for take in range(count)]

    def _background(self, mixer: Mixer, rng: np.random.Generator) -> Example:
        samples = at_any_level(mixer.background(2 * self._network.frame_samples, rng), rng)
        return self._embed(samples, samples, mixed=True)

    def _cached(self, key: tuple[int, ...], make: Callable[[], Example]) -> Example:
        if (example := self._cache.get(key)) is None:
            example = make()
            with self._lock:
                if (room := self._room - example.embeddings.size) > 0:
                    self._cache[key], self._room = example, room
        return example

    def _embed(self, samples: Floats, foreground: Floats, *, mixed: bool) -> Example:
        rate = self._network.sample_rate
        frames = self._model.embed(samples, rate)
        energy = np.concatenate([[0], np.cumsum(np.square(foreground), dtype=np.float64)])
        margin = (frames.ends - frames.starts) / 10  # a sound at a frame's very edge is not heard
        firsts, lasts = (
            np.rint(x * rate).astype(int) for x in (frames.starts + margin, frames.ends - margin)
        )
        powers = energy[lasts] - energy[firsts]
        audible = frames.vectors.any(axis=1)
        loud = powers >= (MIXED_LOUD_SHARE if mixed else LOUD_SHARE) * powers[audible].max(
            initial=0
        )
        vectors = frames.vectors[audible].clip(-6e4, 6e4).astype(np.float16)
        return Example(vectors, loud[audible], None, mixed)


def _heard(groups: Iterable[list[Example]]) -> list[Example]:
    return [example for group in groups for example in group if len(example.loud)]

"""The labelled clips that a version keeps beside its bundle, so that promotion can test on them.

They are users' audio. No export and no route gives them out.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple, Self

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from pydantic import BaseModel

from earmark.arrays import Floats

MAX_CLIPS = 1000
MAX_CLIP_SECONDS = 30
MAX_SAMPLES = 32_000_000  # in all: 64 MB, or 2,000 s at 16 kHz
FULL_SCALE = 32768


class Clip(NamedTuple):
    samples: Floats
    labels: tuple[str, ...]  # none for background
    digest: int  # of the file that it is cut from, as in a bundle's `training.files`
    source: int  # equal for clips of one recording


class Entry(BaseModel):
    start: int
    end: int
    labels: tuple[str, ...]
    digest: int
    source: int


class Index(BaseModel):
    sample_rate: int
    held_out: bool  # or else the version was trained on them
    entries: Sequence[Entry]


@dataclass(frozen=True, eq=False)
class ClipSet:
    index: Index
    audio: NDArray[np.int16]

    @classmethod
    def gather(cls, clips: Iterable[Clip], sample_rate: int, *, held_out: bool) -> Self:
        """Takes clips in order until a bound is met, so give the classes in turn."""
        entries, pieces, start = [], [np.zeros(0, np.int16)], 0
        for clip in islice(clips, MAX_CLIPS):
            samples = _loudest(clip.samples, MAX_CLIP_SECONDS * sample_rate)
            if (end := start + len(samples)) > MAX_SAMPLES:
                break
            if end > start:
                entries.append(Entry(start=start, end=end, **clip._asdict()))
                scaled = np.rint(samples * FULL_SCALE).clip(-FULL_SCALE, FULL_SCALE - 1)
                pieces.append(scaled.astype(np.int16))
                start = end
        index = Index(sample_rate=sample_rate, held_out=held_out, entries=entries)
        return cls(index, np.concatenate(pieces))

    def __len__(self) -> int:
        return len(self.index.entries)

    def samples(self, entry: Entry) -> Floats:
        return np.multiply(self.audio[entry.start : entry.end], 1 / FULL_SCALE, dtype=np.float32)

    def pack(self) -> bytes:
        index = np.frombuffer(self.index.model_dump_json().encode(), np.uint8)
        return safetensors.numpy.save({"index": index, "audio": self.audio})

    @classmethod
    def unpack(cls, data: bytes) -> Self:
        tensors = safetensors.numpy.load(data)
        return cls(Index.model_validate_json(tensors["index"].tobytes()), tensors["audio"])


def _loudest(samples: Floats, length: int) -> Floats:
    """The stretch around the peak, where the labelled sound most likely is."""
    if len(samples) <= length:
        return samples
    peak = max(samples.argmax(), samples.argmin(), key=lambda at: abs(samples[at]))
    start = min(max(0, int(peak) - length // 2), len(samples) - length)
    return samples[start : start + length]

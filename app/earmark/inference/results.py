"""What the pipeline makes of a recording. Fields are named as in the JSON; times are seconds."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from earmark.arrays import Floats, Indices

DECIMALS = 6
NO_CLASS = -1


def rounded(value: float) -> float:
    """As numpy rounds, so that an event's numbers equal its frames'."""
    return round(value * 10.0**DECIMALS) / 10.0**DECIMALS


class ModelId(NamedTuple):
    name: str
    version: int  # 0 for a bundle that was loaded from a path


@dataclass
class Audio:
    """The recording as it was given, not its resampled copy."""

    duration: float
    sample_rate: int
    channels: int
    complete: bool  # False for a damaged or cut-off file
    start_time: datetime | None
    end_time: datetime | None = None  # counts the time that a triggered recorder skipped


@dataclass
class Frame:
    start: float
    end: float
    label: str | None  # None for silence, or for none of the model's classes
    probabilities: dict[str, float]  # most probable first; empty for silence
    unknown: float | None  # that it holds none of the classes; None if the model cannot tell


@dataclass
class Onset:
    """A class has begun to be heard. Its event follows once it has ended."""

    start: float
    label: str
    probability: float
    start_time: datetime | None = None


@dataclass
class Event:
    start: float  # of the sound, not of the frames that heard it
    end: float
    label: str
    probability: float  # of its most probable frame
    peak_dbfs: float
    snr_db: float  # how far it stands above its background
    start_time: datetime | None = None  # by the clock, where the recording has one
    end_time: datetime | None = None


@dataclass
class Summary:
    model: ModelId
    audio: Audio
    label: str | None
    probabilities: dict[str, float]  # most probable first; empty if all is silent
    unknown: float | None
    warnings: list[str]


@dataclass
class Result(Summary):
    frames: list[Frame] = field(repr=False)
    events: list[Event]


@dataclass(eq=False)
class Embeddings:
    """One row for each frame."""

    starts: NDArray[np.float64]
    ends: NDArray[np.float64]
    vectors: Floats


class FrameTable(NamedTuple):
    """Consecutive frames as arrays, one row each. The network's outputs are zero where silent."""

    starts: NDArray[np.float64]
    ends: NDArray[np.float64]
    audible: NDArray[np.bool_]
    logits: Floats
    embeddings: Floats
    probabilities: Floats
    unknown: Floats
    classes: Indices  # of each frame's label, or NO_CLASS

    @classmethod
    def silent(
        cls, starts: NDArray[np.float64], ends: NDArray[np.float64], classes: int, width: int
    ) -> "FrameTable":
        count = len(starts)
        logits, embeddings, table = (
            np.zeros((count, n), np.float32) for n in (classes, width, classes)
        )
        unknown, labels = np.ones(count, np.float32), np.full(count, NO_CLASS)
        return cls(starts, ends, np.zeros(count, bool), logits, embeddings, table, unknown, labels)

    @classmethod
    def join(cls, parts: Sequence["FrameTable"]) -> "FrameTable":
        return parts[0] if len(parts) == 1 else cls(*map(np.concatenate, zip(*parts, strict=True)))


class Spectrum(NamedTuple):
    start: float
    step: float
    bands: list[float]  # their edges, in hertz
    levels: Floats  # [steps, bands], in dBFS


class Waveform(NamedTuple):
    """What a page needs to draw a piece of the recording and its thresholds."""

    start: float
    step: float
    peaks: Floats
    spectrum: Spectrum
    thresholds: dict[str, float] | None  # with the first piece only


@dataclass(eq=False)
class Update:
    """What has become final since the update before."""

    frames: list[Frame]  # empty if the option `frames` is off
    events: list[Event]
    table: FrameTable = field(repr=False)
    onsets: list[Onset]  # empty unless the option `onsets` is on
    waveform: Waveform | None

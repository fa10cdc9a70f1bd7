"""What the pipeline makes of a recording. Times are seconds; classes index the model's labels."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from earmark.arrays import Floats
from earmark.audio.info import AudioInfo


class ModelId(NamedTuple):
    name: str
    version: int


class Frames(NamedTuple):
    """Consecutive frames, one row each."""

    starts: NDArray[np.float64]
    ends: NDArray[np.float64]
    probabilities: Floats  # [frames, classes]; zeros where silent
    audible: NDArray[np.bool_]
    known: NDArray[np.bool_]  # audible, and one of the model's classes

    @classmethod
    def join(cls, parts: Sequence["Frames"]) -> "Frames":
        return parts[0] if len(parts) == 1 else cls(*map(np.concatenate, zip(*parts, strict=True)))


class Event(NamedTuple):
    start: float
    end: float
    label: str
    probability: float  # of its most probable frame


class Waveform(NamedTuple):
    start: float
    step: float
    peaks: Floats


class Update(NamedTuple):
    """What has become final since the update before."""

    frames: Frames
    events: Sequence[Event]
    started_at: datetime | None = None  # the recording's clock, where known
    waveform: Waveform | None = None


class Summary(NamedTuple):
    model: ModelId
    audio: AudioInfo
    label: str | None
    probabilities: dict[str, float]  # the `top_k` most probable, in order; empty if all is silent

"""Samples that a program already holds: numpy's arrays, PyTorch's tensors, or lists."""

from collections.abc import Iterator
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from earmark.arrays import Floats
from earmark.audio.blocks import block_samples, short_pieces, to_block
from earmark.audio.damage import Damage
from earmark.audio.downmix import downmix
from earmark.audio.info import AudioInfo
from earmark.audio.levels import Levels
from earmark.audio.limits import AudioLimits
from earmark.errors import InvalidAudio, InvalidInput

SURVEYED_SAMPLES = 1 << 16


class ArrayRecording:
    """Reads `samples` as `Recording` reads a file. A stream gives its blocks to `mono` instead."""

    def __init__(self, sample_rate: Any, limits: AudioLimits, samples: Any = ()) -> None:
        if not isinstance(sample_rate, Real) or sample_rate % 1:
            raise InvalidInput(
                "An array needs its `sample_rate`, in whole hertz.", code="invalid_parameter"
            )
        self.sample_rate, self._limits, self._samples = int(float(sample_rate)), limits, samples
        limits.check_format(self.sample_rate, 1)
        self._damage = Damage()
        self._levels = Levels(self._damage)
        self._channels = self._count = 0
        self._channels_last = False

    @property
    def info(self) -> AudioInfo:
        seconds = self._count / self.sample_rate
        warnings = self._damage.warnings(seconds)
        return AudioInfo(seconds, self.sample_rate, self._channels or 1, not warnings, warnings)

    def __iter__(self) -> Iterator[tuple[Floats, int]]:
        channels = self._channels_first(self._samples)
        if not channels.size:
            raise InvalidAudio("The array has no samples.")
        self._limits.check_duration(channels.shape[1] / self.sample_rate)
        # Levels are measured from all over the array, since its start may be quiet.
        survey = to_block(channels[:, :: 1 + channels.size // SURVEYED_SAMPLES], self.sample_rate)
        self._levels.observe(survey.channels)
        size = block_samples(len(channels))
        for start in range(0, channels.shape[1], size):
            mono = self._mix(channels[:, start : start + size])
            yield from ((piece, self.sample_rate) for piece in short_pieces(mono, self.sample_rate))

    def mono(self, samples: Any) -> Floats:
        channels = self._channels_first(samples)
        return self._mix(channels) if channels.size else np.empty(0, np.float32)

    def _channels_first(self, samples: Any) -> NDArray[Any]:
        """Channels lie along the shorter axis of the first block, and stay there."""
        array = _numbers(samples)
        if array.ndim == 1 or not array.size:
            array = array.reshape(1, -1)
        else:
            if not self._channels:
                self._channels_last = array.shape[0] > array.shape[1]
            array = array.T if self._channels_last else array
        if array.size:
            self._limits.check_format(self.sample_rate, len(array))
            self._channels = self._channels or len(array)
        return array

    def _mix(self, stored: NDArray[Any]) -> Floats:
        block = to_block(stored.copy(), self.sample_rate)  # the caller may reuse its buffer
        channels = block.channels
        if block.stored_as_floats:
            channels = self._levels.mend(block, self._count / self.sample_rate)
        self._count += channels.shape[1]
        return downmix(channels)


def _numbers(samples: Any) -> NDArray[Any]:
    if hasattr(samples, "detach"):  # a tensor, perhaps on a GPU or in a type that numpy lacks
        samples = samples.detach().cpu()
        samples = samples.float() if samples.is_floating_point() else samples
        samples = samples.numpy()
    try:
        array = np.asarray(samples)
    except ValueError as error:
        raise InvalidAudio("The array's channels differ in length.") from error
    if array.dtype.kind not in "fiu" or array.ndim not in (1, 2):
        raise InvalidAudio(
            "Samples are floats or integers, with an axis of time and at most one of channels. "
            f"These are {array.dtype} of shape {array.shape}."
        )
    # No audio has 64 bits. These are Python's integers, whose scale shows only in their values.
    return array.astype(np.float32) if array.dtype == np.int64 else array

"""Many channels to one."""

import numpy as np

from earmark.arrays import Floats
from earmark.audio.blocks import STRETCH_SAMPLES

FAR_QUIETER = 0.1  # as a share of power: 10 dB


def downmix(channels: Floats) -> Floats:
    """The mean of the channels in use, or the loudest one wherever the mean loses the sound."""
    if len(channels) == 1:
        return channels.ravel()
    mono: Floats = channels[0] + channels[1]
    for channel in channels[2:]:
        mono += channel
    for start in range(0, len(mono), STRETCH_SAMPLES):
        stretch = channels[:, start : start + STRETCH_SAMPLES]
        mean = mono[start : start + STRETCH_SAMPLES]
        powers = np.vecdot(stretch, stretch)
        mean *= 1 / max(1, int(np.count_nonzero(powers)))
        if mean @ mean < FAR_QUIETER * powers.max():
            mean[:] = stretch[powers.argmax()]
    return mono

"""Many channels to one."""

import numpy as np

from earmark.arrays import Floats
from earmark.audio.blocks import DOWNMIX_SAMPLES

FAR_QUIETER = 0.1  # as a share of power: 10 dB


def downmix(channels: Floats) -> Floats:
    """The mean of the channels in use, or the loudest one wherever the mean loses the sound."""
    if len(channels) == 1:
        return channels.ravel()
    mono: Floats = channels[0] + channels[1]
    for channel in channels[2:]:
        mono += channel
    for start in range(0, len(mono), DOWNMIX_SAMPLES):
        window = channels[:, start : start + DOWNMIX_SAMPLES]
        mean = mono[start : start + DOWNMIX_SAMPLES]
        powers = np.vecdot(window, window)
        mean *= 1 / max(1, int(np.count_nonzero(powers)))
        if mean @ mean < FAR_QUIETER * powers.max():
            mean[:] = window[powers.argmax()]
    return mono

"""Makes samples that were stored as floats finite, and puts their full scale at 1."""

import numpy as np

from earmark.arrays import Floats
from earmark.audio.blocks import Block
from earmark.audio.damage import Damage
from earmark.errors import InvalidAudio

HEADROOM = 256.0  # float recorders do go past full scale, but not by 48 dB
INTEGER_SCALES = (2.0**15, 2.0**23, 2.0**31)


class Levels:
    def __init__(self, damage: Damage) -> None:
        self._damage = damage
        self._full_scale = 1.0

    def observe(self, samples: Floats) -> None:
        """Notices integer samples that were saved as floats without scaling. That then holds."""
        if self._full_scale != 1:
            return
        with np.errstate(invalid="ignore"):
            sizes = np.abs(samples[np.isfinite(samples) & (samples != 0)])
        if not sizes.size or sizes.max() <= 1:
            return
        typical, loud = np.quantile(sizes, [0.5, 0.999], method="lower")
        if sizes.max() > 2 * INTEGER_SCALES[-1]:  # random bytes: what is loud says nothing
            loud = typical
        if typical > 8 or loud > HEADROOM or (sizes == np.rint(sizes)).all():
            self._full_scale = next((scale for scale in INTEGER_SCALES if loud <= 4 * scale), 1.0)

    def mend(self, block: Block, start_seconds: float) -> Floats:
        """Samples that cannot be audio become silence, and count as damage."""
        channels = block.channels
        usual = HEADROOM if block.lossy else 1
        if self._full_scale == 1 and channels.min() >= -usual and channels.max() <= usual:
            return channels
        if not block.lossy:
            self.observe(channels)
        with np.errstate(invalid="ignore"):
            channels = channels / self._full_scale
            bad = ~(np.abs(channels) <= HEADROOM)
        if not bad.any():
            return channels
        if start_seconds == 0 and bad.mean() > 0.9:
            raise InvalidAudio(
                "The samples are NaN, infinite or far beyond full scale. Export the audio again."
            )
        channels[bad] = 0
        times = start_seconds + np.flatnonzero(bad.any(axis=0)) / block.sample_rate
        for run in np.split(times, np.flatnonzero(np.diff(times) > 0.1) + 1):
            self._damage.silenced(run[0], run[-1] + 1 / block.sample_rate)
        return channels

"""Random changes to a batch, made on its device with fixed shapes so that a CUDA graph holds them.

A network that starts with a spectrogram has it changed there, which is cheaper than on the
waveform and lets pitch and duration vary apart. Shapes are (frames, 1, bands, steps).
"""

import math
from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchaudio.functional import add_noise, mask_along_axis_iid

from earmark.arrays import Floats
from earmark.model.network import Network
from earmark.runtime.torch.modules import LogMel
from earmark_trainer.fitting.recipe import Augmentation

BACKGROUNDS = 256
BACKGROUND_SNR_DB = 0, 25  # over the whole frame
EQUALISER_KNOTS = 6
# Where a poor microphone's range ends, as shares of the mel bands. A telephone has 0.14 to 0.75.
HIGH_PASS_BANDS, LOW_PASS_BANDS = (-0.2, 0.2), (0.56, 0.92)
ROLL_OFF_DB = 0.5, 5  # for each band beyond that
STEEP_SHARE = 0.5  # of those frames, in which nothing is left above, as after resampling


class Augmenter:
    """Stands in for the network's first `layers` layers: its spectrogram, if it has one."""

    def __init__(
        self,
        network: Network,
        first: nn.Module,
        limits: Augmentation,
        multi_label: bool,
        background: Callable[[int], Floats],
        device: torch.device,
    ) -> None:
        self._limits = limits
        self._multi_label = multi_label
        self._log_mel = first if isinstance(first, LogMel) else None
        self.layers = int(self._log_mel is not None)
        self.samples = math.ceil(network.frame_samples * (1 + limits.stretch))
        self._steps = network.frame_samples
        if self._log_mel:
            self._steps = self._log_mel.layer.output(network.input).steps
        drawn = [background(self.samples) for _ in range(BACKGROUNDS if limits.background else 1)]
        self._backgrounds = torch.tensor(np.stack(drawn), device=device)

    @torch.no_grad()
    def __call__(self, x: Tensor, speeds: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        if self._limits.background:
            x = self._over_background(x)
        times = torch.arange(self._steps, device=x.device) * speeds[:, None, None, None]
        if self._log_mel:
            return self._spectrogram(self._log_mel, x, times, targets)
        return self._waveform(x, times, targets)

    def _over_background(self, x: Tensor) -> Tensor:
        rows = torch.randint(len(self._backgrounds), (len(x),), device=x.device)
        noise = self._backgrounds[rows][:, None, None] + 1e-9
        mixed = add_noise(x, noise, _uniform(x, *BACKGROUND_SNR_DB)[..., 0])
        return torch.where(_uniform(x, 0, 1) < self._limits.background, mixed, x)

    def _waveform(self, x: Tensor, times: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        before = times.long()
        x = torch.lerp(_pick(x, 3, before), _pick(x, 3, before + 1), times - before)
        if self._limits.equalise_db:
            spectrum = torch.fft.rfft(x)
            bins = torch.linspace(0, 1, spectrum.shape[3], device=x.device)
            curve = self._equaliser(x, bins.sqrt())  # roughly as the mel scale spreads them
            x = torch.fft.irfft(spectrum * _amplitude(curve[:, None, None, :]), self._steps)
        own, other, targets = self._mix(x.square(), targets)
        gain = _amplitude(self._limits.gain_db * _uniform(x, -1, 1)) * _uniform(x, -1, 1).sign()
        return gain * (own * x + other * x.roll(1, 0)), targets

    def _spectrogram(
        self, log_mel: LogMel, x: Tensor, times: Tensor, targets: Tensor
    ) -> tuple[Tensor, Tensor]:
        limits, power, floor = self._limits, log_mel.layer.power, log_mel.layer.floor
        x = (log_mel(x).exp() - floor).clamp(min=0)
        bands = torch.arange(x.shape[2], device=x.device)[:, None]
        shift = (_uniform(x, -1, 1) * (limits.shift_bands + 0.499)).round().long()
        # Whole steps and bands: interpolating would smooth the texture that serving sees.
        x = _pick(_pick(x, 3, times.round().long()), 2, bands + shift)
        curve = self._equaliser(x, bands[:, 0] / len(bands))
        x = x * _amplitude(curve[:, None, :, None]) ** power
        own, other, targets = self._mix(x ** (2 / power), targets)
        x = own**power * x + other**power * x.roll(1, 0)
        x = torch.where(_uniform(x, 0, 1) < limits.low_pass, x * _narrow_band(x) ** power, x)
        gain_db = limits.gain_db * _uniform(x, -1, 1) - limits.quieter_db * _uniform(x, 0, 1)
        x = (x * _amplitude(gain_db) ** power + floor).log()
        if limits.mask:
            mean = x.mean((2, 3), keepdim=True)
            for axis in (2, 3):
                x = mean + mask_along_axis_iid(
                    x - mean, round(limits.mask * x.shape[axis]), 0, axis
                )
        return x, targets

    def _equaliser(self, x: Tensor, places: Tensor) -> Tensor:
        """A smooth curve in dB for each frame, read at places from 0 to 1."""
        knots = torch.rand(len(x), EQUALISER_KNOTS, device=x.device) * 2 - 1
        centres = torch.arange(EQUALISER_KNOTS, device=x.device)[:, None]
        triangles = (1 - (places * (EQUALISER_KNOTS - 1) - centres).abs()).clamp(min=0)
        return self._limits.equalise_db * knots @ triangles

    def _mix(self, power: Tensor, targets: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Between-class learning (Tokozume et al., 2018): add each frame's neighbour, and ask for
        the ratio at which they are heard. Gives both amplitudes and the new targets."""
        envelope = power.sum(2, keepdim=True)
        window = (1, max(1, self._steps // 16))
        level = F.avg_pool2d(envelope, window).amax(3, keepdim=True).sqrt() + 1e-9
        ratio = torch.where(_uniform(power, 0, 1) < self._limits.mix, _uniform(power, 0, 1), 1)
        norm = torch.hypot(ratio, 1 - ratio)
        share = ratio[:, 0, 0]
        if self._multi_label:  # both are present, until one is about 10 dB down
            parts = (4 * share).clamp(max=1) * targets, (4 - 4 * share).clamp(max=1)
            targets = torch.maximum(parts[0], parts[1] * targets.roll(1, 0))
        else:
            both = targets.sum(1, keepdim=True) * targets.roll(1, 0).sum(1, keepdim=True)
            # Beside a sound that is no class, a class is fully present until it is the quieter.
            targets = (torch.lerp(targets.roll(1, 0), targets, share) * (2 - both)).clamp(max=1)
        return ratio / norm, (1 - ratio) / norm * level / level.roll(1, 0), targets


def _narrow_band(x: Tensor) -> Tensor:
    """Each band's amplitude through a poor microphone, which differs for each frame."""
    bands = torch.arange(x.shape[2], device=x.device)[:, None]
    below = (len(bands) * _uniform(x, *HIGH_PASS_BANDS) - bands).clamp(min=0)
    above = (bands - len(bands) * _uniform(x, *LOW_PASS_BANDS)).clamp(min=0)
    is_cut = (_uniform(x, 0, 1) < STEEP_SHARE) & (above > 0)
    return _amplitude(-_uniform(x, *ROLL_OFF_DB) * (below + above)) * ~is_cut


def _uniform(x: Tensor, low: float, high: float) -> Tensor:
    """One value for each frame."""
    return torch.empty(len(x), 1, 1, 1, device=x.device).uniform_(low, high)


def _amplitude(decibels: Tensor) -> Tensor:
    return (decibels * (math.log(10) / 20)).exp()


def _pick(x: Tensor, axis: int, places: Tensor) -> Tensor:
    shape = list(x.shape)
    shape[axis] = places.shape[axis]
    return x.gather(axis, places.clamp(0, x.shape[axis] - 1).expand(shape))

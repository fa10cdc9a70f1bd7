"""A frozen filter bank with its ReLU, batch norm and pool, as one exact and much cheaper layer."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from earmark.model import layers as table
from earmark.runtime.torch.modules import Conv, PlainNetwork

CPU_CHUNK_FRAMES = 1  # one frame's bands stay in the cache


class FrozenBank(nn.Module):
    """Filters by FFT. Batch norm is monotonic in each channel, so it can follow the pool, given the
    statistics from before it. No gradient then passes through the large unpooled activations."""

    def __init__(self, conv: Conv, norm: nn.BatchNorm2d, pool: int) -> None:
        super().__init__()
        self.conv, self.norm, self.pool = conv, norm, pool

    def forward(self, x: Tensor) -> Tensor:
        norm = self.norm
        assert norm.running_mean is not None and norm.running_var is not None
        with torch.no_grad(), torch.autocast(x.device.type, enabled=False):
            pooled, mean, variance, count = self._filter(x.float())
            if not self.training:
                mean, variance = norm.running_mean, norm.running_var
            elif norm.momentum:
                norm.running_mean.lerp_(mean, norm.momentum)
                norm.running_var.lerp_(variance * count / (count - 1), norm.momentum)
        scale = norm.weight * (variance + norm.eps).rsqrt()
        shift = norm.bias - mean * scale
        return torch.addcmul(shift[:, None, None], pooled, scale[:, None, None])

    def _filter(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor, int]:
        samples, taps = x.shape[3], self.conv.weight.shape[3]
        steps = samples - taps + 1
        # Where the scale is negative, the pool picks the smallest value.
        sign = torch.where(self.norm.weight < 0, -1.0, 1.0)[:, None, None]
        responses = torch.fft.rfft(self.conv.weight[:, 0], samples).conj().resolve_conj()
        pooled, sums, squares = [], [], []
        for spectra in torch.fft.rfft(x).split(len(x) if x.is_cuda else CPU_CHUNK_FRAMES):
            bands = torch.fft.irfft(spectra * responses, samples)[..., :steps].relu_()
            sums.append(bands.sum(3))
            squares.append(torch.linalg.vector_norm(bands, dim=3).square())
            pooled.append(F.max_pool1d(bands.mul_(sign)[:, :, 0], self.pool)[:, :, None] * sign)
        mean, square = (torch.cat(part).mean((0, 2)) / steps for part in (sums, squares))
        return torch.cat(pooled), mean, (square - mean**2).clamp(min=0), len(x) * steps


def with_frozen_bank(model: PlainNetwork) -> nn.Sequential:
    """The model's own layers, with a Gammatone bank on the waveform made fast."""
    rows, modules = model.network.layers, list(model.layers)
    first = int(isinstance(rows[0], table.Hamming))
    match rows[first : first + 4], modules[first : first + 3]:
        case (
            [
                table.Conv(fixed="gammatone", stride=(1, 1), padding=(0, 0, 0, 0), bias=False),
                table.ReLU(),
                table.BatchNorm(),
                table.MaxPool(size=(1, pool)),
            ],
            [Conv() as conv, _, nn.BatchNorm2d() as norm],
        ):
            modules[first : first + 4] = [FrozenBank(conv, norm, pool)]
    return nn.Sequential(*modules)

"""The plain PyTorch form of a network: what is trained, and what every runner must agree with."""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import assert_never

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from earmark.arrays import Floats, Tensors
from earmark.model import layers as table
from earmark.model.layers import Layer, Shape
from earmark.model.network import Network


class Apply(nn.Module):
    """A layer with no weights."""

    def __init__(self, function: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, x: Tensor) -> Tensor:
        return self.function(x)


class Hamming(nn.Module):
    def __init__(self, samples: int) -> None:
        super().__init__()
        self.window = nn.Buffer(torch.hamming_window(samples, periodic=False))

    def forward(self, x: Tensor) -> Tensor:
        return x * self.window


class LogMel(nn.Module):
    def __init__(self, layer: table.LogMel) -> None:
        super().__init__()
        self.layer = layer
        self.window = nn.Buffer(torch.hann_window(layer.step_samples))
        self.mel = nn.Buffer(torch.zeros(layer.bands, layer.fft_samples // 2 + 1))

    def forward(self, x: Tensor) -> Tensor:
        layer = self.layer
        # Half precision cannot hold a spectrum's range.
        with torch.autocast(x.device.type, enabled=False):
            steps = x[:, :, 0].float().unfold(-1, layer.step_samples, layer.hop_samples)
            spectrum = torch.fft.rfft(steps * self.window, n=layer.fft_samples)
            energy = spectrum.abs() if layer.power == 1 else spectrum.real**2 + spectrum.imag**2
            return torch.log(self.mel @ energy.mT + layer.floor)  # (batch, 1, bands, steps)


class Conv(nn.Conv2d):
    def __init__(self, layer: table.Conv, shape: Shape) -> None:
        below, above, before, after = layer.padding
        symmetric = below == above and before == after
        super().__init__(
            shape.channels,
            layer.channels,
            layer.kernel,
            layer.stride,
            padding=(below, before) if symmetric else 0,
            groups=layer.groups,
            bias=layer.bias,
        )
        self.uneven_padding = None if symmetric else (before, after, below, above)
        self.weight.requires_grad_(not layer.fixed)

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(F.pad(x, self.uneven_padding) if self.uneven_padding else x)


class Dense(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.flatten(1))[:, :, None, None]


class Residual(nn.Module):
    def __init__(self, layer: table.Residual, shape: Shape) -> None:
        super().__init__()
        self.layers = sequential(layer.layers, shape)

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.layers(x)
        shortcut = x.narrow(3, (x.shape[3] - y.shape[3]) // 2, y.shape[3])
        if added := y.shape[1] - x.shape[1]:
            shortcut = F.pad(shortcut, (0, 0, 0, 0, 0, added))
        return y + shortcut


class Branches(nn.Module):
    def __init__(self, layer: table.Branches, shape: Shape) -> None:
        super().__init__()
        self.branches = nn.ModuleList(
            nn.Sequential(OrderedDict[str, nn.Module](layers=sequential(branch, shape)))
            for branch in layer.branches
        )

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([branch(x) for branch in self.branches], dim=1)


def _mean(x: Tensor) -> Tensor:
    return x.mean((2, 3), keepdim=True)


def _mean_and_max(x: Tensor) -> Tensor:
    return torch.cat([_mean(x), x.amax((2, 3), keepdim=True)], dim=1)


def module(layer: Layer, shape: Shape) -> nn.Module:
    """Every module takes and gives (batch, channels, bands, steps)."""
    match layer:
        case table.Hamming():
            return Hamming(shape.steps)
        case table.LogMel():
            return LogMel(layer)
        case table.Conv():
            return Conv(layer, shape)
        case table.BatchNorm():
            return nn.BatchNorm2d(shape.channels, eps=layer.epsilon)
        case table.ReLU():
            return nn.Hardtanh(0, layer.ceiling) if layer.ceiling else nn.ReLU()
        case table.Sqrt():
            # The floor keeps the gradient finite at zero.
            return Apply(lambda x: x.float().clamp(min=table.SQRT_FLOOR).sqrt())
        case table.Sigmoid():
            return nn.Sigmoid()
        case table.Normalize(length=length):
            return Apply(lambda x: length * F.normalize(x.float(), eps=table.NORM_FLOOR))
        case table.Branches():
            return Branches(layer, shape)
        case table.Dropout():
            return nn.Dropout(layer.rate)
        case table.MaxPool():
            return nn.MaxPool2d(layer.size)
        case table.MeanOverBands():
            return Apply(lambda x: x.mean(2, keepdim=True))
        case table.GlobalPool():
            return Apply(_mean_and_max if layer.with_max else _mean)
        case table.Flatten():
            return Apply(lambda x: x.flatten(1)[:, :, None, None])
        case table.Dense():
            return Dense(shape.channels, layer.width)
        case table.Residual():
            return Residual(layer, shape)
        case _:
            assert_never(layer)


def sequential(layers: Sequence[Layer], shape: Shape) -> nn.Sequential:
    return nn.Sequential(*(module(layer, at) for layer, at in table.walk(layers, shape)))


def assign(target: nn.Module, tensors: Tensors) -> None:
    stored = {name: torch.tensor(tensor) for name, tensor in tensors.items()}
    target.load_state_dict(target.state_dict() | stored)


class PlainNetwork(nn.Module):
    """Frames (batch, samples) in, logits (batch, classes) out.

    Tensors that are not given start as PyTorch's random ones, or as zeros for mel filters.
    """

    def __init__(self, network: Network, tensors: Tensors) -> None:
        super().__init__()
        self.network = network
        self.layers = sequential(network.layers, network.input)
        assign(self, {name: tensors[name] for name in network.tensors.keys() & tensors.keys()})

    def forward(self, frames: Tensor) -> Tensor:
        logits: Tensor = self.layers(frames[:, None, None, :])
        return logits.flatten(1)

    def tensors(self) -> dict[str, Floats]:
        state = self.state_dict()
        return {
            name: np.array(state[name].cpu().numpy(), np.float32, order="C")
            for name in self.network.tensors
        }

"""A network as the PyTorch module that suits a GPU: trunk shared, channels last."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from earmark.arrays import Floats
from earmark.model.layers import BatchNorm, Conv, Dense, MaxPool, Shape, output_shape
from earmark.model.network import Network
from earmark.runtime.folding import Step, affine
from earmark.runtime.torch import modules
from earmark.runtime.trunk import Trunk


class SharedNetwork(nn.Module):
    """From one long signal, and the trunk steps where frames begin, to logits and embeddings."""

    def __init__(self, network: Network, steps: Sequence[Step], trunk: Trunk) -> None:
        super().__init__()
        layers = [step.layer for step in steps]

        def part(first: int, last: int) -> nn.Sequential:
            shape = output_shape(layers[:first], network.input)
            return _chain(steps[first:last], shape)

        dense = next(index for index, layer in enumerate(layers) if isinstance(layer, Dense))
        self.frame_steps = trunk.frame.steps
        self.trunk, self.head = part(0, trunk.depth), part(trunk.depth, dense)
        self.dense, self.classes = part(dense, -1), part(-1, len(steps))

    def forward(self, signal: Tensor, first_steps: Tensor) -> tuple[Tensor, Tensor]:
        steps = self.trunk(signal[None, None, None])[0].permute(1, 2, 0)
        # (bands, frames, steps, channels), then as the layers want it
        frames = steps.unfold(1, self.frame_steps, 1).mT[:, first_steps].permute(1, 3, 0, 2)
        embeddings = self.dense(self.head(frames.contiguous(memory_format=torch.channels_last)))
        return self.classes(embeddings).flatten(1), embeddings.flatten(1)


class Affine(nn.Module):
    """cuDNN's batch norm is several times slower, most of all with one channel."""

    def __init__(self, scale: Floats, shift: Floats) -> None:
        super().__init__()
        self.terms = nn.Buffer(torch.tensor(np.stack([shift, scale]))[:, :, None, None])

    def forward(self, x: Tensor) -> Tensor:
        shift, scale = self.terms
        return torch.addcmul(shift, x, scale)


class PooledConv(nn.Module):
    """A convolution whose bias is added after its pool, when there is less to add it to."""

    def __init__(self, conv: nn.Module, pool: MaxPool, bias: Floats) -> None:
        super().__init__()
        self.conv = conv
        self.size = pool.size
        self.bias = nn.Buffer(torch.tensor(bias))

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.conv(x).permute(0, 2, 3, 1)
        bands, steps = self.size
        # PyTorch's own pool also writes where each maximum was, which costs more than the rest.
        y = y.unfold(1, bands, bands).unfold(2, steps, steps).amax((4, 5))
        return (y + self.bias).permute(0, 3, 1, 2)


class WaveformConv(nn.Module):
    """Tensor cores want many input channels. So a block of samples becomes the channels of one
    step, and each output within the block gets its own shifted copy of the filters."""

    def __init__(self, layer: Conv, filters: Floats) -> None:
        super().__init__()
        self.layer = layer
        stride, taps = layer.stride[1], layer.kernel[1]
        self.block = stride * max(1, (64 if taps > 128 else 16) // stride)
        width = taps + self.block - stride
        self.width = width + -width % self.block
        shifts = range(0, self.block, stride)
        shifted = [np.pad(filters, ((0, 0), (at, self.width - taps - at))) for at in shifts]
        weight = torch.tensor(np.concatenate(shifted)).view(
            -1, 1, self.width // self.block, self.block
        )
        self.weight = nn.Buffer(weight.permute(0, 3, 1, 2))

    def forward(self, x: Tensor) -> Tensor:
        before, after = self.layer.padding[2:]
        samples = before + x.shape[3] + after
        steps = (samples - self.layer.kernel[1]) // self.layer.stride[1] + 1
        x = F.pad(x, (before, after + -samples % self.block + self.block))
        y = F.conv2d(x.reshape(len(x), 1, -1, self.block).permute(0, 3, 1, 2), self.weight)
        y = y.permute(0, 2, 3, 1).reshape(len(x), 1, -1, self.layer.channels)
        return y[:, :, :steps].permute(0, 3, 1, 2)


def _chain(steps: Sequence[Step], shape: Shape) -> nn.Sequential:
    chain = nn.Sequential()
    while steps:
        match steps:
            case [Step(Conv() as conv, tensors), Step(MaxPool() as pool, _), *rest]:
                bias = tensors.get("bias", np.zeros(conv.channels, np.float32))
                linear = _without_bias(conv, tensors["weight"], shape)
                chain.append(PooledConv(linear, pool, bias))
                steps, shape = rest, pool.output(conv.output(shape))
            case [Step(BatchNorm(), _) as norm, *steps]:
                chain.append(Affine(*affine(norm)))
            case [step, *rest]:
                chain.append(_plain(step, shape))
                steps, shape = rest, step.layer.output(shape)
    return chain


def _without_bias(conv: Conv, weight: Floats, shape: Shape) -> nn.Module:
    if shape[:2] == (1, 1) and not any(conv.padding[:2]):
        return WaveformConv(conv, weight[:, 0, 0])
    layer = conv.model_copy(update={"bias": False})
    return _plain(Step(layer, {"weight": weight}), shape)


def _plain(step: Step, shape: Shape) -> nn.Module:
    module = modules.module(step.layer, shape)
    modules.assign(module, step.tensors)
    for weight in module.parameters():
        if weight.ndim == 4:
            weight.data = weight.data.to(memory_format=torch.channels_last)
    return module

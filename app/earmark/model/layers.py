"""The layers that networks are made of, as plain data.

A table of these travels in each manifest. PyTorch modules, ONNX graphs, tensor shapes and the
shared trunk are all derived from it.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

Size = Annotated[int, Field(ge=1, le=65_536)]
Margin = Annotated[int, Field(ge=0, le=4096)]
TensorShapes = dict[str, tuple[int, ...]]
SQRT_FLOOR = 1e-4
NORM_FLOOR = 1e-6


class Shape(NamedTuple):
    """One frame's activations. A waveform is (1, 1, samples), a vector (width, 1, 1)."""

    channels: int
    bands: int
    steps: int


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class BaseLayer(Frozen):
    def output(self, shape: Shape) -> Shape:
        return shape

    def tensors(self, shape: Shape) -> TensorShapes:
        return {}

    def multiply_adds(self, shape: Shape) -> int:
        return 0

    @property
    def time_stride(self) -> int | None:
        """Input steps per output step, or None if the output depends on where the frame ends."""
        return 1


class WholeFrame(BaseLayer):
    @property
    def time_stride(self) -> int | None:
        return None


def _windows(length: int, size: int, stride: int) -> int:
    return (length - size) // stride + 1


def _require_waveform(layer: BaseLayer, shape: Shape) -> None:
    if shape[:2] != (1, 1):
        raise ValueError(f"{type(layer).__name__} must be given the waveform")


class Hamming(WholeFrame):
    """Tapers the frame."""

    kind: Literal["hamming"] = "hamming"

    def tensors(self, shape: Shape) -> TensorShapes:
        return {"window": (shape.steps,)}


class LogMel(BaseLayer):
    """log(mel @ |STFT|^power + floor), with no padding."""

    kind: Literal["log_mel"] = "log_mel"
    bands: int = Field(ge=1, le=512)
    step_samples: int = Field(ge=2, le=4096)
    fft_samples: int = Field(ge=2, le=4096, multiple_of=2)
    hop_samples: Size
    power: Literal[1, 2] = 2
    floor: float = Field(1e-6, gt=0)

    def output(self, shape: Shape) -> Shape:
        _require_waveform(self, shape)
        if self.step_samples > self.fft_samples:
            raise ValueError("a step cannot be longer than its FFT")
        return Shape(1, self.bands, _windows(shape.steps, self.step_samples, self.hop_samples))

    def tensors(self, shape: Shape) -> TensorShapes:
        return {"window": (self.step_samples,), "mel": (self.bands, self.fft_samples // 2 + 1)}

    def multiply_adds(self, shape: Shape) -> int:
        fft = self.fft_samples * self.fft_samples.bit_length()
        return self.output(shape).steps * (fft + math.prod(self.tensors(shape)["mel"]))

    @property
    def time_stride(self) -> int | None:
        return self.hop_samples


class Conv(BaseLayer):
    """Sizes are (bands, steps). Padding is (below, above, before, after), with zeros.

    `fixed` names a set of filters that training leaves alone.
    """

    kind: Literal["conv"] = "conv"
    channels: Size
    kernel: tuple[Size, Size]
    stride: tuple[Size, Size] = (1, 1)
    padding: tuple[Margin, Margin, Margin, Margin] = (0, 0, 0, 0)
    groups: Size = 1
    bias: bool = True
    fixed: Literal["gammatone", "dct"] | None = None

    def output(self, shape: Shape) -> Shape:
        if shape.channels % self.groups or self.channels % self.groups:
            raise ValueError("a convolution's groups must divide its channels")
        return Shape(
            self.channels,
            _windows(shape.bands + sum(self.padding[:2]), self.kernel[0], self.stride[0]),
            _windows(shape.steps + sum(self.padding[2:]), self.kernel[1], self.stride[1]),
        )

    def tensors(self, shape: Shape) -> TensorShapes:
        weight = (self.channels, shape.channels // self.groups, *self.kernel)
        return {"weight": weight, "bias": (self.channels,)} if self.bias else {"weight": weight}

    def multiply_adds(self, shape: Shape) -> int:
        return math.prod(self.output(shape)[1:]) * math.prod(self.tensors(shape)["weight"])

    @property
    def time_stride(self) -> int | None:
        return None if any(self.padding[2:]) else self.stride[1]


class BatchNorm(BaseLayer):
    kind: Literal["batch_norm"] = "batch_norm"
    epsilon: float = Field(1e-5, gt=0)

    def tensors(self, shape: Shape) -> TensorShapes:
        return dict.fromkeys(("weight", "bias", "running_mean", "running_var"), (shape.channels,))


class ReLU(BaseLayer):
    kind: Literal["relu"] = "relu"
    ceiling: float | None = Field(None, gt=0)


class Sqrt(BaseLayer):
    """Compresses an embedding. Values below `SQRT_FLOOR` count as it."""

    kind: Literal["sqrt"] = "sqrt"


class Sigmoid(BaseLayer):
    kind: Literal["sigmoid"] = "sigmoid"


class Normalize(WholeFrame):
    """Scales each step's channels to a vector of this `length`."""

    kind: Literal["normalize"] = "normalize"
    length: float = Field(1, gt=0)


class Dropout(BaseLayer):
    kind: Literal["dropout"] = "dropout"
    rate: float = Field(ge=0, lt=1)


class MaxPool(BaseLayer):
    kind: Literal["max_pool"] = "max_pool"
    size: tuple[Size, Size]

    def output(self, shape: Shape) -> Shape:
        return Shape(shape.channels, shape.bands // self.size[0], shape.steps // self.size[1])

    @property
    def time_stride(self) -> int | None:
        return self.size[1]


class MeanOverBands(BaseLayer):
    kind: Literal["mean_over_bands"] = "mean_over_bands"

    def output(self, shape: Shape) -> Shape:
        return shape._replace(bands=1)


class GlobalPool(WholeFrame):
    """Each channel's mean over the frame, then, if `with_max`, each channel's maximum."""

    kind: Literal["global_pool"] = "global_pool"
    with_max: bool = False

    def output(self, shape: Shape) -> Shape:
        return Shape(shape.channels * (1 + self.with_max), 1, 1)


class Flatten(WholeFrame):
    kind: Literal["flatten"] = "flatten"

    def output(self, shape: Shape) -> Shape:
        return Shape(math.prod(shape), 1, 1)


class Dense(WholeFrame):
    kind: Literal["dense"] = "dense"
    width: Size

    def output(self, shape: Shape) -> Shape:
        if shape[1:] != (1, 1):
            raise ValueError("a dense layer must follow a flatten or a global pool")
        return Shape(self.width, 1, 1)

    def tensors(self, shape: Shape) -> TensorShapes:
        return {"weight": (self.width, shape.channels), "bias": (self.width,)}

    def multiply_adds(self, shape: Shape) -> int:
        return self.width * shape.channels


class Residual(BaseLayer):
    """Adds the input to its layers' output, with zeros for new channels, centred in time."""

    kind: Literal["residual"] = "residual"
    layers: tuple[Annotated[Conv | BatchNorm | ReLU, Field(discriminator="kind")], ...] = Field(
        min_length=1, max_length=16
    )

    def output(self, shape: Shape) -> Shape:
        output = output_shape(self.layers, shape)
        strided = any(isinstance(layer, Conv) and layer.stride != (1, 1) for layer in self.layers)
        shrinks = output.channels < shape.channels or output.bands != shape.bands
        if strided or shrinks or output.steps > shape.steps:
            raise ValueError("a residual block's output must line up with its input")
        return output

    def tensors(self, shape: Shape) -> TensorShapes:
        return tensor_shapes(self.layers, shape)

    def multiply_adds(self, shape: Shape) -> int:
        return sum(layer.multiply_adds(at) for layer, at in walk(self.layers, shape))

    @property
    def time_stride(self) -> int | None:
        return 1 if all(layer.time_stride for layer in self.layers) else None


class Branches(WholeFrame):
    """Gives its input to several chains of layers, and joins the vectors that they end in."""

    kind: Literal["branches"] = "branches"
    branches: tuple[Annotated[tuple["Layer", ...], Field(max_length=16)], ...] = Field(
        min_length=2, max_length=4
    )

    def output(self, shape: Shape) -> Shape:
        outputs = [output_shape(branch, shape) for branch in self.branches]
        if any(output[1:] != (1, 1) for output in outputs):
            raise ValueError("each branch must end in a vector")
        return Shape(sum(output.channels for output in outputs), 1, 1)

    def tensors(self, shape: Shape) -> TensorShapes:
        return {
            f"branches.{index}.{name}": size
            for index, branch in enumerate(self.branches)
            for name, size in tensor_shapes(branch, shape).items()
        }

    def multiply_adds(self, shape: Shape) -> int:
        rows = (row for branch in self.branches for row in walk(branch, shape))
        return sum(layer.multiply_adds(at) for layer, at in rows)

    @model_validator(mode="after")
    def _check_depth(self) -> Self:
        inner = (each for branch in self.branches for each in branch if isinstance(each, Branches))
        if any(isinstance(layer, Branches) for each in inner for layer in chain(*each.branches)):
            raise ValueError("branches may nest only once")
        return self


Layer = Annotated[
    Hamming
    | LogMel
    | Conv
    | BatchNorm
    | ReLU
    | Sqrt
    | Sigmoid
    | Normalize
    | Dropout
    | MaxPool
    | MeanOverBands
    | GlobalPool
    | Flatten
    | Dense
    | Residual
    | Branches,
    Field(discriminator="kind"),
]
Branches.model_rebuild()


def walk(layers: Sequence[Layer], shape: Shape) -> Iterator[tuple[Layer, Shape]]:
    """Each layer with the shape of its input."""
    for layer in layers:
        yield layer, shape
        shape = output_shape([layer], shape)


def output_shape(layers: Sequence[Layer], shape: Shape) -> Shape:
    for layer in layers:
        shape = layer.output(shape)
        if min(shape) < 1:
            raise ValueError(f"the frame is too short: nothing is left after a {layer.kind} layer")
    return shape


def tensor_shapes(layers: Sequence[Layer], shape: Shape) -> TensorShapes:
    """The stored tensors, named as in the PyTorch module's state."""
    return {
        f"layers.{index}.{name}": size
        for index, (layer, at) in enumerate(walk(layers, shape))
        for name, size in layer.tensors(at).items()
    }

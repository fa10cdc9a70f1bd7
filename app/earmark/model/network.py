"""A whole network: what it listens to, and its table of layers."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import ClassVar, Literal, Self

from pydantic import Field, model_validator

from earmark.model.layers import (
    Branches,
    Conv,
    Dense,
    Frozen,
    Layer,
    LogMel,
    Residual,
    Shape,
    TensorShapes,
    output_shape,
    tensor_shapes,
    walk,
)

# For one frame. The largest built-in network needs under a tenth of each.
MAX_ACTIVATIONS = 16_000_000
MAX_MULTIPLY_ADDS = 50_000_000_000


class BaseNetwork(Frozen):
    """What a network of any kind listens to."""

    architecture: str = Field(min_length=1, max_length=100)
    sample_rate: int = Field(ge=1000, le=384_000)
    frame_samples: int = Field(ge=16, le=4_000_000)

    @model_validator(mode="after")
    def _check_frame(self) -> Self:
        if self.frame_seconds < 0.01:
            raise ValueError("a frame must last at least 10 ms")
        return self

    @property
    def frame_seconds(self) -> float:
        return self.frame_samples / self.sample_rate


class Network(BaseNetwork):
    """Takes one frame and gives one logit per class. The last layer's input is the embedding."""

    gives_probabilities: ClassVar[bool] = False

    kind: Literal["layers"] = "layers"
    layers: tuple[Layer, ...] = Field(min_length=2, max_length=512)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not isinstance(self.layers[-1], Dense):
            raise ValueError("the last layer must be dense")
        if max(_activations(self.layers, self.input)) > MAX_ACTIVATIONS:
            raise ValueError(f"a layer holds more than {MAX_ACTIVATIONS:,} values for one frame")
        if self.multiply_adds > MAX_MULTIPLY_ADDS:
            raise ValueError(f"one frame takes more than {MAX_MULTIPLY_ADDS:,} multiply-adds")
        return self

    @property
    def input(self) -> Shape:
        return Shape(1, 1, self.frame_samples)

    @property
    def classes(self) -> int:
        return output_shape(self.layers, self.input).channels

    @cached_property
    def embedding_width(self) -> int:
        return output_shape(self.layers[:-1], self.input).channels

    @property
    def tensors(self) -> TensorShapes:
        return tensor_shapes(self.layers, self.input)

    @property
    def convolutions(self) -> list[str]:
        """What the names of each one's tensors begin with."""
        kernels = (name for name, shape in self.tensors.items() if len(shape) == 4)
        return [name.removesuffix("weight") for name in kernels]

    @property
    def multiply_adds(self) -> int:
        """For one frame, with nothing shared."""
        return sum(layer.multiply_adds(at) for layer, at in walk(self.layers, self.input))

    @property
    def parameters(self) -> int:
        """The number of values that training changes."""
        return sum(
            math.prod(size)
            for layer, at in walk(self.layers, self.input)
            if not (isinstance(layer, Conv) and layer.fixed)
            for name, size in layer.tensors(at).items()
            if name.endswith(("weight", "bias"))
        )


def _activations(layers: Sequence[Layer], shape: Shape) -> Iterator[int]:
    for layer, at in walk(layers, shape):
        output = layer.output(at)
        yield math.prod(output)
        if isinstance(layer, Residual):
            yield from _activations(layer.layers, at)
        elif isinstance(layer, Branches):
            for branch in layer.branches:
                yield from _activations(branch, at)
        elif isinstance(layer, LogMel):
            yield output.steps * layer.fft_samples

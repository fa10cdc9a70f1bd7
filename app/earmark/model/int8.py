"""What a version needs to run in 8-bit integers on a CPU."""

from typing import Annotated, Literal

from pydantic import Field

from earmark.model.layers import Frozen

Precision = Literal["auto", "float32"]  # the setting: `auto` is int8 wherever a version allows it

Low = Annotated[float, Field(ge=-1e9, le=0)]
High = Annotated[float, Field(ge=1e-9, le=1e9)]
Range = tuple[Low, High]  # the values that 0 and 255 stand for


class ConvRanges(Frozen):
    """Of a convolution with its batch norm folded in. `output` is after the pools and the ReLUs
    that follow it, so clamping to it does those ReLUs' work."""

    input: Range
    output: Range


class Int8(Frozen):
    convolutions: tuple[ConvRanges | None, ...] = Field(min_length=1)  # None stays float32

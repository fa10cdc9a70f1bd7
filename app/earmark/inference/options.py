"""What a request may ask for. The fields are the query parameters and the CLI's options."""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Annotated, Self, TypedDict

from pydantic import AwareDatetime, Field, ValidationError, field_validator

from earmark.audio.clock import parse_zone
from earmark.errors import InvalidInput, invalid_parameters
from earmark.model.layers import Frozen
from earmark.model.manifest import MAX_OVERLAP, Aggregate

Seconds = Annotated[float, Field(ge=0, le=1e9)]


def split_threshold(text: str) -> tuple[str, float]:
    """`dog:0.3` gives its label and value; `0.3` has an empty label."""
    *label, number = re.split(r"[:=](?=[^:=]*$)", text)
    try:
        if 0 <= (value := float(number)) <= 1:
            return "".join(label), value
    except ValueError:
        pass
    raise ValueError(f"{text!r} is not a number from 0 to 1, or LABEL:NUMBER such as dog:0.3")


class Options(Frozen):
    aggregate: Aggregate | None = Field(
        None, description="How frames make one result: mean, vote or max. Default: the model's."
    )
    overlap: float | None = Field(
        None,
        ge=0,
        le=MAX_OVERLAP,
        description="The share of a frame that the next one repeats. Default: the model's.",
    )
    top_k: int = Field(10, ge=0, description="Classes listed, most probable first; 0 lists all.")
    frames: bool = Field(True, description="Whether the frames are listed.")
    waveform: bool = Field(False, description="In ndjson, also send peaks and a spectrogram.")
    onsets: bool = Field(False, description="In ndjson, also say when each sound begins.")

    threshold: tuple[str, ...] = Field(
        (),
        description="The probability at which an event starts: 0.3 for every class, or dog:0.3 "
        "for one. Repeatable. Default: the model's.",
    )
    hysteresis: float = Field(
        0.2,
        ge=0,
        lt=1,
        description="An event lasts until it falls this share below its threshold.",
    )
    merge_gap: Seconds = Field(
        0, description="Join a class's events up to this many seconds apart."
    )
    min_duration: Seconds = Field(0, description="Drop events shorter than this many seconds.")
    label: tuple[str, ...] = Field((), description="Report events of this class only. Repeatable.")
    exclude: tuple[str, ...] = Field((), description="Report no events of this class. Repeatable.")
    start_time: AwareDatetime | None = Field(
        None,
        description="When the recording began, with its zone, such as 2026-05-01T05:30:00+02:00. "
        "Events then carry clock times. Default: that in the file's header or name.",
    )
    timezone: str | None = Field(
        None,
        description="The zone of a start time whose header or name gives none, such as "
        "Europe/Berlin or +02:00.",
    )

    @classmethod
    def parse(cls, fields: Mapping[str, object]) -> Self:
        """A misspelt parameter is refused, since ignoring it would give a wrong answer."""
        for name in fields.keys() - cls.model_fields.keys():
            raise InvalidInput(
                f"There is no parameter {name[:100]!r}. There are: {', '.join(cls.model_fields)}.",
                code="invalid_parameter",
            )
        try:
            return cls.model_validate({k: v for k, v in fields.items() if v is not None})
        except ValidationError as error:
            raise invalid_parameters(error.errors()) from None

    @field_validator("threshold", "label", "exclude", mode="before")
    @classmethod
    def _as_repeated(cls, value: object) -> object:
        if isinstance(value, Mapping):
            return [f"{label}:{number}" for label, number in value.items()]
        return list(map(str, value)) if isinstance(value, list | tuple | set) else [str(value)]

    @field_validator("threshold")
    @classmethod
    def _check_thresholds(cls, texts: tuple[str, ...]) -> tuple[str, ...]:
        for text in texts:
            split_threshold(text)
        return texts

    @field_validator("timezone")
    @classmethod
    def _check_timezone(cls, text: str | None) -> str | None:
        try:
            if text is not None:
                parse_zone(text)
        except InvalidInput as error:
            raise ValueError(str(error).rstrip(".")) from None
        return text

    @field_validator("start_time", mode="before")
    @classmethod
    def _check_start_time(cls, value: object) -> object:
        if not isinstance(value, str):
            return value
        text = re.sub(r"(?<=:\d\d)(\.\d+)? (?=\d\d:?\d\d$)", r"\1+", value)  # a URL's + is a space
        # A bare number would pass as seconds since 1970, though 20260501 means something else.
        if not re.fullmatch(r"(19|2\d)\d\d-.*([Zz]|[+-]\d\d:?\d\d)", text):
            raise ValueError("give a date, time and zone, such as 2026-05-01T05:30:00+02:00")
        return text


class OptionArguments(TypedDict, total=False):
    """`Options` as the Python API's keyword arguments."""

    aggregate: Aggregate | None
    overlap: float | None
    top_k: int
    frames: bool
    waveform: bool
    onsets: bool
    threshold: float | str | Sequence[float | str] | Mapping[str, float]
    hysteresis: float
    merge_gap: float
    min_duration: float
    label: str | Sequence[str]
    exclude: str | Sequence[str]
    start_time: datetime | str | None
    timezone: str | None

"""The shape of a result, for the OpenAPI document. Results are written without these classes,
which would cost too much for each frame; a test holds the two together."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

BINARY = {"type": "string", "format": "binary"}

EXAMPLE: dict[str, Any] = {
    "model": {"name": "starter", "version": 1},
    "audio": {"duration": 2.0, "sample_rate": 44100, "channels": 1, "complete": True},
    "label": "dog_bark",
    "probabilities": {"dog_bark": 0.97, "rooster": 0.02},
    "unknown": 0.01,
    "frames": [
        {
            "start": 0.0,
            "end": 2.0,
            "label": "dog_bark",
            "probabilities": {"dog_bark": 0.97, "rooster": 0.02},
            "unknown": 0.01,
        }
    ],
    "events": [
        {
            "start": 0.4,
            "end": 0.9,
            "label": "dog_bark",
            "probability": 0.97,
            "peak_dbfs": -6.2,
            "snr_db": 31.5,
        }
    ],
    "warnings": [],
}


def upload_body(description: str) -> dict[str, Any]:
    field = {"file": {**BINARY, "description": description}}
    form = {"type": "object", "required": ["file"], "properties": field}
    return {
        "required": True,
        "description": f"{description}, as the form field `file` or as the whole body.",
        "content": {
            "multipart/form-data": {"schema": form},
            "application/octet-stream": {"schema": BINARY},
        },
    }


class AnsweringModel(BaseModel):
    """The one version that answered the whole request."""

    name: str
    version: int


class Audio(BaseModel):
    """The upload, not the resampled copy."""

    duration: float = Field(description="Seconds")
    sample_rate: int
    channels: int
    complete: bool = Field(description="False for a damaged or cut-off file; see `warnings`")
    start_time: datetime | None = Field(None, description="When the recording began, if known")
    end_time: datetime | None = Field(None, description="When it ended, with any time skipped")


class Scored(BaseModel):
    label: str | None = Field(description="Null for silence, or for none of the model's classes")
    probabilities: dict[str, float] = Field(description="Most probable first; empty for silence")
    unknown: float | None = Field(
        description="The probability of none of the classes; null if the model cannot tell"
    )


class Interval(BaseModel):
    start: float = Field(description="Seconds into the recording")
    end: float


class Frame(Scored, Interval):
    """One window that the network classified."""


class Event(Interval):
    """One sound of one class, from where it begins to where it ends."""

    label: str
    probability: float = Field(description="Of its most probable frame")
    peak_dbfs: float = Field(description="Its loudest sample")
    snr_db: float = Field(description="How far it stands above its background")
    start_time: datetime | None = Field(None, description="By the clock, if the recording has one")
    end_time: datetime | None = None


class Classification(Scored):
    model_config = ConfigDict(json_schema_extra={"examples": [EXAMPLE]})

    model: AnsweringModel
    audio: Audio
    frames: list[Frame] = Field([], description="Left out with `frames=false`")
    events: list[Event]
    warnings: list[str]


class LabelScore(BaseModel):
    label: str = Field(examples=["dog_bark"])
    score: float = Field(examples=[0.97])

"""What the registry tells its callers. The API sends these as they are, and the CLI reads them."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue

from earmark.model.bundle import Bundle

Action = Literal["publish", "promote", "rollback", "canary", "end_canary", "unalias", "delete"]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class Version(Record):
    """One immutable version of a model."""

    name: str
    version: int
    digest: str = Field(description="The SHA-256 of its exported zip")
    created_at: datetime
    actor: str = Field(description="Who published it")
    architecture: str
    parameters: int
    sample_rate: int
    frame_seconds: float
    labels: tuple[str, ...]
    metrics: dict[str, JsonValue] = Field(description="Single values; the manifest has the tables")
    has_report: bool

    def __str__(self) -> str:
        return f"{self.name}:{self.version}"

    def __hash__(self) -> int:
        return hash((self.name, self.version, self.digest))


def summarize(bundle: Bundle) -> dict[str, object]:
    """The fields of a `Version` that come from its bundle, so that listing needs no storage."""
    manifest, network = bundle.manifest, bundle.manifest.network
    return {
        "architecture": network.architecture,
        "parameters": network.parameters,
        "sample_rate": network.sample_rate,
        "frame_seconds": network.frame_seconds,
        "labels": manifest.labels,
        "metrics": {
            name: value
            for name, value in manifest.metrics.items()
            if not isinstance(value, list | dict)
        },
        "has_report": bundle.report is not None,
    }


class Canary(Record):
    """A candidate that answers a share of an alias's requests."""

    version: int
    share: float


class Model(Record):
    """A name with its versions, oldest first."""

    name: str
    aliases: dict[str, int]
    canaries: dict[str, Canary] = Field(description="By alias")
    versions: tuple[Version, ...]


class Change(Record):
    """One entry of a model's history."""

    name: str
    action: Action
    version: int = Field(description="The version acted on, or that the alias was moved to")
    alias: str | None = None
    previous: int | None = Field(None, description="Where the alias pointed before")
    share: float | None = Field(None, description="A canary's share of the requests")
    forced: bool = False
    overridden: str = Field("", description="The objections that force set aside")
    reason: str = ""
    actor: str
    at: datetime


class Key(Record):
    """An API key, without its secret."""

    id: str
    name: str
    admin: bool
    created_at: datetime
    revoked_at: datetime | None = None

    @property
    def actor(self) -> str:
        """How the history names this key."""
        return f"key {self.name} ({self.id})"


class NewKey(Key):
    key: str = Field(description="The secret. It is shown once, and only its hash is kept")

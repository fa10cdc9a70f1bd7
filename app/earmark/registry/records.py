"""What the registry tells its callers. The API sends these as they are, and the CLI reads them."""

import re
from datetime import UTC, datetime
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue

from earmark.errors import Forbidden
from earmark.model.bundle import Bundle
from earmark.model.manifest import Manifest

Action = Literal[
    "publish",
    "promote",
    "rollback",
    "canary",
    "end_canary",
    "shadow",
    "end_shadow",
    "unalias",
    "delete",
]

STORED_FILE = re.compile(r"[0-9a-f]{64}\.(zip|clips)")
MAX_WARNINGS, MAX_WARNING_CHARACTERS = 20, 1000  # every listing carries them


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class StoredClips(Record):
    """The clips that a version keeps for promotions. No route gives out their audio."""

    count: int
    held_out: bool = Field(description="If not, the version was trained on them")
    digest: str

    @property
    def file(self) -> str:
        return f"{self.digest}.clips"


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
    warnings: tuple[str, ...] = Field((), description="Why its accuracy may mislead")
    clips: StoredClips | None = None

    @classmethod
    def of(cls, bundle: Bundle, name: str, version: int, digest: str, actor: str) -> Self:
        """It repeats these parts of the bundle so that listing needs no storage."""
        manifest, network = bundle.manifest, bundle.manifest.network
        return cls(
            name=name,
            version=version,
            digest=digest,
            created_at=datetime.now(UTC),
            actor=actor,
            architecture=network.architecture,
            parameters=network.parameters,
            sample_rate=network.sample_rate,
            frame_seconds=network.frame_seconds,
            labels=manifest.labels,
            metrics={
                metric: value
                for metric, value in manifest.metrics.items()
                if not isinstance(value, list | dict)
            },
            has_report=bundle.report is not None,
            warnings=warnings_of(manifest),
        )

    @property
    def accuracy(self) -> float | None:
        accuracy = self.metrics.get("accuracy")
        return accuracy if isinstance(accuracy, int | float) else None

    @property
    def bundle_file(self) -> str:
        return f"{self.digest}.zip"

    @property
    def files(self) -> list[str]:
        return [self.clips.file, self.bundle_file] if self.clips else [self.bundle_file]

    def __str__(self) -> str:
        return f"{self.name}:{self.version}"

    def __hash__(self) -> int:
        return hash((self.name, self.version, self.digest))


class VersionDetails(Version):
    manifest: Manifest


def warnings_of(manifest: Manifest) -> tuple[str, ...]:
    found = manifest.metrics.get("warnings")
    warnings = found[:MAX_WARNINGS] if isinstance(found, list) else []
    return tuple(str(warning)[:MAX_WARNING_CHARACTERS] for warning in warnings)


class Canary(Record):
    """A candidate that answers a share of an alias's requests."""

    version: int
    share: float


class Shadow(Record):
    """A candidate that also hears a share of an alias's requests, and answers none."""

    version: int
    share: float


class Disagreement(Record):
    label: str = Field(description="That of the alias's version, or (none)")
    shadow_label: str = Field(description="Both labels are (other) for the sum of the rare pairs")
    clips: int


class ShadowReport(Shadow):
    """How a shadow has done on one server, since that server started."""

    alias: str
    against: int = Field(description="The alias's version")
    compared: int = Field(description="Clips, not counting silent ones")
    agreement: float | None = Field(description="The share of them that got the same label")
    skipped: int = Field(description="Clips that the server was too busy for")
    failed: int
    disagreements: list[Disagreement] = Field(description="Most frequent first")


class Model(Record):
    """A name with its versions, oldest first."""

    name: str
    aliases: dict[str, int]
    canaries: dict[str, Canary] = Field(description="By alias")
    shadows: dict[str, Shadow] = Field({}, description="By alias")
    versions: tuple[Version, ...]


class Models(Record):
    default: str = Field(description="The reference used when a request names none")
    models: list[Model]


class Score(Record):
    """Both versions' accuracy on one group of stored clips."""

    clips_of: int = Field(description="The version that stores them")
    trained_on: bool = Field(description="The current version learned them, which flatters it")
    clips: int
    current: float
    candidate: float
    p_value: float = Field(description="The chance of such a difference between equal versions")
    lost_labels: tuple[str, ...] = Field(description="Classes that the candidate no longer hears")
    worse: bool


class Comparison(Record):
    """A candidate against the version that it would replace."""

    compared: bool
    worse: bool = False
    summary: str = Field(description='In words. It says "not compared", and why, if they were not')
    scores: tuple[Score, ...] = ()


class PromotionPlan(Record):
    """What a promotion would find."""

    name: str
    alias: str
    version: int
    previous: int | None = Field(description="Where the alias points now")
    objections: str = Field(description="Why it would be refused without force; empty if it passes")
    comparison: Comparison
    warnings: tuple[str, ...] = Field(description="The candidate's")


class RollbackPlan(Record):
    """What a rollback would do."""

    name: str
    alias: str
    action: Literal["rollback", "end_canary"]
    version: int = Field(description="The target, which then answers all of the alias's requests")
    previous: int = Field(description="Where the alias points now")
    canary: int | None = Field(description="The canary that would end")


class Change(Record):
    """One entry of a model's history."""

    name: str
    action: Action
    version: int = Field(description="The version acted on, or that the alias was moved to")
    alias: str | None = None
    previous: int | None = Field(None, description="Where the alias pointed before")
    canary: int | None = Field(None, description="The version whose canary was ended")
    share: float | None = Field(None, description="A canary's or a shadow's share of requests")
    forced: bool = False
    overridden: str = Field("", description="The objections that force set aside")
    comparison: Comparison | None = Field(None, description="Of a promotion or a canary")
    warnings: tuple[str, ...] = Field((), description="Such as those of the version promoted")
    reason: str = ""
    actor: str
    at: datetime


class StoredFile(Record):
    name: str
    bytes: int


class Pruning(Record):
    """The files in storage that no version refers to."""

    files: list[StoredFile]
    removed: bool
    owner: bool = Field(description="Whether this database owns the storage, and so may remove")


class Key(Record):
    """An API key, without its secret."""

    id: str
    name: str
    admin: bool
    created_at: datetime
    revoked_at: datetime | None = None
    expires_at: datetime | None = None
    models: tuple[str, ...] | None = Field(None, description="The only ones that it may use")

    @property
    def in_force(self) -> bool:
        has_expired = self.expires_at is not None and self.expires_at <= datetime.now(UTC)
        return self.revoked_at is None and not has_expired

    def may_use(self, model_name: str) -> bool:
        return self.models is None or model_name in self.models

    def check_use(self, model_name: str) -> None:
        if not self.may_use(model_name):
            raise Forbidden(
                f"This key may not use the model {model_name[:100]!r}. It is limited to:"
                f" {', '.join(self.models or ())}.",
                code="model_not_allowed",
            )

    @property
    def actor(self) -> str:
        """How the history names this key."""
        return f"key {self.name} ({self.id})"


class NewKey(Key):
    key: str = Field(description="The secret. It is shown once, and only its hash is kept")

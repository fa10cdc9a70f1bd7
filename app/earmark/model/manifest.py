"""Everything but the weights that a version needs to turn audio into the same answers anywhere."""

from typing import Annotated, Literal, Self

from pydantic import Field, JsonValue, model_validator

from earmark.model.layers import Frozen, TensorShapes
from earmark.model.network import Network

Aggregate = Literal["mean", "vote", "max"]
Label = Annotated[str, Field(min_length=1, max_length=200)]
Probability = Annotated[float, Field(ge=0, le=1)]

MAX_OVERLAP = 0.9
DEFAULT_THRESHOLD = 0.5
SILENCE_DBFS = -80
SILENT_PEAK = 10 ** (SILENCE_DBFS / 20)
TRAINED_ON = "training.files"

Familiarity = Annotated[float, Field(ge=-1e6, le=1e6)]


class Unknown(Frozen):
    """The calibrated rule for "none of these", in the units of `earmark.inference.unknown`."""

    logit_weight: float = Field(ge=0, le=1e3)
    threshold: Familiarity  # a frame this familiar is known
    hold: Familiarity  # and so is one this familiar that follows a known frame of its class
    sure: Familiarity  # a frame this familiar names a recording, whatever else is in it
    axes: int = Field(ge=1, le=256)

    def tensors(self, network: Network) -> TensorShapes:
        classes, width = network.classes, network.embedding_width
        return {
            "unknown.centre": (width,),
            "unknown.axes": (self.axes, width),
            "unknown.prototypes": (classes, width),
            "unknown.vetoes": (classes, width),
            "unknown.offsets": (classes, 3),
        }


class Manifest(Frozen):
    format: Literal[1] = 1
    network: Network
    labels: tuple[Label, ...]

    overlap: float = Field(0.5, ge=0, le=MAX_OVERLAP)
    padding: Literal["zeros", "repeat"] = "zeros"  # fills a recording shorter than one frame
    silence_dbfs: float = Field(SILENCE_DBFS, ge=-200, le=-20)

    activation: Literal["softmax", "sigmoid"] = "softmax"
    temperature: float = Field(1, ge=1e-3, le=1e3)
    # Where sounds overlap, a mean would drown one short event in an hour of quiet.
    aggregate: Aggregate = Field(
        default_factory=lambda fields: "max" if fields.get("activation") == "sigmoid" else "mean"
    )
    thresholds: tuple[Probability, ...] | None = None  # per label: where an event starts
    unknown: Unknown | None = None  # without it, every sound is one of the classes

    metrics: dict[str, JsonValue] = Field(default_factory=dict)
    provenance: dict[str, JsonValue] = Field(default_factory=dict)
    trained_on_files: int = Field(0, ge=0, le=10_000_000)  # their hashes are a tensor

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(set(self.labels)) != len(self.labels):
            raise ValueError("labels must differ from each other")
        if len(self.labels) != self.network.classes:
            raise ValueError(f"{len(self.labels)} labels for {self.network.classes} outputs")
        if self.thresholds is not None and len(self.thresholds) != len(self.labels):
            raise ValueError(f"{len(self.thresholds)} thresholds for {len(self.labels)} labels")
        accuracy = self.metrics.get("accuracy")  # promotion compares it
        if accuracy is not None and not (isinstance(accuracy, int | float) and 0 <= accuracy <= 1):
            raise ValueError("metrics.accuracy must be a share from 0 to 1")
        return self

    @property
    def tensors(self) -> TensorShapes:
        """The tensors that a bundle with this manifest holds, beside the probe's logits."""
        hashes = {TRAINED_ON: (self.trained_on_files, 2)} if self.trained_on_files else {}
        unknown = self.unknown.tensors(self.network) if self.unknown else {}
        return {**self.network.tensors, **unknown, **hashes}

    @property
    def event_thresholds(self) -> tuple[float, ...]:
        return self.thresholds or (DEFAULT_THRESHOLD,) * len(self.labels)

    @property
    def silent_peak(self) -> float:
        """A frame whose peak is below this is silent."""
        return 10 ** (self.silence_dbfs / 20)

    def hop_samples(self, overlap: float | None = None) -> int:
        share = 1 - (self.overlap if overlap is None else overlap)
        return round(self.network.frame_samples * share)

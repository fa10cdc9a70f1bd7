"""Everything but the weights that a version needs to turn audio into the same answers anywhere."""

import math
from functools import cached_property
from graphlib import TopologicalSorter
from itertools import chain
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Discriminator, Field, JsonValue, Tag, model_validator

from earmark.arrays import Tensors
from earmark.model.int8 import Int8
from earmark.model.layers import Frozen, TensorShapes
from earmark.model.network import BaseNetwork, Network
from earmark.model.onnx_network import OnnxNetwork

Aggregate = Literal["mean", "vote", "max"]
Padding = Literal["zeros", "repeat", "none"]
MAX_LABEL_CHARACTERS = 200
Label = Annotated[str, Field(min_length=1, max_length=MAX_LABEL_CHARACTERS)]
Probability = Annotated[float, Field(ge=0, le=1)]

MAX_OVERLAP = 0.9
DEFAULT_THRESHOLD = 0.5
SILENCE_DBFS = -80
SILENT_PEAK = 10 ** (SILENCE_DBFS / 20)
TRAINED_ON = "training.files"
MAX_MEMBERS, MAX_MEMBER_FRAMES = 8, 256
MAX_FILTER_TAPS = 1_000_000  # to resample for a member; any two usual rates need fewer

Index = Annotated[int, Field(ge=0)]


class Unknown(Frozen):
    """How a model estimates that a frame holds none of its classes.

    Each novelty score is a log-odds of that. `earmark.inference.probabilities` has the formula.
    A model whose classes overlap may have no score, since it can give every class a low value.
    """

    logit_weights: tuple[Annotated[float, Field(ge=0, le=1e6)], ...] = Field((), max_length=4)
    axes: int = Field(1, ge=1, le=256)

    def tensors(self, network: "AnyNetwork") -> TensorShapes:
        classes, scores, width = network.classes, len(self.logit_weights), network.embedding_width
        shapes: TensorShapes = {
            "unknown.centre": (width,),
            "unknown.axes": (self.axes, width),
            "unknown.weights": (classes, scores, width),
            "unknown.biases": (classes, scores),
        }
        return shapes if scores else {}


class Ontology(Frozen):
    """Which classes are kinds of which. The numbers are positions in the labels."""

    children: tuple[tuple[Index, ...], ...] = Field(max_length=5000)  # for each label
    ambient: tuple[Index, ...] = ()  # such as silence or a room: no events unless asked for

    @cached_property
    def descendants(self) -> NDArray[np.bool_]:
        """[parent, class]: whether the class is below the parent, at any depth."""
        below = np.zeros((len(self.children),) * 2, bool)
        for parent in TopologicalSorter(dict(enumerate(self.children))).static_order():
            for child in self.children[parent]:
                below[parent] |= below[child]
                below[parent, child] = True
        return below

    @model_validator(mode="after")
    def _check(self) -> Self:
        named = list(chain(self.ambient, *self.children))
        if len(named) > 50_000 or max(named, default=0) >= len(self.children):
            raise ValueError("the ontology must name the model's own classes, and few times each")
        TopologicalSorter(dict(enumerate(self.children))).prepare()  # a cycle is a ValueError
        return self


class Ensemble(BaseNetwork):
    """The mean of its members' calibrated probabilities, at their highest rate and on their
    longest frame. Its embedding is theirs side by side, each of length 1."""

    gives_probabilities: ClassVar[bool] = True

    kind: Literal["ensemble"] = "ensemble"
    members: tuple["Manifest", ...] = Field(min_length=2, max_length=MAX_MEMBERS)
    join: Literal["mean"] = "mean"

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.classes:
            raise ValueError("an ensemble's members must have classes")
        for member in self.members:
            rate = member.network.sample_rate
            if isinstance(member.network, Ensemble):
                raise ValueError("a member cannot be an ensemble itself: name its members instead")
            if rate > self.sample_rate or self._spare(member) < 0:
                raise ValueError("an ensemble needs its members' highest rate and longest frame")
            if rate * self.sample_rate > MAX_FILTER_TAPS * math.gcd(rate, self.sample_rate) ** 2:
                raise ValueError(f"{self.sample_rate} Hz is no simple multiple of {rate} Hz")
            if self._spare(member) > (MAX_MEMBER_FRAMES - 1) * member.hop_samples():
                raise ValueError(f"one member's frame holds over {MAX_MEMBER_FRAMES} of another's")
        return self

    @property
    def classes(self) -> int:
        return self.members[0].network.classes

    @property
    def embedding_width(self) -> int:
        return sum(member.network.embedding_width for member in self.members)

    @property
    def parameters(self) -> int:
        return sum(member.network.parameters for member in self.members)

    @property
    def tensors(self) -> TensorShapes:
        return {
            f"members.{index}.{name}": shape
            for index, member in enumerate(self.members)
            for name, shape in member.tensors.items()
        }

    def own(self, index: int, tensors: Tensors) -> Tensors:
        """One member's tensors, under the names that it knows them by."""
        return {name: tensors[f"members.{index}.{name}"] for name in self.members[index].tensors}

    def starts(self, member: "Manifest") -> list[int]:
        """Where a member's frames lie in one of the ensemble's, in the member's samples."""
        spare = self._spare(member)
        return [*range(0, spare, member.hop_samples()), spare]

    def _spare(self, member: "Manifest") -> int:
        network = member.network
        return self.frame_samples * network.sample_rate // self.sample_rate - network.frame_samples


def _kind(network: Any) -> object:
    """Format 1 had only tables of layers, and did not say so."""
    return (
        network.get("kind", "layers")
        if isinstance(network, dict)
        else getattr(network, "kind", None)
    )


AnyNetwork = Annotated[
    Annotated[Network, Tag("layers")]
    | Annotated[OnnxNetwork, Tag("onnx")]
    | Annotated[Ensemble, Tag("ensemble")],
    Discriminator(_kind),
]


class Manifest(Frozen):
    format: Literal[2] = 2
    network: AnyNetwork
    labels: tuple[Label, ...]

    overlap: float = Field(0.5, ge=0, le=MAX_OVERLAP)
    padding: Padding = "zeros"  # fills a recording shorter than one frame
    silence_dbfs: float = Field(SILENCE_DBFS, ge=-200, le=-20)

    activation: Literal["softmax", "sigmoid"] = "softmax"
    temperature: float = Field(1, ge=1e-3, le=1e3)
    # Where sounds overlap, a mean would drown one short event in an hour of quiet.
    aggregate: Aggregate = Field(
        default_factory=lambda fields: "max" if fields.get("activation") == "sigmoid" else "mean"
    )
    thresholds: tuple[Probability, ...] | None = None  # per label: where an event starts
    unknown: Unknown | None = None  # None for a model that cannot tell
    ontology: Ontology | None = None
    int8: Int8 | None = None

    metrics: dict[str, JsonValue] = Field(default_factory=dict)
    provenance: dict[str, JsonValue] = Field(default_factory=dict)
    trained_on_files: int = Field(0, ge=0, le=10_000_000)  # their hashes are a tensor

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(set(self.labels)) != len(self.labels):
            raise ValueError("labels must differ from each other")
        if len(self.labels) != self.network.classes:
            raise ValueError(f"{len(self.labels)} labels for {self.network.classes} outputs")
        if self.padding == "none" and not isinstance(self.network, OnnxNetwork):
            raise ValueError("only an ONNX graph can take less than a whole frame")
        for member in self.network.members if isinstance(self.network, Ensemble) else ():
            if (set(member.labels), member.activation) != (set(self.labels), self.activation):
                raise ValueError("an ensemble's members must have its labels and its activation")
        if self.thresholds is not None and len(self.thresholds) != len(self.labels):
            raise ValueError(f"{len(self.thresholds)} thresholds for {len(self.labels)} labels")
        if self.ontology and len(self.ontology.children) != len(self.labels):
            raise ValueError("the ontology must have a row for each label")
        ranged = len(self.network.convolutions) if isinstance(self.network, Network) else 0
        if self.int8 and len(self.int8.convolutions) != ranged:
            raise ValueError(f"int8 must have an entry for each of {ranged} convolutions")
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
    def table(self) -> Network:
        """The network, for code that works on tables of layers alone."""
        assert isinstance(self.network, Network)
        return self.network

    @property
    def event_thresholds(self) -> tuple[float, ...]:
        return self.thresholds or (DEFAULT_THRESHOLD,) * len(self.labels)

    @property
    def silent_peak(self) -> float:
        """A frame whose peak is below this is silent."""
        return 10 ** (self.silence_dbfs / 20)

    def with_ancestors(self, label: str) -> list[str]:
        """The class, and every class that it is a kind of."""
        if not self.ontology:
            return [label]
        above = np.flatnonzero(self.ontology.descendants[:, self.labels.index(label)])
        return [label, *(self.labels[index] for index in above)]

    def hop_samples(self, overlap: float | None = None) -> int:
        share = 1 - (self.overlap if overlap is None else overlap)
        return round(self.network.frame_samples * share)


Ensemble.model_rebuild()

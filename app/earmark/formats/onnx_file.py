"""A version as one ONNX file, whose metadata says how to use it."""

import json
from typing import Any, Literal

import onnx
from pydantic import BaseModel, ValidationError

from earmark.errors import Conflict, InvalidBundle
from earmark.model.bundle import Bundle
from earmark.model.manifest import Aggregate, Ontology, Padding, Unknown
from earmark.model.onnx_network import OnnxNetwork
from earmark.runtime.onnx.export import whole_graph

PRODUCER = "earmark"


class Metadata(BaseModel):
    """Each field is one entry of the file's metadata, and its value is JSON."""

    labels: tuple[str, ...]
    sample_rate: int
    frame_samples: int
    shortest_samples: int
    hop_samples: int
    overlap: float
    padding: Padding
    silence_dbfs: float
    activation: Literal["softmax", "sigmoid"]  # already applied
    aggregate: Aggregate
    thresholds: tuple[float, ...] | None
    ontology: Ontology | None
    estimates_unknown: bool

    def settings(self) -> dict[str, Any]:
        """As fields of a manifest."""
        names = "overlap", "padding", "silence_dbfs", "activation", "aggregate", "thresholds"
        unknown = Unknown() if self.estimates_unknown else None
        return {name: getattr(self, name) for name in (*names, "ontology")} | {"unknown": unknown}


def write_onnx(bundle: Bundle) -> bytes:
    manifest, network = bundle.manifest, bundle.manifest.network
    if not manifest.labels:
        raise Conflict("This version has no trained classes. Export it as a bundle, to a .zip.")
    shortest = network.frame_samples
    if isinstance(network, OnnxNetwork) and manifest.padding == "none":
        shortest = network.shortest_samples
    metadata = Metadata(
        **dict(manifest),
        sample_rate=network.sample_rate,
        frame_samples=network.frame_samples,
        shortest_samples=shortest,
        hop_samples=manifest.hop_samples(),
        estimates_unknown=manifest.unknown is not None,
    )
    model = whole_graph(manifest, bundle.tensors)
    model.producer_name = PRODUCER
    entries = metadata.model_dump(mode="json") | {"provenance": manifest.provenance}
    onnx.helper.set_model_props(model, {key: json.dumps(value) for key, value in entries.items()})
    return bytes(model.SerializeToString())


def read_metadata(model: onnx.ModelProto) -> Metadata | None:
    """None for a file that Earmark did not write."""
    entries = {entry.key: entry.value for entry in model.metadata_props}
    if not entries.keys() >= Metadata.model_fields.keys():
        return None
    fields = ",".join(f'"{name}":{entries[name]}' for name in Metadata.model_fields)
    try:
        return Metadata.model_validate_json(f"{{{fields}}}")
    except ValidationError as error:
        raise InvalidBundle("The ONNX file's metadata is damaged. Export it again.") from error

"""`weights.safetensors`, held against the manifest before a tensor is allocated."""

import math
from typing import IO

import numpy as np
import safetensors.numpy
from pydantic import BaseModel, NonNegativeInt, TypeAdapter, ValidationError

from earmark.arrays import Tensors
from earmark.errors import InvalidBundle
from earmark.model.bundle import PROBE_FRAMES, PROBE_INT8, PROBE_LOGITS
from earmark.model.manifest import Manifest
from earmark.model.onnx_network import GRAPH

MAX_HEADER_BYTES = 4 << 20


class Entry(BaseModel):
    dtype: str
    shape: tuple[NonNegativeInt, ...]

    @property
    def size_bytes(self) -> int:
        return (1 if self.dtype == "U8" else 4) * math.prod(self.shape)


HEADER = TypeAdapter(dict[str, Entry | dict[str, str]])  # the second is `__metadata__`


def dump_weights(tensors: Tensors) -> bytes:
    return safetensors.numpy.save({name: np.asarray(tensors[name], order="C") for name in tensors})


def load_weights(file: IO[bytes], size: int, manifest: Manifest) -> Tensors:
    try:
        header_bytes = int.from_bytes(file.read(8), "little")
        if header_bytes > MAX_HEADER_BYTES:
            raise InvalidBundle("The weights are not a safetensors file.")
        header = HEADER.validate_json(file.read(header_bytes))
        entries = {name: entry for name, entry in header.items() if isinstance(entry, Entry)}
        _check_entries(entries, manifest)
        if size != 8 + header_bytes + sum(entry.size_bytes for entry in entries.values()):
            raise InvalidBundle("The weights' size is not that of their tensors. Export it again.")
        file.seek(0)
        tensors = safetensors.numpy.load(file.read(size))
    except (ValidationError, safetensors.SafetensorError) as error:
        raise InvalidBundle("The weights are not a safetensors file.") from error
    for name, tensor in tensors.items():
        if tensor.dtype != np.uint8 and not np.isfinite(tensor).all():
            raise InvalidBundle(f"The tensor {name[:100]!r} holds NaN or infinity. Train again.")
    return tensors


def _check_entries(entries: dict[str, Entry], manifest: Manifest) -> None:
    probes = [PROBE_LOGITS, PROBE_INT8] if manifest.int8 else [PROBE_LOGITS]
    expected = manifest.tensors | dict.fromkeys(probes, (PROBE_FRAMES, len(manifest.labels)))
    for name, shape in expected.items():
        if name not in entries:
            raise InvalidBundle(f"The weights lack {name!r}, which the manifest calls for.")
        if entries[name].shape != shape:
            found = str(entries[name].shape)[:100]
            raise InvalidBundle(f"{name!r} has shape {found}, but the manifest calls for {shape}.")
        wanted, spelt = ("U8", "bytes") if name.endswith(GRAPH) else ("F32", "float32")
        if (dtype := entries[name].dtype) != wanted:
            raise InvalidBundle(f"{name!r} must be {spelt}, not {dtype[:20]!r}.")
    for name in entries.keys() - expected.keys():
        raise InvalidBundle(f"The weights hold {name[:100]!r}, which the manifest has no use for.")

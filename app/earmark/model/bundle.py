"""A model version in memory."""

from dataclasses import dataclass

from earmark.arrays import Tensors
from earmark.model.manifest import Manifest

PROBE_LOGITS, PROBE_INT8 = "probe.logits", "probe.int8"
PROBE_FRAMES = 4


@dataclass(frozen=True, eq=False)
class Bundle:
    """`tensors` holds those that the manifest calls for, and `probe.logits`: what the plain
    PyTorch network made of the probe signal. With int8, `probe.int8` is the same in 8 bits."""

    manifest: Manifest
    tensors: Tensors
    report: str | None = None  # one self-contained HTML page

"""A model version in memory."""

from dataclasses import dataclass

from earmark.arrays import Tensors
from earmark.model.manifest import Manifest

PROBE_LOGITS = "probe.logits"
PROBE_FRAMES = 4


@dataclass(frozen=True, eq=False)
class Bundle:
    """`tensors` holds those that the manifest calls for, and `probe.logits`: what the plain
    PyTorch network made of the probe signal."""

    manifest: Manifest
    tensors: Tensors
    report: str | None = None  # one self-contained HTML page

"""A model version in memory."""

from dataclasses import dataclass

from app.arrays import Tensors
from app.manifest import Manifest

PROBE_LOGITS = "probe.logits"


@dataclass(frozen=True, eq=False)
class Bundle:
    """`tensors` holds the network's `layers.*`, and `probe.logits`: what the plain PyTorch
    network made of the probe signal. Other prefixes belong to the features that write them."""

    manifest: Manifest
    tensors: Tensors
    report: str | None = None  # one self-contained HTML page

"""What a version was made from, so that it can be made again and is not tested on it."""

from importlib import metadata

import numpy as np

from earmark.arrays import Floats, Indices
from earmark.comparison import HALF_DIGEST
from earmark.model.bundle import Bundle
from earmark.model.manifest import TRAINED_ON


def remember(digests: Indices, base: Bundle | None) -> Floats:
    """The `TRAINED_ON` tensor: 48 bits of each file's hash, with those that the base learned."""
    halves = np.stack(np.divmod(digests % HALF_DIGEST**2, HALF_DIGEST), axis=1).astype(np.float32)
    learned = base.tensors.get(TRAINED_ON, halves) if base else halves
    return np.unique(np.concatenate([halves, learned]), axis=0)


def versions() -> dict[str, str]:
    """Of the packages that decide the weights. A checkout that is not installed has none."""
    found = (each for name in ("earmark", "torch") for each in metadata.distributions(name=name))
    return {package.name: package.version for package in found}

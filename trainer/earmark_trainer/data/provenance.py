"""What a version was made from, so that it can be made again and is not tested on it."""

from importlib import metadata

import numpy as np
from numpy.typing import NDArray

from earmark.arrays import Floats, Indices
from earmark.model.bundle import Bundle
from earmark.model.manifest import TRAINED_ON
from earmark_trainer.data.clips import Clips

_HALF = 1 << 24  # tensors are float32, which holds whole numbers up to here


def remember(clips: Clips, base: Bundle | None) -> Floats:
    """The `TRAINED_ON` tensor: 48 bits of each file's hash, with those that the base learned."""
    digests = np.union1d(clips.digests % _HALF**2, _remembered(base))
    return np.stack(np.divmod(digests, _HALF), axis=1).astype(np.float32)


def trained_on(bundle: Bundle, clips: Clips) -> NDArray[np.bool_]:
    return np.isin(clips.digests % _HALF**2, _remembered(bundle))


def versions() -> dict[str, str]:
    """Of the packages that decide the weights. A checkout that is not installed has none."""
    found = (each for name in ("earmark", "torch") for each in metadata.distributions(name=name))
    return {package.name: package.version for package in found}


def _remembered(bundle: Bundle | None) -> Indices:
    halves = bundle.tensors.get(TRAINED_ON) if bundle else None
    if halves is None:
        return np.zeros(0, np.int64)
    return np.asarray(halves.astype(np.int64) @ [_HALF, 1])

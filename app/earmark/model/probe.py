"""The fixed signal on which every runner is compared with the plain PyTorch network.

Bundles store the network's answers to it, so it must never change.
"""

import numpy as np

from earmark.arrays import Floats, Indices
from earmark.model.bundle import PROBE_FRAMES
from earmark.model.manifest import Manifest


def probe(manifest: Manifest) -> tuple[Floats, Indices]:
    """Four overlapping frames of a rising, pulsing tone over noise, growing louder: the
    samples, and where each frame starts."""
    hop = manifest.hop_samples()
    index = np.arange(manifest.network.frame_samples + (PROBE_FRAMES - 1) * hop)
    progress = index / len(index)
    noise = index * (index + 7) % 65_521 * index % 65_521 / 65_521 - 0.5
    tone = np.sin(index * (0.02 + 0.6 * progress)) * np.sin(40 * progress) ** 2
    samples = (0.6 * tone + 0.2 * noise) * (0.05 + progress**2)
    return samples.astype(np.float32), np.arange(PROBE_FRAMES) * hop

"""Bundles with weights that behave like trained ones, made without training. Tests use them too."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from earmark.arrays import Floats, Tensors
from earmark.model.bundle import Bundle
from earmark.model.manifest import Manifest
from earmark.model.network import Network
from earmark.networks.architectures import architecture, network
from earmark.runtime.torch.modules import PlainNetwork
from earmark.runtime.torch.reference import seal
from earmark_trainer.fitting.filters import fixed_filters


def noise(samples: int, seed: int = 0) -> Floats:
    """Noise and a tone that swell and fade, so that no two frames are alike."""
    rng = np.random.default_rng(seed)
    index = np.arange(samples)
    level = np.interp(
        index, np.arange(0, samples + 3000, 3000), rng.random(-(-samples // 3000) + 1)
    )
    tone = np.sin(index * rng.uniform(0.05, 1.5))
    return np.asarray(level**3 * (0.1 * rng.standard_normal(samples) + 0.3 * tone), np.float32)


def trained_like(table: Network, seed: int = 0) -> Tensors:
    """Batch norms get real statistics, and scales of both signs."""
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(seed)
        plain = PlainNetwork(table, fixed_filters(table))
        for layer in plain.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.momentum = 1.0
                layer.weight.uniform_(0.5, 1.5).mul_(torch.rand_like(layer.weight).sub(0.2).sign())
                layer.bias.normal_(std=0.3)
            elif isinstance(layer, torch.nn.Linear):
                torch.nn.init.kaiming_normal_(layer.weight)
        plain(torch.tensor(np.stack([noise(table.frame_samples, index) for index in range(4)])))
    return plain.tensors()


def make_bundle(
    name: str = "abdoli-8000",
    labels: Sequence[str] = ("cat", "dog", "rain"),
    seed: int = 0,
    **fields: Any,
) -> Bundle:
    """`fields` are the manifest's, and `frame_seconds` or `window`."""
    options = {key: fields.pop(key) for key in ("frame_seconds", "window") if key in fields}
    table = network(name, len(labels), **options)
    fields.setdefault("overlap", architecture(name).overlap)
    return seal(Manifest(network=table, labels=tuple(labels), **fields), trained_like(table, seed))

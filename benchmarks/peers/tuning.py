"""Exports a network for the peers, and finds each runtime's fastest precision and batch size."""

import functools
import json
import sys
import timeit
import warnings
from pathlib import Path

import numpy as np
import torch

from benchmarks.peers.classifier import RUNTIMES
from earmark.model.bundle import Bundle
from earmark.runtime.torch.modules import LogMel, PlainNetwork

BATCH_FRAMES = [1, 2, 4, 9, 17]


class ConvolvedLogMel(torch.nn.Module):
    """The STFT as a convolution, which halves the whole network's time on OpenVINO."""

    def __init__(self, plain: LogMel) -> None:
        super().__init__()
        self.plain = plain
        basis = torch.fft.rfft(torch.diag(plain.window), plain.layer.fft_samples).T
        basis = basis[plain.mel.any(dim=0)]
        self.mel = plain.mel[:, plain.mel.any(dim=0)].repeat(1, 2)
        self.basis = torch.cat([basis.real, basis.imag])[:, None, None]

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        parts = torch.conv2d(x, self.basis, stride=(1, self.plain.layer.hop_samples))
        bands = torch.conv2d(parts * parts, self.mel[:, :, None, None])
        return torch.log(bands + self.plain.layer.floor).transpose(1, 2)


def prepare(bundle: Bundle, folder: Path) -> None:
    """Fills `folder` for `Classifier`."""
    manifest, size = bundle.manifest, bundle.manifest.network.frame_samples
    folder.mkdir()
    plain = PlainNetwork(manifest.table, bundle.tensors)
    if isinstance(plain.layers[0], LogMel):
        plain.layers[0] = ConvolvedLogMel(plain.layers[0])
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            torch.nn.Sequential(plain, torch.nn.Softmax(1)).eval(),
            (torch.zeros(2, size),),
            folder / "network.onnx",
            input_names=["frames"],
            dynamic_axes={"frames": {0: "batch"}},
            dynamo=False,
        )
    config = {
        "rate": manifest.network.sample_rate,
        "frame": size,
        "hop": manifest.hop_samples(),
        "labels": manifest.labels,
        "padding": "wrap" if manifest.padding == "repeat" else "constant",
        "tuned": {runtime: _fastest(runtime, folder, size) for runtime in RUNTIMES},
    }
    print(config["tuned"], file=sys.stderr)
    (folder / "config.json").write_text(json.dumps(config))


def _fastest(runtime: str, folder: Path, frame_samples: int) -> tuple[str | None, int]:
    networks = {precision: RUNTIMES[runtime](folder, 1, precision) for precision in (None, "f32")}
    audio = np.random.default_rng(0).standard_normal((max(BATCH_FRAMES), frame_samples), np.float32)
    runs = {
        (precision, frames): functools.partial(network, audio[:frames])
        for precision, network in networks.items()
        for frames in BATCH_FRAMES
    }
    return min(runs, key=lambda each: min(timeit.repeat(runs[each], number=1)) / each[1])

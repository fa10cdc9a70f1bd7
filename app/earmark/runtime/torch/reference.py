"""Scoring with the plain PyTorch network, frame by frame: the measure of every faster way."""

from collections.abc import Sequence

import numpy as np
import torch

from earmark.arrays import Tensors
from earmark.model.bundle import PROBE_INT8, PROBE_LOGITS, Bundle
from earmark.model.manifest import Manifest
from earmark.model.network import Network
from earmark.model.probe import probe
from earmark.runtime.onnx.foreign import seal_graph
from earmark.runtime.onnx.int8 import products_are_exact
from earmark.runtime.onnx.runner import CpuRunner
from earmark.runtime.scoring import Runner, Scores, Span
from earmark.runtime.torch.modules import PlainNetwork


class ReferenceRunner(Runner):
    device = "cpu"
    workers = 1

    def __init__(self, network: Network, tensors: Tensors) -> None:
        self.batch_samples = 16 * network.frame_samples
        self._frame_samples = network.frame_samples
        self._layers = PlainNetwork(network, tensors).eval().layers

    @torch.inference_mode()
    def score(self, spans: Sequence[Span]) -> Scores:
        size = self._frame_samples
        frames = np.stack([span.samples[at : at + size] for span in spans for at in span.starts])
        embeddings = self._layers[:-1](torch.from_numpy(frames)[:, None, None, :])
        logits = self._layers[-1](embeddings)
        return Scores(logits.flatten(1).numpy(), embeddings.flatten(1).numpy())


def seal(manifest: Manifest, tensors: Tensors, report: str | None = None) -> Bundle:
    """Make a bundle, recording the plain network's answers for runners to be checked against."""
    if not isinstance(manifest.network, Network):
        return seal_graph(manifest, tensors, report)
    if not products_are_exact():  # nothing that is fitted or measured here holds for 8 bits
        manifest = manifest.model_copy(update={"int8": None})
    spans = [Span(*probe(manifest))]
    recorded = {name: tensor for name, tensor in tensors.items() if name != PROBE_INT8}
    recorded[PROBE_LOGITS] = ReferenceRunner(manifest.table, tensors).score(spans).logits
    bundle = Bundle(manifest, recorded, report)
    if manifest.int8:
        recorded[PROBE_INT8] = CpuRunner(bundle, manifest.int8).score(spans).logits
    return bundle

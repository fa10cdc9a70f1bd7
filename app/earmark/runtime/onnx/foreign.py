"""Trying, sealing and loading the networks that run as one graph: ONNX ones, and ensembles."""

from earmark.arrays import Tensors
from earmark.errors import InvalidBundle
from earmark.model.bundle import PROBE_LOGITS, Bundle
from earmark.model.manifest import Ensemble, Manifest
from earmark.model.network import Network
from earmark.model.onnx_network import GRAPH
from earmark.model.probe import probe
from earmark.runtime.onnx.export import as_graph
from earmark.runtime.onnx.graph_runner import GraphRunner
from earmark.runtime.onnx.trial import try_graph
from earmark.runtime.scoring import Span


def check_cost(manifest: Manifest, tensors: Tensors) -> None:
    """Raises `InvalidBundle` if a frame takes too much. A table's manifest already shows that."""
    if isinstance(manifest.network, Network):
        return
    if isinstance(manifest.network, Ensemble):
        for index, member in enumerate(manifest.network.members):
            check_cost(member, manifest.network.own(index, tensors))
    network, tensors = as_graph(manifest, tensors)
    lengths = sorted({network.shortest_samples, network.frame_samples})
    shapes = try_graph(tensors[GRAPH].tobytes(), lengths, network.sample_rate)
    for output in (network.embeddings, network.scores):
        if output and output.name not in shapes:
            raise InvalidBundle(f"The graph has no float32 output named {output.name[:100]!r}.")


def load_graph(manifest: Manifest, tensors: Tensors, device: str) -> GraphRunner:
    return GraphRunner(*as_graph(manifest, tensors), device)


def seal_graph(manifest: Manifest, tensors: Tensors, report: str | None = None) -> Bundle:
    """Make a bundle, recording the graph's answers on this CPU for others to be checked against."""
    logits = load_graph(manifest, tensors, "cpu").score([Span(*probe(manifest))]).logits
    return Bundle(manifest, {**tensors, PROBE_LOGITS: logits}, report)

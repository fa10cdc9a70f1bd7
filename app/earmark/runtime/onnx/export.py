"""A whole version as one ONNX graph, from samples to calibrated probabilities.

An ensemble also runs this way, so what is exported is what is served.
"""

import math
from collections.abc import Sequence

import numpy as np
import onnx
from pydantic import ValidationError

from earmark.arrays import Floats, Tensors
from earmark.errors import InvalidBundle
from earmark.model.manifest import Ensemble, Manifest
from earmark.model.network import Network
from earmark.model.onnx_network import GRAPH, OnnxNetwork, Output
from earmark.runtime.folding import fold, steps_of
from earmark.runtime.onnx.builder import TOO_LARGE, Graph
from earmark.runtime.onnx.graph import score_frames
from earmark.runtime.onnx.inspection import audio_input, read_graph

AUDIO, PROBABILITIES, EMBEDDINGS = "audio", "probabilities", "embeddings"
LARGEST_EXPONENT = 80.0  # float32 overflows past e^88
ZERO_CROSSINGS, PASSBAND = 64, 0.96  # of the resampling filter, which is then close to soxr's


def whole_graph(manifest: Manifest, tensors: Tensors) -> onnx.ModelProto:
    """A table of layers takes any number of frames at once, and the other kinds take one."""
    graph, network = Graph(loops=False), manifest.network
    batch = "frames" if isinstance(network, Network) else 1
    is_free = isinstance(network, OnnxNetwork) and manifest.padding == "none"
    audio = graph.input(AUDIO, np.float32, [batch, "samples" if is_free else network.frame_samples])
    if isinstance(network, Ensemble):
        probabilities, embeddings = _join(graph, audio, manifest, network, tensors)
    else:
        probabilities, embeddings = _classify(graph, [audio], manifest, tensors)
    return graph.model(
        graph.output(PROBABILITIES, probabilities, [batch, network.classes]),
        graph.output(EMBEDDINGS, embeddings, [batch, network.embedding_width]),
    )


def as_graph(manifest: Manifest, tensors: Tensors) -> tuple[OnnxNetwork, Tensors]:
    """A network of any kind as an ONNX one."""
    if isinstance(network := manifest.network, OnnxNetwork):
        return network, tensors
    graph = np.frombuffer(whole_graph(manifest, tensors).SerializeToString(), np.uint8)
    try:
        converted = OnnxNetwork(
            **network.model_dump(include={"architecture", "sample_rate", "frame_samples"}),
            graph_bytes=len(graph),
            graph_parameters=network.parameters,
            shortest_samples=network.frame_samples,
            embeddings=Output(name=EMBEDDINGS, width=network.embedding_width),
            scores=Output(name=PROBABILITIES, width=network.classes),
            gives_probabilities=True,
        )
    except ValidationError as error:
        raise InvalidBundle(TOO_LARGE) from error
    return converted, {GRAPH: graph}


def _classify(
    graph: Graph, frames: Sequence[str], manifest: Manifest, tensors: Tensors
) -> tuple[str, str]:
    """The probabilities and the embeddings of `frames`, a row for each."""
    network = manifest.network
    if isinstance(network, OnnxNetwork):
        scores, embeddings = _score_with_graph(graph, frames, network, tensors)
    else:
        assert isinstance(network, Network)
        audio = graph("Unsqueeze", graph("Concat", *frames, axis=0), [1, 2])
        steps = fold(steps_of(network.layers, tensors))
        scores, embeddings = score_frames(graph, audio, steps, network.input)
    if network.gives_probabilities:
        return scores, embeddings
    scaled = graph("Div", scores, float(manifest.temperature))
    probabilities = graph(manifest.activation.capitalize(), scaled)
    if manifest.unknown and (logit_weights := manifest.unknown.logit_weights):
        odds = _unknown_odds(graph, scores, embeddings, logit_weights, tensors)
        probabilities = graph("Div", probabilities, graph("Add", odds, 1.0))
    return probabilities, embeddings


def _score_with_graph(
    graph: Graph, frames: Sequence[str], network: OnnxNetwork, tensors: Tensors
) -> tuple[str, str]:
    model = read_graph(tensors[GRAPH].tobytes())
    audio = audio_input(model)
    call, batch = graph.include(model), audio.batch or 1
    shape = audio.shape(batch, -1)
    results = [
        call({audio.name: graph("Reshape", graph("Tile", frame, [batch, 1]), shape)})
        for frame in frames
    ]

    def rows(output: Output) -> str:
        each = (graph("Reshape", values[output.name], [1, -1, output.width]) for values in results)
        return graph("ReduceMean", graph("Concat", *each, axis=0), [1], keepdims=0)

    embeddings = rows(network.embeddings)
    if network.scores:
        return rows(network.scores), embeddings
    head = (tensors[name] for name in network.head_tensors)
    return graph("Gemm", embeddings, *head, transB=1), embeddings


def _unknown_odds(
    graph: Graph, logits: str, embeddings: str, logit_weights: Sequence[float], tensors: Tensors
) -> str:
    """The formula of `earmark.inference.probabilities`."""
    axes, centred = tensors["unknown.axes"], graph("Sub", embeddings, tensors["unknown.centre"])
    points = graph("Sub", centred, graph("MatMul", graph("MatMul", centred, axes.T), axes))
    points = graph("Div", points, graph("Add", graph("ReduceL2", points, [1]), 1e-12))
    top = graph("ArgMax", logits, axis=1, keepdims=0)
    weights, biases = (
        graph("Gather", tensors[f"unknown.{name}"], top) for name in ("weights", "biases")
    )
    likeness = graph("Flatten", graph("MatMul", weights, graph("Unsqueeze", points, [2])))
    strength = graph("Mul", graph("ReduceMax", logits, [1]), np.array(logit_weights, np.float32))
    novelty = graph("Sub", biases, graph("Add", likeness, strength))
    return graph("ReduceSum", graph("Exp", graph("Min", novelty, LARGEST_EXPONENT)), [1])


def _join(
    graph: Graph, audio: str, manifest: Manifest, ensemble: Ensemble, tensors: Tensors
) -> tuple[str, str]:
    """Each member hears the ensemble's frame at its own rate, cut into frames of its own."""
    answers, vectors = [], []
    for index, member in enumerate(ensemble.members):
        size, starts = member.network.frame_samples, ensemble.starts(member)
        signal = _resample(graph, audio, ensemble.sample_rate, member.network.sample_rate)
        frames = [graph("Slice", signal, [at], [at + size], [1]) for at in starts]
        probabilities, embeddings = _classify(graph, frames, member, ensemble.own(index, tensors))
        peaks = graph("ReduceMax", graph("Abs", graph("Concat", *frames, axis=0)), [1])
        weights = graph("Where", graph("Less", peaks, member.silent_peak), 1e-9, 1.0)
        shares = graph("Transpose", graph("Div", weights, graph("ReduceSum", weights)))
        if member.aggregate == "max":
            answer = graph("ReduceMax", graph("Mul", probabilities, weights), [0])
        else:
            answer = graph("MatMul", shares, probabilities)
        order = {label: position for position, label in enumerate(member.labels)}
        answers.append(graph("Gather", answer, [order[each] for each in manifest.labels], axis=1))
        vectors.append(graph("LpNormalization", graph("MatMul", shares, embeddings)))
    return graph("Mean", *answers), graph("Concat", *vectors, axis=1)


def _resample(graph: Graph, audio: str, rate: int, lower_rate: int) -> str:
    """A polyphase filter. A little silence follows the end, so that rounding loses no sample."""
    if rate == lower_rate:
        return audio
    down, up = (each // math.gcd(rate, lower_rate) for each in (rate, lower_rate))
    cutoff = PASSBAND * up / down
    reach = math.ceil(ZERO_CROSSINGS / cutoff)
    times = np.arange(-reach, reach + down) - np.arange(up)[:, None] * down / up
    window = np.cos(np.pi / 2 * np.clip(times / reach, -1, 1)) ** 4
    filters: Floats = cutoff * np.sinc(cutoff * times) * window
    pads = [reach, reach + 2 * down]
    phases = graph(
        "Conv", graph("Unsqueeze", audio, [1]), filters[:, None], strides=[down], pads=pads
    )
    return graph("Flatten", graph("Transpose", phases, perm=[0, 2, 1]))

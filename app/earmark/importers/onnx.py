"""Turning an ONNX graph from samples to scores into a bundle."""

import hashlib
import math
from pathlib import Path
from typing import Any, Literal

import numpy as np
import onnx

from earmark.arrays import Floats
from earmark.errors import InvalidBundle, InvalidInput, LimitExceeded
from earmark.formats.onnx_file import read_metadata
from earmark.importers import audioset
from earmark.importers.flags import DEFAULT_FRAME_SECONDS, Flags, explained, usual_overlap
from earmark.model.bundle import Bundle
from earmark.model.manifest import Manifest
from earmark.model.network import BaseNetwork
from earmark.model.onnx_network import GRAPH, MAX_GRAPH_BYTES, OnnxNetwork, Output
from earmark.model.probe import probe
from earmark.runtime.onnx.foreign import seal_graph
from earmark.runtime.onnx.graph_runner import GraphRunner
from earmark.runtime.onnx.inspection import audio_input, count_parameters, read_graph
from earmark.runtime.onnx.trial import Shapes, try_graph
from earmark.runtime.scoring import Span

ROUNDING = 1e-3  # of probabilities, and of their sum
MANY_CLASSES = 10  # so many logits do not all lie between 0 and 1 by chance
KEEPING_VALUES = ("Cast", "Flatten", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze")


def import_onnx(path: Path, flags: Flags) -> Bundle:
    """An Earmark export needs no flags. They override its labels and its framing."""
    if path.stat().st_size > MAX_GRAPH_BYTES:
        raise LimitExceeded(f"{path} is larger than the limit of {MAX_GRAPH_BYTES >> 20} MiB.")
    model = read_graph(data := path.read_bytes())
    audio, stated = audio_input(model), read_metadata(model)
    labels = flags.read_labels() or (stated and stated.labels)
    rate = flags.sample_rate or (stated and stated.sample_rate)
    activation = flags.activation or (stated and "none")
    if not (rate and labels and activation):
        needed = {
            "--sample-rate N": rate,
            "--labels FILE (a label on each line)": labels,
            "--activation softmax, sigmoid, or none if it gives probabilities": activation,
        }
        missing = "; ".join(flag for flag, given in needed.items() if not given)
        raise InvalidInput(f"{path.name} does not say all that Earmark needs. Add {missing}.")

    frame = flags.frame_samples(rate, audio.samples)
    frame = frame or (stated.frame_samples if stated else DEFAULT_FRAME_SECONDS * rate)
    with explained(path.name):
        framing = BaseNetwork(architecture="onnx", sample_rate=rate, frame_samples=frame)
        scores, embeddings = _choose_outputs(
            try_graph(data, [frame], rate), audio.batch, len(labels)
        )
        network = OnnxNetwork(
            **dict(framing),
            graph_bytes=len(data),
            graph_parameters=count_parameters(model),
            shortest_samples=audio.samples
            or min(frame, stated.shortest_samples if stated else frame),
            embeddings=embeddings,
            scores=scores,
        )
        tensors = {GRAPH: np.frombuffer(data, np.uint8)}
        fields: dict[str, Any] = {
            "labels": labels,
            "overlap": usual_overlap(network),
            "provenance": {"source": path.name, "sha256": hashlib.sha256(data).hexdigest()},
        }
        signal = Span(*probe(Manifest(network=network, **fields)))
        fields["activation"] = _activation(
            activation,
            GraphRunner(network, tensors, "cpu").score([signal]).logits,
            is_activated=bool(stated) or _last_operator(model, scores) in ("Softmax", "Sigmoid"),
        )
        if stated:
            fields |= stated.settings()
        if ontology := audioset.ontology_for(labels, flags.ontology, audioset.beside(path)):
            fields["ontology"] = ontology
            fields["provenance"]["ontology"] = audioset.CREDIT
        network = network.model_copy(update={"gives_probabilities": activation == "none"})
        return seal_graph(Manifest(network=network, **fields), tensors)


def _choose_outputs(shapes: Shapes, batch: int | None, classes: int) -> tuple[Output, Output]:
    """The scores, and the embeddings. Without any, the scores stand in for them."""
    widths = {
        name: next((size for size in reversed(shape[len(shape) > 1 :]) if size != 1), 1)
        for name, shape in shapes.items()
    }
    # One row for a frame is better than a row for each of its steps.
    names = sorted(shapes, key=lambda name: math.prod(shapes[name]) > (batch or 1) * widths[name])
    fitting = [name for name in names if widths[name] == classes]
    if not fitting:
        given = ", ".join(f"{name[:50]!r} {shapes[name]}" for name in names[:5]) or "no floats"
        raise InvalidBundle(
            f"There are {classes} labels, but the graph gives {given}. Earmark needs an output "
            "with one score for each label, in the order of the labels."
        )
    scores = min(fitting, key=lambda name: "embed" in name.lower())
    others = [name for name in names if name != scores] or [scores]
    embeddings = min(others, key=lambda name: ("embed" not in name.lower(), name in fitting))
    return Output(name=scores, width=classes), Output(name=embeddings, width=widths[embeddings])


def _last_operator(model: onnx.ModelProto, output: Output) -> str | None:
    """The one that computes an output's values."""
    name = output.name
    for node in reversed(model.graph.node):
        if name in node.output:
            if node.op_type not in KEEPING_VALUES:
                return str(node.op_type)
            name = node.input[0]
    return None


def _activation(given: str, scores: Floats, *, is_activated: bool) -> Literal["softmax", "sigmoid"]:
    """Whether the classes exclude each other. A wrong flag would give wrong numbers quietly."""
    are_shares = scores.min() >= -ROUNDING and scores.max() <= 1 + ROUNDING
    sum_to_one = scores.shape[1] > 1 and np.abs(scores.sum(axis=1) - 1).max() < ROUNDING
    if given == "none" and not are_shares:
        raise InvalidInput(
            f"The graph's scores run from {scores.min():.3g} to {scores.max():.3g}, so they are "
            "not probabilities. Use --activation softmax, or sigmoid if classes can overlap."
        )
    is_no_chance = is_activated or sum_to_one or scores.shape[1] >= MANY_CLASSES
    if given != "none" and are_shares and is_no_chance:
        raise InvalidInput("The graph's scores are probabilities already. Use --activation none.")
    return "softmax" if given == "softmax" or (given == "none" and sum_to_one) else "sigmoid"

"""From a network's outputs to probabilities, each of which allows that the sound is unknown.

A frame's *direction* is where its embedding points, seen from the centre of the training data.
A *novelty score* is the log-odds that the frame is none of the classes:

    bias - logit_weight * logit - weights . direction

with the bias, the logit and the weights of its most probable class. A model's scores add their
odds, and every class's probability is multiplied by the chance that is left.
"""

import numpy as np

from earmark.arrays import Floats
from earmark.model.bundle import Bundle
from earmark.model.manifest import Manifest
from earmark.runtime.scoring import Scores

LARGEST_EXPONENT = 80  # float32 overflows past e^88


def probabilities(scores: Scores, bundle: Bundle) -> tuple[Floats, Floats]:
    """For each frame, a row with each class's probability, and the probability of none."""
    manifest = bundle.manifest
    classes = activate(scores.logits, manifest)
    if manifest.unknown and manifest.unknown.logit_weights:
        novelty = _novelty(scores, manifest.unknown.logit_weights, bundle)
        classes /= 1 + np.exp(np.minimum(novelty, LARGEST_EXPONENT)).sum(axis=1, keepdims=True)
    known = classes.sum(axis=1) if manifest.activation == "softmax" else classes.max(axis=1)
    return classes, np.maximum(1 - known, 0)


def activate(logits: Floats, manifest: Manifest) -> Floats:
    """Each class's probability, given that the sound is known."""
    if manifest.network.gives_probabilities:
        return np.exp(logits)
    scaled = logits / np.float32(manifest.temperature)
    if manifest.activation == "sigmoid":
        powers = np.exp(np.minimum(scaled, LARGEST_EXPONENT))
        totals = 1 + powers
    else:
        powers = np.exp(scaled - scaled.max(axis=1, keepdims=True))
        totals = powers.sum(axis=1, keepdims=True)
    return np.asarray(powers / totals, np.float32)


def unit(rows: Floats) -> Floats:
    scaled: Floats = rows / (np.sqrt(np.vecdot(rows, rows))[:, None] + np.float32(1e-12))
    return scaled


def directions(embeddings: Floats, centre: Floats, axes: Floats) -> Floats:
    """Shortened along `axes`, the ways in which frames of one class differ most.

    A matrix product would start threads, and round differently in each batch.
    """
    centred = embeddings - centre
    return unit(centred - np.einsum("fa,aw->fw", np.vecdot(centred[:, None], axes), axes))


def _novelty(scores: Scores, logit_weights: tuple[float, ...], bundle: Bundle) -> Floats:
    tensors, top = bundle.tensors, scores.logits.argmax(axis=1)
    points = directions(scores.embeddings, tensors["unknown.centre"], tensors["unknown.axes"])
    evidence = np.vecdot(points[:, None], tensors["unknown.weights"][top])
    evidence += scores.logits.max(axis=1, keepdims=True) * np.array(logit_weights, np.float32)
    novelty: Floats = tensors["unknown.biases"][top] - evidence
    return novelty

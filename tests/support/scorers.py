"""A model whose answers can be read off its audio, and ways to drive the pipeline with it."""

import numpy as np
import orjson

from earmark.audio.info import AudioInfo
from earmark.formats.exports import Writer
from earmark.inference.options import Options
from earmark.inference.pipeline import Pipeline
from earmark.inference.results import ModelId
from earmark.model.bundle import Bundle
from earmark.model.layers import Dense, GlobalPool
from earmark.model.manifest import Manifest
from earmark.model.network import Network
from earmark.runtime.scoring import Runner, Scores

RATE = 1000  # and a frame is one second


def toy(labels=("cat", "dog", "rain"), **fields):
    layers = (GlobalPool(), Dense(width=len(labels)))
    table = Network(architecture="toy", sample_rate=RATE, frame_samples=RATE, layers=layers)
    return Bundle(Manifest(network=table, labels=labels, **{"overlap": 0, **fields}), {})


class Echo(Runner):
    """A frame's logits are its first samples."""

    device, workers = "cpu", 1

    def __init__(self, bundle):
        self.classes = len(bundle.manifest.labels)
        self.submissions = []

    def score(self, spans):
        self.submissions.append(spans)
        rows = np.stack([s.samples[at : at + self.classes] for s in spans for at in s.starts])
        return Scores(rows, rows[:, :1])


def saying(rows, activation="softmax"):
    """Audio of which `Echo` makes these probabilities, a second each. None is silence."""
    samples = np.zeros((len(rows), RATE), np.float32)
    for frame, row in zip(samples, rows, strict=True):
        if row is not None:
            row = np.array(row, np.float64)
            frame[7::8] = 5  # a steady buzz, so that events fill their frames
            frame[: len(row)] = np.log(row if activation == "softmax" else row / (1 - row))
    return samples.ravel()


def results(bundle, scorer, blocks, options, rate=RATE, **keywords):
    pipeline = Pipeline(bundle, scorer, options, **keywords)
    for block in blocks:
        yield pipeline.push(block, rate)
    yield pipeline.finish()
    yield pipeline.summary(ModelId("toy", 1), AudioInfo(pipeline.duration, rate, 1))


def written(format, bundle, options, items):
    with Writer(format, options) as writer:
        return (b"".join(map(writer.write, items)) + b"".join(writer.rest())).decode()


def export(format, bundle, samples, **fields):
    options = Options(**fields)
    return written(format, bundle, options, results(bundle, Echo(bundle), [samples], options))


def respond(bundle, samples, **fields):
    return orjson.loads(export("json", bundle, samples, **fields))

"""Bursts of noise, and a model that hears any that is loud."""

import io

import av
import numpy as np

from earmark.model.layers import Conv, Dense, GlobalPool, ReLU
from earmark.model.manifest import Manifest
from earmark.model.network import Network

RATE = 8000  # and a frame is one second
LABEL = "bang/crash #1"


def loudness_bundle(label=LABEL):
    from earmark.runtime.torch.reference import seal

    layers = Conv(channels=1, kernel=(1, 1), bias=False), ReLU(), GlobalPool(), Dense(width=1)
    network = Network(architecture="loud", sample_rate=RATE, frame_samples=RATE, layers=layers)
    tensors = {
        "layers.0.weight": np.ones((1, 1, 1, 1), np.float32),
        "layers.3.weight": np.full((1, 1), 600, np.float32),
        "layers.3.bias": np.full(1, -6, np.float32),
    }
    return seal(Manifest(network=network, labels=(label,), activation="sigmoid"), tensors)


def bursts(seconds, *spans, rate=RATE):
    levels = np.full(round(seconds * rate), 0.002)
    for start, end in spans:
        levels[round(start * rate) : round(end * rate)] = 0.2
    return np.float32(levels * np.random.default_rng(0).normal(size=len(levels)))


def pcm(samples):
    return np.int16(samples.clip(-1, 1) * 32767).tobytes()


class _Pipe(io.BytesIO):
    def seekable(self):
        return False


def encoded(samples, rate, format, codec):
    """The bytes that an encoder has sent down a pipe so far. It has not been flushed."""
    options = {"flush_packets": "1", "page_duration": "100000", "cluster_time_limit": "100"}
    with av.open(pipe := _Pipe(), "w", format, container_options=options) as output:
        stream = output.add_stream(codec, rate, layout="mono")
        for start in range(0, len(samples), 400):
            frame = av.AudioFrame.from_ndarray(samples[None, start : start + 400], "fltp", "mono")
            frame.sample_rate, frame.pts = rate, start
            output.mux(stream.encode(frame))
        return pipe.getvalue()

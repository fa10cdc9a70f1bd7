"""The runner of a network that is an ONNX graph."""

import itertools
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import onnxruntime

from earmark.arrays import Floats, Tensors
from earmark.cores import usable_cores
from earmark.errors import InvalidBundle
from earmark.model.onnx_network import GRAPH, OnnxNetwork, Output
from earmark.runtime.onnx.inspection import audio_input, read_graph
from earmark.runtime.onnx.sessions import CUDA, open_session
from earmark.runtime.onnx.trial import MAX_SECONDS
from earmark.runtime.scoring import GPU_WORKERS, Runner, Scores, Span

GPU_FRAMES = 16  # in one call. On a CPU a batch is no quicker, and takes more memory
LEAST_PROBABILITY = 1e-30


class GraphRunner(Runner):
    def __init__(self, network: OnnxNetwork, tensors: Tensors, device: str) -> None:
        graph = tensors[GRAPH].tobytes()
        self._network, self._input = network, audio_input(read_graph(graph))
        self._outputs = [each for each in (network.embeddings, network.scores) if each]
        self._head = [tensors[name] for name in network.head_tensors]
        self._session = open_session(graph, device)
        on_gpu = CUDA in self._session.get_providers()
        self.device, self.workers = (device, GPU_WORKERS) if on_gpu else ("cpu", usable_cores())
        self._batch = self._input.batch or (GPU_FRAMES if on_gpu else 1)
        self.batch_samples = self._batch * network.frame_samples

    def score(self, spans: Sequence[Span]) -> Scores:
        size, parts = self._network.frame_samples, []
        frames = (span.samples[at : at + size] for span in spans for at in span.starts)
        for _, alike in itertools.groupby(frames, len):
            while batch := list(itertools.islice(alike, self._batch)):
                parts.append(self._score(np.stack(batch)))
        return Scores.join(parts)

    def _score(self, frames: Floats) -> Scores:
        network, (count, length) = self._network, frames.shape
        audio = np.zeros(
            (self._input.batch or count, max(length, network.shortest_samples)), np.float32
        )
        audio[:, :length] = frames[np.arange(len(audio)) % count]  # a fixed batch is filled up
        inputs = {self._input.name: audio.reshape(self._input.shape(*audio.shape))}
        with _time_limit(length < network.frame_samples) as options:
            values = self._session.run([each.name for each in self._outputs], inputs, options)
        embeddings, *scores = (
            _rows(value, output, len(audio))[:count]
            for value, output in zip(values, self._outputs, strict=True)
        )
        if self._head:
            weight, bias = self._head
            return Scores(np.vecdot(embeddings[:, None], weight) + bias, embeddings)
        if network.gives_probabilities:
            return Scores(np.log(scores[0].clip(LEAST_PROBABILITY, 1)), embeddings)
        return Scores(scores[0] if scores else embeddings[:, :0], embeddings)


def _rows(value: Floats, output: Output, frames: int) -> Floats:
    if value.dtype != np.float32 or not value.size or value.size % (frames * output.width):
        raise InvalidBundle(
            f"The graph's {output.name[:100]!r} does not hold {output.width} floats for each frame."
        )
    if not np.isfinite(value).all():
        raise InvalidBundle(f"The graph gave NaN or infinity in {output.name[:100]!r}.")
    rows: Floats = value.reshape(frames, -1, output.width).mean(axis=1)
    return rows


@contextmanager
def _time_limit(needed: bool) -> Iterator[onnxruntime.RunOptions | None]:
    """The trial timed whole frames, but could not time every shorter length."""
    if not needed:
        yield None
        return
    options = onnxruntime.RunOptions()
    timer = threading.Timer(4 * MAX_SECONDS, setattr, [options, "terminate", True])
    timer.daemon = True
    timer.start()
    try:
        yield options
    finally:
        timer.cancel()

"""The CPU runner of a table of layers, on ONNX Runtime."""

import functools
from collections.abc import Callable, Sequence

import numpy as np
import onnxruntime

from earmark.arrays import Floats
from earmark.cores import usable_cores
from earmark.model.bundle import Bundle
from earmark.model.int8 import Int8
from earmark.model.layers import Shape
from earmark.runtime.folding import Step, fold, steps_of
from earmark.runtime.onnx import graph
from earmark.runtime.onnx.int8 import with_ranges
from earmark.runtime.onnx.sessions import open_session
from earmark.runtime.onnx.zero_tail import ZeroTail
from earmark.runtime.scoring import Runner, Scores, Span
from earmark.runtime.trunk import Trunk, common_hop, deepest_trunk, pack

Sessions = Callable[[Trunk], onnxruntime.InferenceSession]


class CpuRunner(Runner):
    """Each call takes one core, without the GIL. That beats splitting a call among cores."""

    device = "cpu"

    def __init__(self, bundle: Bundle, int8: Int8 | None = None) -> None:
        network, tensors = bundle.manifest.table, bundle.tensors
        if int8:
            self.precision, tensors = "int8", with_ranges(network, tensors, int8)
        steps = fold(steps_of(network.layers, tensors))
        layers = [step.layer for step in steps]
        self._frame_samples = network.frame_samples
        self._hop_samples = bundle.manifest.hop_samples()
        # None of these refers back to the runner, so it is freed as soon as it is dropped.
        self._trunk = functools.cache(functools.partial(deepest_trunk, layers, network.input))
        self._session: Sessions = functools.cache(functools.partial(_open, steps, network.input))
        self._score_frames = functools.partial(_score_frames, self._session, network.input)
        self._zero_tail = None
        if ZeroTail.suits(layers):
            self._zero_tail = ZeroTail(layers, network.frame_samples, self._score_frames)
        self.workers = usable_cores()
        self.batch_samples = max(8 * network.sample_rate, network.frame_samples)

    def score(self, spans: Sequence[Span]) -> Scores:
        size = self._frame_samples
        frames = (span.samples[at : at + size] for span in spans for at in span.starts)
        if self._zero_tail and len(spans) == len(spans[0].starts) == 1:
            return self._zero_tail.score(next(frames))
        trunk = self._trunk(common_hop(spans, self._hop_samples))
        if not trunk.depth:
            return self._score_frames(np.stack(list(frames)))
        signal, first_steps = pack(spans, size, trunk.stride_samples)
        inputs = {"audio": signal[None, None, None], "first_steps": first_steps}
        return Scores(*self._session(trunk).run(None, inputs))


def _score_frames(sessions: Sessions, frame: Shape, audio: Floats) -> Scores:
    inputs = {"audio": audio.reshape(-1, 1, 1, audio.shape[-1])}
    return Scores(*sessions(Trunk(0, 1, frame)).run(None, inputs))


def _open(steps: Sequence[Step], frame: Shape, trunk: Trunk) -> onnxruntime.InferenceSession:
    return open_session(graph.build(steps, frame, trunk))

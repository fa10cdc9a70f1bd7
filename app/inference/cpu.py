"""The CPU runner, on ONNX Runtime."""

from collections.abc import Sequence

import numpy as np
import onnxruntime

from app.bundle import Bundle
from app.cores import usable_cores
from app.inference import onnx_graph
from app.inference.folding import fold, steps_of
from app.inference.scoring import Runner, Scores, Span
from app.inference.trunk import Packing, Trunk, common_hop, deepest_trunk


class CpuRunner(Runner):
    """Each call takes one core, without the GIL. That beats splitting a call among cores."""

    device = "cpu"

    def __init__(self, bundle: Bundle) -> None:
        self._network = network = bundle.manifest.network
        self._hop_samples = bundle.manifest.hop_samples()
        self._steps = fold(steps_of(network.layers, bundle.tensors))
        self._layers = [step.layer for step in self._steps]
        self._sessions: dict[int, tuple[Trunk, onnxruntime.InferenceSession]] = {}
        self.lanes = usable_cores()
        self.batch_samples = max(8 * network.sample_rate, network.frame_samples)

    def score(self, spans: Sequence[Span]) -> Scores:
        size = self._network.frame_samples
        trunk, session = self._session(common_hop(spans, self._hop_samples))
        if trunk.depth:
            packing = Packing(spans, size, trunk.stride_samples)
            signal = packing.write(np.empty(packing.samples, np.float32))
            inputs = {"audio": signal[None, None, None], "first_steps": packing.first_steps}
        else:
            frames = np.stack(
                [span.samples[at : at + size] for span in spans for at in span.starts]
            )
            inputs = {"audio": frames[:, None, None]}
        return Scores(*session.run(None, inputs))

    def _session(self, hop_samples: int) -> tuple[Trunk, onnxruntime.InferenceSession]:
        if hop_samples not in self._sessions:
            trunk = deepest_trunk(self._layers, self._network.input, hop_samples)
            session = dict(self._sessions.values()).get(trunk) or self._open(trunk)
            self._sessions[hop_samples] = trunk, session
        return self._sessions[hop_samples]

    def _open(self, trunk: Trunk) -> onnxruntime.InferenceSession:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.enable_mem_pattern = False  # it keeps a plan for every length it has seen
        options.log_severity_level = 3
        graph = onnx_graph.build(self._steps, self._network.input, trunk)
        return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])

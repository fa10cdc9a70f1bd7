"""The part of the CUDA runner that is the same on any device."""

import functools
from collections.abc import Sequence

import torch

from earmark.arrays import Floats, Indices
from earmark.errors import Unavailable
from earmark.model.bundle import Bundle
from earmark.runtime.folding import fold, steps_of
from earmark.runtime.scoring import Runner, Scores, Span
from earmark.runtime.splitting import halve, score_in_parts
from earmark.runtime.torch.graph import SharedNetwork
from earmark.runtime.trunk import Trunk, common_hop, deepest_trunk, pack


class TorchRunner(Runner):
    workers = 1

    def __init__(self, bundle: Bundle, device: str, batch_samples: int = 2**18) -> None:
        self.device, self.batch_samples = device, batch_samples
        self._network = network = bundle.manifest.table
        self._hop_samples = bundle.manifest.hop_samples()
        # A full batch at the usual overlap. This bounds the memory of one call at any other.
        self._max_frames = max(1, batch_samples // self._hop_samples)
        self._steps = fold(steps_of(network.layers, bundle.tensors))
        layers = [step.layer for step in self._steps]
        self._trunk = functools.cache(functools.partial(deepest_trunk, layers, network.input))
        self._modules: dict[Trunk, SharedNetwork] = {}

    def score(self, spans: Sequence[Span]) -> Scores:
        return score_in_parts(self._score_or_halve, spans, self._max_frames)

    def _score_or_halve(self, spans: Sequence[Span]) -> Scores:
        trunk = self._trunk(common_hop(spans, self._hop_samples))
        signal, first_steps = pack(spans, self._network.frame_samples, trunk.stride_samples)
        try:
            return self._run(signal, first_steps, trunk)
        except torch.OutOfMemoryError:
            if len(first_steps) == 1:
                raise Unavailable("The GPU has no memory left for even one frame.") from None
        # Outside the handler, whose traceback would hold on to the failed batch's memory.
        return Scores.join([self._score_or_halve(half) for half in halve(spans)])

    @torch.inference_mode()
    def _run(self, signal: Floats, first_steps: Indices, trunk: Trunk) -> Scores:
        if trunk not in self._modules:
            module = SharedNetwork(self._network, self._steps, trunk)
            self._modules[trunk] = module.to(self.device).eval()
        inputs = (torch.as_tensor(x, device=self.device) for x in (signal, first_steps))
        return Scores(*(output.cpu().numpy() for output in self._modules[trunk](*inputs)))

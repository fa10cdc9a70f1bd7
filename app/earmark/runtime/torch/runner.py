"""The part of the CUDA runner that is the same on any device."""

import functools
from collections.abc import Sequence

import numpy as np
import torch

from earmark.errors import Unavailable
from earmark.model.bundle import Bundle
from earmark.runtime.folding import fold, steps_of
from earmark.runtime.scoring import Runner, Scores, Span
from earmark.runtime.torch.graph import SharedNetwork
from earmark.runtime.trunk import Packing, Trunk, common_hop, deepest_trunk


class TorchRunner(Runner):
    workers = 1

    def __init__(self, bundle: Bundle, device: str, *, half: bool = False) -> None:
        self.device = device
        self.half = half
        self._network = network = bundle.manifest.network
        self._hop_samples = bundle.manifest.hop_samples()
        self._steps = fold(steps_of(network.layers, bundle.tensors))
        layers = [step.layer for step in self._steps]
        self._trunk = functools.cache(functools.partial(deepest_trunk, layers, network.input))
        self._modules: dict[tuple[Trunk, bool], SharedNetwork] = {}
        self.batch_samples = 16 * network.frame_samples

    def score(self, spans: Sequence[Span]) -> Scores:
        trunk = self._trunk(common_hop(spans, self._hop_samples))
        packing = Packing(spans, self._network.frame_samples, trunk.stride_samples)
        try:
            scores = self._run(packing, trunk, self.half)
            if self.half and not np.isfinite(scores.logits).all():  # past half precision's range
                scores = self._run(packing, trunk, False)
            return scores
        except torch.OutOfMemoryError:
            if len(packing.first_steps) == 1:
                raise Unavailable("The GPU has no memory left for even one frame.") from None
        # Outside the handler, whose traceback would hold on to the failed batch's memory.
        return Scores.join([self.score(half) for half in halve(spans)])

    @torch.inference_mode()
    def _run(self, packing: Packing, trunk: Trunk, half: bool) -> Scores:
        signal = packing.write(np.empty(packing.samples, np.float32))
        inputs = (torch.as_tensor(x, device=self.device) for x in (signal, packing.first_steps))
        return Scores(*(output.cpu().numpy() for output in self._module(trunk, half)(*inputs)))

    def _module(self, trunk: Trunk, half: bool) -> SharedNetwork:
        if (trunk, half) not in self._modules:
            module = SharedNetwork(self._network, self._steps, trunk, half)
            self._modules[trunk, half] = module.to(self.device).eval()
        return self._modules[trunk, half]


def halve(spans: Sequence[Span]) -> tuple[Sequence[Span], Sequence[Span]]:
    if len(spans) > 1:
        return spans[: len(spans) // 2], spans[len(spans) // 2 :]
    samples, starts = spans[0]
    first, second = np.array_split(starts, 2)
    return [Span(samples, first)], [Span(samples, second)]

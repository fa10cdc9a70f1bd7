"""One network on one device, learning a batch at a time."""

import ctypes
import platform
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from earmark.arrays import Floats, Tensors
from earmark.model.layers import Conv, LogMel
from earmark.model.network import Network
from earmark.runtime.torch.modules import PlainNetwork
from earmark_trainer.data.clips import Clips
from earmark_trainer.fitting import distributed
from earmark_trainer.fitting.augment import Augmenter
from earmark_trainer.fitting.crops import Batch
from earmark_trainer.fitting.filters import fixed_filters
from earmark_trainer.fitting.gammatone import with_frozen_bank
from earmark_trainer.fitting.losses import cross_entropies, with_none
from earmark_trainer.fitting.optimisers import optimisers
from earmark_trainer.fitting.recipe import Recipe

EAGER_STEPS = 3  # before a graph is captured: they allocate the optimisers' state and pick kernels
QUEUED_STEPS = 16  # how far the CPU may run ahead of the GPU, each step holding a pinned batch


class Learner:
    def __init__(
        self,
        network: Network,
        recipe: Recipe,
        device: torch.device,
        clips: Clips,
        background: Callable[[int], Floats],
        initial: Tensors | None = None,
    ) -> None:
        self._recipe, self._device, self._multi_label = recipe, device, clips.multi_label
        # The papers' recipes have no "none", unless the dataset has background.
        self._has_none = (
            bool(recipe.augment and recipe.augment.others) or not clips.targets.any(1).all()
        )
        self.model = PlainNetwork(network, initial or fixed_filters(network))
        if initial is None and recipe.initialisation == "glorot":
            self.model.apply(_glorot)
        self.model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._edge_filters = _edge_filters(self.model) if recipe.ignore_level else None
        if initial is None:
            self._centre_filters()
        elif self._edge_filters is not None and self._edge_filters.mean((2, 3)).abs().max() > 1e-5:
            self._edge_filters = None  # these weights have learned to use the level
        self._layers = with_frozen_bank(self.model)
        self._augment = None
        if recipe.augment:
            self._augment = Augmenter(
                network, self._layers[0], recipe.augment, clips.multi_label, background, device
            )
        self.crop_samples = self._augment.samples if self._augment else network.frame_samples
        self._body: nn.Module = self._layers[self._augment.layers if self._augment else 0 :]
        if distributed.ranks() > 1:
            # PyTorch 2.13 asks for another argument, which 2.11 does not have.
            with warnings.catch_warnings(action="ignore", category=FutureWarning):
                self._body = DistributedDataParallel(self._body, broadcast_buffers=False)
        self._rate = torch.tensor(recipe.learning_rate, device=device)
        self._optimisers = optimisers(self.model, recipe, self._rate)
        self._loss_sum = torch.zeros((), device=device)
        self._steps = 0
        self._graph: tuple[torch.cuda.CUDAGraph, Batch] | None = None
        _keep_freed_memory()

    def learn(self, batches: Iterable[tuple[Batch, float]]) -> float:
        """Take a step on each batch at its rate, and give the mean loss."""
        self._layers.train()
        self._loss_sum.zero_()
        first = self._steps
        for batch, rate in batches:
            self._rate.fill_(rate)
            if self._device.type == "cuda" and distributed.ranks() == 1:
                self._replay(batch)
            else:
                self._step(self._moved(batch))
            self._steps += 1
            if self._device.type == "cuda" and self._steps % QUEUED_STEPS == 0:
                torch.cuda.current_stream().synchronize()
        return self._loss_sum.item() / (self._steps - first)

    @torch.no_grad()
    def settle(self, batches: Iterable[Batch]) -> None:
        """Measure batch norm's statistics anew. After a short run, its averages still lag."""
        norms = [layer for layer in self.model.modules() if isinstance(layer, nn.BatchNorm2d)]
        for seen, batch in enumerate(batches if norms else [], start=1):
            for norm in norms:
                norm.momentum = 1 / seen
            self._forward(self._moved(batch))

    @torch.no_grad()
    def score(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Each frame's probabilities, and their summed loss."""
        self._layers.eval()
        audio, _, targets = self._moved(batch)
        logits = self._logits(self._layers, _waveform(audio))
        return self._probabilities(logits), self._loss(logits, targets) * len(logits)

    def state(self) -> dict[str, Any]:
        saved = [optimiser.state_dict()["state"] for optimiser in self._optimisers]
        return {"model": self.model.state_dict(), "optimisers": saved}

    def restore(self, state: dict[str, Any]) -> None:
        self.model.load_state_dict(state["model"])
        for optimiser, saved in zip(self._optimisers, state["optimisers"], strict=True):
            optimiser.load_state_dict(optimiser.state_dict() | {"state": saved})
            for group in optimiser.param_groups:
                group["lr"] = self._rate  # loading made a copy

    def _replay(self, batch: Batch) -> None:
        """Launching a small network's kernels takes longer than running them, so use a graph."""
        if self._steps < EAGER_STEPS:
            self._step(self._moved(batch))
            return
        if self._graph is None:
            self._graph = torch.cuda.CUDAGraph(), self._moved(batch)
            with torch.cuda.graph(self._graph[0], stream=torch.cuda.current_stream()):
                self._step(self._graph[1])
        for fixed, fresh in zip(self._graph[1], batch, strict=True):
            fixed.copy_(fresh, non_blocking=True)
        self._graph[0].replay()

    def _step(self, batch: Batch) -> None:
        self.model.zero_grad()
        loss = self._forward(batch)
        loss.backward()  # type: ignore[no-untyped-call]
        for optimiser in self._optimisers:
            optimiser.step()
        self._centre_filters()
        self._loss_sum += loss.detach()

    def _centre_filters(self) -> None:
        """Gain adds a constant to a log spectrogram, which filters that sum to zero cannot see."""
        if self._edge_filters is not None:
            self._edge_filters -= self._edge_filters.mean((2, 3), keepdim=True)

    def _forward(self, batch: Batch) -> Tensor:
        x, targets = _waveform(batch.audio), batch.targets
        if self._augment:
            x, targets = self._augment(x, batch.speeds, targets)
        return self._loss(self._logits(self._body, x), targets)

    def _logits(self, layers: nn.Module, x: Tensor) -> Tensor:
        if x.is_cuda:
            half = torch.cuda.is_bf16_supported(including_emulation=False)
        else:  # 1.4 times as quick on spectrograms
            half = x.shape[2] > 1 and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
            x = x.contiguous(memory_format=torch.channels_last)
        with torch.autocast(x.device.type, torch.bfloat16, enabled=half, cache_enabled=False):
            logits: Tensor = layers(x)
        return logits.flatten(1).float()

    def _probabilities(self, logits: Tensor) -> Tensor:
        if self._multi_label:
            return logits.sigmoid()
        return with_none(logits).softmax(1)[:, :-1] if self._has_none else logits.softmax(1)

    def _loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        if self._recipe.loss == "msle":
            return F.mse_loss(self._probabilities(logits).log1p(), targets.log1p())
        if self._multi_label:
            return F.binary_cross_entropy_with_logits(logits, targets)
        if self._has_none:
            return cross_entropies(logits, targets, multi_label=False).mean()
        return F.cross_entropy(logits, targets)

    def _moved(self, batch: Batch) -> Batch:
        return Batch(*(tensor.to(self._device, non_blocking=True) for tensor in batch))


def _waveform(audio: Tensor) -> Tensor:
    return audio[:, None, None, :] * 2.0**-15


def _edge_filters(model: PlainNetwork) -> Tensor | None:
    """The weights of a trained, unpadded convolution that reads the spectrogram."""
    match model.network.layers[:2]:
        case [LogMel(), Conv(padding=(0, 0, 0, 0), fixed=None, kernel=kernel)] if kernel != (1, 1):
            return model.layers.get_parameter("1.weight").detach()
    return None


def _glorot(layer: nn.Module) -> None:
    if isinstance(layer, nn.Conv2d | nn.Linear) and layer.weight.requires_grad:
        nn.init.xavier_uniform_(layer.weight)
        if layer.bias is not None:
            nn.init.zeros_(layer.bias)


def _keep_freed_memory() -> None:
    """glibc hands large blocks back to the kernel, so every step would fault them in again.
    Keeping them nearly doubles the speed of `compact` on a CPU."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        for option in (trim_threshold, mmap_threshold):
            ctypes.CDLL(None).mallopt(option, 2**31 - 1)

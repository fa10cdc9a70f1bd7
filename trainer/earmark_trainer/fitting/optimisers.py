"""Optimisers whose rate is a tensor, so that a schedule can change it under a CUDA graph."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Adadelta, Adam, AdamW, Optimizer

from earmark_trainer.fitting.recipe import Recipe

WARM_UP = 0.05  # of the run
MUON_MOMENTUM = 0.9
NEWTON_SCHULZ = 3.4445, -4.7750, 2.0315


class Muon(Optimizer):
    """Momentum whose update is made nearly orthogonal (Jordan et al., 2024), scaled to the size
    of AdamW's (Liu et al., 2025). PyTorch's own takes no convolutions and cannot be captured."""

    def __init__(self, weights: Sequence[Tensor], rate: Tensor, weight_decay: float) -> None:
        super().__init__([{"params": weights}], {"lr": rate, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        group = self.param_groups[0]
        rate, kept = group["lr"], 1 - group["lr"] * group["weight_decay"]
        for weight in group["params"]:
            if not self.state[weight]:
                self.state[weight]["momentum"] = torch.zeros_like(weight)
            momentum = self.state[weight]["momentum"].lerp_(weight.grad, 1 - MUON_MOMENTUM)
            update = weight.grad.lerp(momentum, MUON_MOMENTUM).flatten(1)
            size = 0.2 * math.sqrt(max(update.shape))
            weight.mul_(kept).addcmul_(_orthogonal(update).view(weight.shape), rate, value=-size)


def _orthogonal(matrix: Tensor) -> Tensor:
    if len(matrix) > matrix.shape[1]:
        return _orthogonal(matrix.T).T.contiguous()
    x: Tensor = matrix / (matrix.norm() + 1e-12)
    x = x.bfloat16() if x.is_cuda else x
    a, b, c = NEWTON_SCHULZ
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


def optimisers(model: nn.Module, recipe: Recipe, rate: Tensor) -> list[Optimizer]:
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    weights = [parameter for parameter in trained if parameter.ndim > 1]
    # Muon suits hidden layers, not the first or the classes.
    hidden = weights[1:-1] if recipe.optimiser == "muon" else []
    groups: list[dict[str, Any]] = [
        {"params": [weights[0], weights[-1]] if hidden else weights},
        {"params": [parameter for parameter in trained if parameter.ndim == 1], "weight_decay": 0},
    ]
    shared: dict[str, Any] = {"weight_decay": recipe.weight_decay, "capturable": rate.is_cuda}
    if recipe.optimiser == "adadelta":
        return [Adadelta(groups, rate, rho=0.95, eps=1e-7, **shared)]  # Keras's constants
    adam = (Adam if recipe.optimiser == "adam" else AdamW)(groups, rate, fused=True, **shared)
    return [adam, Muon(hidden, rate, recipe.weight_decay)] if hidden else [adam]


def scheduled_rate(recipe: Recipe, progress: float, plateaus: int) -> float:
    """`progress` is the share of the run done, and `plateaus` the stalls so far."""
    if recipe.schedule == "cosine":
        share = min(progress / WARM_UP, (1 + math.cos(math.pi * progress)) / 2)
    else:
        share = 0.5**plateaus if recipe.schedule == "plateau" else 1
    return recipe.learning_rate * share

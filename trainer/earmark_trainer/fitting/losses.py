"""Cross-entropy in which a frame may be none of the classes."""

import torch
import torch.nn.functional as F
from torch import Tensor


def with_none(logits: Tensor) -> Tensor:
    """Adds a logit of 0 for "none", so that each class's logit is its log-odds against that."""
    return F.pad(logits, (0, 1))


def cross_entropies(logits: Tensor, targets: Tensor, *, multi_label: bool) -> Tensor:
    """One for each frame. What a frame's targets lack of 1 belongs to "none"."""
    if multi_label:
        return F.binary_cross_entropy_with_logits(logits, targets, reduction="none").sum(1)
    rest = (1 - targets.sum(1, keepdim=True)).clamp(min=0)
    return F.cross_entropy(with_none(logits), torch.cat([targets, rest], 1), reduction="none")

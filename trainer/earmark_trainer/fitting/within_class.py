"""Finding the ways in which frames of one class differ, so that those count for less."""

import numpy as np
import torch

from earmark.arrays import Floats


def within_class_axes(
    points: Floats, targets: Floats, weights: Floats, count: int, variance: float
) -> Floats:
    """At most `count` rows, such that `x - x @ axes.T @ axes` keeps no more than `variance` within
    a class along any of them."""
    x, y, shares = map(torch.from_numpy, (points, targets, weights[:, None]))
    _, group = torch.unique(y, dim=0, return_inverse=True)
    totals = torch.bincount(group, shares[:, 0])
    means = x.new_zeros(len(totals), x.shape[1]).index_add_(0, group, x * shares) / totals[:, None]
    residuals = (x - means[group]).mul_(shares.sqrt())
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        _, spreads, axes = torch.svd_lowrank(residuals, min(count, *x.shape))
    removed = 1 - (variance / (spreads**2 + variance)).sqrt()
    return np.ascontiguousarray((axes * removed.sqrt()).T.numpy())

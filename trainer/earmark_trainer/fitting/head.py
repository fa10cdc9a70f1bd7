"""A new last layer: logistic regression on frames' embeddings.

Other sounds and a site's unlabelled audio teach it what is none of the classes. Either may hold a
wanted sound after all, so it is fitted several times, each without what the one before suspects.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from earmark.arrays import Floats, Indices
from earmark_trainer.fitting.examples import Example
from earmark_trainer.fitting.losses import cross_entropies, with_none
from earmark_trainer.fitting.within_class import within_class_axes

PENALTY = 1.5e-4  # on the squared weights, for each class, with embeddings of unit variance in all
FIRST_ITERATIONS, LATER_ITERATIONS = 40, 12
AXES, AXIS_VARIANCE = 64, 0.007
MAX_VALUES = 120_000_000  # of the clips' embeddings

# The weights of what is no class, where each class has 1.
BACKGROUND_WEIGHT, OTHERS_WEIGHT, AMBIENCE_WEIGHT = 6, 3, 10
SUSPECTED = 0.9  # a sound that is given this probability is not taught as "none"
AMBIENCE_ROUNDS = 3
AMBIENCE_REACH = 9  # frames around a suspected one, which are taught as its class or not at all
AMBIENCE_KEPT = 0.7  # the probability from which they are, and under which frames are none


class Frames(NamedTuple):
    embeddings: Floats
    targets: Floats
    weights: Floats
    examples: Indices  # which one each frame is from

    @classmethod
    def of(cls, examples: Sequence[Example], classes: int, limit: int = MAX_VALUES) -> "Frames":
        """A class's loud frames, and every other one of the rest. Each example weighs its weight,
        however long it is. Past `limit` values, fewer frames of each are taken."""
        targets = np.array([np.zeros(classes) if e.target is None else e.target for e in examples])
        parts = [
            example.embeddings[example.loud] if target.any() else example.embeddings[::2]
            for example, target in zip(examples, targets, strict=True)
        ]
        stride = 1 + sum(part.size for part in parts) // limit
        parts = [part[::stride] for part in parts]
        counts = np.array([len(part) for part in parts])
        owners = np.repeat(np.arange(len(parts)), counts)
        weights = np.array([example.weight for example in examples]) / counts
        return cls(
            np.concatenate(parts, dtype=np.float32),
            targets.astype(np.float32)[owners],
            weights.astype(np.float32)[owners],
            owners,
        )

    @property
    def class_shares(self) -> Floats:
        """[frames, classes]. Each class's column sums to 1, or to 0 if it has no frame."""
        shares = self.targets * self.weights[:, None]
        return np.asarray(shares / np.maximum(shares.sum(axis=0), 1e-12))


def fit_head(
    clips: Sequence[Example],
    others: Sequence[Example],
    ambience: Sequence[Example],
    *,
    classes: int,
    multi_label: bool,
) -> tuple[Floats, Floats]:
    """The weight and the bias. The problem is convex, so it needs no seed or early stopping."""
    frames = Frames.of([*clips, *others], classes)
    weights, is_other = frames.class_shares.sum(axis=1), frames.examples >= len(clips)
    labelled = weights > 0
    for rows, total in ((~labelled & ~is_other, BACKGROUND_WEIGHT), (is_other, OTHERS_WEIGHT)):
        weights[rows] = total * frames.weights[rows] / frames.weights[rows].sum()
    unlabelled = [example.embeddings for example in ambience]
    x = torch.from_numpy(np.concatenate([frames.embeddings, *unlabelled], dtype=np.float32))
    known = torch.from_numpy(np.flatnonzero(labelled))
    head = _Head(x, known, frames.targets[labelled], weights[labelled], multi_label)

    given, owners = torch.from_numpy(frames.targets), torch.from_numpy(frames.examples)
    spare = len(x) - len(given)
    targets, shares = F.pad(given, (0, 0, 0, spare)), F.pad(torch.from_numpy(weights), (0, spare))
    scores = head.fit(targets, shares, FIRST_ITERATIONS)
    for _ in range(AMBIENCE_ROUNDS if ambience else bool(others)):
        highest = scores[: len(given)].amax(1)
        highest = torch.zeros(len(clips) + len(others)).scatter_reduce(0, owners, highest, "amax")
        suspected = (highest[owners] >= SUSPECTED).numpy() & is_other
        shares[: len(given)] = torch.from_numpy(weights * ~suspected)
        if ambience:
            targets[len(given) :], shares[len(given) :] = _guess_labels(scores[len(given) :])
        scores = head.fit(targets, shares, LATER_ITERATIONS)
    return head.layer()


def _guess_labels(scores: Tensor) -> tuple[Tensor, Tensor]:
    """Targets and weights for unlabelled frames, which are in the order of time."""
    steady = F.avg_pool1d(scores.T[None], 3, 1, 1, count_include_pad=False)
    near = F.max_pool1d(steady, AMBIENCE_REACH, 1, AMBIENCE_REACH // 2)[0].T
    targets = ((near >= SUSPECTED) & (steady[0].T >= AMBIENCE_KEPT)).float()
    # A class that was hardly found gets less than a class's weight.
    weights = (targets / (targets.sum(0) + 20)).sum(1)
    return targets, weights + (near.amax(1) < AMBIENCE_KEPT) * AMBIENCE_WEIGHT / len(scores)


class _Head:
    """Standardises `x` in place, and shortens it along the ways in which a class's frames differ,
    so that the penalty favours what they have in common."""

    def __init__(
        self, x: Tensor, known: Tensor, targets: Floats, weights: Floats, multi_label: bool
    ) -> None:
        self._x, self._multi_label = x, multi_label
        shares = torch.from_numpy(weights / weights.sum())
        self._centre = shares @ x[known]
        points = x.sub_(self._centre)[known]
        self._spread = (
            (shares @ torch.linalg.vector_norm(points, dim=1) ** 2).sqrt().clamp(min=1e-6)
        )
        points /= self._spread
        axes = within_class_axes(points.numpy(), targets, shares.numpy(), AXES, AXIS_VARIANCE)
        self._axes = torch.from_numpy(axes)
        self._weight = torch.zeros(targets.shape[1], x.shape[1], requires_grad=True)
        self._bias = torch.zeros(targets.shape[1], requires_grad=True)

    def fit(self, targets: Tensor, weights: Tensor, iterations: int) -> Tensor:
        """Goes on from the last fit, and gives each row's probabilities."""
        parameters = [self._weight, self._bias]
        optimiser = torch.optim.LBFGS(
            parameters, max_iter=iterations, history_size=10, line_search_fn="strong_wolfe"
        )

        def loss() -> Tensor:
            optimiser.zero_grad()
            losses = cross_entropies(self._logits(), targets, multi_label=self._multi_label)
            total = weights @ losses + PENALTY * len(self._bias) / 2 * self._weight.square().sum()
            total.backward()  # type: ignore[no-untyped-call]
            return total.detach()

        optimiser.step(loss)  # type: ignore[no-untyped-call]
        logits = self._logits().detach()
        return logits.sigmoid() if self._multi_label else with_none(logits).softmax(1)[:, :-1]

    def layer(self) -> tuple[Floats, Floats]:
        weight = self._scaled().detach()
        return weight.numpy(), (self._bias.detach() - weight @ self._centre).numpy()

    def _scaled(self) -> Tensor:
        return torch.div(self._weight - self._weight @ self._axes.T @ self._axes, self._spread)

    def _logits(self) -> Tensor:
        return F.linear(self._x, self._scaled(), self._bias)

"""A new last layer: logistic regression on frames' embeddings."""

import torch
import torch.nn.functional as F
from torch import Tensor

from earmark.arrays import Floats, Indices
from earmark_trainer.fitting.damping import damping_axes
from earmark_trainer.fitting.frames import frame_weights

PENALTY = 5e-3  # on the squared weights, for each class, with embeddings of unit variance in all
ITERATIONS = 60
AXES, AXIS_VARIANCE = 64, 0.005


def fit_head(
    embeddings: Floats, clips: Indices, targets: Floats, *, multi_label: bool
) -> tuple[Floats, Floats]:
    """The weight and the bias. `clips` gives each frame's row of `targets`.

    The problem is convex, so it needs no seed and no early stopping.
    """
    weights = torch.from_numpy(frame_weights(clips, targets))
    x, y = torch.tensor(embeddings), torch.tensor(targets[clips])
    centre = weights @ x
    spread = (weights @ torch.linalg.vector_norm(x.sub_(centre), dim=1) ** 2).sqrt().clamp(min=1e-6)
    x /= spread
    # The penalty then favours what a class's clips have in common.
    axes = torch.from_numpy(
        damping_axes(x.numpy(), y.numpy(), weights.numpy(), AXES, AXIS_VARIANCE)
    )
    x.addmm_(x @ axes.T, axes, alpha=-1)
    classes = y.shape[1]
    if not multi_label:
        y[y.sum(1) == 0] = 1 / classes  # background favours no class

    weight = torch.zeros(classes, x.shape[1], requires_grad=True)
    bias = torch.zeros(classes, requires_grad=True)
    optimiser = torch.optim.LBFGS(
        [weight, bias], max_iter=ITERATIONS, history_size=10, line_search_fn="strong_wolfe"
    )

    def loss() -> Tensor:
        optimiser.zero_grad()
        logits = F.linear(x, weight, bias)
        if multi_label:
            losses = F.binary_cross_entropy_with_logits(logits, y, reduction="none").sum(1)
        else:
            losses = F.cross_entropy(logits, y, reduction="none")
        total = weights @ losses + PENALTY / classes / 2 * weight.square().sum()
        total.backward()  # type: ignore[no-untyped-call]
        return total.detach()

    optimiser.step(loss)  # type: ignore[no-untyped-call]
    scaled = weight.detach().addmm(weight.detach() @ axes.T, axes, alpha=-1) / spread
    return scaled.numpy(), (bias.detach() - scaled @ centre).numpy()

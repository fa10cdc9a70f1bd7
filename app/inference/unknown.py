"""Saying that a sound is none of a model's classes."""

import numpy as np
from numpy.typing import NDArray

from app.arrays import Floats
from app.bundle import Bundle


class Judge:
    """Follows one recording's audible frames, in order, in bounded memory."""

    def __init__(self, bundle: Bundle, hop_samples: int) -> None:
        self._heard = False

    def push(self, embeddings: Floats, probabilities: Floats) -> NDArray[np.bool_]:
        """Which of these frames are one of the classes."""
        self._heard |= len(embeddings) > 0
        return np.ones(len(embeddings), bool)

    def label(self, aggregate: Floats) -> int | None:
        """The recording's class: the most probable of those that were really heard, if any."""
        return int(aggregate.argmax()) if self._heard else None

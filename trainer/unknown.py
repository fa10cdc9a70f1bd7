"""Calibrating "none of these" and the event thresholds, without test data."""

from collections.abc import Sequence
from typing import NamedTuple

from app.arrays import Tensors
from app.bundle import Bundle
from app.inference.scoring import Runner
from app.manifest import Manifest
from trainer.cache import Clips


class Trial(NamedTuple):
    clips: int


def hold_out(bundle: Bundle, runner: Runner, fitted: Clips, held_out: Clips) -> Trial:
    return Trial(len(held_out))


def calibrate(
    manifest: Manifest, tensors: Tensors, runner: Runner, fitted: Clips, trials: Sequence[Trial]
) -> tuple[Manifest, Tensors]:
    return manifest, tensors

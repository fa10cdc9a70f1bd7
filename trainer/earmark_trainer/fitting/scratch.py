"""The two ways to a version's weights, behind one face: from scratch, or on another version."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol

from earmark.model.bundle import Bundle
from earmark.model.manifest import Manifest
from earmark.networks.architectures import architecture, network
from earmark.runtime.runners import load_runner
from earmark.runtime.scoring import Runner
from earmark_trainer.data.clips import Clips
from earmark_trainer.fitting.loop import EpochRecord, Fitted, fit
from earmark_trainer.fitting.recipe import Recipe

OnEpoch = Callable[[EpochRecord], object]


class Method(Protocol):
    @property
    def uses_validation(self) -> bool:
        """If not, fitting is quick, so cross-validation calibrates it and no clip is set aside."""

    def manifest(self, labels: Sequence[str], multi_label: bool) -> Manifest: ...

    def fit(
        self,
        train: Clips,
        validation: Clips | None,
        *,
        seed: int,
        checkpoint: Path | None,
        on_epoch: OnEpoch | None,
    ) -> Fitted: ...

    def runner(self, bundle: Bundle) -> Runner: ...


class Scratch:
    uses_validation = True

    def __init__(self, name: str, recipe: Recipe, device: str) -> None:
        self._name, self._recipe, self._device = name, recipe, device

    def manifest(self, labels: Sequence[str], multi_label: bool) -> Manifest:
        recipe = self._recipe
        table = network(
            self._name, len(labels), frame_seconds=recipe.frame_seconds, window=recipe.window
        )
        return recipe.manifest(table, labels, multi_label, architecture(self._name).overlap)

    def fit(
        self,
        train: Clips,
        validation: Clips | None,
        *,
        seed: int,
        checkpoint: Path | None,
        on_epoch: OnEpoch | None,
    ) -> Fitted:
        return fit(
            self.manifest(train.labels, train.multi_label).network,
            train,
            validation,
            self._recipe,
            seed=seed,
            device=self._device,
            checkpoint=checkpoint,
            on_epoch=on_epoch,
        )

    def runner(self, bundle: Bundle) -> Runner:
        return load_runner(bundle, self._device)

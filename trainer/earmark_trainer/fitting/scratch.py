"""Training a named architecture from random weights."""

from collections.abc import Sequence

from earmark.arrays import Tensors
from earmark.model.manifest import Manifest
from earmark.networks.architectures import architecture, network
from earmark_trainer.data.mixing import Mixer
from earmark_trainer.fitting.examples import Embedder
from earmark_trainer.fitting.loop import Fitted, Task, fit
from earmark_trainer.fitting.recipe import Recipe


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

    def fit(self, task: Task) -> Fitted:
        return fit(self.manifest(task.train.labels, task.train.multi_label).table, task)

    def embedder(self, manifest: Manifest, tensors: Tensors, mixer: Mixer) -> Embedder:
        return Embedder(manifest, tensors, mixer, self._device)

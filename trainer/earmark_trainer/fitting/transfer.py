"""Building on a registered version: its body under a new head, frozen or fine-tuned."""

from collections.abc import Sequence

import numpy as np
from pydantic import ValidationError

from earmark.arrays import Floats, Tensors
from earmark.errors import InvalidInput
from earmark.model.bundle import Bundle
from earmark.model.int8 import Precision
from earmark.model.layers import Dense
from earmark.model.manifest import AnyNetwork, Manifest
from earmark.model.network import Network
from earmark.model.onnx_network import OnnxNetwork
from earmark.networks import yamnet
from earmark.runtime.onnx.export import as_graph
from earmark_trainer.data.mixing import Mixer
from earmark_trainer.fitting.examples import Embedder
from earmark_trainer.fitting.head import fit_head
from earmark_trainer.fitting.loop import Fitted, Task, fit
from earmark_trainer.fitting.recipe import Recipe
from earmark_trainer.progress import quiet


class Transfer:
    """One for a whole job, so that folds and calibration embed each sound once."""

    def __init__(
        self, base: Bundle, recipe: Recipe, device: str, precision: Precision = "auto"
    ) -> None:
        if recipe.window != "rectangular":
            raise InvalidInput("A base keeps its own window. Leave window out of the recipe.")
        self._base, self._recipe, self._device = base, recipe, device
        self._base_network: Network | OnnxNetwork
        if isinstance(base.manifest.network, Network):
            self._base_network, self._base_tensors = base.manifest.network, base.tensors
        elif recipe.fine_tune:
            raise InvalidInput(
                "An imported graph or an ensemble takes a new head, but cannot be fine-tuned. "
                "Train again without fine-tuning."
            )
        else:
            self._base_network, self._base_tensors = as_graph(base.manifest, base.tensors)
        # A head is fitted on the features that will be served, and a GPU has only float32 ones.
        in_8_bits = precision == "auto" and device == "cpu" and not recipe.fine_tune
        self._int8 = base.manifest.int8 if in_8_bits else None
        self._is_yamnet = base.manifest.network == yamnet.NETWORK
        self._embedder: Embedder | None = None
        self.uses_validation = recipe.fine_tune

    def manifest(self, labels: Sequence[str], multi_label: bool) -> Manifest:
        overlap = self._base.manifest.overlap
        if self._is_yamnet:
            overlap = 1 - yamnet.TRANSFER_HOP_SAMPLES / yamnet.NETWORK.frame_samples
        manifest = self._recipe.manifest(self._network(len(labels)), labels, multi_label, overlap)
        return manifest.model_copy(update={"int8": self._int8})

    def fit(self, task: Task) -> Fitted:
        train, body, mixed = task.train, self._body(task.mixer), bool(self._recipe.augment)
        progress = quiet if self._recipe.fine_tune else task.progress
        network = self._network(len(train.labels))
        width = yamnet.TRANSFER_HEAD_WIDTH if network.architecture == "yamnet" else None
        groups = (
            body.of_clips(train, mixed=mixed, progress=progress),
            body.of_others(task.others, mixed=mixed),
            body.of_clips(task.ambience, mixed=False) if task.ambience else [],
        )
        clips, others, ambience = (
            [each._replace(embeddings=each.embeddings[:, :width]) for each in group]
            for group in groups
        )
        weight, bias = fit_head(
            clips, others, ambience, classes=len(train.labels), multi_label=train.multi_label
        )
        weight = np.pad(weight, ((0, 0), (0, network.embedding_width - weight.shape[1])))
        tensors = self._tensors(network, weight, bias)
        if self._recipe.fine_tune and isinstance(network, Network):
            # Starting from a fitted head keeps a random one's gradients from wrecking the body.
            return fit(network, task, tensors)
        return Fitted(tensors, [])

    def embedder(self, manifest: Manifest, tensors: Tensors, mixer: Mixer) -> Embedder:
        if self._recipe.fine_tune:
            return Embedder(manifest, tensors, mixer, self._device)
        return self._body(mixer)

    def _body(self, mixer: Mixer) -> Embedder:
        if not self._embedder:
            manifest = self.manifest(["any"], multi_label=True)
            weight = np.zeros((1, manifest.network.embedding_width), np.float32)
            tensors = self._tensors(manifest.network, weight, np.zeros(1, np.float32))
            self._embedder = Embedder(manifest, tensors, mixer, self._device)
        return self._embedder

    def _network(self, classes: int) -> Network | OnnxNetwork:
        base, head = self._base_network, Dense(width=classes)
        frame_samples = base.frame_samples
        if seconds := self._recipe.frame_seconds:
            frame_samples = round(seconds * base.sample_rate)
        refusal = InvalidInput(
            f"This {base.architecture} network cannot take frames of {seconds} s. "
            "Leave frame_seconds out of the recipe."
        )
        if isinstance(base, OnnxNetwork):
            if not base.shortest_samples <= frame_samples <= base.frame_samples:
                raise refusal
            changes = {"scores": None, "gives_probabilities": False, "layers": (head,)}
            return base.model_copy(update=changes | {"frame_samples": frame_samples})
        body = yamnet.TRANSFER_BODY if self._is_yamnet else base.layers[:-1]
        try:
            network = Network(
                architecture=base.architecture,
                sample_rate=base.sample_rate,
                frame_samples=frame_samples,
                layers=(*body, head),
            )
        except ValidationError as error:
            raise refusal from error
        shapes = list(network.tensors.values())[:-2]
        if shapes != list(base.tensors.values())[: len(shapes)]:
            raise refusal
        return network

    def _tensors(self, network: AnyNetwork, weight: Floats, bias: Floats) -> Tensors:
        """The body's tensors are the base's first ones, in order."""
        body = [self._base_tensors[name] for name in self._base_network.tensors]
        ordered = [*body[: len(network.tensors) - 2], weight, bias]
        return dict(zip(network.tensors, ordered, strict=True))

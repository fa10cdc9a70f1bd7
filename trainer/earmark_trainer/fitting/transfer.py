"""Building on a registered version: its body under a new head, frozen or fine-tuned."""

import hashlib
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from earmark import Model
from earmark.arrays import Floats, Tensors
from earmark.errors import InvalidInput
from earmark.model.bundle import Bundle
from earmark.model.layers import Dense
from earmark.model.manifest import Manifest
from earmark.model.network import Network
from earmark.networks import yamnet
from earmark.runtime.runners import load_runner
from earmark.runtime.scoring import Runner, Scores, Span
from earmark.runtime.torch.reference import seal
from earmark_trainer.data.clips import Clips
from earmark_trainer.fitting.frames import ClipFrames, score_frames
from earmark_trainer.fitting.head import fit_head
from earmark_trainer.fitting.loop import EpochRecord, Fitted, fit
from earmark_trainer.fitting.recipe import Recipe

CACHE_VALUES = 400_000_000  # 1.6 GB
HEAD_VALUES = 100_000_000


class Transfer:
    """One for a whole job, so that folds, calibration and testing embed each frame once."""

    def __init__(self, base: Bundle, recipe: Recipe, device: str) -> None:
        if recipe.window != "rectangular":
            raise InvalidInput("A base keeps its own window. Leave window out of the recipe.")
        self._base, self._recipe, self._device = base, recipe, device
        self.uses_validation = recipe.fine_tune

    def manifest(self, labels: Sequence[str], multi_label: bool) -> Manifest:
        base = self._base.manifest
        overlap = 0.5 if base.network == yamnet.NETWORK else base.overlap
        return self._recipe.manifest(self._network(len(labels)), labels, multi_label, overlap)

    def fit(
        self,
        train: Clips,
        validation: Clips | None,
        *,
        seed: int,
        checkpoint: Path | None = None,
        on_epoch: Callable[[EpochRecord], object] | None = None,
    ) -> Fitted:
        network = self._network(len(train.labels))
        _, embeddings, clips = self._examples(train)
        head = fit_head(embeddings, clips, train.targets, multi_label=train.multi_label)
        tensors = self._tensors(network, *head)
        if not self._recipe.fine_tune:
            return Fitted(tensors, [])
        # Starting from a fitted head keeps a random one's gradients from wrecking the body.
        return fit(
            network,
            train,
            validation,
            self._recipe,
            seed=seed,
            device=self._device,
            checkpoint=checkpoint,
            initial=tensors,
            on_epoch=on_epoch,
        )

    def runner(self, bundle: Bundle) -> Runner:
        if self._recipe.fine_tune:
            return load_runner(bundle, self._device)
        *_, weight, bias = bundle.manifest.network.tensors
        return _Headed(self._body, bundle.tensors[weight], bundle.tensors[bias])

    def _examples(self, clips: Clips) -> ClipFrames:
        """The served frames, and half as many again both quieter and louder, since a body hears
        level and a few clips do not cover its range."""
        manifest = self._headless
        limit = HEAD_VALUES // manifest.network.embedding_width
        model = Model(Bundle(manifest, {}), self._body)
        tables = [score_frames(model, clips, limit // 2)]
        if self._recipe.augment:
            changes = _quieter, _louder
            tables += [score_frames(model, clips, limit // 4, each, overlap=0) for each in changes]
        return ClipFrames(*map(np.concatenate, zip(*tables, strict=True)))

    def _network(self, classes: int) -> Network:
        base = self._base.manifest.network
        body, frame_samples = base.layers[:-1], base.frame_samples
        if base == yamnet.NETWORK:
            body, frame_samples = yamnet.TRANSFER_BODY, yamnet.TRANSFER_FRAME_SAMPLES
        if seconds := self._recipe.frame_seconds:
            frame_samples = round(seconds * base.sample_rate)
        refusal = InvalidInput(
            f"This {base.architecture} network cannot take frames of {seconds} s. "
            "Leave frame_seconds out of the recipe."
        )
        try:
            network = Network(
                architecture=base.architecture,
                sample_rate=base.sample_rate,
                frame_samples=frame_samples,
                layers=(*body, Dense(width=classes)),
            )
        except ValidationError as error:
            raise refusal from error
        if not dict(list(network.tensors.items())[:-2]).items() <= base.tensors.items():
            raise refusal
        return network

    def _tensors(self, network: Network, weight: Floats, bias: Floats) -> Tensors:
        body = [self._base.tensors[name] for name in list(network.tensors)[:-2]]
        return dict(zip(network.tensors, [*body, weight, bias], strict=True))

    @cached_property
    def _headless(self) -> Manifest:
        return self.manifest(["any"], multi_label=True)

    @cached_property
    def _body(self) -> Runner:
        network = self._headless.network
        blank = np.zeros((1, network.embedding_width), np.float32), np.zeros(1, np.float32)
        bundle = seal(self._headless, self._tensors(network, *blank))
        return Remembering(load_runner(bundle, self._device), network.frame_samples)


def _quieter(samples: Floats) -> Floats:
    return samples * np.float32(0.15)


def _louder(samples: Floats) -> Floats:
    gain = 0.9 / max(float(np.abs(samples).max()), 0.009)
    return samples * np.float32(gain)


class _Wrapper(Runner):
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self.device, self.workers = runner.device, runner.workers
        self.batch_samples = runner.batch_samples


class Remembering(_Wrapper):
    """Knows a frame again by its samples, whichever clip or span it comes in."""

    def __init__(self, runner: Runner, frame_samples: int) -> None:
        super().__init__(runner)
        self._frame_samples = frame_samples
        self._seen: dict[bytes, tuple[Floats, Floats]] = {}

    def score(self, spans: Sequence[Span]) -> Scores:
        keys = [
            hashlib.sha256(samples[at : at + self._frame_samples].tobytes()).digest()
            for samples, starts in spans
            for at in starts
        ]
        if all(key in self._seen for key in keys):
            return Scores(*map(np.stack, zip(*(self._seen[key] for key in keys), strict=True)))
        scores = self._runner.score(spans)
        if len(self._seen) * scores.embeddings.shape[1] < CACHE_VALUES:
            self._seen.update(zip(keys, zip(*scores, strict=True), strict=True))
        return scores


class _Headed(_Wrapper):
    def __init__(self, body: Runner, weight: Floats, bias: Floats) -> None:
        super().__init__(body)
        self._weight, self._bias = weight, bias

    def score(self, spans: Sequence[Span]) -> Scores:
        embeddings = self._runner.score(spans).embeddings
        return Scores(embeddings @ self._weight.T + self._bias, embeddings)

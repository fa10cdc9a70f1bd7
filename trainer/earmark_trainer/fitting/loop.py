"""The training loop."""

import hashlib
import math
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from earmark.arrays import Tensors
from earmark.errors import InvalidInput
from earmark.model.layers import Frozen
from earmark.model.network import Network
from earmark_trainer.data.clips import Clips
from earmark_trainer.data.mixing import Mixer
from earmark_trainer.data.others import Other
from earmark_trainer.fitting import distributed
from earmark_trainer.fitting.checkpoint import Checkpoint
from earmark_trainer.fitting.crops import (
    Batch,
    OtherCrops,
    RandomCrops,
    ServedCrops,
    read,
    served_crops,
)
from earmark_trainer.fitting.learner import Learner
from earmark_trainer.fitting.optimisers import scheduled_rate
from earmark_trainer.fitting.recipe import Recipe
from earmark_trainer.progress import Progress, quiet

SETTLE_STEPS = 16
VALIDATION_FRAMES = 4096  # at most
CURVE_POINTS = 25  # how often a run is validated when nothing depends on it


class EpochRecord(Frozen):
    epoch: int  # from 1
    learning_rate: float
    loss: float
    validation_loss: float | None = None
    validation_accuracy: float | None = None  # of clips, by the mean over their frames
    seconds: float


class Fitted(NamedTuple):
    tensors: Tensors
    epochs: list[EpochRecord]


@dataclass(frozen=True)
class Task:
    """What one set of weights is to learn from, and how."""

    train: Clips
    recipe: Recipe
    mixer: Mixer
    others: Sequence[Other] = ()  # sounds that are none of the classes
    ambience: Clips | None = None  # unlabelled audio from the site
    validation: Clips | None = None
    seed: int = 0
    device: str = "cpu"
    checkpoint: Path | None = None
    progress: Progress = quiet


def fit(network: Network, task: Task, initial: Tensors | None = None) -> Fitted:
    """Train from scratch or from `initial`, resuming from the checkpoint if this run wrote it.

    With no validation clips nothing can be chosen, so every epoch runs and the last is kept.
    Under `torchrun`, every rank calls this and gets the same result.
    """
    recipe, saves = task.recipe, Checkpoint(task.checkpoint, _identity(network, task, initial))
    with _own_state(torch.device(task.device)):
        run = _Run(network, task, initial)
        records, best = [], None
        if state := saves.load():
            run.learner.restore(state["learner"])
            records, best = [EpochRecord(**record) for record in state["epochs"]], state["best"]
        while not _finished(records, recipe):
            records.append(run.epoch(len(records) + 1, _stalls(records, recipe)[1]))
            if recipe.keep == "best" and _stalls(records, recipe)[0] == 0:
                best = {name: x.clone() for name, x in run.learner.model.state_dict().items()}
            if saves.due or _finished(records, recipe):
                epochs = [record.model_dump() for record in records]
                saves.save({"learner": run.learner.state(), "epochs": epochs, "best": best})
            task.progress(
                len(records), len(records) if _finished(records, recipe) else recipe.epochs
            )
        if best:
            run.learner.model.load_state_dict(best)
        return distributed.from_leader(Fitted(run.learner.model.tensors(), records))


class _Run:
    """Each epoch's randomness comes from the seed and its number, so resuming is exact."""

    def __init__(self, network: Network, task: Task, initial: Tensors | None) -> None:
        train, recipe, device = task.train, task.recipe, torch.device(task.device)
        self._train, self._recipe, self._seed = train, recipe, task.seed % 2**64
        self._pinned = device.type == "cuda"
        background = partial(task.mixer.background, rng=self._reseed(epoch=0))
        self.learner = Learner(network, recipe, device, train, background, initial)
        sampler = RandomCrops if recipe.crops == "random" else ServedCrops
        self._sampler = sampler(train, network, recipe)
        self._rank_frames = max(2, recipe.batch_frames // distributed.ranks())
        self._steps = math.ceil(self._sampler.frames / (self._rank_frames * distributed.ranks()))
        self._others, self._other_frames = None, 0
        if recipe.augment and recipe.augment.others and task.others:
            self._others = OtherCrops(task.others, task.mixer, network, self.learner.crop_samples)
            self._other_frames = math.ceil(recipe.augment.others * self._rank_frames)
        self._validation = (
            _Validation(task.validation, network, recipe) if task.validation else None
        )

    def epoch(self, epoch: int, plateaus: int) -> EpochRecord:
        started, recipe = time.perf_counter(), self._recipe
        rng = self._reseed(epoch)
        progress = (epoch - 1 + (np.arange(self._steps) + 0.5) / self._steps) / recipe.epochs
        rates = [scheduled_rate(recipe, share, plateaus) for share in progress.tolist()]
        loss = self.learner.learn(zip(self._batches(self._steps, rng), rates, strict=True))
        if not math.isfinite(loss := distributed.from_leader(loss)):
            raise InvalidInput(
                f"Training diverged in epoch {epoch}. Lower the recipe's learning_rate.",
                code="diverged",
            )
        if epoch == recipe.epochs and recipe.keep == "last":
            self.learner.settle(self._batches(min(SETTLE_STEPS, self._steps), rng))
        due = (
            recipe.steered or (recipe.epochs - epoch) % math.ceil(recipe.epochs / CURVE_POINTS) == 0
        )
        scores = self._validation.scores(self.learner) if self._validation and due else {}
        seconds = time.perf_counter() - started
        record = EpochRecord(
            epoch=epoch, learning_rate=rates[-1], loss=loss, seconds=seconds, **scores
        )
        return distributed.from_leader(record)

    def _reseed(self, epoch: int) -> np.random.Generator:
        """Ranks agree on the crops, and differ in how they change them."""
        own = np.random.default_rng([self._seed, epoch, 1 + distributed.rank()])
        torch.manual_seed(int(own.integers(2**63)))
        return np.random.default_rng([self._seed, epoch])

    def _batches(self, steps: int, rng: np.random.Generator) -> Iterator[Batch]:
        shape = steps, distributed.ranks(), self._rank_frames
        crops, samples = self._sampler.draw(math.prod(shape), rng), self.learner.crop_samples
        for own in np.arange(math.prod(shape)).reshape(shape)[:, distributed.rank()]:
            batch = read(self._train, crops.take(own), samples, self._recipe)
            if self._others:
                batch = self._others.add_to(batch, self._other_frames)
            yield Batch(*(tensor.pin_memory() for tensor in batch)) if self._pinned else batch


class _Validation:
    """A quick score for curves and stopping. A version's metrics come from the serving pipeline."""

    def __init__(self, clips: Clips, network: Network, recipe: Recipe) -> None:
        self._clips, self._recipe, self._samples = clips, recipe, network.frame_samples
        crops = served_crops(clips, network, recipe)
        count = len(crops.clips)
        spread = np.linspace(0, count - 1, min(count, VALIDATION_FRAMES))
        self._crops = crops.take(spread.round().astype(np.int64))

    def scores(self, learner: Learner) -> dict[str, float]:
        count, size = len(self._crops.clips), self._recipe.batch_frames
        if not count:
            return {}
        scored_batches = [
            learner.score(read(self._clips, self._crops.take(part), self._samples, self._recipe))
            for part in np.split(np.arange(count), range(size, count, size))
        ]
        frames, losses = zip(*scored_batches, strict=True)
        targets = self._clips.targets
        sums = np.zeros_like(targets)
        np.add.at(sums, self._crops.clips, torch.cat(frames).cpu().numpy())
        scored = sums.any(axis=1) & targets.any(axis=1)
        right = targets[np.arange(len(sums)), sums.argmax(axis=1)][scored]
        return {
            "validation_loss": torch.stack(losses).sum().item() / count,
            "validation_accuracy": float(right.sum() / max(1, len(right))),
        }


def _stalls(records: Sequence[EpochRecord], recipe: Recipe) -> tuple[int, int]:
    """The epochs since the best validation score, and the plateaus that the run has met."""
    best, since, plateaus = (-1.0, 0.0), 0, 0
    for record in records:
        if record.validation_accuracy is not None and record.validation_loss is not None:
            score = record.validation_accuracy, -record.validation_loss
            best, since = max(best, score), 0 if score > best else since + 1
            plateaus += since > 0 and since % recipe.plateau_epochs == 0
    return since, plateaus


def _finished(records: Sequence[EpochRecord], recipe: Recipe) -> bool:
    patience = recipe.stop_after_epochs or math.inf
    return len(records) >= recipe.epochs or _stalls(records, recipe)[0] >= patience


def _identity(network: Network, task: Task, initial: Tensors | None) -> str:
    settings = network, task.recipe, task.seed, distributed.ranks()
    digest = hashlib.sha256(f"{settings!r} {[other.number for other in task.others]}".encode())
    for clips in filter(None, (task.train, task.validation, task.ambience)):
        middles = clips.audio[clips.offsets + clips.lengths // 2]
        for array in (clips.targets, clips.digests, clips.lengths, middles):
            digest.update(array.tobytes())
    for _, array in sorted((initial or {}).items()):
        digest.update(array.tobytes())
    return digest.hexdigest()


@contextmanager
def _own_state(device: torch.device) -> Iterator[None]:
    """Leaves the caller's random state alone. A graph must warm up off the default stream."""
    if device.type != "cuda":
        with torch.random.fork_rng(devices=[]):
            yield
        return
    with (
        torch.cuda.device(device),
        torch.random.fork_rng(devices=[device]),
        torch.cuda.stream(torch.cuda.Stream()),  # type: ignore[no-untyped-call]
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", ".*capturable=True")  # the warm-up is not captured
        yield

"""The job: from a dataset to a fitted, calibrated and tested bundle."""

import hashlib
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from pydantic import JsonValue

from earmark import Model
from earmark.model.bundle import Bundle
from earmark.model.int8 import Precision
from earmark.model.manifest import TRAINED_ON
from earmark.quantization import Check, check, quantize
from earmark.registry.clips import Clip, ClipSet
from earmark.runtime.runners import load_runner
from earmark.runtime.torch.reference import seal
from earmark_trainer.calibration.calibrate import HeldOut, calibrate
from earmark_trainer.calibration.int8 import sounds_for_scales
from earmark_trainer.calibration.novelty import Prototypes
from earmark_trainer.data import provenance, splits
from earmark_trainer.data.checks import check_classes
from earmark_trainer.data.clips import load_clips
from earmark_trainer.data.layouts.files import as_text
from earmark_trainer.data.layouts.read import read_datasets, read_unlabelled
from earmark_trainer.data.mixing import Mixer
from earmark_trainer.data.others import other_sounds
from earmark_trainer.data.splits import Split
from earmark_trainer.evaluation import recordings
from earmark_trainer.evaluation.clips import answer
from earmark_trainer.evaluation.events import Tally, event_results, tally
from earmark_trainer.evaluation.metrics import Metrics
from earmark_trainer.evaluation.summary import data_warnings, summarise
from earmark_trainer.fitting import distributed
from earmark_trainer.fitting.examples import Embedder
from earmark_trainer.fitting.loop import Fitted, Task
from earmark_trainer.fitting.recipe import Recipe
from earmark_trainer.fitting.scratch import Scratch
from earmark_trainer.fitting.transfer import Transfer
from earmark_trainer.progress import Watcher
from earmark_trainer.report import render_report

MIXTURES = 100  # that events are counted in, where there are no annotated recordings

Side = Literal["train", "validation", "test"]


class Base(NamedTuple):
    name: str  # such as yamnet:1
    bundle: Bundle


@dataclass(frozen=True)
class Job:
    datasets: Sequence[Path]
    cache: Path  # for decoded audio and checkpoints; jobs may share it
    architecture: str = "compact"
    base: Base | None = None  # to build on, in place of an architecture
    ambience: Path | None = None
    recipe: Recipe = Recipe()  # noqa: RUF009 (it is frozen)
    seed: int = 0
    test_fold: int | None = None
    cross_validate: bool = False
    shuffled: bool = False  # a control that leaks on purpose: see `splits.shuffled`
    device: str = "cpu"
    precision: Precision = "auto"

    @property
    def validation_share(self) -> float:
        """Folds that choose nothing need none, so they train on all that they may."""
        if self.recipe.validation_share is not None:
            return self.recipe.validation_share
        return 0 if self.cross_validate and not self.recipe.steered else splits.VALIDATION_SHARE

    def checkpoint(self, split: str) -> Path:
        """The same job finds the same file. `fit` ignores it if the audio has changed since."""
        datasets = [path.resolve() for path in self.datasets]
        named = replace(self, datasets=datasets, base=None), self.base and self.base.name
        key = hashlib.sha256(repr(named).encode()).hexdigest()[:16]
        return self.cache / "checkpoints" / f"{key} {split}.pt"

    def forget_checkpoints(self) -> None:
        pattern = self.checkpoint("*")
        for path in pattern.parent.glob(f"{pattern.name}*"):  # and saves that a kill cut short
            path.unlink(missing_ok=True)


class Trained(NamedTuple):
    bundle: Bundle
    clips: ClipSet  # for comparing it with other versions


def train(job: Job, watcher: Watcher | None = None) -> Trained | None:
    """Under `torchrun` every rank fits, and all but the leader then get None."""
    run = Run(job, watcher or Watcher())
    for split in (*run.plan.folds, run.plan.final):
        run.fit(split)
    return Trained(run.bundle(), run.clips_to_store()) if distributed.is_leader() else None


class Run:
    """Reads the data and plans the splits. Each later step is done when it is first needed."""

    def __init__(self, job: Job, watcher: Watcher) -> None:
        self._job, self._watcher = job, watcher
        self._method = (
            Transfer(job.base.bundle, job.recipe, job.device, job.precision)
            if job.base
            else Scratch(job.architecture, job.recipe, job.device)
        )
        self._fitted: dict[Split, Fitted] = {}
        self._prototypes, self._held_out = cache(self._find_prototypes), cache(self._score)
        self.served = cache(self._serve)
        self._int8_check: Check | None = None

        network = self._method.manifest(["a", "b"], multi_label=False).network
        rate, frame = network.sample_rate, network.frame_samples
        dataset, self._ambience = read_datasets(job.datasets), None
        unlabelled = job.ambience and read_unlabelled(job.ambience)
        progress = watcher.step("Decoding")
        clips = load_clips(dataset, rate, job.cache, frame_samples=frame, progress=progress)
        watcher.found(dataset.layout, clips)
        check_classes(dataset, clips)
        if unlabelled:
            progress = watcher.step("Decoding the ambience")
            ambience = load_clips(unlabelled, rate, job.cache, progress=progress)
            # A recording that has labels may be tested on, so it must not be learned here too.
            self._ambience = ambience.subset(~np.isin(ambience.digests, clips.digests)) or None
            watcher.found(unlabelled.layout, self._ambience or ambience.subset([]))

        self._layout, self.clips = dataset.layout, splits.shuffled(clips) if job.shuffled else clips
        self._manifest = self._method.manifest(clips.labels, clips.multi_label)
        self.plan = splits.plan(
            self.clips,
            test_fold=job.test_fold,
            cross_validate=job.cross_validate,
            validation_share=job.validation_share if self._method.uses_validation else 0,
        )
        others = other_sounds(rate, clips.labels)
        self._others = self.plan.share_out(others)
        self._mixer = Mixer(rate, others, self._ambience)
        self._warnings = data_warnings(self.clips, self.plan, job.base and job.base.bundle)
        for warning in self._warnings:
            watcher.warn(warning)
        if not job.base and splits.typical_sources(clips) < splits.ENOUGH_SOURCES:
            watcher.warn(
                "These are few recordings to learn from scratch. Building on a version is quicker "
                "and usually more accurate: try `--from starter`, or import YAMNet."
            )

    def fit(self, split: Split) -> Fitted:
        if split in self._fitted:
            return self._fitted[split]
        job, recipe, final = self._job, self._job.recipe, split is self.plan.final
        bests = [_best_epoch(f) for fold, f in self._fitted.items() if len(fold.validation)]
        if recipe.keep == "best" and bests and not len(split.validation):
            # It has nothing of its own to stop on.
            recipe = recipe.model_copy(update={"epochs": statistics.median_high(bests)})
        task = Task(
            self.clips.subset(split.train),
            recipe,
            self._mixer,
            self._others[split].train,
            self._ambience,
            self.clips.subset(split.validation) if len(split.validation) else None,
            job.seed,
            job.device,
            job.checkpoint("final" if final else split.name),
            self._watcher.step("Fitting" if final else f"Fitting without {split.name}"),
        )
        self._fitted[split] = self._method.fit(task)
        return self._fitted[split]

    def metrics(self) -> Metrics:
        """Events are counted in the held-out recordings, or else in mixtures of held-out clips."""
        tested, answers, tallies = self.plan.tested, [], []
        tests = [self.clips.subset(split.test) for split in tested]
        annotated = any(each.annotations for test in tests for each in test.annotated)
        labels = self.clips.labels
        for split, test in zip(tested, tests, strict=True):
            progress = self._watcher.step(f"Calibrating, and testing on {split.name}")
            progress(0, len(test))
            model = self.model(split)
            answers.append(answer(model, test, progress))
            if annotated:
                timed = recordings.annotated(test)
            else:
                others = self._others[split].test
                timed = recordings.mixtures(test, others, self._mixer, MIXTURES // len(tests))
            tallies += [tally(model, timed, labels)] if timed else []
        events = event_results(
            Tally.join(tallies), labels, "recordings" if annotated else "mixtures"
        )
        curves = [record.model_dump() for record in self.fit(tested[0]).epochs]
        return summarise(self.clips, self.plan, answers, events, curves, self._warnings)

    def model(self, split: Split) -> Model:
        bundle = self.served(split)
        device = "cpu" if bundle.manifest.int8 else self._job.device
        return Model(bundle, load_runner(bundle, device))

    def bundle(self) -> Bundle:
        final, base = self.plan.final, self._job.base
        metrics, calibrated = self.metrics(), self.served(final)
        learned = self.clips.digests[[*final.train, *final.validation]]
        if self._ambience:
            learned = np.concatenate([learned, self._ambience.digests])
        hashes = provenance.remember(learned, base and base.bundle)
        manifest = calibrated.manifest.model_copy(
            update={
                "metrics": metrics.model_dump(mode="json"),
                "provenance": self._provenance(),
                "trained_on_files": len(hashes),
            }
        )
        tensors = {**calibrated.tensors, TRAINED_ON: hashes}
        return Bundle(manifest, tensors, render_report(manifest, tensors))

    def clips_to_store(self) -> ClipSet:
        """The test clips, or the training clips of weights that were fitted on everything."""
        final, names = self.plan.final, np.array(self.clips.labels, object)
        clips = self.clips.subset(final.test if len(final.test) else final.train)
        rows = (
            Clip(
                clips.samples(row),
                tuple(names[clips.targets[row] > 0]),
                int(clips.digests[row]),
                int(clips.sources[row]),
            )
            for row in clips.in_turns()
        )
        return ClipSet.gather(rows, clips.sample_rate, held_out=bool(len(final.test)))

    def _find_prototypes(self, split: Split) -> Prototypes:
        embedder, clips = self._embedder(split), self.clips.subset(split.train)
        examples = embedder.of_clips(clips, mixed=bool(augment := self._job.recipe.augment))
        if augment and augment.low_pass:
            examples += embedder.of_narrow_clips(clips)  # or another microphone would be novel
        return Prototypes.of(examples, len(self.clips.labels))

    def _score(self, split: Split, side: Side) -> HeldOut:
        """What a split's weights make of the clips and the other sounds on one of its sides."""
        embedder, mixed = self._embedder(split), bool(self._job.recipe.augment)
        examples = embedder.of_clips(self.clips.subset(getattr(split, side)), mixed=mixed)
        examples += embedder.of_others(getattr(self._others[split], side), mixed=mixed)
        *_, weight, bias = (
            self.fit(split).tensors[name] for name in self._manifest.network.tensors
        )
        return HeldOut.of(examples, weight, bias, self._prototypes(split))

    def _embedder(self, split: Split) -> Embedder:
        return self._method.embedder(self._manifest, self.fit(split).tensors, self._mixer)

    def _serve(self, split: Split) -> Bundle:
        """In 8 bits if the final weights pass the check. Then the folds are tested that way too."""
        bundle, final = self._calibrated(split), self.plan.final
        if bundle.manifest.int8 or self._job.precision == "float32":
            return bundle
        if split is not final and not self.served(final).manifest.int8:
            return bundle
        setting, checking = sounds_for_scales(
            self.clips.subset(split.train),
            self._others[split].train,
            self._mixer,
            bundle.manifest.network.frame_samples,
        )
        narrow = quantize(bundle, setting)
        if split is final and narrow.manifest.int8:
            self._int8_check = check(narrow, checking)
        return bundle if self._int8_check and self._int8_check.objection else narrow

    def _calibrated(self, split: Split) -> Bundle:
        """Never from the split's own test clips. From its training clips if no others are left."""
        parts = [
            self._held_out(other, "validation" if len(other.validation) else "test")
            for other in self.plan.calibrating(split)
        ]
        if not any(part.labelled.any() for part in parts):
            parts = [self._held_out(split, "train")]
        prototypes, tensors = self._prototypes(split), self.fit(split).tensors
        held_out, refused_share = HeldOut.join(parts), self._job.recipe.refused_share
        return seal(*calibrate(self._manifest, tensors, prototypes, held_out, refused_share))

    def _provenance(self) -> dict[str, JsonValue]:
        job, clips = self._job, self.clips
        return {
            "dataset": {
                "name": ", ".join(as_text(path.resolve().name) for path in job.datasets),
                "layout": self._layout,
                "fingerprint": clips.fingerprint,
                "clips": len(clips),
                "sources": len(set(clips.sources)),
                "skipped_files": len(clips.skipped),
                "fitted_clips": len(self.plan.final.train),
            },
            **({"ambience": self._ambience.fingerprint} if self._ambience else {}),
            **({"base": job.base.name} if job.base else {}),
            **({"shuffled": True} if job.shuffled else {}),
            **({"int8": str(self._int8_check)} if self._int8_check else {}),
            "recipe": job.recipe.model_dump(mode="json"),
            "seed": job.seed,
            "device": job.device.partition(":")[0],
            "ranks": distributed.ranks(),
            "packages": {**provenance.versions()},
        }


def _best_epoch(fitted: Fitted) -> int:
    scores = [(e.validation_accuracy or 0, -(e.validation_loss or 0)) for e in fitted.epochs]
    return scores.index(max(scores)) + 1 if scores else 1

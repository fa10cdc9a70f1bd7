"""The job: from a dataset to a fitted, calibrated and tested bundle."""

import hashlib
import statistics
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from pydantic import JsonValue

from earmark import Model
from earmark.errors import InvalidDataset
from earmark.model.bundle import Bundle
from earmark.model.manifest import TRAINED_ON, Manifest
from earmark.runtime.torch.reference import seal
from earmark_trainer.calibration import temperature as calibrate
from earmark_trainer.calibration import unknown
from earmark_trainer.data import provenance, splits
from earmark_trainer.data.clips import Clips, load_clips
from earmark_trainer.data.layouts.files import as_text
from earmark_trainer.data.layouts.read import read_dataset
from earmark_trainer.data.splits import Split
from earmark_trainer.evaluation.clips import answer
from earmark_trainer.evaluation.metrics import Answers, Metrics
from earmark_trainer.evaluation.summary import data_warnings, summarise
from earmark_trainer.fitting import distributed
from earmark_trainer.fitting.loop import Fitted
from earmark_trainer.fitting.recipe import Recipe
from earmark_trainer.fitting.scratch import Method, Scratch
from earmark_trainer.fitting.transfer import Transfer
from earmark_trainer.progress import Watcher
from earmark_trainer.report import render_report


class Base(NamedTuple):
    name: str  # such as yamnet:1
    bundle: Bundle


@dataclass(frozen=True)
class Job:
    dataset: Path
    cache: Path  # for decoded audio and checkpoints; jobs may share it
    architecture: str = "compact"
    base: Base | None = None  # to build on, in place of an architecture
    recipe: Recipe = Recipe()  # noqa: RUF009 (it is frozen)
    seed: int = 0
    test_fold: int | None = None
    cross_validate: bool = False
    shuffled: bool = False  # a control that leaks on purpose: see `splits.shuffled`
    device: str = "cpu"

    @property
    def validation_share(self) -> float:
        """Folds that choose nothing need none, so they train on all that they may."""
        if self.recipe.validation_share is not None:
            return self.recipe.validation_share
        return 0 if self.cross_validate and not self.recipe.steered else splits.VALIDATION_SHARE

    def checkpoint(self, split: str) -> Path:
        """The same job finds the same file. `fit` ignores it if the audio has changed since."""
        named = (
            replace(self, dataset=self.dataset.resolve(), base=None),
            self.base and self.base.name,
        )
        key = hashlib.sha256(repr(named).encode()).hexdigest()[:16]
        return self.cache / "checkpoints" / f"{key} {split}.pt"

    def forget_checkpoints(self) -> None:
        pattern = self.checkpoint("*")
        for path in pattern.parent.glob(f"{pattern.name}*"):  # and saves that a kill cut short
            path.unlink(missing_ok=True)


class _Evidence(NamedTuple):
    """What one split's weights made of clips that they were not fitted on."""

    heard: list[calibrate.Heard]
    trial: unknown.Trial


def train(job: Job, watcher: Watcher | None = None) -> Bundle | None:
    """Under `torchrun` every rank fits, and all but the leader then get None."""
    run = _Run(job, watcher or Watcher())
    for split in (*run.plan.folds, run.plan.final):
        run.fit(split)
    return run.bundle() if distributed.is_leader() else None


def experiment(job: Job, watcher: Watcher | None = None) -> Metrics:
    """The metrics that `train` would publish, without fitting weights that are not tested."""
    return _tested(job, watcher).metrics()


def tested_versions(job: Job) -> list[tuple[Bundle, Clips]]:
    """Each set of weights that `experiment` tests, with its test clips."""
    return _tested(job, None).tested_versions()


def _tested(job: Job, watcher: Watcher | None) -> "_Run":
    run = _Run(job, watcher or Watcher())
    for split in dict.fromkeys((*run.plan.folds, *run.plan.tested)):
        run.fit(split)
    return run


class _Run:
    def __init__(self, job: Job, watcher: Watcher) -> None:
        self._job, self._watcher = job, watcher
        self._method = self._method_for(job.recipe)
        self._bundles: dict[Split, Bundle] = {}
        self._fitted: dict[Split, Fitted] = {}
        self._evidence: dict[Split, _Evidence] = {}

        hearing = self._method.manifest(["a", "b"], multi_label=False).network
        self._dataset = read_dataset(job.dataset)
        clips = load_clips(
            self._dataset,
            hearing.sample_rate,
            job.cache,
            frame_samples=hearing.frame_samples,
            progress=watcher.step("Decoding"),
        )
        watcher.found(self._dataset.layout, clips)
        _check_classes(clips)
        self._clips = splits.shuffled(clips) if job.shuffled else clips
        self.plan = splits.plan(
            self._clips,
            test_fold=job.test_fold,
            cross_validate=job.cross_validate,
            validation_share=job.validation_share if self._method.uses_validation else 0,
        )
        self._warnings = data_warnings(self._clips, self.plan, job.base and job.base.bundle)
        for warning in self._warnings:
            watcher.warn(warning)
        if not job.base and splits.typical_sources(clips) < splits.ENOUGH_SOURCES:
            watcher.warn(
                "These are few recordings to learn from scratch. Building on a version is quicker "
                "and usually more accurate: try `--from starter`, or import YAMNet."
            )

    def fit(self, split: Split) -> None:
        job, clips, method, epochs = self._job, self._clips, self._method, self._job.recipe.epochs
        bests = [_best_epoch(f) for fold, f in self._fitted.items() if len(fold.validation)]
        if job.recipe.keep == "best" and bests and not len(split.validation):
            epochs = statistics.median_high(bests)  # it has nothing of its own to stop on
            method = self._method_for(job.recipe.model_copy(update={"epochs": epochs}))
        final = split is self.plan.final
        progress = self._watcher.step("Fitting" if final else f"Fitting without {split.name}")
        self._fitted[split] = fitted = method.fit(
            clips.subset(split.train),
            clips.subset(split.validation) if len(split.validation) else None,
            seed=job.seed,
            checkpoint=job.checkpoint("final" if final else split.name),
            on_epoch=lambda record: progress(record.epoch, epochs),
        )
        if len(fitted.epochs) < epochs:  # it stopped early, or was a head
            progress(len(fitted.epochs) or 1, len(fitted.epochs) or 1)

    def metrics(self) -> Metrics:
        answers = [self._test(split) for split in self.plan.tested]
        curves = [record.model_dump() for record in self._fitted[self.plan.tested[0]].epochs]
        return summarise(self._clips, self.plan, answers, curves, self._warnings)

    def tested_versions(self) -> list[tuple[Bundle, Clips]]:
        return [(self._calibrated(one), self._clips.subset(one.test)) for one in self.plan.tested]

    def bundle(self) -> Bundle:
        plan, job = self.plan, self._job
        metrics, final = self.metrics(), self._calibrated(plan.final)
        learned = self._clips.subset([*plan.final.train, *plan.final.validation])
        hashes = provenance.remember(learned, job.base and job.base.bundle)
        manifest = final.manifest.model_copy(
            update={
                "metrics": metrics.model_dump(mode="json"),
                "provenance": self._provenance(),
                "trained_on_files": len(hashes),
            }
        )
        tensors = {**final.tensors, TRAINED_ON: hashes}
        return Bundle(manifest, tensors, render_report(manifest, tensors))

    def _method_for(self, recipe: Recipe) -> Method:
        if self._job.base:
            return Transfer(self._job.base.bundle, recipe, self._job.device)
        return Scratch(self._job.architecture, recipe, self._job.device)

    @cached_property
    def _manifest(self) -> Manifest:
        return self._method.manifest(self._clips.labels, self._clips.multi_label)

    def _raw(self, split: Split) -> Bundle:
        return seal(self._manifest, self._fitted[split].tensors)

    def _evidence_of(self, split: Split) -> _Evidence:
        if split not in self._evidence:
            held_out = self._clips.subset(split.validation if len(split.validation) else split.test)
            runner = self._method.runner(bundle := self._raw(split))
            self._evidence[split] = _Evidence(
                calibrate.hear(Model(bundle, runner), held_out),
                unknown.hold_out(bundle, runner, self._clips.subset(split.train), held_out),
            )
        return self._evidence[split]

    def _calibrated(self, split: Split) -> Bundle:
        """Never from the split's own test clips."""
        if split in self._bundles:
            return self._bundles[split]
        evidence = [self._evidence_of(witness) for witness in self.plan.calibrating(split)]
        raw = self._raw(split)
        heard = [clip for item in evidence for clip in item.heard]
        temperature = calibrate.temperature(raw.manifest, heard)
        manifest, tensors = unknown.calibrate(
            raw.manifest.model_copy(update={"temperature": temperature}),
            raw.tensors,
            self._method.runner(raw),
            self._clips.subset(split.train),
            [item.trial for item in evidence],
        )
        self._bundles[split] = seal(manifest, tensors)
        return self._bundles[split]

    def _test(self, split: Split) -> Answers:
        progress = self._watcher.step(f"Calibrating, and testing on {split.name}")
        progress(0, len(split.test))
        bundle = self._calibrated(split)
        return answer(
            Model(bundle, self._method.runner(bundle)), self._clips.subset(split.test), progress
        )

    def _provenance(self) -> dict[str, JsonValue]:
        job, clips = self._job, self._clips
        return {
            "dataset": {
                "name": as_text(job.dataset.resolve().name),
                "layout": self._dataset.layout,
                "fingerprint": clips.fingerprint,
                "clips": len(clips),
                "sources": len(set(clips.sources)),
                "skipped_files": len(clips.skipped),
                "fitted_clips": len(self.plan.final.train),
            },
            **({"base": job.base.name} if job.base else {}),
            **({"shuffled": True} if job.shuffled else {}),
            "recipe": job.recipe.model_dump(mode="json"),
            "seed": job.seed,
            "device": job.device.partition(":")[0],
            "ranks": distributed.ranks(),
            "packages": {**provenance.versions()},
        }


def _best_epoch(fitted: Fitted) -> int:
    scores = [(e.validation_accuracy or 0, -(e.validation_loss or 0)) for e in fitted.epochs]
    return scores.index(max(scores)) + 1 if scores else 1


def _check_classes(clips: Clips) -> None:
    if len(clips.labels) + (not clips.targets.any(1).all()) < 2:
        raise InvalidDataset(
            f"The dataset has only the class {(*clips.labels, 'background')[0]!r}, so there is "
            "nothing to tell apart. Give each class a folder, or list files in a CSV with the "
            "header `file,label`. To detect one sound, add a `background` folder of others."
        )

"""Testing a version on clips, through the pipeline that serves it."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import TypeVar

import numpy as np

from earmark.arrays import Floats
from earmark.audio.info import AudioInfo
from earmark.errors import InvalidDataset
from earmark.inference.options import Options
from earmark.inference.pipeline import Pipeline
from earmark.inference.results import Event, ModelId, Summary
from earmark.model.bundle import Bundle
from earmark.runtime.scoring import Runner, Scorer
from earmark_trainer.data.clips import Clips
from earmark_trainer.data.layouts.dataset import label_key
from earmark_trainer.data.provenance import trained_on
from earmark_trainer.evaluation.metrics import Answers, Results, measure
from earmark_trainer.progress import Progress, listing, quiet

T = TypeVar("T")

ALL_CLASSES = Options(top_k=0)


class Evaluation(Results):
    trained_on_clips: int
    unseen_accuracy: float | None  # on the other clips
    warnings: list[str]


def serve(bundle: Bundle, scorer: Scorer, samples: Floats) -> tuple[Summary, list[Event]]:
    """What a request with default options gets for a clip at the network's rate."""
    rate = bundle.manifest.network.sample_rate
    pipeline = Pipeline(bundle, scorer, ALL_CLASSES)
    events = [*pipeline.push(samples, rate).events, *pipeline.finish().events]
    audio = AudioInfo(duration=pipeline.duration, sample_rate=rate, channels=1)
    return pipeline.summary(ModelId("", 0), audio), events


def each_clip(
    work: Callable[[Floats], T], clips: Clips, runner: Runner, progress: Progress = quiet
) -> list[T]:
    results = []
    with ThreadPoolExecutor(runner.workers) as pool:
        for result in pool.map(lambda index: work(clips.samples(index)), range(len(clips))):
            results.append(result)
            progress(len(results), len(clips))
    return results


def answer(bundle: Bundle, runner: Runner, clips: Clips, progress: Progress = quiet) -> Answers:
    """The clips' labels must be the bundle's."""
    labels = bundle.manifest.labels

    def row(samples: Floats) -> tuple[Floats, list[bool]]:
        summary, events = serve(bundle, runner, samples)
        overlapping = bundle.manifest.activation == "sigmoid"
        given = {event.label for event in events} if overlapping else {summary.label}
        probabilities = [summary.probabilities.get(label, 0) for label in labels]
        return np.array(probabilities, np.float32), [label in given for label in labels]

    probabilities, served = zip(*each_clip(row, clips, runner, progress), strict=True)
    return Answers(clips.targets > 0, np.array(probabilities), np.array(served))


def evaluate(
    bundle: Bundle, runner: Runner, clips: Clips, progress: Progress = quiet
) -> Evaluation:
    """Clips of classes that the version lacks count as background, which it should refuse."""
    labels = bundle.manifest.labels
    clips, foreign = _relabel(clips, labels)
    answers = answer(bundle, runner, clips, progress)
    multi_label = bundle.manifest.activation == "sigmoid" or clips.targets.sum(1).max() > 1
    seen = trained_on(bundle, clips)

    warnings = []
    if seen.any():
        warnings.append(
            f"This version was trained on {seen.sum():,} of these {len(clips):,} clips, so its "
            "accuracy here is too high. Evaluate it on other recordings."
        )
    if foreign:
        warnings.append(
            f"This version has no class for {listing(foreign)}. Their clips count as background"
            + ("." if len(labels) == 1 else ", not towards accuracy.")
        )
    return Evaluation(
        **dict(measure(answers, labels, multi_label=bool(multi_label))),
        trained_on_clips=seen.sum(),
        unseen_accuracy=answers.accuracy(among=~seen),
        warnings=warnings,
    )


def _relabel(clips: Clips, labels: Sequence[str]) -> tuple[Clips, list[str]]:
    """The clips with a version's classes (`Dog bark` is `dog_bark`), and the classes it lacks."""
    columns = {key: at for rule in (label_key, str) for at, key in enumerate(map(rule, labels))}
    targets = np.zeros((len(clips), len(labels)), np.float32)
    foreign = []
    for label, column in zip(clips.labels, clips.targets.T, strict=True):
        if (at := columns.get(label, columns.get(label_key(label)))) is not None:
            targets[column > 0, at] = 1
        elif column.any():
            foreign.append(label)
    if not targets.any():
        raise InvalidDataset(
            f"None of the dataset's classes ({listing(foreign) or 'background'}) is one of this "
            f"version's ({listing(labels)}). Rename them, or name another model."
        )
    return replace(clips, labels=tuple(labels), targets=targets), foreign

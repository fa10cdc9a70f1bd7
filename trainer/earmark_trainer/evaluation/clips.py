"""Testing a version on clips, through the pipeline that serves it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from earmark import Model
from earmark.arrays import Floats
from earmark.errors import InvalidDataset
from earmark_trainer.data.clips import Clips
from earmark_trainer.data.layouts.dataset import label_key
from earmark_trainer.data.provenance import trained_on
from earmark_trainer.evaluation.metrics import Answers, Results, measure
from earmark_trainer.fitting.frames import each_clip
from earmark_trainer.progress import Progress, listing, quiet


class Evaluation(Results):
    trained_on_clips: int
    unseen_accuracy: float | None  # on the other clips
    warnings: list[str]


def answer(model: Model, clips: Clips, progress: Progress = quiet) -> Answers:
    """The clips' labels must be the model's."""
    labels, overlapping = model.labels, model.bundle.manifest.activation == "sigmoid"

    def row(samples: Floats) -> tuple[list[float], list[bool], list[bool]]:
        result = model.classify(samples, clips.sample_rate, top_k=0, frames=False)
        given = {event.label for event in result.events} if overlapping else {result.label}
        first = next(iter(result.probabilities), None)
        return (
            [result.probabilities.get(label, 0) for label in labels],
            [label == first for label in labels],
            [label in given for label in labels],
        )

    probabilities, top, served = zip(*each_clip(row, clips, model, progress), strict=True)
    return Answers(
        clips.targets > 0, np.array(probabilities, np.float32), np.array(top), np.array(served)
    )


def evaluate(model: Model, clips: Clips, progress: Progress = quiet) -> Evaluation:
    """Clips of classes that the version lacks count as background, which it should refuse."""
    bundle, labels = model.bundle, model.labels
    clips, foreign = _relabel(clips, labels)
    answers = answer(model, clips, progress)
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

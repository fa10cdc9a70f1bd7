"""What a job has to say about its data, and about its test."""

from collections.abc import Sequence

import numpy as np

from earmark.comparison import trained_on
from earmark.model.bundle import Bundle
from earmark_trainer.data.clips import Clips
from earmark_trainer.data.splits import Plan, leaked_sources
from earmark_trainer.evaluation.events import EventResults
from earmark_trainer.evaluation.metrics import Answers, Fold, Metrics, measure
from earmark_trainer.progress import listing

FEW_TEST_CLIPS = 20


def data_warnings(clips: Clips, plan: Plan, base: Bundle | None) -> list[str]:
    """What makes the metrics less than they seem. They name no file, as they are published."""
    warnings = []
    labels = np.array(clips.labels, object)
    tested = clips.subset(np.concatenate([split.test for split in plan.tested]))
    leaked = np.unique(np.concatenate([leaked_sources(clips, split) for split in plan.tested]))
    if len(leaked):
        warnings.append(
            f"The dataset's own split has {len(leaked):,} source recording(s) on both sides, which "
            "may flatter the accuracy. Exact copies of test clips are not trained on."
        )
    if (clips.parts == "test").any() and plan.protocol == "cross-validation":
        warnings.append("The dataset's test split is not kept apart: every clip is tested in turn.")
    if (count := tested.targets.any(1).sum()) < FEW_TEST_CLIPS:
        warnings.append(
            f"Only {count} clips are tested, so the figures say little. Add recordings."
        )
    marked = {note.label for each in clips.annotated for note in each.annotations}
    if clips.annotated and (unmarked := [label for label in clips.labels if label not in marked]):
        warnings.append(
            f"No recording has an annotation of {listing(unmarked)}. If one holds that sound, it "
            "is learned as background: annotate it."
        )
    if len(untested := labels[~tested.targets.any(0)]):
        warnings.append(f"No clip of {listing(untested.tolist())} is tested. Add recordings.")
    if len(unlearned := labels[~clips.targets[plan.final.train].any(0)]):
        warnings.append(f"No clip of {listing(unlearned.tolist())} is trained on. Add recordings.")
    if base and (seen := trained_on(base, tested.digests).sum()):
        warnings.append(
            f"The base version was trained on {seen:,} of the {len(tested):,} test clips, so the "
            "accuracy is too high. Evaluate the new version on other recordings."
        )
    return warnings


def summarise(
    clips: Clips,
    plan: Plan,
    answers: Sequence[Answers],
    events: EventResults,
    curves: list[dict[str, float | None]],
    warnings: list[str],
) -> Metrics:
    """`answers` are those for `plan.tested`."""
    folds = [
        Fold(
            name=split.name,
            accuracy=accuracy,
            train_clips=len(split.train),
            validation_clips=len(split.validation),
            test_clips=len(split.test),
            leaked_sources=len(leaked_sources(clips, split)),
        )
        for split, part in zip(plan.tested, answers, strict=True)
        if (accuracy := part.accuracy()) is not None
    ]
    results = measure(Answers.join(answers), clips.labels, multi_label=clips.multi_label)
    if plan.protocol == "cross-validation":
        description = (
            f"The mean over {len(folds)} folds of cross-validation. The published weights were "
            "then fitted on all the data, so they were not tested themselves."
        )
    else:
        description = f"The published weights, tested on {plan.final.name}."
    tested = clips.subset(np.concatenate([split.test for split in plan.tested]))
    return Metrics(
        **dict(results)
        | {"accuracy": np.mean([fold.accuracy for fold in folds]), "events": events},
        event_f1=events.f1,
        protocol=plan.protocol,
        description=description,
        evaluation_fingerprint=tested.fingerprint,
        folds=folds,
        curves=curves,
        warnings=warnings,
    )

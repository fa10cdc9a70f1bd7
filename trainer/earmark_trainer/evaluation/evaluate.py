"""Measuring one version on a dataset, or two beside each other."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from earmark import Model
from earmark.comparison import SIGNIFICANCE, paired_p_value, trained_on
from earmark.errors import InvalidDataset
from earmark_trainer.data.clips import Clips, load_clips
from earmark_trainer.data.layouts.dataset import Dataset
from earmark_trainer.data.layouts.files import as_text
from earmark_trainer.data.splits import to_evaluate
from earmark_trainer.evaluation.clips import answer, relabel
from earmark_trainer.evaluation.events import Span, Tally, event_results, match, tally
from earmark_trainer.evaluation.metrics import Answers, Results, measure
from earmark_trainer.evaluation.recordings import annotated
from earmark_trainer.progress import Watcher, listing


class Evaluation(Results):
    name: str
    version: int
    trained_on_clips: int
    unseen_accuracy: float | None  # on the other clips
    warnings: list[str]


class Disagreement(BaseModel):
    file: str
    start: float | None = None  # of an event
    end: float | None = None
    truth: str | None  # None for background
    first: str | None  # what each version said
    second: str | None


class Comparison(BaseModel):
    first: Evaluation
    second: Evaluation
    measure: str  # event F1 on timed annotations, or else accuracy
    difference: float  # the second's, less the first's
    p_value: float
    beyond_chance: bool
    disagreements: list[Disagreement]
    warnings: list[str]


class Tested(NamedTuple):
    evaluation: Evaluation
    clips: Clips  # with the version's classes
    renamed: dict[str, str]
    answers: Answers
    tally: Tally | None


def evaluate_all(
    models: Sequence[Model], dataset: Dataset, fold: int | None, cache: Path, watcher: Watcher
) -> list[Tested]:
    """Each at its own sample rate, with annotated recordings cut alike for all."""
    seconds = max(model.bundle.manifest.network.frame_seconds for model in models)
    tested: list[Tested] = []
    for model in models:
        rate, progress = model.sample_rate, watcher.step("Decoding")
        clips = load_clips(
            dataset, rate, cache, frame_samples=round(seconds * rate), progress=progress
        )
        clips = clips.subset(to_evaluate(clips, fold))
        if not tested:
            watcher.found(dataset.layout, clips)
        tested.append(evaluate(model, clips, watcher))
    return tested


def evaluate(model: Model, clips: Clips, watcher: Watcher) -> Tested:
    """Clips of classes that the version lacks count as background, which it should refuse."""
    present = clips.present
    clips, renamed = relabel(clips, model)
    answers = answer(model, clips, watcher.step("Testing on clips"))
    multi_label = model.bundle.manifest.activation == "sigmoid" or clips.targets.sum(1).max() > 1
    seen = trained_on(model.bundle, clips.digests)

    counted, events = None, None
    if clips.annotated:
        labels = sorted(set(renamed.values()))
        counted = tally(model, annotated(clips), labels, watcher.step("Finding events"))
        events = event_results(counted, labels, "recordings")
    warnings = []
    if seen.any():
        warnings.append(
            f"This version was trained on {seen.sum():,} of these {len(clips):,} clips, so its "
            "figures here are too high. Evaluate it on other recordings."
        )
    if foreign := [label for label in present if label not in renamed]:
        warnings.append(
            f"This version has no class for {listing(foreign)}. Their clips count as background"
            + ("." if len(model.labels) == 1 else ", not towards accuracy.")
        )
    evaluation = Evaluation(
        **dict(measure(answers, clips.labels, multi_label=bool(multi_label))) | {"events": events},
        **model.id._asdict(),
        trained_on_clips=seen.sum(),
        unseen_accuracy=answers.accuracy(among=~seen),
        warnings=warnings,
    )
    return Tested(evaluation, clips, renamed, answers, counted)


def compare(first: Tested, second: Tested) -> Comparison:
    """Both must have been tested on the same dataset, cut alike."""
    if lacking := sorted(first.renamed.keys() ^ second.renamed.keys()):
        raise InvalidDataset(
            f"Only one of the two versions has a class for {listing(lacking)}, so their figures "
            "would be of different sounds. Leave that out of the dataset, or evaluate each alone."
        )
    one, two = first.evaluation, second.evaluation
    if first.tally and second.tally and one.events and two.events:
        name, difference = "event F1", two.events.f1 - one.events.f1
        p_value, disagreements = _f1_p_value(first.tally, second.tally), _events(first, second)
    else:
        name, difference = "accuracy", two.accuracy - one.accuracy
        if not np.array_equal(first.clips.digests, second.clips.digests):
            raise InvalidDataset("Some clips are silent at one version's sample rate. Remove them.")
        rows = first.answers.counted & second.answers.counted
        rights = first.answers.right[rows], second.answers.right[rows]
        p_value, disagreements = (
            paired_p_value(*rights, first.clips.sources[rows]),
            _clips(first, second),
        )
    return Comparison(
        first=one,
        second=two,
        measure=name,
        difference=difference,
        p_value=p_value,
        beyond_chance=p_value < SIGNIFICANCE,
        disagreements=disagreements,
        warnings=[f"{e.name}:{e.version}: {text}" for e in (one, two) for text in e.warnings],
    )


def _f1_p_value(first: Tally, second: Tally, permutations: int = 2000) -> float:
    """Swaps the two versions' counts on random minutes. F1 is no sum, so this cannot be exact."""
    keys = [key for key in first.groups if key in second.groups]
    one, two = (np.array([each.groups[key][:3] for key in keys]) for each in (first, second))
    rng = np.random.default_rng(0)

    def gap(swapped: NDArray[np.bool_]) -> float:
        moved = swapped @ (two - one)
        totals = np.array([one.sum(axis=0) + moved, two.sum(axis=0) - moved])
        return float(np.ptp(2 * totals[:, 0] / np.maximum(totals @ [2, 1, 1], 1)))

    observed = gap(np.zeros(len(keys), bool))
    as_large = sum(gap(rng.random(len(keys)) < 0.5) >= observed for _ in range(permutations))
    return (1 + as_large) / (1 + permutations)


def _clips(first: Tested, second: Tested) -> list[Disagreement]:
    def names(tested: Tested, flags: NDArray[np.bool_]) -> str | None:
        own = {new: old for old, new in tested.renamed.items()}
        chosen = (tested.clips.labels[column] for column in np.flatnonzero(flags))
        return ", ".join(sorted(own.get(label, label) for label in chosen)) or None

    def said(tested: Tested, row: int) -> str | None:
        answers = tested.answers
        return names(tested, answers.top[row] & answers.served[row].any())

    return [
        Disagreement(file=as_text(file), truth=names(first, truth), first=one, second=two)
        for row, (file, truth) in enumerate(
            zip(first.clips.files, first.answers.targets, strict=True)
        )
        if (one := said(first, row)) != (two := said(second, row))
    ]


def _events(first: Tested, second: Tested) -> list[Disagreement]:
    """True events that only one version found, and false ones that only one gave."""
    given: dict[tuple[str, str, bool], tuple[list[Span], list[Span]]] = defaultdict(
        lambda: ([], [])
    )
    for side, tested in enumerate((first, second)):
        own = {new: old for old, new in tested.renamed.items()}
        for recording, label, true, found in tested.tally.outcomes if tested.tally else ():
            if found:
                given[recording, own[label], bool(true)][side].append(true or found)
    differing = [
        Disagreement(
            file=file,
            start=only[0],
            end=only[1],
            truth=label if is_true else None,
            first=label if one else None,
            second=label if two else None,
        )
        for (file, label, is_true), sides in given.items()
        for one, two in match(*sides)
        if not (one and two) and (only := one or two)
    ]
    return sorted(differing, key=lambda each: (each.file, each.start))

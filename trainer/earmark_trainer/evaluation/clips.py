"""Testing a version on clips, through the pipeline that serves it."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from earmark import Model
from earmark.errors import InvalidDataset
from earmark_trainer.data.clips import Clips
from earmark_trainer.data.layouts.dataset import label_key
from earmark_trainer.evaluation.metrics import Answers
from earmark_trainer.fitting.examples import in_threads
from earmark_trainer.progress import Progress, listing, quiet


def answer(model: Model, clips: Clips, progress: Progress = quiet) -> Answers:
    """The clips' labels must be among the model's. Under an ontology, a bark counts as a dog."""
    manifest = model.bundle.manifest

    def row(index: int) -> tuple[list[float], list[bool], list[bool]]:
        result = model.classify(clips.samples(index), clips.sample_rate, top_k=0, frames=False)
        first = result.label if manifest.ontology else next(iter(result.probabilities), None)
        overlapping = manifest.activation == "sigmoid"
        given = [event.label for event in result.events] if overlapping else [result.label]
        top, served = (
            {name for label in labels if label for name in manifest.with_ancestors(label)}
            for labels in ([first], given)
        )
        return (
            [result.probabilities.get(label, 0) for label in clips.labels],
            [label in top for label in clips.labels],
            [label in served for label in clips.labels],
        )

    rows = in_threads(row, range(len(clips)), model, progress)
    probabilities, top, served = map(np.array, zip(*rows, strict=True))
    return Answers(clips.targets > 0, probabilities.astype(np.float32), top, served)


def relabel(clips: Clips, model: Model) -> tuple[Clips, dict[str, str]]:
    """The clips with a version's classes, and which of those each of the dataset's became.

    `Dog bark` is `dog_bark`, and `rooster` is `Chicken, rooster`. Clips of a class that the version
    lacks become background. A version with an ontology is asked about the dataset's classes only.
    """
    present = clips.present
    spellings = _spellings(model.labels)
    found = {label: spellings.get(label) or spellings.get(label_key(label)) for label in present}
    if not (renamed := {old: new for old, new in found.items() if new}):
        raise InvalidDataset(
            f"None of the dataset's classes ({listing(present) or 'background'}) is one of this "
            f"version's ({listing(model.labels)}). Rename them, or name another model."
        )
    labels = (
        tuple(sorted(set(renamed.values()))) if model.bundle.manifest.ontology else model.labels
    )
    targets = np.zeros((len(clips), len(labels)), np.float32)
    for old, new in renamed.items():
        targets[clips.targets[:, clips.labels.index(old)] > 0, labels.index(new)] = 1
    annotated = tuple(
        each._replace(
            annotations=tuple(
                note._replace(label=renamed[note.label])
                for note in each.annotations
                if note.label in renamed
            )
        )
        for each in clips.annotated
    )
    return replace(clips, labels=labels, targets=targets, annotated=annotated), renamed


def _spellings(labels: Sequence[str]) -> dict[str, str]:
    synonyms = [(label_key(part), label) for label in labels for part in re.split(r", *", label)]
    counts = Counter(key for key, _ in synonyms)
    return {
        **{key: label for key, label in synonyms if counts[key] == 1},
        **{label_key(label): label for label in labels},
        **{label: label for label in labels},
    }

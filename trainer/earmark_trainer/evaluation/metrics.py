"""What a version's test showed. Stored in its manifest, and drawn in its report."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from earmark.arrays import Floats

CALIBRATION_BINS = 10


class Answers(NamedTuple):
    """What the serving pipeline said of some clips, beside the truth. All are [clips, classes]."""

    targets: NDArray[np.bool_]
    probabilities: Floats
    served: NDArray[np.bool_]  # the summary's label; for a multi-label model, its events' labels

    @property
    def top(self) -> NDArray[np.bool_]:
        """Each clip's most probable class. A silent clip has none."""
        columns = np.arange(self.targets.shape[1])
        chosen: NDArray[np.bool_] = columns == self.probabilities.argmax(1)[:, None]
        return chosen & (self.probabilities > 0)

    @property
    def judged(self) -> NDArray[np.bool_]:
        """The clips that accuracy is about. A lone class is always the most probable, so a
        detector is judged on background too, by whether it gives its label."""
        return np.asarray(self.targets.any(1) | (self.targets.shape[1] == 1))

    def accuracy(self, among: NDArray[np.bool_] | bool = True) -> float | None:
        detector = self.targets.shape[1] == 1
        right = self.served == self.targets if detector else self.top & self.targets
        return _share((right.sum(1) > 0)[self.judged & among])

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class ClassResult(BaseModel):
    """Of the most probable class; for a multi-label model, of the events as served."""

    label: str
    clips: int
    precision: float
    recall: float
    f1: float
    average_precision: float | None  # None for a class with no test clips


class Confusion(BaseModel):
    true: str
    predicted: str
    clips: int


class CalibrationBin(BaseModel):
    confidence: float
    accuracy: float
    clips: int


class Results(BaseModel):
    """Background counts towards `background_refused`, multi-label precision, and for a detector."""

    clips: int
    multi_label: bool
    accuracy: float  # the share of clips whose most probable class is right
    labelled_share: float  # of clips that get a label as served, and not "none of these"
    labelled_accuracy: float | None  # the share of those that get no wrong label
    background_clips: int
    background_refused: float | None
    macro_f1: float
    mean_average_precision: float
    calibration_error: float  # expected, of the most probable class
    calibration: list[CalibrationBin]
    classes: list[ClassResult]
    confusion: list[Confusion]  # the cells that are not zero; empty for a multi-label model


class Fold(BaseModel):
    name: str
    accuracy: float
    train_clips: int
    validation_clips: int
    test_clips: int
    leaked_sources: int  # that the dataset's own split puts on both sides


class Metrics(Results):
    """Under cross-validation `accuracy` is the mean of the folds', and the rest is pooled."""

    protocol: str  # own split, fold, held-out sources, or cross-validation
    description: str  # the same in a sentence, with whether the published weights were tested
    evaluation_fingerprint: str  # equal for versions that were tested on the same data
    folds: list[Fold]
    curves: list[dict[str, float | None]]  # the epochs of the first tested fit
    warnings: list[str]


def measure(answers: Answers, labels: Sequence[str], *, multi_label: bool) -> Results:
    """At least one clip must have a label."""
    targets, probabilities, served = answers
    known = targets.sum(1) > 0
    top, judged = answers.top, answers.judged
    labelled = served.sum(1) > 0
    no_wrong_label = (served & ~targets).sum(1) == 0
    counted = np.ones_like(known) if multi_label else known
    chosen = served if multi_label else top
    classes = [
        _class_result(label, targets[counted, at], chosen[counted, at], probabilities[counted, at])
        for at, label in enumerate(labels)
    ]
    bins = _calibration(probabilities[judged].max(1), (top & targets)[judged].sum(1) > 0)
    return Results(
        clips=judged.sum(),
        multi_label=multi_label,
        accuracy=answers.accuracy(),
        labelled_share=labelled[known].mean(),
        labelled_accuracy=_share(no_wrong_label[judged & labelled]),
        background_clips=(~known).sum(),
        background_refused=_share(~labelled[~known]),
        macro_f1=np.mean([result.f1 for result in classes if result.clips]),
        mean_average_precision=np.mean([c.average_precision or 0 for c in classes if c.clips]),
        calibration_error=sum(abs(b.confidence - b.accuracy) * b.clips for b in bins)
        / judged.sum(),
        calibration=bins,
        classes=classes,
        confusion=[] if multi_label else _confusion(targets, top, labels),
    )


def _share(flags: NDArray[np.bool_]) -> float | None:
    return float(flags.mean()) if len(flags) else None


def _class_result(
    label: str, true: NDArray[np.bool_], chosen: NDArray[np.bool_], scores: Floats
) -> ClassResult:
    # At each true clip: the precision of everything scored at least as high.
    positives = np.sort(-scores[true])
    precisions = np.searchsorted(positives, positives, "right") / np.searchsorted(
        np.sort(-scores), positives, "right"
    )
    return ClassResult(
        label=label,
        clips=true.sum(),
        precision=_share(true[chosen]) or 0,
        recall=_share(chosen[true]) or 0,
        f1=2 * (true & chosen).sum() / max(true.sum() + chosen.sum(), 1),
        average_precision=precisions.mean() if true.any() else None,
    )


def _calibration(confidence: Floats, right: NDArray[np.bool_]) -> list[CalibrationBin]:
    bins = np.minimum((confidence * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    return [
        CalibrationBin(
            confidence=confidence[inside].mean(), accuracy=right[inside].mean(), clips=inside.sum()
        )
        for inside in (bins == number for number in np.unique(bins))
    ]


def _confusion(
    targets: NDArray[np.bool_], top: NDArray[np.bool_], labels: Sequence[str]
) -> list[Confusion]:
    counts = targets.T.astype(np.float32) @ top.astype(np.float32)
    return [
        Confusion(true=labels[true], predicted=labels[predicted], clips=counts[true, predicted])
        for true, predicted in np.argwhere(counts)
    ]

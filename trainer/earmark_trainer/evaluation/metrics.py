"""What a version's test showed. Stored in its manifest, and drawn in its report."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel
from scipy.stats import binomtest
from sklearn import metrics

from earmark.arrays import Floats
from earmark_trainer.evaluation.events import EventResults

CALIBRATION_BINS = 10


class Answers(NamedTuple):
    """What the serving pipeline said of some clips, beside the truth. All are [clips, classes]."""

    targets: NDArray[np.bool_]
    probabilities: Floats
    top: NDArray[np.bool_]  # the class that is listed first; a silent clip has none
    served: NDArray[np.bool_]  # the summary's label; for a multi-label model, its events' labels

    @property
    def counted(self) -> NDArray[np.bool_]:
        """The clips that accuracy is about. A lone class is always the most probable, so a
        detector is scored on background too, by whether it gives its label."""
        return np.asarray(self.targets.any(1) | (self.targets.shape[1] == 1))

    @property
    def right(self) -> NDArray[np.bool_]:
        detector = self.targets.shape[1] == 1
        return np.asarray(
            (self.served == self.targets if detector else self.top & self.targets).any(1)
        )

    def accuracy(self, among: NDArray[np.bool_] | bool = True) -> float | None:
        return _share(self.right[self.counted & among])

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

    events: EventResults | None = None  # where there were timed events to find
    clips: int
    accuracy_interval: tuple[float, float] | None = None  # 95%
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

    event_f1: float | None = None  # that of `events`, for listings that show single values
    protocol: str  # own split, fold, held-out sources, or cross-validation
    description: str  # the same in a sentence, with whether the published weights were tested
    evaluation_fingerprint: str  # equal for versions that were tested on the same data
    folds: list[Fold]
    curves: list[dict[str, float | None]]  # the epochs of the first tested fit
    warnings: list[str]


def measure(answers: Answers, labels: Sequence[str], *, multi_label: bool) -> Results:
    """At least one clip must have a label."""
    targets, probabilities, top, served = answers
    known = targets.sum(1) > 0
    counted = answers.counted
    labelled = served.sum(1) > 0
    no_wrong_label = (served & ~targets).sum(1) == 0
    rows = np.ones_like(known) if multi_label else known
    chosen = served if multi_label else top
    classes = [
        _class_result(label, targets[rows, at], chosen[rows, at], probabilities[rows, at])
        for at, label in enumerate(labels)
    ]
    # A clip's mean falls with its pauses, so the classes are taken among themselves.
    totals = 1 if multi_label else np.maximum(probabilities.sum(1), np.float32(1e-9))
    confidence = probabilities.max(1) / totals
    bins = _calibration(confidence[counted], (top & targets)[counted].sum(1) > 0)
    right = int(answers.right[counted].sum())
    return Results(
        clips=counted.sum(),
        multi_label=multi_label,
        accuracy=answers.accuracy(),
        accuracy_interval=tuple(
            binomtest(right, int(counted.sum())).proportion_ci(method="wilson")
        ),
        labelled_share=labelled[known].mean(),
        labelled_accuracy=_share(no_wrong_label[counted & labelled]),
        background_clips=(~known).sum(),
        background_refused=_share(~labelled[~known]),
        macro_f1=np.mean([result.f1 for result in classes if result.clips]),
        mean_average_precision=np.mean([c.average_precision or 0 for c in classes if c.clips]),
        calibration_error=sum(abs(b.confidence - b.accuracy) * b.clips for b in bins)
        / counted.sum(),
        calibration=bins,
        classes=classes,
        confusion=[] if multi_label else _confusion(targets, top, labels),
    )


def _share(flags: NDArray[np.bool_]) -> float | None:
    return float(flags.mean()) if len(flags) else None


def _class_result(
    label: str, true: NDArray[np.bool_], chosen: NDArray[np.bool_], scores: Floats
) -> ClassResult:
    if not true.any():
        return ClassResult(
            label=label, clips=0, precision=0, recall=0, f1=0, average_precision=None
        )
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(
        true, chosen, average="binary", zero_division=0
    )
    return ClassResult(
        label=label,
        clips=true.sum(),
        precision=precision,
        recall=recall,
        f1=f1,
        average_precision=metrics.average_precision_score(true, scores),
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

"""Deciding what is fitted, what selects and calibrates, and what is tested.

A source stays on one side. Splits follow from the audio alone, not from the seed or the files'
names, so that versions trained on the same data are tested on the same clips.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from earmark.arrays import Indices
from earmark.errors import InvalidDataset
from earmark_trainer.data.clips import NO_FOLD, Clips
from earmark_trainer.data.others import Other

Protocol = Literal["own split", "fold", "held-out sources", "cross-validation"]

TEST_SHARE = 0.2
VALIDATION_SHARE = 0.15
FOLDS = 5
ENOUGH_SOURCES = 12  # in the median class, to spare some for testing
ENOUGH_TO_VALIDATE = 8
SMALLEST_TEST = 4  # clips; and a test must have at least half of the classes

NONE: Indices = np.zeros(0, np.int64)


@dataclass(frozen=True, eq=False)
class Split:
    name: str
    train: Indices
    validation: Indices
    test: Indices


class OtherSounds(NamedTuple):
    train: list[Other]
    validation: list[Other]
    test: list[Other]


@dataclass(frozen=True, eq=False)
class Plan:
    """`final` gives the published weights. If it has test clips, `folds` only calibrate it."""

    protocol: Protocol
    folds: list[Split]
    final: Split

    @property
    def tested(self) -> list[Split]:
        return [self.final] if len(self.final.test) else self.folds

    def share_out(self, others: Sequence[Other]) -> dict[Split, OtherSounds]:
        """Each split holds out other sounds too, and no two splits test on the same ones."""
        groups, shared = max(FOLDS, len(self.folds)) + 2, {}
        for number, split in enumerate((*self.folds, self.final)):
            sides = shared[split] = OtherSounds([], [], [])
            for other in others:
                group = other.source % groups
                if group == number and len(split.test):
                    sides.test.append(other)
                elif group == groups - 1 and len(split.validation):
                    sides.validation.append(other)
                else:
                    sides.train.append(other)
        return shared

    def calibrating(self, split: Split) -> list[Split]:
        """The splits whose held-out clips calibrate this one's weights."""
        if len(split.validation):
            return [split]
        return [fold for fold in self.folds if fold is not split]


def plan(
    clips: Clips,
    *,
    test_fold: int | None = None,
    cross_validate: bool = False,
    validation_share: float = VALIDATION_SHARE,
) -> Plan:
    everything = np.arange(len(clips))
    own_folds = [int(fold) for fold in np.unique(clips.folds) if fold != NO_FOLD]
    own_test = everything[clips.parts == "test"]

    def single(protocol: Protocol, name: str, test: Indices) -> Plan:
        if not clips.targets[test].any():
            raise InvalidDataset(f"Only background is in {name}. Put clips of the classes in it.")
        final = _with_validation(clips, _split(clips, name, everything, test), validation_share)
        return Plan(protocol, [] if len(final.validation) else _folds(clips, final.train), final)

    if test_fold is not None:
        return single("fold", f"fold {test_fold}", in_fold(clips, test_fold))
    if not cross_validate and _is_a_test(clips, own_test):
        return single("own split", "the dataset's test split", own_test)
    free = everything[clips.parts != "validation"]
    last_fold = everything[clips.folds == max(own_folds, default=NO_FOLD)]
    usable = not len(own_test) and (len(own_folds) < 2 or _is_a_test(clips, last_fold))
    if not cross_validate and usable and typical_sources(clips.subset(free)) >= ENOUGH_SOURCES:
        if len(own_folds) > 1:
            return single("fold", f"fold {own_folds[-1]}", last_fold)
        _, test = _stratify(clips, free, [1 - TEST_SHARE, TEST_SHARE])
        return single("held-out sources", "held-out sources", test)

    # A few clips picked from a dataset leave its folds too lopsided to use unasked.
    whole = all(clips.targets[clips.folds == fold].any(0).all() for fold in own_folds)
    whole = whole and all(_is_a_test(clips, in_fold(clips, fold)) for fold in own_folds)
    if len(own_folds) > 1 and (cross_validate or whole):
        folds = [_split(clips, f"fold {n}", everything, in_fold(clips, n)) for n in own_folds]
    elif not (folds := _folds(clips, everything)):
        raise InvalidDataset(
            "No class has clips from two different recordings, so nothing can be tested. "
            "Add recordings; if a table has a `source` column, it must name each clip's recording."
        )
    # All or none: one fold's validation clips are another's test clips.
    validated = [_with_validation(clips, fold, validation_share) for fold in folds]
    if all(len(fold.validation) for fold in validated):
        folds = validated
    return Plan("cross-validation", folds, Split("all the data", everything, NONE, NONE))


def _is_a_test(clips: Clips, rows: Indices) -> bool:
    """One that is too small to mean anything gives way to cross-validation."""
    return len(rows) >= SMALLEST_TEST and clips.targets[rows].any(0).mean() >= 0.5


def in_fold(clips: Clips, fold: int) -> Indices:
    folds = [str(number) for number in np.unique(clips.folds) if number != NO_FOLD]
    if str(fold) not in folds:
        fix = f"Use {', '.join(folds)}." if folds else "It has no folds: leave the option out."
        raise InvalidDataset(f"The dataset has no fold {fold}. {fix}")
    return np.flatnonzero(clips.folds == fold)


def to_evaluate(clips: Clips, fold: int | None) -> Indices:
    if fold is not None:
        return in_fold(clips, fold)
    own_test = np.flatnonzero(clips.parts == "test")
    return own_test if len(own_test) else np.arange(len(clips))


def shuffled(clips: Clips, seed: int = 0) -> Clips:
    """A control that shows what leakage adds: folds of the same sizes, blind to sources."""
    order = np.random.default_rng(seed).permutation(len(clips))
    return replace(clips, folds=clips.folds[order], parts=clips.parts[order], sources=order)


def leaked_sources(clips: Clips, split: Split) -> Indices:
    """The tested sources that the dataset's own split also puts on the training side."""
    seen = clips.sources[np.concatenate([split.train, split.validation])]
    return np.intersect1d(seen, clips.sources[split.test])


def typical_sources(clips: Clips) -> float:
    return float(np.median(_sources_per_class(clips)))


def _sources_per_class(clips: Clips) -> Indices:
    return np.array([len(np.unique(clips.sources[column > 0])) for column in clips.targets.T])


def _without(clips: Clips, pool: Indices, taken: Indices) -> Indices:
    """A copy of a clip is that clip, whichever side the dataset puts it on."""
    return pool[~np.isin(clips.digests[pool], clips.digests[taken])]


def _split(clips: Clips, name: str, pool: Indices, test: Indices) -> Split:
    train = _without(clips, pool, test)
    if not clips.targets[train].any():
        raise InvalidDataset(f"Testing on {name} leaves nothing to train on. Add recordings.")
    return Split(name, train, NONE, test)


def _with_validation(clips: Clips, split: Split, share: float) -> Split:
    pool = split.train
    validation = pool[clips.parts[pool] == "validation"]
    if len(validation) == len(pool) or not clips.targets[validation].any():
        if not share or typical_sources(clips.subset(pool)) < ENOUGH_TO_VALIDATE:
            return split
        _, validation = _stratify(clips, pool, [1 - share, share])
    return replace(split, train=_without(clips, pool, validation), validation=validation)


def _folds(clips: Clips, pool: Indices) -> list[Split]:
    """A class's only source is never held out, or the class could not be learned. Recordings with
    many classes are: too few might be left to test."""
    testable = pool
    if not clips.multi_label:
        lonely = clips.targets[pool][:, _sources_per_class(clips.subset(pool)) == 1].any(1)
        testable = pool[~np.isin(clips.sources[pool], clips.sources[pool[lonely]])]
    if _sources_per_class(clips.subset(testable)).max() < 2:
        return []
    labelled = len(np.unique(clips.sources[testable[clips.targets[testable].any(1)]]))
    tests = filter(len, _stratify(clips, testable, [1.0] * min(FOLDS, labelled)))
    return [_split(clips, f"fold {number}", pool, test) for number, test in enumerate(tests, 1)]


def _stratify(clips: Clips, pool: Indices, shares: Sequence[float]) -> list[Indices]:
    """Share out whole sources so that each group gets its share of each class, rarest first."""
    targets = clips.targets[pool]
    _, source_of = np.unique(clips.sources[pool], return_inverse=True)
    counts = np.zeros((source_of.max() + 1, targets.shape[1] + 1), np.float32)
    np.add.at(counts, source_of, np.column_stack([targets, ~targets.any(1)]))
    rarity = np.where(counts > 0, (counts > 0).sum(0), len(pool) + 1)
    rarest = rarity.argmin(1)

    held = np.zeros((len(shares), counts.shape[1]))
    weights = np.array(shares)
    group_of = np.zeros(len(counts), np.int64)
    for source in np.lexsort((rarest, rarity.min(1))):
        label = rarest[source]
        fullness = (held[:, label] + counts[source, label] / 2) / weights
        group_of[source] = np.lexsort((held.sum(1) / weights, fullness))[0]
        held[group_of[source]] += counts[source]
    return [pool[group_of[source_of] == group] for group in range(len(shares))]

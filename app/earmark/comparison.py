"""Two versions on the same labelled clips: for promotion, and for `earmark compare`."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from earmark.arrays import Floats
from earmark.classifier import Model
from earmark.model.bundle import Bundle
from earmark.model.manifest import TRAINED_ON
from earmark.registry.clips import ClipSet, Entry
from earmark.registry.promotion import Contender, listing, not_compared
from earmark.registry.records import Comparison, Score
from earmark.runtime.scoring import Runner

SIGNIFICANCE = 0.05
GROSS_LOSS = 0.15  # of accuracy
CLASS_LOSS = 0.75  # of one class's clips
MIN_SWAPPED_CLIPS = 6
FEW_SOURCES = 12  # with fewer, even a gross loss may not be beyond chance by source
SECONDS_FOR_EACH_SET = 30
HALF_DIGEST = 1 << 24  # `training.files` holds 48 bits of each digest, as two float32s


def paired_p_value(first: ArrayLike, second: ArrayLike, sources: ArrayLike) -> float:
    """The chance of a difference this large, either way, between two equally good versions.

    `first` and `second` say for each clip whether that version was right. Clips of one source are
    not independent, so this exact permutation test swaps the versions on whole sources. With a
    source for each clip, it is McNemar's exact test.
    """
    differences = np.asarray(first, np.int64) - np.asarray(second, np.int64)
    totals = np.bincount(np.unique(sources, return_inverse=True)[1], differences).astype(np.int64)
    if not (observed := abs(int(totals.sum()))):
        return 1.0
    # Each source adds plus or minus its total, so the sum's Fourier transform is a product.
    size = 2 * int(np.abs(totals).sum()) + 1
    angles = 2 * np.pi * np.fft.rfftfreq(size)
    transform = np.ones_like(angles)
    for total, count in zip(*np.unique(np.abs(totals), return_counts=True), strict=True):
        transform *= np.cos(total * angles) ** count
    chances = np.fft.irfft(transform, size)
    return float(chances[observed : size - observed + 1].sum().clip(0, 1))


def trained_on(bundle: Bundle, digests: ArrayLike) -> NDArray[np.bool_]:
    """Which of the files with these digests a version, or its base, has learned."""
    halves = bundle.tensors.get(TRAINED_ON, np.zeros((0, 2))).astype(np.int64)
    return np.isin(np.asarray(digests, np.int64) % HALF_DIGEST**2, halves @ [HALF_DIGEST, 1])


def compare(
    candidate: Contender, current: Contender, margin: float, *, load: Callable[[Bundle], Runner]
) -> Comparison:
    """Scores both versions, as served, on the clips that each has stored."""
    models = (
        Model(candidate.bundle, load(candidate.bundle)),
        Model(current.bundle, load(current.bundle)),
    )
    owners = [current] if current.version.clips == candidate.version.clips else [current, candidate]
    scores, swaps = [], set[tuple[str, str]]()
    for owner in owners:
        if not (owner.clips and (outcomes := list(_outcomes(owner, owner.clips, *models)))):
            continue
        swaps |= _swaps(outcomes)
        digests = [outcome.entry.digest for outcome in outcomes]
        learned_by_candidate, learned_by_current = (
            trained_on(each.bundle, digests) | (each is owner and not owner.clips.index.held_out)
            for each in (candidate, current)
        )
        for flattered in (False, True):
            if not (chosen := learned_by_current == flattered).any():
                continue
            group = [outcome for outcome, taken in zip(outcomes, chosen, strict=True) if taken]
            # Clips that the current version learned and the candidate never heard are unfair.
            unfair = (learned_by_current & ~learned_by_candidate)[chosen]
            scores.append(_score(owner, current, group, flattered, unfair, margin))
    if not scores:
        return not_compared(
            candidate.version,
            f"no stored clip is of a class that it shares with {current.version}.",
        )
    return Comparison(
        compared=True,
        worse=bool(swaps) or any(score.worse for score in scores),
        summary=_summary(candidate, current, scores, swaps),
        scores=tuple(scores),
    )


class Answer(NamedTuple):
    label: str | None
    is_right: bool


class Outcome(NamedTuple):
    entry: Entry
    candidate: Answer
    current: Answer


def _outcomes(
    owner: Contender, clips: ClipSet, candidate: Model, current: Model
) -> Iterator[Outcome]:
    """On the clips whose classes both versions have. A slow network gets through fewer of them."""
    shared, annotated = set(candidate.labels) & set(current.labels), set(owner.version.labels)
    if not shared:  # background alone would show nothing, and a base cannot classify at all
        return
    by_class: dict[tuple[str, ...], list[Entry]] = {}
    for entry in clips.index.entries:
        if shared.issuperset(entry.labels):
            by_class.setdefault(entry.labels, []).append(entry)
    deadline = time.monotonic() + SECONDS_FOR_EACH_SET
    for entry in (each for row in zip_longest(*by_class.values()) for each in row if each):
        samples, rate = clips.samples(entry), clips.index.sample_rate
        answers = (
            _answer(model, samples, rate, entry, annotated) for model in (candidate, current)
        )
        yield Outcome(entry, *answers)
        if time.monotonic() > deadline:
            return


def _answer(model: Model, samples: Floats, rate: int, entry: Entry, annotated: set[str]) -> Answer:
    """A class that the clips were not annotated for may really be there, so it is no mistake."""
    result = model.classify(samples, rate, frames=False)
    if model.bundle.manifest.activation == "sigmoid":
        is_right = {event.label for event in result.events} & annotated == set(entry.labels)
    else:
        is_right = result.label in entry.labels if entry.labels else result.label not in annotated
    return Answer(result.label, is_right)


def _swaps(outcomes: list[Outcome]) -> set[tuple[str, str]]:
    """Pairs of classes that the versions name the other way round.

    This shows even on the candidate's own clips, whose labels share its mistake.
    """
    pairs = Counter((old.label, new.label) for _, new, old in outcomes if old.label and new.label)
    totals = Counter(old for old, _ in pairs.elements())
    renamed = {
        pair for pair, count in pairs.items() if count > max(1, CLASS_LOSS * totals[pair[0]])
    }
    return {
        (one, other)
        for one, other in renamed
        if one < other
        and (other, one) in renamed
        and pairs[one, other] + pairs[other, one] >= MIN_SWAPPED_CLIPS
    }


def _score(
    owner: Contender,
    current: Contender,
    group: list[Outcome],
    flattered: bool,
    unfair: NDArray[np.bool_],
    margin: float,
) -> Score:
    entries = [outcome.entry for outcome in group]
    new_right = np.array([outcome.candidate.is_right for outcome in group])
    old_right = np.array([outcome.current.is_right for outcome in group])
    sources = np.array([entry.source for entry in entries])
    units = sources if len(set(sources)) >= FEW_SOURCES else np.arange(len(group))

    def loses(more_than: float, among: NDArray[np.bool_], by: NDArray[np.int64]) -> bool:
        return (
            bool(among.any())
            and round(old_right[among].mean() - new_right[among].mean(), 9) > more_than
            and paired_p_value(new_right[among], old_right[among], by[among]) < SIGNIFICANCE
        )

    # On unfair clips, a sound candidate also makes the mistakes of any version on new audio.
    mistakes = 1 - (current.version.accuracy or 0.5)
    gross = max(margin, GROSS_LOSS + float(unfair.mean()) * (GROSS_LOSS + mistakes))
    lost = [
        label
        for label in sorted({label for entry in entries for label in entry.labels})
        if loses(
            max(margin, CLASS_LOSS), np.array([label in e.labels for e in entries]) & ~unfair, units
        )
    ]
    everywhere = np.ones(len(group), bool)
    return Score(
        clips_of=owner.version.version,
        trained_on=flattered,
        clips=len(group),
        current=float(old_right.mean()),
        candidate=float(new_right.mean()),
        p_value=paired_p_value(new_right, old_right, sources),
        lost_labels=tuple(lost),
        worse=bool(lost)
        or loses(gross, everywhere, units)
        or (not flattered and loses(margin, everywhere, sources)),
    )


def _summary(
    candidate: Contender, current: Contender, scores: list[Score], swaps: set[tuple[str, str]]
) -> str:
    worse = [score for score in scores if score.worse]
    swapped = "".join(f" They swap {one!r} and {other!r}." for one, other in sorted(swaps)[:3])
    if swaps and not worse:
        return f"{candidate.version} and {current.version} disagree on their labels.{swapped}"
    figures = "; ".join(
        f"{score.candidate:.1%} against {score.current:.1%} on {score.clips:,} clips of version"
        f" {score.clips_of}"
        + (f" that version {current.version.version} was trained on" if score.trained_on else "")
        for score in worse or scores
    )
    verdict = "is worse than" if worse else "was not found worse than"
    lost = sorted({label for score in scores for label in score.lost_labels})
    unheard = f" It no longer hears {listing(lost)}." if lost and not swaps else ""
    return f"{candidate.version} {verdict} {current.version}: {figures}.{unheard}{swapped}"

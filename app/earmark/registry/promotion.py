"""The rules of moving an alias: what speaks against a candidate, and where a rollback goes."""

from collections.abc import Callable, Container, Iterable, Sequence
from typing import NamedTuple

from earmark.model.bundle import Bundle
from earmark.registry.clips import ClipSet
from earmark.registry.records import Change, Comparison, Version

LABELS_NAMED = 10


class Contender(NamedTuple):
    version: Version
    bundle: Bundle
    clips: ClipSet | None


# Scores the candidate and the current version on their clips, given the margin. The registry runs
# no model itself, so its callers pass `earmark.comparison.compare`.
Compare = Callable[[Contender, Contender, float], Comparison]


def objections(candidate: Version, current: Version | None, comparison: Comparison) -> str:
    """Why the candidate should not replace the current version, or nothing."""
    found = [comparison.summary] if comparison.worse else []
    if current and (dropped := sorted(set(current.labels) - set(candidate.labels))):
        found.insert(0, f"{candidate} drops labels that {current} has: {listing(dropped)}.")
    return " ".join(found)


def not_compared(candidate: Version, cause: str, *, worse: bool = False) -> Comparison:
    return Comparison(compared=False, worse=worse, summary=f"{candidate} was not compared: {cause}")


def compare_metrics(candidate: Version, current: Version, margin: float) -> Comparison:
    """For versions with no stored clips, which can be compared only if tested on the same data."""
    data = current.metrics.get("evaluation_fingerprint")
    new, old = candidate.accuracy, current.accuracy
    if (
        not data
        or data != candidate.metrics.get("evaluation_fingerprint")
        or new is None
        or old is None
    ):
        return not_compared(candidate, f"neither it nor {current} has stored clips.")
    worse = round(old - new, 9) > margin
    verdict = f", which is more than {margin * 100:g} points worse" if worse else ""
    summary = (
        f"{candidate} has an accuracy of {new:.1%} against {old:.1%} for {current} on the same"
        f" evaluation data{verdict}."
    )
    return Comparison(compared=True, worse=worse, summary=summary)


def listing(labels: Sequence[str]) -> str:
    more = f" and {len(labels) - LABELS_NAMED} more" if len(labels) > LABELS_NAMED else ""
    return ", ".join(map(repr, labels[:LABELS_NAMED])) + more


def version_before(history: Iterable[Change], alias: str, existing: Container[int]) -> int | None:
    """Promotions push onto a stack and rollbacks pop it, so that repeated ones go further back."""
    stack: list[int] = []
    for change in history:
        if change.alias != alias:
            continue
        if change.action == "promote":
            stack.append(change.version)
        elif change.action == "rollback":
            while stack[-1] != change.version:
                stack.pop()
        elif change.action == "unalias":
            stack.clear()
    return next((past for past in reversed(stack) if past != stack[-1] and past in existing), None)

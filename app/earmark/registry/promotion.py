"""The rules of moving an alias: what speaks against a candidate, and where a rollback goes."""

from collections.abc import Container, Iterable

from earmark.registry.records import Change, Version

LABELS_NAMED = 10


def objections(candidate: Version, current: Version, margin: float) -> str:
    """Why the candidate should not replace the current version, or nothing."""
    found = []
    if dropped := sorted(set(current.labels) - set(candidate.labels)):
        named = ", ".join(map(repr, dropped[:LABELS_NAMED]))
        more = f" and {len(dropped) - LABELS_NAMED} more" if len(dropped) > LABELS_NAMED else ""
        found.append(f"{candidate} drops labels that {current} has: {named}{more}.")
    data = current.metrics.get("evaluation_fingerprint")
    new, old = candidate.metrics.get("accuracy"), current.metrics.get("accuracy")
    if (
        data is not None
        and data == candidate.metrics.get("evaluation_fingerprint")
        and isinstance(new, int | float)
        and isinstance(old, int | float)
        and round(old - new, 9) > margin
    ):
        found.append(
            f"{candidate} has an accuracy of {new:.1%} against {old:.1%} for {current} on the same"
            f" evaluation data, which is more than {margin * 100:g} points worse."
        )
    return " ".join(found)


def version_before(history: Iterable[Change], alias: str, existing: Container[int]) -> int | None:
    """Promotions pile up and rollbacks take them off, so that repeated ones walk further back."""
    pile: list[int] = []
    for change in history:
        if change.alias != alias:
            continue
        if change.action == "promote":
            pile.append(change.version)
        elif change.action == "rollback":
            while pile[-1] != change.version:
                pile.pop()
        elif change.action == "unalias":
            pile.clear()
    return next((past for past in reversed(pile) if past != pile[-1] and past in existing), None)

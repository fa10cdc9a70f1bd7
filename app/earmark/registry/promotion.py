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

"""What the names of files and folders say."""

import re
from collections.abc import Iterable

from earmark_trainer.data.layouts.dataset import Part

PARTS: dict[str, Part] = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["validation", "valid", "val", "dev"], "validation"),
    **dict.fromkeys(["test", "testing", "eval", "evaluation"], "test"),
}
FOLD = re.compile(r"fold[ _-]?(\d{1,6})", re.IGNORECASE)


def as_text(name: object) -> str:
    """A file's name may hold bytes that are not UTF-8, which JSON cannot."""
    return str(name).encode(errors="backslashreplace").decode()


def part_named(names: Iterable[str]) -> Part | None:
    """By the first name that is a part's: `test`."""
    return next(filter(None, (PARTS.get(name.casefold()) for name in names)), None)


def part_mentioned(names: Iterable[str]) -> Part | None:
    """By the first name with a part's as one of its words: `test_set`, but also `test_tone`."""
    return part_named(word for name in names for word in re.split(r"[\W\d_]", name))


def is_split(name: str) -> bool:
    return bool(part_named([name])) or fold_named([name]) is not None


def fold_named(names: Iterable[str]) -> int | None:
    return next((int(match[1]) for match in map(FOLD.fullmatch, names) if match), None)

"""What models, aliases and keys may be called, and how a reference is written."""

import re
from typing import NamedTuple, Self

from earmark.errors import InvalidInput

PRODUCTION = "production"
NAME = r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}"
REFERENCE = re.compile(rf"({NAME})(?:@({NAME})|:([0-9]{{1,9}}))?")
MAX_REASON_CHARACTERS = 1000


class Reference(NamedTuple):
    """`birds`, `birds@staging` or `birds:3`. `version` is None if it names an alias."""

    name: str
    alias: str = PRODUCTION
    version: int | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (match := REFERENCE.fullmatch(text.strip())):
            raise InvalidInput(
                f"{text[:100]!r} is not a model reference. Write NAME, NAME@ALIAS or NAME:VERSION,"
                " such as birds, birds@staging or birds:3.",
                code="invalid_reference",
            )
        name, alias, version = match.groups()
        return cls(name, alias or PRODUCTION, None if version is None else int(version))


def check_name(name: str, of: str = "a model") -> None:
    if not re.fullmatch(NAME, name):
        raise InvalidInput(
            f"{name[:100]!r} cannot name {of}. Use up to 64 of A-Z, a-z, 0-9, '.', '_' and '-',"
            " starting with a letter or a digit.",
            code="invalid_name",
        )


def check_share(share: float | None) -> None:
    if share is not None and not 0 < share < 1:
        raise InvalidInput(f"A canary's share lies between 0 and 1, such as 0.1, not {share}.")


def check_reason(reason: str) -> None:
    if len(reason) > MAX_REASON_CHARACTERS or not "".join(reason.split()).isprintable():
        raise InvalidInput(
            f"Give a reason of at most {MAX_REASON_CHARACTERS} printable characters."
        )

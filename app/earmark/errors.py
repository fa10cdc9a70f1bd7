"""Every failure that a user is meant to read. A message names the cause and the fix."""

from collections.abc import Iterable, Mapping
from typing import Any


class EarmarkError(Exception):
    """`code` is stable, so programs can match on it."""

    code = "error"

    def __init__(self, message: str, *, code: str | None = None) -> None:
        super().__init__(message)
        if code is not None:
            self.code = code


class InvalidInput(EarmarkError):
    code = "invalid_input"


class InvalidAudio(InvalidInput):
    code = "invalid_audio"


class InvalidBundle(InvalidInput):
    code = "invalid_bundle"


class InvalidDataset(InvalidInput):
    code = "invalid_dataset"


class LimitExceeded(EarmarkError):
    code = "limit_exceeded"


class Unauthorized(EarmarkError):
    code = "unauthorized"


class Forbidden(EarmarkError):
    code = "forbidden"


class NotFound(EarmarkError):
    code = "not_found"


class Conflict(EarmarkError):
    code = "conflict"


class PromotionRefused(EarmarkError):
    code = "promotion_refused"


class Overloaded(EarmarkError):
    code = "overloaded"


class Unavailable(EarmarkError):
    """Something that Earmark depends on is missing or down: a device, the database, storage."""

    code = "unavailable"


def invalid_parameters(faults: Iterable[Mapping[str, Any]]) -> InvalidInput:
    """From pydantic's list of errors."""
    sentences = []
    for fault in list(faults)[:5]:
        names = [part for part in fault["loc"] if isinstance(part, str)] or ["body"]
        sentences.append(f"`{names[-1][:100]}`: {fault['msg'].removeprefix('Value error, ')}.")
    return InvalidInput(" ".join(sentences), code="invalid_parameter")

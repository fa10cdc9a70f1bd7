"""Every failure that a user is meant to read. A message names the cause and the fix."""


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

"""Every failure as an RFC 9457 problem. Only messages written for users ever reach them."""

import logging
from collections.abc import Mapping
from http import HTTPStatus
from typing import NoReturn

import orjson
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import Scope

from earmark import errors
from earmark.disk import is_disk_full
from earmark.errors import EarmarkError, Unavailable
from earmark.registry.snapshot import without_other_models

logger = logging.getLogger(__name__)

MEDIA_TYPE = "application/problem+json"
STATUSES: dict[type[EarmarkError], int] = {
    errors.Unauthorized: 401,
    errors.Forbidden: 403,
    errors.NotFound: 404,
    errors.Conflict: 409,
    errors.PromotionRefused: 409,
    errors.LimitExceeded: 413,
    errors.InvalidInput: 422,
    errors.Overloaded: 429,
    errors.Unavailable: 503,
}
HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "5"},
}


class HttpError(EarmarkError):
    """A failure that exists only in HTTP."""

    def __init__(
        self, status: int, message: str, code: str, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(message, code=code)
        self.status, self.headers = status, headers or {}


def client_gone() -> HttpError:
    """499 is what proxies log for it. Nobody is there to read the answer."""
    return HttpError(499, "The client closed the connection.", "client_gone")


class Problem(BaseModel):
    """An RFC 9457 problem."""

    type: str = "about:blank"
    title: str = Field(examples=["Unprocessable Entity"])
    status: int = Field(examples=[422])
    code: str = Field(description="Stable, for programs to match on", examples=["invalid_audio"])
    detail: str = Field(description="The cause and the fix")
    request_id: str = Field(description="Finds the request in the server's log")


def status_of(error: EarmarkError) -> int:
    if isinstance(error, HttpError):
        return error.status
    if error.code == "checksum_mismatch":  # of a stored bundle, so no fault of the request
        return 503
    return next((STATUSES[kind] for kind in type(error).mro() if kind in STATUSES), 500)


def problem_of(error: Exception, scope: Scope) -> Problem:
    """Also notes the outcome for the request's line in the log."""
    state = scope["state"]
    if (key := state.get("api_key")) and key.models is not None:
        error = without_other_models(error)
    if is_disk_full(error):
        error = Unavailable("The server's disk is full. Try again later.", code="disk_full")
    if not isinstance(error, EarmarkError):
        logger.error("Request %s failed", state["request_id"], exc_info=error)
        error = EarmarkError("The server failed. Its log has the cause.", code="internal_error")
    status = status_of(error)
    state.update(status=status, code=error.code)
    return Problem(
        title="Client Closed Request" if status == 499 else HTTPStatus(status).phrase,
        status=status,
        code=error.code,
        detail=str(error).encode(errors="replace").decode(),  # JSON may hold lone surrogates
        request_id=state["request_id"],
    )


def problem_response(error: Exception, scope: Scope) -> Response:
    problem = problem_of(error, scope)
    headers = error.headers if isinstance(error, HttpError) else HEADERS.get(problem.status)
    document = problem.model_dump()
    if scope["path"] == "/huggingface":
        document["error"] = problem.detail  # the only field that their client shows
    return Response(orjson.dumps(document), problem.status, headers, MEDIA_TYPE)


def problem_line(error: Exception, scope: Scope) -> bytes:
    """For an answer that has already begun."""
    problem = problem_of(error, scope).model_copy(update={"type": "error"})
    return problem.model_dump_json().encode() + b"\n"


def translate_framework_errors(app: FastAPI) -> None:
    """They become Earmark's, and so take the same way out as all others."""

    async def on_validation(request: Request, error: Exception) -> NoReturn:
        assert isinstance(error, RequestValidationError)
        raise errors.invalid_parameters(error.errors())

    async def on_http(request: Request, error: Exception) -> NoReturn:
        assert isinstance(error, HTTPException)
        detail = f"{request.method} {request.scope['path'][:100]!r}: {error.detail}. See /docs."
        code = HTTPStatus(error.status_code).name.lower()
        raise HttpError(error.status_code, detail, code, error.headers)

    app.add_exception_handler(RequestValidationError, on_validation)
    app.add_exception_handler(HTTPException, on_http)

"""Talking to an Earmark server. Its problems come back as the errors that they were there."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import httpx
from pydantic import TypeAdapter, ValidationError

from earmark.errors import EarmarkError, InvalidInput, Unavailable
from earmark.registry.names import Reference
from earmark.registry.records import Model, Models, Version
from earmark.registry.snapshot import Snapshot

T = TypeVar("T")


class Busy(Unavailable):
    """The same request may succeed later."""

    def __init__(self, message: str, retry_after: str) -> None:
        super().__init__(message)
        self.wait_seconds = int(retry_after) if retry_after.isdecimal() else 1


@contextmanager
def connect(url: str, key: str | None) -> Iterator[httpx.Client]:
    """Every response of this client is a success: the others raise."""
    key = (key or "").strip()
    if not (key.isascii() and key.isprintable()):
        raise InvalidInput("The key holds characters that no key has. Copy it again.")
    try:
        with httpx.Client(
            base_url=url if "://" in url else f"http://{url}",
            headers={"Authorization": f"Bearer {key}"} if key else {},
            timeout=httpx.Timeout(None, connect=10),  # a long recording takes as long as it takes
            event_hooks={"response": [_raise_problem]},
        ) as client:
            yield client
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise Unavailable(
            f"No answer from {url}: {error}. Check --url, and that the server is running."
        ) from error


def ask(client: httpx.Client, answer: type[T], method: str, path: str, **request: Any) -> T:
    response = client.request(method, path, **request)
    try:
        return TypeAdapter(answer).validate_json(response.content)
    except ValidationError as error:
        raise Unavailable(
            f"{response.url} did not answer as this release of Earmark does. Check --url."
        ) from error


def resolve(client: httpx.Client, reference: str | None) -> Version:
    """The version that a reference means on the server. None means its default model."""
    reference = reference or ask(client, Models, "GET", "/models").default
    model = ask(client, Model, "GET", f"/models/{Reference.parse(reference).name}")
    return Snapshot("", [model], {}).resolve(reference)


def _raise_problem(response: httpx.Response) -> None:
    if response.is_success:
        return
    response.read()
    status, problem = response.status_code, dict[str, str]()
    if response.headers.get("content-type", "").startswith("application/problem+json"):
        problem = response.json()
    answered = f"{response.url.copy_with(query=None)} answered {status} {response.reason_phrase}."
    if status in (429, 503):
        raise Busy(problem.get("detail", answered), response.headers.get("retry-after", ""))
    if problem.get("code") in (None, "not_found"):
        raise Unavailable(f"{answered} Check that --url is the address of an Earmark server.")
    hint = " Give it with --key or EARMARK_KEY." if status == 401 else ""
    raise EarmarkError(f"{problem.get('detail')}{hint}", code=problem["code"])

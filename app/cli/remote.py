"""Talking to an Earmark server. Its problems come back as the errors that they were there."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import httpx

from app.errors import EarmarkError, InvalidInput, Unavailable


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


def _raise_problem(response: httpx.Response) -> None:
    if response.is_success:
        return
    response.read()
    if response.headers.get("content-type", "").startswith("application/problem+json"):
        problem: dict[str, Any] = response.json()
        hint = " Give it with --key or EARMARK_KEY." if response.status_code == 401 else ""
        raise EarmarkError(f"{problem.get('detail')}{hint}", code=problem.get("code"))
    raise Unavailable(
        f"{response.url} answered {response.status_code} {response.reason_phrase}."
        " Check that --url is the address of an Earmark server."
    )

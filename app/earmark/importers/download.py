"""Fetching a published file."""

import httpx

from earmark.errors import Unavailable


def download(url: str, max_bytes: int) -> bytes:
    """A larger file is cut short, and so fails its checksum."""
    content = bytearray()
    try:
        with httpx.stream("GET", url, follow_redirects=True, timeout=30) as response:
            for chunk in response.raise_for_status().iter_bytes():
                content += chunk
                if len(content) > max_bytes:
                    break
    except httpx.HTTPError as error:
        reason = str(error).partition("\n")[0] or type(error).__name__
        raise Unavailable(f"The download failed ({reason}).") from error
    return bytes(content)

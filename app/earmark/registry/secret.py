"""The secret of an API key."""

import hashlib
import re
import secrets

PREFIX = "em_"  # lets people, and secret scanners, tell what they have found


def new_secret() -> str:
    return PREFIX + secrets.token_urlsafe(32)


def is_secret(text: str) -> bool:
    return re.fullmatch(rf"{PREFIX}[\w-]{{43}}", text) is not None


def hash_secret(secret: str) -> str:
    """Secrets are 256 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def id_of(secret: str) -> str:
    """So that a leaked key can be revoked without sending it anywhere."""
    return hash_secret(secret)[:12]

"""API keys: shown once, stored hashed, and in force until they expire or are revoked."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

from earmark.errors import Conflict, InvalidInput, NotFound
from earmark.registry.database import Database
from earmark.registry.names import check_name
from earmark.registry.records import Key, NewKey
from earmark.registry.secret import hash_secret, id_of, new_secret
from earmark.registry.tables import api_keys

DAY = 86_400
UNIT_SECONDS = {
    word: seconds
    for words, seconds in {
        "s sec secs second seconds": 1,
        "m min mins minute minutes": 60,
        "h hr hrs hour hours": 3600,
        "d day days": DAY,
        "w week weeks": 7 * DAY,
        "mo month months": 30 * DAY,
        "y year years": 365 * DAY,
    }.items()
    for word in words.split()
}
DURATION_PART = rf"(\d{{1,9}}(?:\.\d{{1,9}})?) ?({'|'.join(UNIT_SECONDS)})(?![a-z]) ?"


class Keys:
    def __init__(self, database: Database) -> None:
        self._database = database

    def create(
        self,
        name: str | None = None,
        *,
        admin: bool = False,
        expires: str | None = None,
        models: Sequence[str] | None = None,
    ) -> NewKey:
        """`expires` is a duration, such as `30d`. With `models`, the key may use only those."""
        secret, now = new_secret(), datetime.now(UTC)
        key_id = id_of(secret)
        name = name or f"{'admin' if admin else 'classify'}-{key_id[:6]}"
        check_name(name, of="a key")
        if admin and models is not None:
            raise InvalidInput(
                "An admin key can make other keys, so it cannot be limited to models."
            )
        for model in models or ():
            check_name(model)
        key = Key(
            id=key_id,
            name=name,
            admin=admin,
            created_at=now,
            expires_at=None if expires is None else now + parse_duration(expires),
            models=None if models is None else tuple(dict.fromkeys(models)),
        )
        # A server of schema 1 would ignore the limits. In capitals, the hash matches nothing there.
        is_limited = expires is not None or models is not None
        secret_hash = hash_secret(secret).upper() if is_limited else hash_secret(secret)
        with self._database.write() as connection:
            if any(k.name == name and k.in_force for k in unrevoked_keys(connection).values()):
                raise Conflict(f"A key is already named {name}. Revoke it, or use another name.")
            connection.execute(
                api_keys.insert().values(**key.model_dump(), secret_hash=secret_hash)
            )
        return NewKey(**key.model_dump(), key=secret)

    def list(self) -> list[Key]:
        """Revoked and expired ones too, oldest first."""
        with self._database.read() as connection:
            rows = connection.execute(api_keys.select().order_by(api_keys.c.created_at))
            return [Key(**row) for row in rows.mappings()]

    def revoke(self, which: str) -> Key:
        """`which` is a key's id or name."""
        with self._database.write() as connection:
            for key in unrevoked_keys(connection).values():
                if key.in_force and which in (key.id, key.name):
                    revoked = {"revoked_at": datetime.now(UTC)}
                    connection.execute(api_keys.update().filter_by(id=key.id).values(revoked))
                    return key.model_copy(update=revoked)
            raise NotFound(
                "No key in force has that id or name. `earmark keys list` shows them.",
                code="key_not_found",
            )


def unrevoked_keys(connection: sa.Connection) -> dict[str, Key]:
    rows = connection.execute(api_keys.select().filter_by(revoked_at=None))
    return {row["secret_hash"].lower(): Key(**row) for row in rows.mappings()}


def parse_duration(text: str) -> timedelta:
    spelled = text.strip().lower()
    if re.fullmatch(f"(?:{DURATION_PART}){{1,7}}", spelled):
        parts = re.findall(DURATION_PART, spelled)
        seconds = sum(float(number) * UNIT_SECONDS[unit] for number, unit in parts)
        if 0 < seconds <= 100 * UNIT_SECONDS["y"]:
            return timedelta(seconds=seconds)
    raise InvalidInput(
        f"{text[:100]!r} is not a duration of up to 100 years. Write a number and a unit, such as"
        " 90s, 15m, 12h, 30d, 2w or 1y."
    )

"""API keys: shown once, stored hashed, revocable."""

from datetime import UTC, datetime

import sqlalchemy as sa

from earmark.errors import Conflict, NotFound
from earmark.registry.database import Database
from earmark.registry.names import check_name
from earmark.registry.records import Key, NewKey
from earmark.registry.secret import hash_secret, id_of, new_secret
from earmark.registry.tables import api_keys


class Keys:
    def __init__(self, database: Database) -> None:
        self._database = database

    def create(self, name: str | None = None, *, admin: bool = False) -> NewKey:
        secret = new_secret()
        key_id = id_of(secret)
        name = name or f"{'admin' if admin else 'classify'}-{key_id[:6]}"
        check_name(name, of="a key")
        key = Key(id=key_id, name=name, admin=admin, created_at=datetime.now(UTC))
        with self._database.write() as connection:
            if any(other.name == name for other in keys_in_force(connection).values()):
                raise Conflict(f"A key is already named {name}. Revoke it, or use another name.")
            row = {**key.model_dump(), "secret_hash": hash_secret(secret)}
            connection.execute(api_keys.insert().values(row))
        return NewKey(**key.model_dump(), key=secret)

    def list(self) -> list[Key]:
        """Revoked ones too, oldest first."""
        with self._database.read() as connection:
            rows = connection.execute(api_keys.select().order_by(api_keys.c.created_at))
            return [Key(**row) for row in rows.mappings()]

    def revoke(self, which: str) -> Key:
        """`which` is a key's id or name."""
        with self._database.write() as connection:
            for key in keys_in_force(connection).values():
                if which in (key.id, key.name):
                    revoked = {"revoked_at": datetime.now(UTC)}
                    connection.execute(api_keys.update().filter_by(id=key.id).values(revoked))
                    return key.model_copy(update=revoked)
            raise NotFound(
                "No key in force has that id or name. `earmark keys list` shows them.",
                code="key_not_found",
            )


def keys_in_force(connection: sa.Connection) -> dict[str, Key]:
    rows = connection.execute(api_keys.select().filter_by(revoked_at=None))
    return {row["secret_hash"]: Key(**row) for row in rows.mappings()}

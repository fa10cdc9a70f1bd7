"""The statements behind `Registry`. Each runs in its caller's transaction."""

from datetime import UTC, datetime
from itertools import groupby

import sqlalchemy as sa

from earmark.registry.keys import keys_in_force
from earmark.registry.records import Canary, Change, Model, Version
from earmark.registry.snapshot import Snapshot
from earmark.registry.tables import aliases, history, state, versions


def token(connection: sa.Connection) -> str:
    return str(connection.scalar(sa.select(state.c.token)))


def snapshot(connection: sa.Connection) -> Snapshot:
    """The token is read first, so a change made meanwhile shows as a stale token next time."""
    return Snapshot(token(connection), _models(connection), keys_in_force(connection))


def _models(connection: sa.Connection) -> list[Model]:
    """In one statement, so that no alias is seen without its version."""
    pointing = (aliases.c.name == versions.c.name) & (aliases.c.version == versions.c.version)
    query = (
        sa.select(versions, aliases.c.alias, aliases.c.canary_version, aliases.c.canary_share)
        .outerjoin(aliases, pointing)
        .where(versions.c.deleted_at.is_(None))
        .order_by(versions.c.name, versions.c.version)
    )
    models = []
    for name, group in groupby(connection.execute(query).mappings(), lambda row: row["name"]):
        rows = list(group)
        found = {row["version"]: Version(**row, **row["summary"]) for row in rows}
        models.append(
            Model(
                name=name,
                versions=tuple(found.values()),
                aliases={row["alias"]: row["version"] for row in rows if row["alias"]},
                canaries={
                    row["alias"]: Canary(version=row["canary_version"], share=row["canary_share"])
                    for row in rows
                    if row["canary_version"]
                },
            )
        )
    return models


def changes(connection: sa.Connection, name: str) -> list[Change]:
    rows = connection.execute(history.select().filter_by(name=name).order_by(history.c.id))
    return [Change(**row) for row in rows.mappings()]


def last_number(connection: sa.Connection, name: str) -> int:
    """Deleted versions count."""
    return connection.scalar(sa.select(sa.func.max(versions.c.version)).filter_by(name=name)) or 0


def in_use(connection: sa.Connection, **columns: str) -> bool:
    """Whether a version that has not been deleted has this name, or this digest."""
    query = sa.select(versions.c.version).filter_by(deleted_at=None, **columns).limit(1)
    return connection.scalar(query) is not None


def insert_version(connection: sa.Connection, version: Version, summary: object) -> None:
    row = version.model_dump(include=set(versions.c.keys()))
    connection.execute(versions.insert().values(**row, summary=summary))


def apply(connection: sa.Connection, **fields: object) -> Change:
    """Make a change and record it. Aliases move nowhere else, so the history misses nothing."""
    change = Change.model_validate({**fields, "at": datetime.now(UTC)})
    alias = {"name": change.name, "alias": change.alias}
    if change.action in ("promote", "rollback", "unalias"):
        connection.execute(aliases.delete().filter_by(**alias))  # and its canary with it
    if change.action in ("promote", "rollback"):
        connection.execute(aliases.insert().values(**alias, version=change.version))
    elif change.action in ("canary", "end_canary"):
        canary = {"canary_version": change.share and change.version, "canary_share": change.share}
        connection.execute(aliases.update().filter_by(**alias).values(canary))
    elif change.action == "delete":
        row = versions.update().filter_by(name=change.name, version=change.version)
        connection.execute(row.values(deleted_at=change.at))
    connection.execute(history.insert().values(change.model_dump()))
    return change

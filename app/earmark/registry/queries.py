"""The statements behind `Registry`. Each runs in its caller's transaction."""

from datetime import UTC, datetime
from itertools import groupby

import sqlalchemy as sa

from earmark.registry.database import check_revision
from earmark.registry.history import replay
from earmark.registry.keys import unrevoked_keys
from earmark.registry.records import Canary, Change, Model, Shadow, Version
from earmark.registry.snapshot import Snapshot
from earmark.registry.tables import alembic_version, aliases, history, state, versions


def token(connection: sa.Connection) -> str:
    """With the schema's number in the same row, so that a running process notices a migration."""
    query = sa.select(state.c.token, sa.select(alembic_version).scalar_subquery())
    value, revision = connection.execute(query).one()
    check_revision(revision)
    return str(value)


def registry_id(connection: sa.Connection) -> str:
    return str(connection.scalar(sa.select(state.c.registry_id)))


def snapshot(connection: sa.Connection) -> Snapshot:
    """The token is read first, so a change made meanwhile shows as a stale token next time."""
    current, past = token(connection), replay(connection)
    listed = [_with_shadows(each, past.shadows.get(each.name, {})) for each in models(connection)]
    return Snapshot(current, listed, unrevoked_keys(connection), past.rolled_back)


def _with_shadows(model: Model, shadows: dict[str, Shadow]) -> Model:
    """Leaves out one whose alias or version has gone since the history was read."""
    numbers = {version.version for version in model.versions}
    left = {a: s for a, s in shadows.items() if a in model.aliases and s.version in numbers}
    return model.model_copy(update={"shadows": left})


def models(connection: sa.Connection) -> list[Model]:
    """In one statement, so that no alias is seen without its version."""
    pointing = (aliases.c.name == versions.c.name) & (aliases.c.version == versions.c.version)
    query = (
        sa.select(versions, aliases.c.alias, aliases.c.canary_version, aliases.c.canary_share)
        .outerjoin(aliases, pointing)
        .where(versions.c.deleted_at.is_(None))
        .order_by(versions.c.name, versions.c.version)
    )
    listed = []
    for name, group in groupby(connection.execute(query).mappings(), lambda row: row["name"]):
        rows = list(group)
        found = {row["version"]: Version(**row, **row["summary"]) for row in rows}
        listed.append(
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
    return listed


def changes(connection: sa.Connection, name: str) -> list[Change]:
    rows = connection.execute(history.select().filter_by(name=name).order_by(history.c.id))
    found, canaries = [], dict[str, int]()
    for row in rows.mappings():
        if row["action"] == "canary":
            canaries[row["alias"]] = row["version"]
        # The row that ends a canary holds only the version that the alias kept.
        ended = canaries[row["alias"]] if row["action"] == "end_canary" else None
        found.append(Change(**{**row, "warnings": row["warnings"] or ()}, canary=ended))
    return found


def last_number(connection: sa.Connection, name: str) -> int:
    """Deleted versions count."""
    return connection.scalar(sa.select(sa.func.max(versions.c.version)).filter_by(name=name)) or 0


def exists(connection: sa.Connection, **columns: str | None) -> bool:
    """Whether a version, deleted or not, has these values."""
    query = sa.select(versions.c.version).filter_by(**columns).limit(1)
    return connection.scalar(query) is not None


def is_new(connection: sa.Connection) -> bool:
    return not exists(connection)


def files_in_use(connection: sa.Connection) -> set[str]:
    return {file for model in models(connection) for each in model.versions for file in each.files}


def insert_version(connection: sa.Connection, version: Version) -> None:
    row = version.model_dump(include=set(versions.c.keys()))
    connection.execute(versions.insert().values(**row, summary=_summary(version)))


def update_summary(connection: sa.Connection, version: Version) -> None:
    row = versions.update().filter_by(name=version.name, version=version.version)
    connection.execute(row.values(summary=_summary(version)))


def _summary(version: Version) -> object:
    return version.model_dump(exclude=set(versions.c.keys()))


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
    connection.execute(history.insert().values(change.model_dump(exclude={"canary"})))
    return change

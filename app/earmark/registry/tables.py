"""The schema. A change here needs a migration, added to `REVISIONS`."""

from datetime import UTC, datetime

import sqlalchemy as sa

REVISIONS = ("0001", "0002")
REVISION = REVISIONS[-1]


class Instant(sa.TypeDecorator[datetime]):
    """Read back in UTC: SQLite keeps no zone, and PostgreSQL answers in the session's."""

    impl = sa.DateTime(timezone=True)
    cache_ok = True

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.replace(tzinfo=value.tzinfo or UTC).astimezone(UTC)


metadata = sa.MetaData()

# One row. Every writer replaces the token first, which both locks the registry and tells servers
# to look again. It is random, not counted, so that restoring a backup cannot repeat one.
state = sa.Table(
    "state",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("token", sa.String(32), nullable=False),
    sa.Column("registry_id", sa.String(32)),  # its storage holds the same
)

# A deleted version keeps its row, and so its number.
versions = sa.Table(
    "versions",
    metadata,
    sa.Column("name", sa.String(64), primary_key=True),
    sa.Column("version", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("digest", sa.String(64), nullable=False),
    sa.Column("summary", sa.JSON, nullable=False),
    sa.Column("actor", sa.Text, nullable=False),
    sa.Column("created_at", Instant, nullable=False),
    sa.Column("deleted_at", Instant),
)

_VERSION = ["versions.name", "versions.version"]
aliases = sa.Table(
    "aliases",
    metadata,
    sa.Column("name", sa.String(64), primary_key=True),
    sa.Column("alias", sa.String(64), primary_key=True),
    sa.Column("version", sa.Integer, nullable=False),
    sa.Column("canary_version", sa.Integer),
    sa.Column("canary_share", sa.Double),
    sa.ForeignKeyConstraint(["name", "version"], _VERSION, name="aliases_version"),
    sa.ForeignKeyConstraint(["name", "canary_version"], _VERSION, name="aliases_canary_version"),
)

history = sa.Table(
    "history",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("name", sa.String(64), nullable=False, index=True),
    sa.Column("action", sa.String(16), nullable=False),
    sa.Column("version", sa.Integer, nullable=False),
    sa.Column("alias", sa.String(64)),
    sa.Column("previous", sa.Integer),
    sa.Column("share", sa.Double),
    sa.Column("forced", sa.Boolean, nullable=False),
    sa.Column("overridden", sa.Text, nullable=False),
    sa.Column("reason", sa.Text, nullable=False),
    sa.Column("actor", sa.Text, nullable=False),
    sa.Column("at", Instant, nullable=False),
    sa.Column("comparison", sa.JSON),
    sa.Column("warnings", sa.JSON),
)

api_keys = sa.Table(
    "api_keys",
    metadata,
    sa.Column("id", sa.String(16), primary_key=True),
    sa.Column("name", sa.String(64), nullable=False),
    sa.Column("secret_hash", sa.String(64), nullable=False),
    sa.Column("admin", sa.Boolean, nullable=False),
    sa.Column("created_at", Instant, nullable=False),
    sa.Column("revoked_at", Instant),
    sa.Column("expires_at", Instant),
    sa.Column("models", sa.JSON),
)

# A row for each time that a file was removed from storage. It has a deadline until that is done.
removals = sa.Table(
    "removals",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("file", sa.String(80), nullable=False, index=True),
    sa.Column("deadline", Instant),
)

alembic_version = sa.table("alembic_version", sa.column("version_num", sa.String))

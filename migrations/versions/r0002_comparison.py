"""Comparisons in the history, limits on keys, and what ties a database to its storage.

It only adds, so a server of schema 1 that is still running can go on until it is replaced.
"""

import hashlib
import uuid
from datetime import UTC

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    # `state` comes first, as it does for every reader and writer, so that none can deadlock.
    op.add_column("state", sa.Column("registry_id", sa.String(32)))
    op.execute(sa.table("state", sa.column("registry_id")).update().values(registry_id=_new_id()))
    op.add_column("history", sa.Column("comparison", sa.JSON))
    op.add_column("history", sa.Column("warnings", sa.JSON))
    op.add_column("api_keys", sa.Column("expires_at", sa.DateTime(timezone=True)))
    op.add_column("api_keys", sa.Column("models", sa.JSON))
    op.create_table(
        "removals",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("file", sa.String(80), nullable=False, index=True),
        sa.Column("deadline", sa.DateTime(timezone=True)),
    )


def _new_id() -> str:
    """Copies of one registry get the same id, even if each is migrated by itself."""
    versions = sa.table("versions", sa.column("created_at", sa.DateTime(timezone=True)))
    first = op.get_bind().scalar(sa.select(sa.func.min(versions.c.created_at)))
    if first is None:
        return uuid.uuid4().hex
    moment = first.replace(tzinfo=first.tzinfo or UTC).astimezone(UTC)
    return hashlib.sha256(moment.isoformat().encode()).hexdigest()[:32]

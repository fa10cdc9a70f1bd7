"""Runs inside the transaction, and under the lock, that `earmark.registry.database` holds."""

from alembic import context

context.configure(connection=context.config.attributes["connection"])
context.run_migrations()

"""Connections, transactions and migrations. The database's own errors stop here."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from earmark.errors import InvalidInput, Unavailable
from earmark.registry import tables

MIGRATION_LOCK = int.from_bytes(b"earmark")
# A URL that was copied from another service may name that one's driver, such as asyncpg.
DRIVERS = {"postgres": "postgresql+psycopg", "postgresql": "postgresql+psycopg", "sqlite": "sqlite"}
CONNECT_ARGUMENTS: dict[str, dict[str, int]] = {
    "sqlite": {"timeout": 60},
    # So that a database that has vanished is noticed in seconds, not after TCP's many minutes.
    "postgresql": {"connect_timeout": 10, "keepalives_idle": 10, "tcp_user_timeout": 15_000},
}


class Database:
    def __init__(self, url: str | sa.URL) -> None:
        try:
            parsed = sa.make_url(url)
            parsed = parsed.set(
                drivername=DRIVERS.get(parsed.get_backend_name(), parsed.drivername)
            )
            defaults = CONNECT_ARGUMENTS.get(parsed.get_backend_name(), {})
            arguments = {name: defaults[name] for name in defaults.keys() - parsed.query.keys()}
            self._engine = sa.create_engine(parsed, connect_args=arguments, pool_pre_ping=True)
        except (sa.exc.ArgumentError, ValueError, ImportError) as error:
            raise InvalidInput(
                f"EARMARK_DATABASE_URL cannot be used: {error}. Write it as"
                " postgresql://user:password@host/database or sqlite:///path."
            ) from None

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        try:
            with self._engine.begin() as connection:
                yield connection
        except (sa.exc.DBAPIError, sa.exc.TimeoutError) as error:
            cause = str(getattr(error, "orig", error)).partition("\n")[0]
            raise Unavailable(
                f"The registry's database cannot be used: {cause}."
                " Check that it is running, and EARMARK_DATABASE_URL.",
                code="database_unavailable",
            ) from error

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """One transaction, with no other writer. Changes are rare, so one lock serves them all."""
        with self.read() as connection:
            if connection.dialect.name == "postgresql":  # a frozen writer must not keep the lock
                connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '60s'")
            connection.execute(tables.state.update().values(token=uuid.uuid4().hex))
            yield connection

    def migrate(self) -> None:
        """Bring the schema up to date: all or nothing, and once however many processes try."""
        with self.read() as connection:
            if _revision(connection) == tables.REVISION:
                return
            if connection.dialect.name == "postgresql":
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(MIGRATION_LOCK)))
            elif connection.dialect.name == "sqlite":
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            _upgrade(connection)


def _revision(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table("alembic_version"):
        return None
    return connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()


def _upgrade(connection: sa.Connection) -> None:
    from alembic import command, config, util  # slow to import, and seldom needed

    alembic = config.Config(attributes={"connection": connection})
    alembic.set_main_option("script_location", "earmark.migrations:.")
    try:
        command.upgrade(alembic, "head")
    except util.CommandError as error:
        raise Unavailable(
            f"The database has schema {_revision(connection)!r}, and this release knows up to"
            f" {tables.REVISION!r}. Upgrade Earmark, or give it a database of its own.",
            code="unknown_schema",
        ) from error

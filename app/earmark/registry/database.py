"""Connections, transactions and migrations. The database's own errors stop here."""

import hashlib
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa

from earmark.errors import InvalidInput, Unavailable
from earmark.registry import tables
from earmark.settings import Settings

MIGRATION_LOCK = int.from_bytes(b"earmark")
# A URL that was copied from another service may name that one's driver, such as asyncpg.
DRIVERS = {"postgres": "postgresql+psycopg", "postgresql": "postgresql+psycopg", "sqlite": "sqlite"}
CONNECT_ARGUMENTS: dict[str, dict[str, int | None]] = {
    "sqlite": {"timeout": 60},
    "postgresql": {
        # So that a database that has vanished is noticed in seconds, not after TCP's many minutes.
        "connect_timeout": 10,
        "keepalives_idle": 10,
        "tcp_user_timeout": 15_000,
        # Behind PgBouncer, the next transaction may run where a statement was never prepared.
        "prepare_threshold": None,
    },
}
SQLITE_FILE = "SELECT file FROM pragma_database_list WHERE name = 'main'"
# A dump that is restored gets other numbers, even into the database that it came from.
POSTGRES_IDENTITY = """
    SELECT concat_ws(' ', system_identifier, oid, 'state'::regclass::oid),
           extract(epoch FROM pg_postmaster_start_time())
    FROM pg_control_system(), pg_database WHERE datname = current_database()
"""


class Database:
    def __init__(self, settings: Settings) -> None:
        home = settings.home.expanduser()
        self._home = None if settings.database_url else home
        embedded = sa.URL.create("sqlite", database=str(home / "registry.db"))
        try:
            parsed = sa.make_url(settings.database_url or embedded)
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
            check_revision(connection.scalar(sa.select(tables.alembic_version)))
            yield connection

    def has_schema(self) -> bool:
        """Creates nothing. Refuses a later release's schema."""
        url = self._engine.url
        is_path = url.get_backend_name() == "sqlite" and "uri" not in url.query
        if is_path and not Path(url.database or "").exists():
            return False
        with self.read() as connection:
            return _revision(connection) is not None

    def migrate(self) -> None:
        """Bring the schema up to date: all or nothing, and once however many processes try."""
        try:
            if self._home:
                self._home.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise Unavailable(
                f"The folder {self._home} cannot be made: {error.strerror}."
                " Set EARMARK_HOME to another."
            ) from error
        with self.read() as connection:
            if _revision(connection) == tables.REVISION:
                return
            if connection.dialect.name == "postgresql":
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(MIGRATION_LOCK)))
            elif connection.dialect.name == "sqlite":
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            _upgrade(connection)

    def fingerprints(self) -> set[str]:
        """Two values that no copy of this database has. A move or a restart changes only one.

        A copy of a whole disk keeps the database's own numbers, so each value adds to them: one
        the address, and the other the device or the running server.
        """
        url = self._engine.url
        with self.read() as connection:
            if connection.dialect.name == "sqlite":
                address = os.path.realpath(connection.exec_driver_sql(SQLITE_FILE).scalar_one())
                status = Path(address).stat()
                numbers, instance = status.st_ino, status.st_dev
            else:
                address = f"{url.host or url.query.get('host')}:{url.port or url.query.get('port')}"
                numbers, instance = connection.exec_driver_sql(POSTGRES_IDENTITY).one()
        return {
            hashlib.sha256(os.fsencode(f"{numbers} {part}")).hexdigest()[:16]
            for part in (address, instance)
        }


def check_revision(revision: str | None) -> None:
    if revision != tables.REVISION:
        advice = (
            "It was restored from an earlier release: start Earmark again, to migrate it."
            if revision in tables.REVISIONS
            else "Upgrade Earmark, or give it a database of its own."
        )
        raise Unavailable(
            f"The database has schema {revision!r}, and this release uses {tables.REVISION!r}."
            f" {advice}",
            code="unknown_schema",
        )


def _revision(connection: sa.Connection) -> str | None:
    """None if there is no schema yet. Refuses one that cannot be migrated."""
    if not sa.inspect(connection).has_table(tables.alembic_version.name):
        return None
    revision: str | None = connection.scalar(sa.select(tables.alembic_version))
    if revision not in (None, *tables.REVISIONS):
        check_revision(revision)
    return revision


def _upgrade(connection: sa.Connection) -> None:
    from alembic import command, config  # slow to import, and seldom needed

    alembic = config.Config(attributes={"connection": connection})
    alembic.set_main_option("script_location", "earmark.migrations:.")
    command.upgrade(alembic, "head")

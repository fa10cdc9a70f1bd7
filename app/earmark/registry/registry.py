"""Models, their immutable versions, and the aliases that say which one serves."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

import sqlalchemy as sa

from earmark.errors import InvalidBundle, PromotionRefused, Unavailable
from earmark.model import archive
from earmark.model.bundle import Bundle
from earmark.model.manifest import Manifest
from earmark.registry import queries
from earmark.registry.database import Database
from earmark.registry.edit import Edit
from earmark.registry.keys import Keys
from earmark.registry.names import PRODUCTION, check_name, check_reason, check_share
from earmark.registry.records import Change, Model, Version, summarize
from earmark.registry.snapshot import Snapshot
from earmark.registry.storage import Storage, digest_of, open_storage
from earmark.settings import Settings

STARTER = Path(__file__).parents[1] / "starter"

Check = Callable[[Bundle], object]  # loads and runs a bundle, or raises InvalidBundle


class Registry:
    """Any thread may call it, and any number of processes may share its database and storage."""

    def __init__(self, database: Database, storage: Storage, margin: float) -> None:
        self.keys = Keys(database)
        self._database = database
        self._storage = storage
        self._margin = margin
        self._snapshot: Snapshot | None = None

    @classmethod
    def open(cls, settings: Settings) -> Self:
        """Creates or migrates the registry as needed."""
        home = settings.home.expanduser()
        storage = open_storage(settings.storage_url or str(home / "bundles"))
        database = Database(settings.database_url or _embedded_database(home))
        registry = cls(database, storage, settings.promotion_margin)
        try:
            database.migrate()
            registry._seed()
        except BaseException:
            registry.close()
            raise
        return registry

    def close(self) -> None:
        self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def snapshot(self) -> Snapshot:
        """The same object until something changes; finding that out reads one row."""
        with self._database.read() as connection:
            snapshot = self._snapshot
            if snapshot is None or snapshot.token != queries.token(connection):
                snapshot = self._snapshot = queries.snapshot(connection)
            return snapshot

    def models(self) -> list[Model]:
        return list(self.snapshot().models.values())

    def model(self, name: str) -> Model:
        return self.snapshot().model(name)

    def resolve(self, reference: str) -> Version:
        return self.snapshot().resolve(reference)

    def export(self, version: Version) -> bytes:
        """The version's zip, checked against its digest. This needs no database."""
        return self._storage.get(version.digest)

    def bundle(self, version: Version) -> Bundle:
        return archive.unpack(self.export(version))

    def manifest(self, version: Version) -> Manifest:
        with self._storage.open(version.digest) as file:
            return archive.read_manifest(file)

    def report(self, version: Version) -> str | None:
        with self._storage.open(version.digest) as file:
            return archive.read_report(file)

    def history(self, name: str) -> list[Change]:
        """Oldest first. It outlives the model's versions."""
        check_name(name)
        with self._database.read() as connection:
            changes = queries.changes(connection, name)
        if not changes:
            self.model(name)
        return changes

    def publish(self, name: str, bundle: Bundle, *, actor: str, check: Check) -> Version:
        """Add the next version. A new model's first one becomes `production`."""
        check_name(name)
        data = archive.pack(bundle)
        bundle = archive.unpack(data)  # what is checked is what servers will read
        check(bundle)
        digest = digest_of(data)
        self._storage.put(digest, data)  # before the row, so that no version lacks its bundle
        with self._database.write() as connection:
            return self._add(connection, name, bundle, data, actor)

    def promote(
        self,
        name: str,
        version: int,
        *,
        alias: str = PRODUCTION,
        share: float | None = None,
        force: bool = False,
        expected_version: int | None = None,
        reason: str = "",
        actor: str,
        check: Check,
    ) -> Change:
        """Point an alias at a version or, given a `share`, make that version the alias's canary.

        `expected_version` is where the caller believes the alias points; 0 means nowhere.
        """
        check_name(alias, of="an alias")
        check_share(share)
        self._try_out(self.snapshot().version(name, version), check)
        with self._editing(name, actor, reason) as edit:
            edit.expect(alias, expected_version)
            return edit.promote(version, alias, share, force, self._margin)

    def rollback(
        self,
        name: str,
        *,
        alias: str = PRODUCTION,
        expected_version: int | None = None,
        reason: str = "",
        actor: str,
        check: Check,
    ) -> Change:
        """Undo the alias's last move: end its canary, or else go back to the version before."""
        with self._database.read() as connection:
            step = Edit(connection, name, actor, reason).step_back(alias)
        if step.action == "rollback":
            self._try_out(step.target, check)  # too slow to do under the lock
        with self._editing(name, actor, reason) as edit:
            edit.expect(alias, expected_version)
            return edit.rollback(alias, step)

    def unalias(self, name: str, alias: str, *, reason: str = "", actor: str) -> Change:
        with self._editing(name, actor, reason) as edit:
            return edit.unalias(alias)

    def delete(self, name: str, version: int, *, reason: str = "", actor: str) -> Change:
        doomed = self.snapshot().version(name, version)
        with self._editing(name, actor, reason) as edit:
            change = edit.delete(version)
        try:
            with self._database.write() as connection:  # only once the version is gone for good
                if not queries.in_use(connection, digest=doomed.digest):
                    self._storage.delete(doomed.digest)
        except Unavailable as error:
            raise Unavailable(f"{doomed} is deleted, but its bundle remains. {error}") from error
        return change

    @contextmanager
    def _editing(self, name: str, actor: str, reason: str) -> Iterator[Edit]:
        check_reason(reason)
        with self._database.write() as connection:
            yield Edit(connection, name, actor, reason)

    def _try_out(self, version: Version, check: Check) -> None:
        try:
            check(self.bundle(version))
        except InvalidBundle as error:
            raise PromotionRefused(f"{version} cannot be served. {error}") from error

    def _add(
        self, connection: sa.Connection, name: str, bundle: Bundle, data: bytes, actor: str
    ) -> Version:
        digest, summary = digest_of(data), summarize(bundle)
        if not self._storage.has(digest):  # deleting a version with the same bundle took it away
            self._storage.put(digest, data)
        is_first = not queries.in_use(connection, name=name)
        number = queries.last_number(connection, name) + 1
        identity = {"name": name, "version": number, "actor": actor}
        version = Version.model_validate(
            {**identity, **summary, "digest": digest, "created_at": datetime.now(UTC)}
        )
        queries.insert_version(connection, version, summary)
        queries.apply(connection, **identity, action="publish")
        if is_first:
            reason = "A new model's first version"
            queries.apply(connection, **identity, action="promote", alias=PRODUCTION, reason=reason)
        return version

    def _seed(self) -> None:
        with self._database.read() as connection:
            if queries.last_number(connection, "starter"):
                return
        bundle = archive.read_folder(STARTER)
        with self._database.write() as connection:
            if not queries.last_number(connection, "starter"):
                self._add(connection, "starter", bundle, archive.pack_folder(STARTER), "earmark")


def _embedded_database(home: Path) -> sa.URL:
    try:
        home.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Unavailable(
            f"The folder {home} cannot be made: {error.strerror}. Set EARMARK_HOME to another."
        ) from error
    return sa.URL.create("sqlite", database=str(home / "registry.db"))

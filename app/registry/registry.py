"""Models, their immutable versions, and the aliases that say which one serves."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Self

import sqlalchemy as sa

from app.bundle import Bundle
from app.errors import Conflict, InvalidBundle, PromotionRefused, Unavailable
from app.registry import archive, queries
from app.registry.database import Database
from app.registry.keys import Keys
from app.registry.names import PRODUCTION, check_name, check_reason, check_share
from app.registry.promotion import objections, version_before
from app.registry.records import Change, Model, Version, summarize
from app.registry.snapshot import Snapshot
from app.registry.storage import Storage, digest_of, open_storage
from app.settings import Settings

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
        with self._changing(name, actor, reason) as (now, apply):
            candidate = now.version(name, version)
            previous = _current(now.model(name), alias, expected_version)
            if share is not None and now.aliased(name, alias) == candidate:
                raise Conflict(f"{name}@{alias} is already {candidate}. Name another version.")
            against = previous and objections(candidate, now.version(name, previous), self._margin)
            if against and not force:
                raise PromotionRefused(f"{against} Use force to promote it all the same.")
            return apply(
                action="promote" if share is None else "canary",
                version=version,
                alias=alias,
                previous=previous,
                share=share,
                forced=force,
                overridden=against or "",
            )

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
        step = self._step_back(self.snapshot(), name, alias)
        action, target = step
        if action == "rollback":
            self._try_out(target, check)
        with self._changing(name, actor, reason) as (now, apply):
            previous = _current(now.model(name), alias, expected_version)
            if self._step_back(now, name, alias) != step:
                raise Conflict(f"{name}@{alias} was changed meanwhile. Look at it, and try again.")
            return apply(action=action, version=target.version, alias=alias, previous=previous)

    def unalias(self, name: str, alias: str, *, reason: str = "", actor: str) -> Change:
        with self._changing(name, actor, reason) as (now, apply):
            number = now.aliased(name, alias).version
            return apply(action="unalias", version=number, alias=alias, previous=number)

    def delete(self, name: str, version: int, *, reason: str = "", actor: str) -> Change:
        with self._changing(name, actor, reason) as (now, apply):
            doomed, model = now.version(name, version), now.model(name)
            canaries = [(alias, canary.version) for alias, canary in model.canaries.items()]
            for alias, used in [*model.aliases.items(), *canaries]:
                if used == version:
                    raise Conflict(
                        f"{name}@{alias} uses {doomed}. Move or remove that alias first.",
                        code="version_in_use",
                    )
            change = apply(action="delete", version=version)
        with self._database.write() as connection:  # only once the version is gone for good
            if not queries.in_use(connection, digest=doomed.digest):
                self._storage.delete(doomed.digest)
        return change

    @contextmanager
    def _changing(
        self, name: str, actor: str, reason: str
    ) -> Iterator[tuple[Snapshot, Callable[..., Change]]]:
        """The registry as it stands under the lock, and the way to change it."""
        check_reason(reason)
        with self._database.write() as connection:
            apply = partial(queries.apply, connection, name=name, actor=actor, reason=reason)
            yield queries.snapshot(connection), apply

    def _try_out(self, version: Version, check: Check) -> None:
        try:
            check(self.bundle(version))
        except InvalidBundle as error:
            raise PromotionRefused(f"{version} cannot be served. {error}") from error

    def _step_back(self, now: Snapshot, name: str, alias: str) -> tuple[str, Version]:
        current, model = now.aliased(name, alias), now.model(name)
        if alias in model.canaries:
            return "end_canary", current
        existing = {version.version for version in model.versions}
        number = version_before(self.history(name), alias, existing)
        if number is None:
            raise Conflict(
                f"{name}@{alias} has nothing before {current} to go back to. Promote a version.",
                code="nothing_to_roll_back",
            )
        return "rollback", now.version(name, number)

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
                self._add(connection, "starter", bundle, archive.pack(bundle), "earmark")


def _current(model: Model, alias: str, expected: int | None) -> int | None:
    number = model.aliases.get(alias)
    if expected is not None and expected != (number or 0):
        raise Conflict(
            f"{model.name}@{alias} is {f'version {number}' if number else 'not set'}, not version"
            f" {expected} as expected. Look at its history, and try again.",
            code="unexpected_version",
        )
    return number


def _embedded_database(home: Path) -> sa.URL:
    try:
        home.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Unavailable(
            f"The folder {home} cannot be made: {error.strerror}. Set EARMARK_HOME to another."
        ) from error
    return sa.URL.create("sqlite", database=str(home / "registry.db"))

"""Models, their immutable versions, and the aliases that say which one serves."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

import sqlalchemy as sa

from earmark.errors import Conflict, InvalidBundle, InvalidInput, PromotionRefused, Unavailable
from earmark.model import archive
from earmark.model.bundle import Bundle
from earmark.model.manifest import Manifest
from earmark.registry import promotion, queries
from earmark.registry.clips import ClipSet
from earmark.registry.database import Database
from earmark.registry.edit import Edit
from earmark.registry.files import Files
from earmark.registry.keys import Keys
from earmark.registry.names import PRODUCTION, check_name, check_share
from earmark.registry.ownership import NOT_THE_OWNER, Ownership, in_one_home
from earmark.registry.promotion import Compare, Contender
from earmark.registry.records import (
    Change,
    Comparison,
    Model,
    PromotionPlan,
    RollbackPlan,
    StoredClips,
    Version,
    warnings_of,
)
from earmark.registry.snapshot import Snapshot
from earmark.registry.storage import Storage, digest_of, open_storage
from earmark.settings import Settings

logger = logging.getLogger(__name__)

STARTER = Path(__file__).parents[1] / "starter"

Check = Callable[[Bundle], object]  # loads and runs a bundle, or raises InvalidBundle


class Registry:
    """Any thread may call it, and any number of processes may share its database and storage."""

    def __init__(self, database: Database, storage: Storage, settings: Settings) -> None:
        ownership = Ownership(database, storage, in_one_home=in_one_home(settings))
        self.keys = Keys(database)
        self.files = Files(database, storage, ownership)
        self._database = database
        self._storage = storage
        self._margin = settings.promotion_margin
        self._snapshot: Snapshot | None = None

    @classmethod
    def open(cls, settings: Settings) -> Self:
        """Creates or migrates the registry as needed. To write nothing, use `read_version`."""
        storage, database = open_storage(settings), Database(settings)
        registry = cls(database, storage, settings)
        try:
            database.migrate()
            registry._update_contents()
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
        return self._storage.get(version.bundle_file)

    def bundle(self, version: Version) -> Bundle:
        return archive.unpack(self.export(version))

    def manifest(self, version: Version) -> Manifest:
        with self._storage.open(version.bundle_file) as file:
            return archive.read_manifest(file)

    def report(self, version: Version) -> str | None:
        with self._storage.open(version.bundle_file) as file:
            return archive.read_report(file)

    def clips(self, version: Version) -> ClipSet | None:
        return ClipSet.unpack(self._storage.get(version.clips.file)) if version.clips else None

    def history(self, name: str) -> list[Change]:
        """Oldest first. It outlives the model's versions."""
        check_name(name)
        with self._database.read() as connection:
            changes = queries.changes(connection, name)
        if not changes:
            self.model(name)
        return changes

    def publish(
        self, name: str, bundle: Bundle, *, clips: ClipSet | None = None, actor: str, check: Check
    ) -> Version:
        """Add the next version. A new model's first one becomes `production`."""
        from earmark.runtime.onnx.foreign import check_cost  # slow to import

        check_name(name)
        data = archive.pack(bundle)
        bundle = archive.unpack(data)  # what is checked is what servers will read
        check_cost(bundle.manifest, bundle.tensors)
        check(bundle)
        version = Version.of(bundle, name, 0, digest_of(data), actor)
        files = {version.bundle_file: data}
        if clips:
            packed, held_out = clips.pack(), clips.index.held_out
            stored = StoredClips(count=len(clips), held_out=held_out, digest=digest_of(packed))
            version, files[stored.file] = version.model_copy(update={"clips": stored}), packed
        with self.files.adding(files) as connection:
            return _add(connection, version)

    def plan_promotion(
        self, name: str, version: int, *, alias: str = PRODUCTION, check: Check, compare: Compare
    ) -> PromotionPlan:
        """Loads the candidate, and compares it with the alias's version. It changes nothing."""
        check_name(alias, of="an alias")
        snapshot = self.snapshot()
        candidate, previous = (
            snapshot.version(name, version),
            snapshot.model(name).aliases.get(alias),
        )
        current = snapshot.version(name, previous) if previous else None
        bundle = self._load(candidate, check)
        if current is None or current == candidate:
            comparison = promotion.not_compared(candidate, f"it replaces no version as {alias}.")
        else:
            comparison = self._compare(candidate, bundle, current, compare)
        return PromotionPlan(
            name=name,
            alias=alias,
            version=version,
            previous=previous,
            objections=promotion.objections(candidate, current, comparison),
            comparison=comparison,
            warnings=candidate.warnings,
        )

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
        compare: Compare,
    ) -> Change:
        """Point an alias at a version or, given a `share`, make that version the alias's canary.

        `expected_version` is where the caller believes the alias points; 0 means nowhere.
        """
        check_share(share)
        while True:  # comparing is too slow to do under the lock, so the alias may move meanwhile
            with self._database.read() as connection:
                edit = Edit(connection, name, actor, reason)
                edit.check_promotion(version, alias, share)
                edit.expect(alias, expected_version)
            plan = self.plan_promotion(name, version, alias=alias, check=check, compare=compare)
            with self._editing(name, actor, reason) as edit:
                edit.expect(alias, expected_version)
                if change := edit.promote(plan, share, force):
                    return change

    def start_shadow(
        self,
        name: str,
        version: int,
        *,
        alias: str = PRODUCTION,
        share: float = 1,
        expected_version: int | None = None,
        reason: str = "",
        actor: str,
        check: Check,
    ) -> Change:
        """A shadow answers no request, so it only has to load. It ends when the alias moves."""
        if not 0 < share <= 1:
            raise InvalidInput(f"A shadow's share is above 0 and at most 1, not {share}.")
        self._load(self.snapshot().version(name, version), check)
        with self._editing(name, actor, reason) as edit:
            edit.expect(alias, expected_version)
            return edit.start_shadow(version, alias, share)

    def end_shadow(self, name: str, alias: str, *, actor: str) -> Change:
        with self._editing(name, actor, "") as edit:
            return edit.end_shadow(alias)

    def plan_rollback(self, name: str, *, alias: str = PRODUCTION) -> RollbackPlan:
        with self._database.read() as connection:
            return Edit(connection, name, actor="", reason="").plan_rollback(alias)

    def rollback(
        self,
        name: str,
        *,
        alias: str = PRODUCTION,
        expected_version: int | None = None,
        expected_target: int | None = None,
        reason: str = "",
        actor: str,
        check: Check,
    ) -> Change:
        """Undo the alias's last move: end its canary, or else go back to the version before."""
        plan = self.plan_rollback(name, alias=alias)
        if expected_target not in (None, plan.version):
            raise Conflict(
                f"A rollback would leave {name}@{alias} at version {plan.version}, not at"
                f" {expected_target} as expected. Look at its history, and try again.",
                code="unexpected_target",
            )
        if plan.action == "rollback":
            self._load(self.snapshot().version(name, plan.version), check)
        with self._editing(name, actor, reason) as edit:
            edit.expect(alias, expected_version)
            return edit.rollback(plan)

    def unalias(self, name: str, alias: str, *, reason: str = "", actor: str) -> Change:
        with self._editing(name, actor, reason) as edit:
            return edit.unalias(alias)

    def delete(self, name: str, version: int, *, reason: str = "", actor: str) -> Change:
        doomed, is_owner = self.snapshot().version(name, version), self.files.ownership.check()
        with self._editing(name, actor, reason) as edit:
            change = edit.delete(version, warnings=[] if is_owner else [NOT_THE_OWNER])
        try:
            for file in doomed.files if is_owner else ():
                self.files.remove_if_unused(file)
        except Unavailable as error:
            raise Unavailable(
                f"{doomed} is deleted, but its files remain until `earmark models prune --remove`."
                f" {error}"
            ) from error
        return change

    @contextmanager
    def _editing(self, name: str, actor: str, reason: str) -> Iterator[Edit]:
        with self._database.write() as connection:
            yield Edit(connection, name, actor, reason)

    def _load(self, version: Version, check: Check) -> Bundle:
        try:
            check(bundle := self.bundle(version))
        except InvalidBundle as error:
            raise PromotionRefused(f"{version} cannot be served. {error}") from error
        return bundle

    def _compare(
        self, candidate: Version, bundle: Bundle, current: Version, compare: Compare
    ) -> Comparison:
        if not (candidate.clips or current.clips):
            return promotion.compare_metrics(candidate, current, self._margin)
        try:
            return compare(
                Contender(candidate, bundle, self.clips(candidate)),
                Contender(current, self.bundle(current), self.clips(current)),
                self._margin,
            )
        except (InvalidBundle, Unavailable) as error:  # so that force can replace a broken version
            return promotion.not_compared(candidate, str(error), worse=True)

    def _update_contents(self) -> None:
        """What a new release adds. A registry that has versions can do without it for now."""
        try:
            self._add_warnings()
            self._add_starter()
        except (Unavailable, Conflict) as error:
            with self._database.read() as connection:
                if queries.is_new(connection):
                    raise
            logger.info("The registry's contents are left as they are: %s", error)

    def _add_warnings(self) -> None:
        """Schema 1 kept them in the bundles alone, which a migration cannot reach."""
        versions = [version for model in self.models() for version in model.versions]
        if lacking := [each for each in versions if "warnings" not in each.model_fields_set]:
            self.files.ownership.check()
        for version in lacking:
            warnings: tuple[str, ...] = ()
            with suppress(InvalidBundle):
                warnings = warnings_of(self.manifest(version))
            with self._database.write() as connection:
                queries.update_summary(
                    connection, version.model_copy(update={"warnings": warnings})
                )

    def _add_starter(self) -> None:
        data = archive.pack_folder(STARTER)
        digest = digest_of(data)
        with self._database.read() as connection:
            if not _wants_starter(connection, digest):
                return
        version = Version.of(archive.unpack(data), STARTER.name, 0, digest, "earmark")
        with self.files.adding({version.bundle_file: data}) as connection:
            if _wants_starter(connection, digest):
                _add(connection, version)


def _wants_starter(connection: sa.Connection, digest: str) -> bool:
    """Each release's starter is given once, and none to a registry that has deleted them all."""
    return queries.is_new(connection) or (
        queries.exists(connection, name=STARTER.name, deleted_at=None)
        and not queries.exists(connection, name=STARTER.name, digest=digest)
    )


def _add(connection: sa.Connection, version: Version) -> Version:
    """Gives the version its number."""
    is_first = not queries.exists(connection, name=version.name, deleted_at=None)
    number = queries.last_number(connection, version.name) + 1
    version = version.model_copy(update={"version": number})
    queries.insert_version(connection, version)
    identity = {"name": version.name, "version": number, "actor": version.actor}
    queries.apply(connection, **identity, action="publish")
    if is_first:
        queries.apply(
            connection,
            **identity,
            action="promote",
            alias=PRODUCTION,
            reason="A new model's first version",
            comparison=promotion.not_compared(version, "it replaces no version."),
            warnings=version.warnings,
        )
    return version

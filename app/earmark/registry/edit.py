"""The rules for changing one model, applied to the registry as one transaction sees it."""

from functools import partial
from typing import NamedTuple

import sqlalchemy as sa

from earmark.errors import Conflict, PromotionRefused
from earmark.registry import queries
from earmark.registry.promotion import objections, version_before
from earmark.registry.records import Action, Change, Version


class StepBack(NamedTuple):
    action: Action
    current: Version
    target: Version


class Edit:
    def __init__(self, connection: sa.Connection, name: str, actor: str, reason: str) -> None:
        self._connection, self._name = connection, name
        self._now = queries.snapshot(connection)
        self._model = self._now.model(name)
        self._apply = partial(queries.apply, connection, name=name, actor=actor, reason=reason)

    def expect(self, alias: str, expected: int | None) -> None:
        number = self._model.aliases.get(alias, 0)
        if expected not in (None, number):
            raise Conflict(
                f"{self._name}@{alias} is {f'version {number}' if number else 'not set'}, not"
                f" version {expected} as expected. Look at its history, and try again.",
                code="unexpected_version",
            )

    def promote(
        self, version: int, alias: str, share: float | None, force: bool, margin: float
    ) -> Change:
        name, now = self._name, self._now
        candidate, previous = now.version(name, version), self._model.aliases.get(alias)
        if share is not None and now.aliased(name, alias) == candidate:
            raise Conflict(f"{name}@{alias} is already {candidate}. Name another version.")
        against = objections(candidate, now.version(name, previous), margin) if previous else ""
        if against and not force:
            raise PromotionRefused(f"{against} Use force to promote it all the same.")
        return self._apply(
            action="promote" if share is None else "canary",
            version=version,
            alias=alias,
            previous=previous,
            share=share,
            forced=force,
            overridden=against,
        )

    def step_back(self, alias: str) -> StepBack:
        """What a rollback would do."""
        name, current = self._name, self._now.aliased(self._name, alias)
        if alias in self._model.canaries:
            return StepBack("end_canary", current, current)
        existing = {version.version for version in self._model.versions}
        number = version_before(queries.changes(self._connection, name), alias, existing)
        if number is None:
            raise Conflict(
                f"{name}@{alias} has nothing before {current} to go back to. Promote a version.",
                code="nothing_to_roll_back",
            )
        return StepBack("rollback", current, self._now.version(name, number))

    def rollback(self, alias: str, step: StepBack) -> Change:
        if self.step_back(alias) != step:
            raise Conflict(f"{self._name}@{alias} was changed meanwhile. Look, and try again.")
        action, current, target = step
        return self._apply(
            action=action, version=target.version, alias=alias, previous=current.version
        )

    def unalias(self, alias: str) -> Change:
        number = self._now.aliased(self._name, alias).version
        return self._apply(action="unalias", version=number, alias=alias, previous=number)

    def delete(self, version: int) -> Change:
        doomed = self._now.version(self._name, version)
        canaries = [(alias, canary.version) for alias, canary in self._model.canaries.items()]
        for alias, used in [*self._model.aliases.items(), *canaries]:
            if used == version:
                raise Conflict(
                    f"{self._name}@{alias} uses {doomed}. Move or remove that alias first.",
                    code="version_in_use",
                )
        return self._apply(action="delete", version=version)

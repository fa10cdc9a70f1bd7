"""The rules for changing one model, applied to the registry as one transaction sees it."""

from functools import partial

import sqlalchemy as sa

from earmark.errors import Conflict, PromotionRefused
from earmark.registry import queries
from earmark.registry.names import check_reason
from earmark.registry.promotion import version_before
from earmark.registry.records import Change, PromotionPlan, RollbackPlan


class Edit:
    def __init__(self, connection: sa.Connection, name: str, actor: str, reason: str) -> None:
        check_reason(reason)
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

    def check_promotion(self, version: int, alias: str, share: float | None) -> None:
        candidate = self._now.version(self._name, version)
        if share is not None and self._now.aliased(self._name, alias) == candidate:
            raise Conflict(f"{self._name}@{alias} is already {candidate}. Name another version.")

    def promote(self, plan: PromotionPlan, share: float | None, force: bool) -> Change | None:
        """Does nothing if the alias has moved since the plan was made."""
        if self._model.aliases.get(plan.alias) != plan.previous:
            return None
        self.check_promotion(plan.version, plan.alias, share)
        if plan.objections and not force:
            warnings = "".join(f" {self._name}:{plan.version} warns: {w}" for w in plan.warnings)
            raise PromotionRefused(
                f"{plan.objections}{warnings} Use force to promote it all the same."
            )
        return self._apply(
            **plan.model_dump(exclude={"name", "objections"}),
            action="promote" if share is None else "canary",
            share=share,
            forced=force,
            overridden=plan.objections,
        )

    def plan_rollback(self, alias: str) -> RollbackPlan:
        name, current = self._name, self._now.aliased(self._name, alias)
        plan = partial(RollbackPlan, name=name, alias=alias, previous=current.version)
        if canary := self._model.canaries.get(alias):
            return plan(action="end_canary", version=current.version, canary=canary.version)
        existing = {version.version for version in self._model.versions}
        number = version_before(queries.changes(self._connection, name), alias, existing)
        if number is None:
            raise Conflict(
                f"{name}@{alias} has nothing before {current} to go back to. Promote a version.",
                code="nothing_to_roll_back",
            )
        return plan(action="rollback", version=number, canary=None)

    def rollback(self, plan: RollbackPlan) -> Change:
        if self.plan_rollback(plan.alias) != plan:
            raise Conflict(f"{self._name}@{plan.alias} was changed meanwhile. Look, and try again.")
        return self._apply(**plan.model_dump(exclude={"name"}))

    def start_shadow(self, version: int, alias: str, share: float) -> Change:
        self.check_promotion(version, alias, share)
        warnings = self._now.version(self._name, version).warnings
        return self._apply(
            action="shadow", version=version, alias=alias, share=share, warnings=warnings
        )

    def end_shadow(self, alias: str) -> Change:
        if not (shadow := self._model.shadows.get(alias)):
            raise Conflict(f"{self._name}@{alias[:100]} has no shadow to end.")
        return self._apply(action="end_shadow", version=shadow.version, alias=alias)

    def unalias(self, alias: str) -> Change:
        number = self._now.aliased(self._name, alias).version
        return self._apply(action="unalias", version=number, alias=alias, previous=number)

    def delete(self, version: int, warnings: list[str]) -> Change:
        doomed = self._now.version(self._name, version)
        canaries = [(alias, canary.version) for alias, canary in self._model.canaries.items()]
        for alias, used in [*self._model.aliases.items(), *canaries]:
            if used == version:
                raise Conflict(
                    f"{self._name}@{alias} uses {doomed}. Move or remove that alias first.",
                    code="version_in_use",
                )
        for alias, shadow in self._model.shadows.items():
            if shadow.version == version:
                raise Conflict(
                    f"{doomed} is the shadow of {self._name}@{alias}. End that first, with"
                    " `earmark models end-shadow`.",
                    code="version_in_use",
                )
        return self._apply(action="delete", version=version, warnings=warnings)

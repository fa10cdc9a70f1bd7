"""The registry here. `RemoteAdmin` has the same methods, so each command is written once."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

from earmark.model.bundle import Bundle
from earmark.registry.records import (
    Change,
    Comparison,
    PromotionPlan,
    ShadowReport,
    Version,
)

if TYPE_CHECKING:
    from earmark.registry.promotion import Contender
    from earmark.registry.registry import Registry
    from earmark.runtime.scoring import Runner
    from earmark.settings import Settings


class LocalAdmin:
    def __init__(self, registry: "Registry", actor: str, settings: "Settings") -> None:
        self._registry, self._actor, self._settings = registry, actor, settings
        self.models = registry.models
        self.resolve = registry.resolve
        self.manifest = registry.manifest
        self.history = registry.history
        self.export = registry.export
        self.plan_rollback = registry.plan_rollback
        self.prune = registry.files.prune
        self.claim_storage = registry.files.ownership.claim
        self.create_key = registry.keys.create
        self.list_keys = registry.keys.list
        self.revoke_key = registry.keys.revoke

    def publish(self, name: str, bundle: Bundle) -> Version:
        return self._registry.publish(name, bundle, actor=self._actor, check=self._load)

    def plan_promotion(self, name: str, **request: Any) -> PromotionPlan:
        return self._registry.plan_promotion(
            name, **request, check=self._load, compare=self._compare
        )

    def promote(self, name: str, **request: Any) -> Change:
        return self._registry.promote(
            name, **request, actor=self._actor, check=self._load, compare=self._compare
        )

    def start_shadow(self, name: str, **request: Any) -> Change:
        return self._registry.start_shadow(name, **request, actor=self._actor, check=self._load)

    def end_shadow(self, name: str, alias: str) -> Change:
        return self._registry.end_shadow(name, alias, actor=self._actor)

    def shadow_reports(self, name: str) -> list[ShadowReport]:
        return []  # only a server has them

    def rollback(self, name: str, **request: Any) -> Change:
        return self._registry.rollback(name, **request, actor=self._actor, check=self._load)

    def unalias(self, name: str, alias: str) -> None:
        self._registry.unalias(name, alias, actor=self._actor)

    def delete(self, name: str, version: int) -> Change:
        return self._registry.delete(name, version, actor=self._actor)

    @cached_property
    def _device(self) -> str:
        """Found once, so that a GPU that cannot be used is reported once."""
        from earmark.runtime.runners import resolve_device

        return resolve_device(self._settings.device)

    def _load(self, bundle: Bundle) -> "Runner":
        from earmark.runtime.runners import load_runner

        return load_runner(bundle, self._device, self._settings.precision)

    def _compare(self, candidate: "Contender", current: "Contender", margin: float) -> Comparison:
        from earmark.comparison import compare

        return compare(candidate, current, margin, load=self._load)

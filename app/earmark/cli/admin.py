"""The same operations on the registry here and on a server's, so each command is written once."""

from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import quote

from pydantic import TypeAdapter, ValidationError

from earmark.errors import InvalidBundle, Unavailable
from earmark.model import archive
from earmark.model.bundle import Bundle
from earmark.model.manifest import Manifest
from earmark.registry.names import Reference, check_name
from earmark.registry.records import (
    Change,
    Comparison,
    Key,
    Model,
    NewKey,
    PromotionPlan,
    Pruning,
    Record,
    RollbackPlan,
    Version,
)
from earmark.registry.snapshot import Snapshot
from earmark.registry.storage import digest_of

if TYPE_CHECKING:
    import httpx

    from earmark.registry.promotion import Contender
    from earmark.registry.registry import Registry
    from earmark.runtime.scoring import Runner

T = TypeVar("T")


class LocalAdmin:
    def __init__(self, registry: "Registry", actor: str, device: str) -> None:
        self._registry, self._actor, self._device = registry, actor, device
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

    def rollback(self, name: str, **request: Any) -> Change:
        return self._registry.rollback(name, **request, actor=self._actor, check=self._load)

    def unalias(self, name: str, alias: str) -> None:
        self._registry.unalias(name, alias, actor=self._actor)

    def delete(self, name: str, version: int) -> Change:
        return self._registry.delete(name, version, actor=self._actor)

    def _load(self, bundle: Bundle) -> "Runner":
        from earmark.runtime.runners import load_runner, resolve_device

        return load_runner(bundle, resolve_device(self._device))

    def _compare(self, candidate: "Contender", current: "Contender", margin: float) -> Comparison:
        from earmark.comparison import compare

        return compare(candidate, current, margin, load=self._load)


class Listing(Record):
    default: str
    models: list[Model]


class Details(Record):
    manifest: Manifest


class RemoteAdmin:
    def __init__(self, client: "httpx.Client") -> None:
        self._client = client

    def models(self) -> list[Model]:
        return self._ask(Listing, "GET", "/models").models

    def default_model(self) -> str:
        return self._ask(Listing, "GET", "/models").default

    def resolve(self, reference: str) -> Version:
        model = self._ask(Model, "GET", f"/models/{Reference.parse(reference).name}")
        return Snapshot("", [model], {}).resolve(reference)

    def manifest(self, version: Version) -> Manifest:
        path = f"/models/{version.name}/versions/{version.version}"
        return self._ask(Details, "GET", path).manifest

    def history(self, name: str) -> list[Change]:
        return self._ask(list[Change], "GET", f"{_admin(name)}/history")

    def export(self, version: Version) -> bytes:
        data = self._client.get(f"{_admin(version.name)}/versions/{version.version}/bundle").content
        if digest_of(data) != version.digest:
            raise InvalidBundle(f"{version} was damaged on its way here. Try again.")
        return data

    def publish(self, name: str, bundle: Bundle) -> Version:
        files = {"file": ("bundle.zip", archive.pack(bundle))}
        return self._ask(Version, "POST", f"{_admin(name)}/versions", files=files)

    def plan_promotion(self, name: str, **request: Any) -> PromotionPlan:
        return self._ask(PromotionPlan, "GET", f"{_admin(name)}/promote", params=request)

    def plan_rollback(self, name: str, **request: Any) -> RollbackPlan:
        return self._ask(RollbackPlan, "GET", f"{_admin(name)}/rollback", params=request)

    def promote(self, name: str, **request: Any) -> Change:
        if "share" in request:
            return self._ask(Change, "PUT", f"{_admin(name)}/canary", json=request)
        return self._ask(Change, "POST", f"{_admin(name)}/promote", json=request)

    def rollback(self, name: str, **request: Any) -> Change:
        return self._ask(Change, "POST", f"{_admin(name)}/rollback", json=request)

    def unalias(self, name: str, alias: str) -> None:
        self._client.delete(f"{_admin(name)}/aliases/{alias}")

    def delete(self, name: str, version: int) -> Change:
        return self._ask(Change, "DELETE", f"{_admin(name)}/versions/{version}")

    def prune(self, *, remove: bool) -> Pruning:
        return self._ask(Pruning, "DELETE" if remove else "GET", "/admin/storage/unused")

    def claim_storage(self) -> None:
        self._client.post("/admin/storage/claim")

    def create_key(self, name: str | None, **request: Any) -> NewKey:
        return self._ask(NewKey, "POST", "/admin/keys", json={"name": name, **request})

    def list_keys(self) -> list[Key]:
        return self._ask(list[Key], "GET", "/admin/keys")

    def revoke_key(self, which: str) -> Key:
        return self._ask(Key, "DELETE", f"/admin/keys/{quote(which, safe='')}")

    def _ask(self, answer: type[T], method: str, path: str, **request: Any) -> T:
        response = self._client.request(method, path, **request)
        try:
            return TypeAdapter(answer).validate_json(response.content)
        except ValidationError as error:
            raise Unavailable(
                f"{response.url} did not answer as this release of Earmark does. Check --url."
            ) from error


def _admin(name: str) -> str:
    check_name(name)
    return f"/admin/models/{name}"

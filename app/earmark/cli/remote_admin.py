"""A server's registry, through its routes, with the methods of `LocalAdmin`."""

from typing import Any, TypeVar
from urllib.parse import quote

import httpx

from earmark.client import ask, resolve
from earmark.errors import InvalidBundle
from earmark.model import archive
from earmark.model.bundle import Bundle
from earmark.model.manifest import Manifest
from earmark.registry.names import check_name
from earmark.registry.records import (
    Change,
    Key,
    Model,
    Models,
    NewKey,
    PromotionPlan,
    Pruning,
    RollbackPlan,
    ShadowReport,
    Version,
    VersionDetails,
)
from earmark.registry.storage import digest_of

T = TypeVar("T")


class RemoteAdmin:
    def __init__(self, client: httpx.Client) -> None:
        self._client = client

    def models(self) -> list[Model]:
        return self._ask(Models, "GET", "/models").models

    def resolve(self, reference: str) -> Version:
        return resolve(self._client, reference)

    def manifest(self, version: Version) -> Manifest:
        path = f"/models/{version.name}/versions/{version.version}"
        return self._ask(VersionDetails, "GET", path).manifest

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

    def start_shadow(self, name: str, **request: Any) -> Change:
        return self._ask(Change, "PUT", f"{_admin(name)}/shadow", json=request)

    def end_shadow(self, name: str, alias: str) -> Change:
        return self._ask(Change, "DELETE", f"{_admin(name)}/shadow", params={"alias": alias})

    def shadow_reports(self, name: str) -> list[ShadowReport]:
        return self._ask(list[ShadowReport], "GET", f"/models/{name}/shadows")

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
        return ask(self._client, answer, method, path, **request)


def _admin(name: str) -> str:
    check_name(name)
    return f"/admin/models/{name}"

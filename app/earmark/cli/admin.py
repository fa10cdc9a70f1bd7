"""The same operations on the registry here and on a server's, so each command is written once."""

from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import quote

from pydantic import TypeAdapter, ValidationError

from earmark.errors import InvalidBundle, Unavailable
from earmark.model import archive
from earmark.model.bundle import Bundle
from earmark.model.manifest import Manifest
from earmark.registry.names import Reference, check_name
from earmark.registry.records import Change, Key, Model, NewKey, Record, Version
from earmark.registry.snapshot import Snapshot
from earmark.registry.storage import digest_of

if TYPE_CHECKING:
    import httpx

    from earmark.registry.registry import Registry

T = TypeVar("T")


class LocalAdmin:
    def __init__(self, registry: "Registry", actor: str, device: str) -> None:
        self._registry, self._actor, self._device = registry, actor, device
        self.models = registry.models
        self.resolve = registry.resolve
        self.manifest = registry.manifest
        self.history = registry.history
        self.export = registry.export
        self.create_key = registry.keys.create
        self.list_keys = registry.keys.list
        self.revoke_key = registry.keys.revoke

    def publish(self, name: str, bundle: Bundle) -> Version:
        return self._registry.publish(name, bundle, actor=self._actor, check=self._check)

    def promote(self, name: str, **request: Any) -> Change:
        return self._registry.promote(name, **request, actor=self._actor, check=self._check)

    def rollback(self, name: str, **request: Any) -> Change:
        return self._registry.rollback(name, **request, actor=self._actor, check=self._check)

    def unalias(self, name: str, alias: str) -> None:
        self._registry.unalias(name, alias, actor=self._actor)

    def delete(self, name: str, version: int) -> None:
        self._registry.delete(name, version, actor=self._actor)

    def _check(self, bundle: Bundle) -> None:
        from earmark.runtime.runners import load_runner, resolve_device

        load_runner(bundle, resolve_device(self._device))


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

    def promote(self, name: str, **request: Any) -> Change:
        if "share" in request:
            return self._ask(Change, "PUT", f"{_admin(name)}/canary", json=request)
        return self._ask(Change, "POST", f"{_admin(name)}/promote", json=request)

    def rollback(self, name: str, **request: Any) -> Change:
        return self._ask(Change, "POST", f"{_admin(name)}/rollback", json=request)

    def unalias(self, name: str, alias: str) -> None:
        self._client.delete(f"{_admin(name)}/aliases/{alias}")

    def delete(self, name: str, version: int) -> None:
        self._client.delete(f"{_admin(name)}/versions/{version}")

    def create_key(self, name: str | None, *, admin: bool) -> NewKey:
        return self._ask(NewKey, "POST", "/admin/keys", json={"name": name, "admin": admin})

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

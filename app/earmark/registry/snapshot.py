"""The whole registry at one moment, in memory. Servers answer from this, not from the database."""

from collections.abc import Container, Iterable, Mapping
from itertools import islice

from earmark.errors import NotFound
from earmark.registry.names import PRODUCTION, Reference
from earmark.registry.records import Key, Model, Version
from earmark.registry.secret import hash_secret


class UnknownModel(NotFound):
    code = "model_not_found"

    def __init__(self, cause: str, models: Iterable[str] = ()) -> None:
        super().__init__(f"{cause} The models are: {_some(models)}." if models else cause)
        self.cause = cause


def without_other_models(error: Exception) -> Exception:
    """For a reader who may not know which models there are."""
    return UnknownModel(error.cause) if isinstance(error, UnknownModel) else error


class Snapshot:
    def __init__(
        self,
        token: str,
        models: Iterable[Model],
        keys: Mapping[str, Key],
        rolled_back: Container[tuple[str, str, int]] = (),
    ) -> None:
        self.token = token  # differs after every change
        self.models: Mapping[str, Model] = {model.name: model for model in models}
        self.keys = keys  # those not revoked, by the hash of their secret
        self._rolled_back = rolled_back  # each a name, an alias and a version
        self._versions = {
            (version.name, version.version): version
            for model in self.models.values()
            for version in model.versions
        }

    def key(self, secret: str) -> Key | None:
        """If it is in force now, however old the snapshot."""
        key = self.keys.get(hash_secret(secret))
        return key if key and key.in_force else None

    def model(self, name: str) -> Model:
        if name not in self.models:
            raise UnknownModel(f"No model is named {name[:100]!r}.", self.models)
        return self.models[name]

    def version(self, name: str, number: int) -> Version:
        if (name, number) not in self._versions:
            numbers = (version.version for version in reversed(self.model(name).versions))
            raise NotFound(
                f"{name} has no version {number}. Its versions are: {_some(numbers)}.",
                code="model_not_found",
            )
        return self._versions[name, number]

    def aliased(self, name: str, alias: str = PRODUCTION) -> Version:
        aliases = self.model(name).aliases
        if alias not in aliases:
            raise NotFound(
                f"{name} has no alias {alias[:100]!r}; promoting a version to it makes one."
                f" Its aliases are: {_some(aliases)}.",
                code="model_not_found",
            )
        return self._versions[name, aliases[alias]]

    def resolve(self, reference: str) -> Version:
        """The version that a reference names, whatever canary is running."""
        name, alias, number = Reference.parse(reference)
        return self.aliased(name, alias) if number is None else self.version(name, number)

    def canary(self, reference: str) -> tuple[Version, float] | None:
        """The candidate that gets a share of a reference's requests, and that share."""
        name, alias, number = Reference.parse(reference)
        canary = self.model(name).canaries.get(alias) if number is None else None
        return (self._versions[name, canary.version], canary.share) if canary else None

    def shadow(self, reference: str) -> tuple[Version, float] | None:
        """The candidate that also hears a share of a reference's requests, and that share."""
        name, alias, number = Reference.parse(reference)
        shadow = self.model(name).shadows.get(alias) if number is None else None
        return (self._versions[name, shadow.version], shadow.share) if shadow else None

    def was_rolled_back(self, reference: str, version: int) -> bool:
        """Whether a rollback took this version off the reference's alias, and it is still off."""
        name, alias, number = Reference.parse(reference)
        return number is None and (name, alias, version) in self._rolled_back


def _some(items: Iterable[object], most: int = 20) -> str:
    names = [str(item) for item in islice(items, most + 1)]
    return ", ".join(names[:most]) + (" and more" if len(names) > most else "") or "none"

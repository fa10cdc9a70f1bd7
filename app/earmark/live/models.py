"""The version that a reference means now, here or on a server, and streams through it."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import NamedTuple, Protocol

from sqlalchemy import select

from earmark.arrays import Floats
from earmark.classifier import Model, Stream
from earmark.formats.documents import Group, describe
from earmark.inference.options import Options
from earmark.inference.results import ModelId
from earmark.loading import find_model
from earmark.model.manifest import Manifest
from earmark.registry.database import Database
from earmark.registry.tables import state
from earmark.settings import Settings


class Session(Protocol):
    """Unbroken audio through one version. A server's raises `Unavailable` once it is lost."""

    def push(self, samples: Floats) -> list[Group]:
        """The results that have come since the last call. There may be no samples."""

    def finish(self) -> list[Group]: ...


class Version(NamedTuple):
    id: ModelId
    manifest: Manifest
    open: Callable[[int, Options], Session]  # takes the sample rate


Latest = Callable[[], Version]  # gives the same object until the reference moves


class _LocalSession:
    def __init__(self, model: Model, sample_rate: int, options: Options) -> None:
        self._stream = Stream(model, sample_rate, options)

    def push(self, samples: Floats) -> list[Group]:
        return describe(self._stream.push(samples)) if len(samples) else []

    def finish(self) -> list[Group]:
        return describe(self._stream.finish())


@contextmanager
def local_versions(reference: str | None, settings: Settings) -> Iterator[Latest]:
    seen_token: str | None = None
    loaded: dict[str, Version] = {}  # the one version, by its stamp

    def latest() -> Version:
        nonlocal seen_token, loaded
        if (token := _token(database)) != seen_token:
            stored = find_model(reference, settings)
            if (stamp := f"{stored.id} {stored.stamp}") not in loaded:
                session = partial(_LocalSession, stored.load(settings.device))
                loaded = {stamp: Version(stored.id, stored.bundle.manifest, session)}
            seen_token = token
        return next(iter(loaded.values()))

    with closing(Database(settings)) as database:
        yield latest


def _token(database: Database) -> str:
    """Differs after every change to the registry, and is far cheaper to read than a bundle."""
    if not database.has_schema():
        return ""
    with database.read() as connection:
        return str(connection.scalar(select(state.c.token)))

"""Reading a version with nothing created, migrated or written, so that a read-only home works."""

from contextlib import closing

from earmark.model import archive
from earmark.model.bundle import Bundle
from earmark.registry import queries
from earmark.registry.database import Database
from earmark.registry.names import PRODUCTION
from earmark.registry.records import Model, Version
from earmark.registry.registry import STARTER
from earmark.registry.snapshot import Snapshot
from earmark.registry.storage import digest_of, open_storage
from earmark.settings import Settings


def read_version(settings: Settings, reference: str) -> tuple[Version, Bundle]:
    """Where there is no registry yet, there is the starter, as a new registry would hold it."""
    if (models := _stored_models(settings)) is not None:
        version = Snapshot("", models, {}).resolve(reference)
        return version, archive.unpack(open_storage(settings).get(version.bundle_file))
    data = archive.pack_folder(STARTER)
    bundle = archive.unpack(data)
    version = Version.of(bundle, STARTER.name, 1, digest_of(data), "earmark")
    model = Model(name=STARTER.name, aliases={PRODUCTION: 1}, canaries={}, versions=(version,))
    return Snapshot("", [model], {}).resolve(reference), bundle


def _stored_models(settings: Settings) -> list[Model] | None:
    with closing(Database(settings)) as database:
        if not database.has_schema():
            return None
        with database.read() as connection:  # versions and aliases are alike in every schema
            return None if queries.is_new(connection) else queries.models(connection)

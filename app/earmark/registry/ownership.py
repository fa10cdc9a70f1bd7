"""How a database and its storage know each other.

The storage holds one small file that names its registry, and the database that owns it. A restored
copy of that database is of the same registry, so it may read and add files. Only the owner deletes.

A database that finds its files in storage with no such marker cannot know whether it is the
original or a copy. That storage has no owner until someone claims it, unless both lie in one home.
"""

from pydantic import BaseModel, ValidationError

from earmark.errors import Conflict
from earmark.registry import queries
from earmark.registry.database import Database
from earmark.registry.records import STORED_FILE
from earmark.registry.storage import Storage
from earmark.settings import Settings

MARKER = "registry.json"
NOT_THE_OWNER = (
    "This database does not own its storage, so it deletes no file. It was upgraded from 0.1,"
    " restored or moved. If no other database in use needs those files, run"
    " `earmark models claim-storage`."
)


class Marker(BaseModel):
    registry_id: str
    owner: set[str]  # every fingerprint that the owning database has had; empty if none owns it


def in_one_home(settings: Settings) -> bool:
    """Whether a copy of the home would have both a database and storage of its own."""
    is_linked = (settings.home.expanduser() / "bundles").is_symlink()
    return not (settings.database_url or settings.storage_url or is_linked)


class Ownership:
    def __init__(self, database: Database, storage: Storage, *, in_one_home: bool) -> None:
        self._database, self._storage, self._in_one_home = database, storage, in_one_home

    def check(self) -> bool:
        """Refuses another registry's storage. Returns whether this database is the owner."""
        ours = self._ours()
        found = self._read(ours) or self._adopt(ours)
        is_owner = not found.owner.isdisjoint(ours.owner)
        if is_owner and not ours.owner <= found.owner:
            self._write(Marker(registry_id=ours.registry_id, owner=found.owner | ours.owner))
        return is_owner

    def claim(self) -> None:
        ours = self._ours()
        self._read(ours)
        self._write(ours)

    def _ours(self) -> Marker:
        with self._database.read() as connection:
            registry_id = queries.registry_id(connection)
        return Marker(registry_id=registry_id, owner=self._database.fingerprints())

    def _adopt(self, ours: Marker) -> Marker:
        """Storage with no marker is new, or from before markers, or a copy of the bundles alone."""
        with self._database.read() as connection:
            is_new, needed = queries.is_new(connection), queries.files_in_use(connection)
        present = self._storage.sizes()
        if found := self._read(ours):  # another process was quicker
            return found
        if is_new and any(map(STORED_FILE.fullmatch, present)):
            raise _stranger("This database is new, but the storage holds a registry's bundles.")
        if missing := needed - present.keys():
            raise _stranger(
                f"The storage lacks {len(missing)} of this database's {len(needed)} files. If it"
                " is the right one and they are lost, run `earmark models claim-storage`."
            )
        marker = ours if is_new or self._in_one_home else ours.model_copy(update={"owner": set()})
        self._write(marker)
        return marker

    def _read(self, ours: Marker) -> Marker | None:
        if (data := self._storage.find(MARKER)) is None:
            return None
        try:
            found = Marker.model_validate_json(data)
        except ValidationError:
            raise _stranger(f"The storage holds a {MARKER} that is not Earmark's.") from None
        if found.registry_id != ours.registry_id:
            raise _stranger("The storage belongs to another registry's database.")
        return found

    def _write(self, marker: Marker) -> None:
        self._storage.put(MARKER, marker.model_dump_json().encode())


def _stranger(cause: str) -> Conflict:
    return Conflict(
        f"{cause} Check EARMARK_STORAGE_URL and EARMARK_DATABASE_URL: each registry needs a folder"
        " or a prefix of its own.",
        code="wrong_storage",
    )

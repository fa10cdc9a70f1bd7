"""Adding and removing stored files, so that no version ever lacks one.

Storage may stall, so it is never used under the database's write lock. Instead, a removal is noted
in the database before it begins. A publisher of the same file sees the note, and stores it again.
"""

import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

from earmark.errors import Conflict
from earmark.registry import queries
from earmark.registry.database import Database
from earmark.registry.ownership import NOT_THE_OWNER, Ownership
from earmark.registry.records import STORED_FILE, Pruning, StoredFile
from earmark.registry.storage import Storage
from earmark.registry.tables import removals

LONGEST_REMOVAL = timedelta(minutes=1)  # by then, storage has answered or timed out


class Files:
    def __init__(self, database: Database, storage: Storage, ownership: Ownership) -> None:
        self.ownership = ownership
        self._database, self._storage = database, storage

    @contextmanager
    def adding(self, files: Mapping[str, bytes]) -> Iterator[sa.Connection]:
        """Stores the files, and then gives the transaction in which to refer to them."""
        self.ownership.check()
        while True:
            with self._database.read() as connection:
                before = _deadlines(connection, files)
            if any(deadline and deadline > datetime.now(UTC) for deadline in before):
                time.sleep(0.1)
                continue
            for name, data in files.items():
                self._storage.put(name, data)
            with self._database.write() as connection:
                if _deadlines(connection, files) == before:
                    yield connection
                    return

    def remove_if_unused(self, name: str) -> bool:
        """The caller has checked that this database is the owner."""
        with self._database.write() as connection:
            if name in queries.files_in_use(connection):
                return False
            note = removals.insert().values(file=name, deadline=datetime.now(UTC) + LONGEST_REMOVAL)
            note_id = connection.scalar(note.returning(removals.c.id))
        self._storage.delete(name)
        with self._database.write() as connection:
            connection.execute(removals.update().filter_by(id=note_id).values(deadline=None))
        return True

    def prune(self, *, remove: bool = False) -> Pruning:
        """The files that no version refers to."""
        is_owner = self.ownership.check()
        if remove and not is_owner:
            raise Conflict(NOT_THE_OWNER, code="not_the_owner")
        sizes = self._storage.sizes()
        with self._database.read() as connection:
            names = sorted(
                filter(STORED_FILE.fullmatch, sizes.keys() - queries.files_in_use(connection))
            )
        if remove:
            names = [name for name in names if self.remove_if_unused(name)]
        files = [StoredFile(name=name, bytes=sizes[name]) for name in names]
        return Pruning(files=files, removed=remove, owner=is_owner)


def _deadlines(connection: sa.Connection, names: Collection[str]) -> list[datetime | None]:
    query = sa.select(removals.c.deadline).where(removals.c.file.in_(list(names)))
    return list(connection.scalars(query.order_by(removals.c.id)))

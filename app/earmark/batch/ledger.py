"""The database in which a run records what is done, so that it can resume."""

import hashlib
import sqlite3
import threading
from pathlib import Path
from typing import Any

from earmark.batch.sources import Source
from earmark.errors import Conflict, Unavailable


def hashed(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


class Ledger:
    """One table, which one run at a time may open. Threads may share it.

    `recipe` stands for all but the recording that a result depends on.
    """

    def __init__(self, folder: Path, table: str, recipe: str) -> None:
        self._folder, self._recipe, self._lock = folder, recipe, threading.Lock()
        self._database = sqlite3.connect(
            folder / "ledger.db", 0, isolation_level=None, check_same_thread=False
        )
        try:
            self._database.executescript(
                f"""PRAGMA locking_mode = EXCLUSIVE;
                PRAGMA journal_mode = WAL;
                PRAGMA synchronous = NORMAL;
                BEGIN EXCLUSIVE;
                CREATE TABLE IF NOT EXISTS {table};
                COMMIT"""
            )
        except sqlite3.Error as error:
            self._database.close()
            raise Conflict(
                f"The ledger in {folder} cannot be opened ({error}). If another run "
                "is writing there, wait for it. Otherwise choose another folder."
            ) from error

    def origin(self, source: Source) -> str:
        """Stands for the recipe and the recording's state."""
        return hashed(self._recipe, str(source.path), source.stamp)

    def execute(self, query: str, *values: object) -> list[Any]:
        try:
            with self._lock:
                return self._database.execute(query, values).fetchall()
        except sqlite3.Error as error:
            raise Unavailable(f"The ledger in {self._folder} failed: {error}.") from error

    def close(self) -> None:
        self._database.close()

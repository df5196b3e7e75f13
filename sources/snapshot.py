"""The folders that the launcher has listed, kept so that its job need not list them again."""

import itertools
import pickle
import sqlite3
import threading
from collections.abc import Iterator
from typing import Any

from recordmill.errors import RunError
from recordmill.storage.base import Entry
from recordmill.storage.files import storage_for

PAGE = 4096
"""How many entries of a folder are handled at once."""
_COUNT = -1
"""The number of the row that counts a folder's pages. It is written once all of them are."""


def list_pages(folder: str, snapshot: "Snapshot | None" = None) -> Iterator[list[Entry]]:
    """Yield a folder's entries, from the snapshot if it has them."""
    if snapshot:
        return snapshot.pages(folder)
    entries = storage_for(folder).list(folder)
    return iter(lambda: list(itertools.islice(entries, PAGE)), [])


class Snapshot:
    """A database of listings, which threads can share. A pickled copy reads it and adds none."""

    def __init__(self, path: str, adds: bool = True) -> None:
        self._path, self._adds = path, adds
        self._database: sqlite3.Connection | None = None
        self._lock = threading.Lock()
        if adds:
            self._run("CREATE TABLE pages (folder, number, entries, UNIQUE (folder, number))")

    def __reduce__(self) -> tuple[type, tuple[str, bool]]:
        return Snapshot, (self._path, False)

    def __del__(self) -> None:
        if self._database:
            self._database.close()

    def pages(self, folder: str) -> Iterator[list[Entry]]:
        """Yield a folder's entries as they were when it was first listed."""
        name = folder.encode(errors="surrogatepass")
        if (count := self._get(name, _COUNT)) is not None:
            for number in range(count):
                yield list(map(Entry._make, zip(*self._get(name, number), strict=True)))
            return
        count = 0
        for count, page in enumerate(list_pages(folder), 1):
            self._put(name, count - 1, list(zip(*page, strict=True)))
            yield page
        self._put(name, _COUNT, count)

    def _get(self, folder: bytes, number: int) -> Any:
        row = self._run("SELECT entries FROM pages WHERE folder = ? AND number = ?", folder, number)
        return row and pickle.loads(row[0])

    def _put(self, folder: bytes, number: int, value: object) -> None:
        if self._adds:
            self._run("REPLACE INTO pages VALUES (?, ?, ?)", folder, number, pickle.dumps(value))

    def _run(self, statement: str, *values: object) -> Any:
        try:
            with self._lock:
                if self._database is None:
                    self._database = sqlite3.connect(
                        self._path, isolation_level=None, check_same_thread=False
                    )
                    self._database.executescript("PRAGMA synchronous=OFF; PRAGMA journal_mode=OFF")
                return self._database.execute(statement, values).fetchone()
        except sqlite3.Error as error:
            raise RunError(f"{self._path}: {error}.") from None

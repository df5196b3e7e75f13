"""Storage on an object store, which has no folders, links, locks or renaming."""

import contextlib
import datetime
import hashlib
import io
import posixpath
import tempfile
from collections.abc import Iterator, Sequence
from typing import IO, Protocol

from recordmill.storage import claims
from recordmill.storage.base import CLAIM, Entry, Writer

REQUESTS = 16
"""How many requests one step keeps in flight."""

PATIENCE_SECONDS = 90
"""How long a request is tried again while the service asks for fewer."""

_SPOOLED_BYTES = 16 * 2**20
_RELEASED = ".released"


class Bucket(Protocol):
    """One bucket of one service, safe to share between threads.

    A method retries what is transient. Then it raises FileNotFoundError or PermissionError for a
    fact about one object, and RunError for anything else.
    """

    def head(self, key: str) -> Entry | None:
        """Describe an object, under its whole key, or return None if there is none."""

    def list(self, prefix: str, *, deep: bool = False, page: int = 1000) -> Iterator[Entry]:
        """Yield the keys that start with `prefix`. Unless `deep`, each ends at its next `/`."""

    def get(self, key: str, start: int, size: int | None) -> bytes:
        """Return what an object has of a range that is not empty."""

    def put(self, key: str, file: IO[bytes], size: int) -> None:
        """Upload a file. The object appears whole, or not at all."""

    def put_if_absent(self, key: str, data: bytes) -> None:
        """Create an object, unless it exists, in one step."""

    def copy(self, source: str, target: str) -> None:
        """Copy an object within the service."""

    def delete(self, keys: Sequence[str]) -> None:
        """Delete objects. A missing one is no error."""


class ObjectStorage:
    """Implements `Storage` and `Claimable`, which document each method, for one bucket."""

    concurrency = REQUESTS

    def __init__(self, root: str, bucket: Bucket) -> None:
        self._root, self._bucket = root, bucket

    def resolve(self, path: str) -> str:
        return path.rstrip("/")

    def stat(self, path: str) -> Entry | None:
        key, name = self._key(path), posixpath.basename(path)
        found = self._bucket.head(key) if key else None
        # Some tools mark a folder with an empty object of its name.
        if not (found and found.size) and (self._has_files(path) or not key):
            return Entry(name, "folder")
        return found._replace(name=name) if found else None

    def list(self, folder: str) -> Iterator[Entry]:
        prefix = self._prefix(folder)
        for entry in self._bucket.list(prefix):
            if entry.name != prefix:
                yield entry._replace(name=entry.name[len(prefix) :].removesuffix("/"))

    def read_soon(self, path: str) -> None:
        """Requests take threads, which `concurrently` has."""

    def read(self, path: str, start: int = 0, size: int | None = None) -> bytes:
        return b"" if size == 0 else self._bucket.get(self._key(path), start, size)

    @contextlib.contextmanager
    def create(self, path: str, *, durable: bool = True) -> Iterator[Writer]:
        # Nothing is sent until the block has ended, and then it can be sent again.
        with tempfile.SpooledTemporaryFile(_SPOOLED_BYTES) as file:
            yield file
            size = file.tell()
            file.seek(0)
            self._bucket.put(self._key(path), file, size)

    def link(self, source: str, target: str) -> None:
        self._bucket.copy(self._key(source), self._key(target))

    @contextlib.contextmanager
    def hold(self, path: str, data: bytes) -> Iterator[None]:
        self._bucket.put(self._key(path), io.BytesIO(data), len(data))
        try:
            yield
        finally:
            with contextlib.suppress(Exception):  # Then there is no telling, as after a crash.
                self._bucket.put(self._key(path) + _RELEASED, io.BytesIO(), 0)

    def is_held(self, path: str) -> bool | None:
        return False if self._bucket.head(self._key(path) + _RELEASED) else None

    def mark_in_use(self, path: str) -> object:
        return None

    def is_in_use(self, path: str) -> bool:
        return False

    def publish(self, staged: str, target: str, last: str) -> bool:
        return claims.publish(self, staged, target, last)

    def claimant(self, target: str) -> str | None:
        return claims.claimant(self, target)

    def files_under(self, folder: str) -> Iterator[str]:
        prefix = self._prefix(folder)
        names = (entry.name[len(prefix) :] for entry in self._bucket.list(prefix, deep=True))
        return (name for name in names if name and not name.endswith("/"))

    def create_if_absent(self, path: str, data: bytes) -> None:
        self._bucket.put_if_absent(self._key(path), data)

    transfer = link

    def point(self, alias: str, target: str) -> None:
        pass

    def remove(self, path: str) -> None:
        prefix = self._prefix(path)
        inside = [entry.name for entry in self._bucket.list(prefix, deep=True)]
        self._bucket.delete(inside or [self._key(path)])

    def remove_files(self, paths: Sequence[str]) -> None:
        self._bucket.delete([self._key(path) for path in paths])

    def remove_if_empty(self, folder: str) -> None:
        if all(name == CLAIM for name in self.files_under(folder)):
            self.remove_files([f"{folder}/{CLAIM}"])

    def _key(self, path: str) -> str:
        return path[len(self._root) + 1 :].rstrip("/")

    def _prefix(self, folder: str) -> str:
        return f"{key}/" if (key := self._key(folder)) else ""

    def _has_files(self, folder: str) -> bool:
        return any(self._bucket.list(self._prefix(folder), deep=True, page=1))


def object_entry(key: str, size: int, modified: datetime.datetime, tag: str) -> Entry:
    """Describe an object. `tag` is what its service tells different contents apart by."""
    revision = int.from_bytes(hashlib.blake2b(tag.encode(), digest_size=8).digest()) % 2**53
    return Entry(key, "file", size, int(modified.timestamp()) * 10**9, revision, revision)

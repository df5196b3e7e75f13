"""From a path to the storage that holds it."""

import functools
import importlib
import io
import itertools
import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from recordmill.errors import UsageError
from recordmill.storage.base import R, Storage, T, in_threads, not_found
from recordmill.storage.local import LocalStorage
from recordmill.text import needs_extra

_SERVICES = {"s3": ("s3", "S3Bucket", "aws"), "gs": ("gcs", "GcsBucket", "gcp")}
"""By scheme: the module, its class, and the extra that it needs."""
_LOCAL = LocalStorage()
_URL = re.compile(r"([a-zA-Z][a-zA-Z0-9+.-]*)://([^/]*)")
_LEAST_READ, _MOST_READ = 2**16, 2**23


def cache_folder() -> str:
    """Return the user's folder for what can be made again."""
    usual = os.path.join(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "recordmill")
    return absolute(os.environ.get("RECORDMILL_CACHE") or usual)


def storage_for(path: str) -> Storage:
    """Return the storage that holds a path. A process has one client for each bucket."""
    match = _URL.match(path)
    return _connect(match[1], match[2], os.getpid()) if match else _LOCAL


def is_remote(path: str) -> bool:
    """Whether a path is on an object store."""
    return bool(_URL.match(path))


def concurrently(function: Callable[[T], R], items: Iterable[T], near: str) -> Iterator[R]:
    """Like `map`, for a function that waits on the storage of the path `near`."""
    return in_threads(function, items, storage_for(near).concurrency)


def one_after_another(listings: Iterable[Iterator[T]], near: str) -> Iterator[T]:
    """Like `chain`, but later listings of the storage of `near` begin while earlier ones last."""

    def begin(listing: Iterator[T]) -> Iterator[T]:
        return itertools.chain(list(itertools.islice(listing, 2000)), listing)

    return itertools.chain.from_iterable(concurrently(begin, listings, near))


def absolute(path: str | os.PathLike[str], base: str = "") -> str:
    """Return `path` in a form that means the same in any working directory."""
    path = os.fspath(path)
    if is_remote(path):
        return path.rstrip("/")
    if is_remote(base) and not path.startswith(("/", "~")):
        root = "/".join(base.split("/")[:3])
        return root + posixpath.normpath(f"{base[len(root) :]}/{path}").rstrip("/")
    path = os.path.join(base, os.path.expanduser(path))
    if ".." in path.split(os.sep):  # After a link, `..` cannot be cancelled by spelling alone.
        path = os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
    return os.path.abspath(path).replace(os.sep, "/")


def new_path(scratch: str, folder: str) -> str:
    """Return a path for a scratch file that no other attempt has, so retries cannot collide."""
    return f"{scratch}/{folder}/{os.urandom(12).hex()}"


def read_file(path: str, start: int = 0, size: int | None = None) -> bytes:
    """Return the bytes of a file, or of a range of it."""
    return storage_for(path).read(path, start, size)


def write_file(path: str, data: bytes, *, durable: bool = True) -> None:
    """Write a file, whole or not at all. A `durable` one survives a power cut."""
    with storage_for(path).create(path, durable=durable) as file:
        file.write(data)


def open_file(path: str) -> io.BufferedReader:
    """Return a file for libraries that read and seek by themselves."""
    return io.BufferedReader(_Ranges(path), _LEAST_READ)


@functools.cache
def _connect(scheme: str, bucket: str, process: int) -> Storage:
    """A forked `process` must not share its parent's connections."""
    if scheme not in _SERVICES:
        raise UsageError(f"Found a {scheme}:// path, expected a local one, s3:// or gs://.")
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]*", bucket, re.ASCII):  # It may hold a secret.
        raise UsageError(
            f"Expected {scheme}://BUCKET/PATH. Credentials come from the environment, not the path."
        )
    name, client, extra = _SERVICES[scheme]
    try:
        module = importlib.import_module(f"recordmill.storage.{name}")
    except ImportError:
        raise UsageError(needs_extra(f"Reading or writing {scheme}://", extra)) from None

    from recordmill.storage.objects import ObjectStorage

    return ObjectStorage(f"{scheme}://{bucket}", getattr(module, client)(bucket))


class _Ranges(io.RawIOBase):
    def __init__(self, path: str) -> None:
        self.name, self._position = path, 0
        self._fetched, self._start = b"", 0
        self._most = _MOST_READ if is_remote(path) else 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if whence == os.SEEK_END:
            if (entry := storage_for(self.name).stat(self.name)) is None:
                raise not_found(self.name)
            offset += entry.size
        self._position = max(offset + (self._position if whence == os.SEEK_CUR else 0), 0)
        return self._position

    def readinto(self, buffer: Any) -> int:
        offset = self._position - self._start
        if not 0 <= offset < len(self._fetched):
            # Each request costs a wait, so a reader that goes straight on gets ever more at once.
            ahead = min(2 * offset, self._most) if offset == len(self._fetched) else 0
            self._fetched = read_file(self.name, self._position, max(len(buffer), ahead))
            self._start, offset = self._position, 0
        data = memoryview(self._fetched)[offset : offset + len(buffer)]
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

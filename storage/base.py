"""The one interface through which Recordmill touches files, wherever they are."""

import collections
import contextvars
import errno
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import Literal, NamedTuple, Protocol, TypeVar

T = TypeVar("T")
R = TypeVar("R")

CLAIM = ".claim"
"""The file that `publish` leaves in its target, on a storage that cannot rename."""

UNREADABLE = (FileNotFoundError, PermissionError, NotADirectoryError, IsADirectoryError)
"""The errors that are facts about one path. Any other error is a fault of the storage."""


class Entry(NamedTuple):
    """One name in a folder.

    `special` is a pipe, a device or a link that forms a loop. `broken link` is a symbolic link
    whose target is missing or out of reach, as on an unmounted disk. Only listings have those.
    """

    name: str
    kind: Literal["file", "folder", "special", "broken link"]
    size: int = 0
    modified: int = 0
    """Nanoseconds since 1970."""
    revision: int = 0
    """A number that changes whenever a file's bytes may have."""
    shared_revision: int = 0
    """Like `revision`, but the same on every machine, as it leaves out the inode."""


class Writer(Protocol):
    """Takes a file's bytes in order."""

    def write(self, data: bytes, /) -> int: ...


class Storage(Protocol):
    """A place for files. Paths are absolute, use `/`, and are never taken as patterns."""

    concurrency: int
    """How many requests are worth making at once."""

    def resolve(self, path: str) -> str:
        """Return the one spelling of `path` that all its aliases share."""

    def stat(self, path: str) -> Entry | None:
        """Describe `path`, or return None if nothing is there."""

    def list(self, folder: str) -> Iterator[Entry]:
        """Yield what is directly in `folder`, in any order."""

    def read(self, path: str, start: int = 0, size: int | None = None) -> bytes:
        """Return a file's bytes from `start`: all that follow, or at most `size`."""

    def read_soon(self, path: str) -> None:
        """Start fetching a file, if that takes no thread. It never raises."""

    def create(self, path: str, *, durable: bool = True) -> AbstractContextManager[Writer]:
        """Write a file that appears whole when the block ends, or not at all if it raises.

        A `durable` file survives a power cut.
        """

    def link(self, source: str, target: str) -> None:
        """Give `target` the bytes of `source`, durably, and without reading them if it can."""

    def hold(self, path: str, data: bytes) -> AbstractContextManager[None]:
        """Write a file that `is_held` until the block ends, or this process does."""

    def is_held(self, path: str) -> bool | None:
        """Whether a living process holds a file, or None if there is no telling."""

    def mark_in_use(self, path: str) -> object:
        """Make a file `is_in_use` for as long as the result is kept, if this storage can tell."""

    def is_in_use(self, path: str) -> bool:
        """Whether any process is known to have marked a file."""

    def publish(self, staged: str, target: str, last: str) -> bool:
        """Make the folder `staged` appear as `target`. False if another has taken `target`.

        It is whole once its file `last` is there. If this is cut short, calling it again finishes.
        """

    def claimant(self, target: str) -> str | None:
        """Return the staged folder that took `target`, where publishing is more than one step."""

    def point(self, alias: str, target: str) -> None:
        """Make `alias` a link to its sibling `target`, if this storage has links."""

    def remove(self, path: str) -> None:
        """Delete a file, or a folder with all that is in it. A missing one is no error."""

    def remove_files(self, paths: Sequence[str]) -> None:
        """Like `remove`, for any number of files."""

    def remove_if_empty(self, folder: str) -> None:
        """Delete a folder that has nothing in it."""


def not_found(path: str) -> FileNotFoundError:
    """Return the error that the system would give for a missing file."""
    return FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)


def in_threads(function: Callable[[T], R], items: Iterable[T], ahead: int) -> Iterator[R]:
    """Like `map`, but at work on up to `ahead` items at once."""
    items = iter(items)
    first = list(itertools.islice(items, 2 if ahead > 1 else 0))
    if len(first) < 2:
        yield from map(function, itertools.chain(first, items))
        return
    pending: collections.deque[Future[R]] = collections.deque()
    # A pool of its own, since a shared one would deadlock when nested, and not survive a fork.
    with ThreadPoolExecutor(ahead) as pool:
        for item in itertools.chain(first, items):
            pending.append(pool.submit(contextvars.copy_context().run, function, item))
            if len(pending) == ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

"""Locking and syncing: the system calls that Windows lacks, and that reading can do without."""

import contextlib
import errno
import io
import os
import platform
import sys
import weakref
from pathlib import Path
from typing import IO, Any

try:
    import fcntl
except ImportError:
    fcntl = None  # type: ignore[assignment]

_UNSUPPORTED = (errno.EINVAL, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOTTY, errno.ENOSYS)

_EAGER_BYTES = 2**22


def lock(file: IO[bytes]) -> bool:
    """Lock a file until it is closed. Return False if its file system has no locks."""
    if fcntl:
        with contextlib.suppress(OSError):
            fcntl.flock(file, fcntl.LOCK_EX)
            return True
    return False


class SharedLock:
    """A lock that any number of readers can have on a file, each for as long as it exists."""

    def __init__(self, path: str) -> None:
        self._path = path
        if fcntl:
            with contextlib.suppress(OSError):  # Reading must work without locks too.
                weakref.finalize(self, os.close, descriptor := os.open(path, os.O_RDONLY))
                fcntl.flock(descriptor, fcntl.LOCK_SH)

    def __reduce__(self) -> tuple[Any, ...]:
        return SharedLock, (self._path,)


def is_locked(file: IO[bytes], by_readers: bool = False) -> bool | None:
    """Whether another holds a file's lock, or None if its file system has no locks."""
    if not fcntl:
        return None
    try:
        fcntl.flock(file, (fcntl.LOCK_EX if by_readers else fcntl.LOCK_SH) | fcntl.LOCK_NB)
    except OSError as error:
        return True if isinstance(error, BlockingIOError) else None
    return False


def lock_scope(file: IO[bytes]) -> bytes:
    """Name the running kernel and the mount. Processes that share both see each other's locks."""
    try:  # Containers on one machine differ in host name, and cloned machines may not.
        kernel = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except OSError:
        kernel = platform.node()
    return f"{kernel} {os.fstat(file.fileno()).st_dev}\n".encode()


def empty_drive_cache(descriptor: int) -> None:
    """Make all that was synced on a drive permanent. On macOS, fsync leaves it in the cache."""
    if request := getattr(fcntl, "F_FULLFSYNC", None):
        fcntl.fcntl(descriptor, request)


def is_unsupported(error: OSError) -> bool:
    """Whether an error only says that the file system lacks an operation."""
    return error.errno in _UNSUPPORTED


class EagerWriter(io.BufferedWriter):
    """Has the disk store a large file while it is written, so that syncing it is quick."""

    _sent = _size = 0

    def write(self, data: Any, /) -> int:
        self._size += (count := super().write(data))
        if sys.platform == "linux" and (waiting := self._size - self._sent) > _EAGER_BYTES:
            with contextlib.suppress(OSError):  # It is only advice, which starts the write-back.
                os.posix_fadvise(self.fileno(), self._sent, waiting, os.POSIX_FADV_DONTNEED)
            self._sent = self._size
        return count

"""Storage on a file system."""

import contextlib
import errno
import io
import os
import re
import shutil
import stat
from collections.abc import Iterator, Sequence
from typing import Any

from recordmill.storage import claims, posix
from recordmill.storage.base import CLAIM, Entry, Writer


class LocalStorage:
    """Implements `Storage` and `Claimable`, which document each method."""

    concurrency = 1

    def resolve(self, path: str) -> str:
        return os.path.realpath(path).replace(os.sep, "/")

    def stat(self, path: str) -> Entry | None:
        try:
            return _entry(os.path.basename(path), os.stat(path))
        except (FileNotFoundError, NotADirectoryError):
            return None

    def list(self, folder: str) -> Iterator[Entry]:
        with os.scandir(folder) as found:
            for item in found:
                try:
                    entry = _entry(item.name, item.stat())
                except OSError as error:
                    yield _unreachable(item, error)
                    continue
                loops = entry.kind == "folder" and item.is_symlink() and _leads_back(item.path)
                yield Entry(item.name, "special") if loops else entry

    def read_soon(self, path: str) -> None:
        if hasattr(os, "posix_fadvise"):
            with contextlib.suppress(OSError):
                descriptor = os.open(path, _READING | os.O_NONBLOCK)
                try:
                    os.posix_fadvise(descriptor, 0, _READ_AHEAD_BYTES, os.POSIX_FADV_WILLNEED)
                finally:
                    os.close(descriptor)

    def read(self, path: str, start: int = 0, size: int | None = None) -> bytes:
        # Not `open`, whose extra system calls each make this thread wait for the GIL again.
        descriptor = os.open(path, _READING)
        try:
            left = os.fstat(descriptor).st_size - start if size is None else size
            parts = []
            if start and left > 0:
                os.lseek(descriptor, start, os.SEEK_SET)
            while left > 0 and (part := os.read(descriptor, left)):
                parts.append(part)
                left -= len(part)
            return b"".join(parts)
        except OSError as error:
            error.filename = path
            raise
        finally:
            os.close(descriptor)

    @contextlib.contextmanager
    def create(self, path: str, *, durable: bool = True) -> Iterator[Writer]:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        draft = _draft(path)
        try:
            writer = posix.EagerWriter if durable else io.BufferedWriter
            with writer(io.FileIO(draft, "x"), _WRITE_BYTES) as file:
                yield file
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            os.replace(draft, path)
        except BaseException as error:
            self.remove(draft)
            if isinstance(error, OSError) and error.errno and error.filename is None:
                error.filename = path
            raise

    def link(self, source: str, target: str) -> None:
        os.makedirs(os.path.dirname(target), exist_ok=True)
        self.remove(target)
        try:
            os.link(os.path.realpath(source), target)
        except OSError:  # Another disk, or one without links. Any other fault will come again.
            with open(source, "rb") as original, self.create(target) as copy:
                shutil.copyfileobj(original, copy)

    @contextlib.contextmanager
    def hold(self, path: str, data: bytes) -> Iterator[None]:
        with self.create(path, durable=False) as new:
            new.write(data)
        with open(path, "r+b") as file:  # NFS locks only what is open for writing.
            if posix.lock(file):
                with self.create(path + _LOCK_SCOPE, durable=False) as scope:
                    scope.write(posix.lock_scope(file))
            yield

    def is_held(self, path: str) -> bool | None:
        try:
            # First, as it is written only once the lock has been taken.
            scope = self.read(path + _LOCK_SCOPE) if self.stat(path + _LOCK_SCOPE) else None
            with open(path, "rb") as file:
                locked = posix.is_locked(file)
                # Some mounts keep locks to one machine, so elsewhere a free lock proves nothing.
                return locked if locked or scope == posix.lock_scope(file) else None
        except OSError:
            return None

    def mark_in_use(self, path: str) -> object:
        return posix.SharedLock(path)

    def is_in_use(self, path: str) -> bool:
        try:
            with open(path, "r+b") as file:  # NFS locks only what is open for writing.
                return bool(posix.is_locked(file, by_readers=True))
        except OSError:
            return False

    def publish(self, staged: str, target: str, last: str) -> bool:
        for folder, _, names in os.walk(staged):
            for name in filter(_DRAFT.fullmatch, names):  # Left by an attempt that was killed.
                os.unlink(os.path.join(folder, name))
            _sync(folder)
        if self.claimant(target):
            return claims.publish(self, staged, target, last)
        try:
            os.rename(staged, target)
        except OSError as error:
            if error.errno in (errno.EEXIST, errno.ENOTEMPTY, errno.ENOTDIR):
                return False
            # gcsfuse cannot rename a folder, and says "Too many open files".
            if error.errno == errno.EMFILE or posix.is_unsupported(error):
                return not os.path.isfile(target) and claims.publish(self, staged, target, last)
            raise
        _sync(os.path.dirname(target))
        return True

    def claimant(self, target: str) -> str | None:
        return claims.claimant(self, target)

    def files_under(self, folder: str) -> Iterator[str]:
        for parent, _, names in os.walk(folder):
            yield from (os.path.relpath(os.path.join(parent, name), folder) for name in names)

    def create_if_absent(self, path: str, data: bytes) -> None:
        os.makedirs(folder := os.path.dirname(path), exist_ok=True)
        try:
            with open(path, "xb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            # gcsfuse learns that another machine was first only when it uploads the file.
            if error.errno not in (errno.EEXIST, errno.ESTALE):
                error.filename = path
                raise
        _sync(folder)

    def transfer(self, source: str, target: str) -> None:
        os.makedirs(folder := os.path.dirname(target), exist_ok=True)
        try:
            os.replace(source, target)
        except FileNotFoundError:
            if not os.path.exists(target):
                raise
        _sync(folder)

    def point(self, alias: str, target: str) -> None:
        # Only a link that could be ours is replaced, and only by one that is newer.
        if os.path.lexists(alias):
            old = os.readlink(alias) if os.path.islink(alias) else ""
            if not re.fullmatch(r"v\d+", old):
                return
            if (len(old), old) > (len(target), target) and os.path.exists(alias):
                return
        with contextlib.suppress(OSError):  # Some file systems have no links.
            draft = _draft(alias)
            os.symlink(target, draft)
            os.replace(draft, alias)

    def remove(self, path: str) -> None:
        if os.path.isdir(path) and not os.path.islink(path):
            shutil.rmtree(path, ignore_errors=True)
        else:
            with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                os.unlink(path)

    def remove_files(self, paths: Sequence[str]) -> None:
        for path in paths:
            self.remove(path)

    def remove_if_empty(self, folder: str) -> None:
        with contextlib.suppress(OSError):
            if os.listdir(folder) == [CLAIM]:
                os.unlink(os.path.join(folder, CLAIM))
            os.rmdir(folder)


_READ_AHEAD_BYTES = 2**23
_READING = os.O_RDONLY | getattr(os, "O_BINARY", 0)  # Windows would otherwise change line ends.
_LOCK_SCOPE = ".lock-scope"
_WRITE_BYTES = 128 * 1024
_DRAFT = re.compile(r"\.[0-9a-f]{16}\.draft")


def _draft(path: str) -> str:
    return os.path.join(os.path.dirname(path), f".{os.urandom(8).hex()}.draft")


def _entry(name: str, status: os.stat_result) -> Entry:
    if stat.S_ISREG(status.st_mode):
        # A copy can keep the size and the time of modification, but not these.
        times = (status.st_mtime_ns * 31 + status.st_ctime_ns) % 2**53
        revision = (times + (status.st_ino << 24)) % 2**53
        return Entry(name, "file", status.st_size, status.st_mtime_ns, revision, times)
    kind: Any = "folder" if stat.S_ISDIR(status.st_mode) else "special"
    return Entry(name, kind, modified=status.st_mtime_ns)


def _unreachable(item: os.DirEntry[str], error: OSError) -> Entry:
    if error.errno == errno.ELOOP:
        return Entry(item.name, "special")
    if item.is_symlink():
        return Entry(item.name, "broken link")
    # Listed as what it seems to be, so that listing or reading it fails under its own name.
    return Entry(item.name, "folder" if item.is_dir(follow_symlinks=False) else "file")


def _leads_back(link: str) -> bool:
    """Whether a linked folder holds any of the folders through which it was reached."""
    target = os.path.realpath(link).rstrip("/") + "/"
    while (parent := os.path.dirname(link)) != link:
        if (os.path.realpath(parent) + "/").startswith(target):
            return True
        link = parent
    return False


def _sync(folder: str) -> None:
    """Make a folder's names survive a power cut, with every file that was synced before."""
    if os.name == "nt":  # It cannot open a folder.
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        for sync in os.fsync, posix.empty_drive_cache:
            try:
                sync(descriptor)
            except OSError as error:
                if not posix.is_unsupported(error):  # Some mounts cannot sync a folder.
                    raise
    finally:
        os.close(descriptor)

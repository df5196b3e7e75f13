"""Files from a bucket that were read for their digests, kept so that decoding needs no request."""

import contextlib
import functools
import os
import posixpath
import shutil

from recordmill.formats.checksums import digest
from recordmill.reporting import events
from recordmill.schemas.source_file import SourceFile
from recordmill.storage.base import UNREADABLE
from recordmill.storage.files import is_remote, read_file, write_file
from recordmill.store.parts import file_digest, joint_digest

_MOST_BYTES = 2**31
"""What a job keeps in all. Its temporary folder may be small, or held in memory."""
_DISK_BLOCK = 4096
_digest_once = functools.lru_cache(2**14)(file_digest)


def digest_and_keep(item: SourceFile) -> str | None:
    """Return what `file_digest` does. A local job also keeps the file, while there is room."""
    if item.segment is not None:
        whole = _digest_once(SourceFile("", item.path, "", item.size, item.revision))
        return joint_digest([whole, str(item.segment)]) if whole and item.segment else whole
    if not ((copy := _copy_of(item)) and _reserve(item.size)):
        return file_digest(item)
    try:
        data = read_file(item.path)
    except UNREADABLE:
        return None
    with contextlib.suppress(OSError):
        write_file(copy, data, durable=False)
    return digest(data)


def local_path(item: SourceFile) -> str:
    """Return the path of a file's kept copy, or else its own."""
    copy = _copy_of(item)
    return copy if copy and os.path.exists(copy) else item.path


def _copy_of(item: SourceFile) -> str | None:
    if not (is_remote(item.path) and (scratch := os.environ.get(events.SCRATCH))):
        return None
    suffix = posixpath.splitext(item.path)[1][:16]  # Some files are rejected for theirs.
    return f"{scratch}/downloads/{digest(item.path.encode())[-32:]}{suffix}"


def _reserve(size: int) -> bool:
    """All workers append a byte for each block to one file, whose length is thus their total."""
    folder = os.environ[events.SCRATCH]
    with contextlib.suppress(OSError), open(f"{folder}/downloaded", "ab", buffering=0) as tally:
        fits = tally.tell() * _DISK_BLOCK + size <= _MOST_BYTES
        if fits and shutil.disk_usage(folder).free > _MOST_BYTES:  # Other steps need room too.
            return bool(tally.write(bytes(size // _DISK_BLOCK + 1)))
    return False

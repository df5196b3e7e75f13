"""Files of a version that many workers each write a part of."""

import contextlib
import hashlib
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Protocol, TypeVar

import msgspec

from recordmill.formats.checksums import checksum, crc32c, digest
from recordmill.formats.scratch import Blob, stage_bytes
from recordmill.reporting.findings import Finding, Findings, Part
from recordmill.reporting.rejects import Faults, Reject, RejectedRows
from recordmill.schemas.manifest import FileInfo, SourceRecord
from recordmill.schemas.source_file import SourceFile
from recordmill.storage.base import UNREADABLE, R
from recordmill.storage.files import (
    concurrently,
    is_remote,
    open_file,
    read_file,
    storage_for,
    write_file,
)
from recordmill.store.layout import REJECTS
from recordmill.store.versions import Version

_WHOLE_BYTES = 32 * 2**20


class _Located(Protocol):
    @property
    def path(self) -> str: ...


P = TypeVar("P", bound=_Located)


def stage_part(name: str, order: str, data: bytes, scratch: str) -> Part:
    """Return a part whose bytes wait in a scratch file."""
    return Part(name, order, blob=stage_bytes([data], scratch)[0])


def stage_rejects(rejects: Sequence[Reject], order: str, scratch: str) -> Iterator[Finding]:
    """Yield findings that stand for any number of rejects, and hold only a few."""
    if rejects:
        yield stage_part(REJECTS, order, reject_lines(rejects), scratch)
        yield RejectedRows(len(rejects), Faults.among(rejects), order)


def reject_lines(rejects: Iterable[Reject]) -> bytes:
    """Return lines of rejects.jsonl."""
    lines = ({"key": each.key, "reason": each.reason, "cause": each.cause} for each in rejects)
    return msgspec.json.Encoder().encode_lines(lines)


def read_rejects(version: Version) -> list[Reject]:
    """Return the inputs that a version left out."""
    return parse_rejects(version.read(REJECTS))


def staged_rejects(findings: Findings) -> dict[str, list[Reject]]:
    """Return the rejects that wait in scratch files, by the order of their parts."""
    staged = defaultdict[str, list[Reject]](list)
    for part in (part for part in findings.parts if part.name == REJECTS):
        staged[part.order] += parse_rejects(part.blob.read() if part.blob else part.data)
    return staged


def all_rejects(findings: Findings) -> list[Reject]:
    """Return a run's rejects, with those that wait in scratch files."""
    return [*findings.rejects, *itertools.chain(*staged_rejects(findings).values())]


def parse_rejects(data: bytes) -> list[Reject]:
    """The inverse of `reject_lines`."""
    return msgspec.json.Decoder(Reject).decode_lines(data)


def join_parts(folder: str, name: str, parts: Iterable[Part]) -> FileInfo:
    """Write the file `name` from those of `parts` that belong to it, in their order."""
    path, size, crc = f"{folder}/{name}", 0, 0
    with storage_for(path).create(path) as file:
        own = sorted((p for p in parts if p.name == name), key=lambda part: part.order)
        staged = concurrently(Blob.read, (part.blob for part in own if part.blob), folder)
        for part in own:
            data = next(staged) if part.blob else part.data
            size, crc = size + file.write(data), crc32c(data, crc)
    return FileInfo(name=name, size=size, checksum=checksum(crc))


def write_small_file(folder: str, name: str, data: bytes) -> FileInfo:
    """Write one of a version's files, and return its entry for the manifest."""
    write_file(f"{folder}/{name}", data)
    return FileInfo(name=name, size=len(data), checksum=checksum(crc32c(data)))


def cells_digest(cells: bytes) -> str:
    """Return what a version remembers of an input's values from a table."""
    return hashlib.blake2b(cells, digest_size=8).hexdigest()


def joint_digest(digests: Sequence[str | None]) -> str:
    """Return the digest of a row's files, from that of each. None is one that it lacks."""
    return digest(ascii(list(digests)).encode())


def parse_sources(data: bytes) -> list[SourceRecord]:
    """Return the lines of a list of sources."""
    return msgspec.json.Decoder(SourceRecord).decode_lines(data)


def file_digest(item: SourceFile) -> str | None:
    """Return the digest of a file, or None if it cannot be read, which its reader will report."""
    with contextlib.suppress(*UNREADABLE):
        if item.size < _WHOLE_BYTES:
            return digest(read_file(item.path))
        with open_file(item.path) as file:
            return f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}"
    return None


def for_each_file(function: Callable[[P], R], files: Sequence[P]) -> Iterator[R]:
    """Like `map`, for a function that reads a file."""
    return concurrently(function, files, max((it.path for it in files), key=is_remote, default=""))

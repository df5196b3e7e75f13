"""A shard as a run of small members, each holding whole records, and the index of them.

In a GZIP shard each member is a gzip member. Any gzip reader sees one stream, while the index
lets ours inflate just one.
"""

import struct
import zlib
from collections.abc import Callable
from typing import Literal

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

from recordmill.formats.checksums import crc32c
from recordmill.storage.base import Writer

INDEX_ROW = np.dtype([("end", "<u8"), ("records", "<u8"), ("crc", "<u4")])
"""Where a member ends, how many records the shard holds up to there, and the member's CRC-32C."""

Index = NDArray[np.void]
Packing = Literal["plain", "stored", "deflated"]

MEMBER_BYTES: dict[Packing, int] = {"plain": 2**14, "stored": 2**14, "deflated": 3 * 2**14}
"""Larger members deflate better, but one record takes longer to read from them."""

_GZIP = 31
_PRIMER = 8


def _deflate(data: bytes | memoryview) -> bytes:
    # ISA-L's fast loop hashes the address of its own state in place of a stream's third byte, so
    # that now and then two threads give different bytes. A flushed primer keeps it from the start.
    stream = isal_zlib.compressobj(1, isal_zlib.DEFLATED, _GZIP)
    primer = stream.compress(data[:_PRIMER]), stream.flush(isal_zlib.Z_SYNC_FLUSH)
    return b"".join([*primer, stream.compress(data[_PRIMER:]), stream.flush()])


PACKERS: dict[Packing, Callable[[bytes | memoryview], bytes]] = {
    "plain": bytes,
    "stored": lambda data: zlib.compress(data, 0, _GZIP),  # ISA-L's level 0 still compresses.
    "deflated": _deflate,
}

_TENSORFLOW_BLOCK = 256 * 1024
_TAIL = 32
"""More than the bytes of a gzip member that can follow its last byte of data."""
_PADDING = struct.pack("<H2sH", _TAIL + 4, b"RM", _TAIL) + bytes(_TAIL)
"""An extra field for a gzip header, which readers skip."""


def inflate_member(member: bytes, crc: int, compressed: bool) -> bytes:
    """Return a member's records with their framing. Raises ValueError if it is damaged."""
    if crc32c(member) != crc:
        raise ValueError("the bytes are not those that were written")
    try:
        return isal_zlib.decompress(member, _GZIP) if compressed else member
    except isal_zlib.error as error:  # type: ignore[misc]  # Its stub has the wrong type.
        raise ValueError(f"the bytes are not gzip ({error})") from None


def without_padding(member: bytes) -> bytes:
    """Return a gzip member as it was before a ShardWriter laid it."""
    is_padded = member[3:4] == b"\x04"
    return member[:3] + b"\0" + member[4:10] + member[10 + len(_PADDING) :] if is_padded else member


class ShardWriter:
    """Lays members end to end, in such a way that TensorFlow reads every one.

    TensorFlow reads a GZIP file in blocks of 256 KiB. Once it has the last block, it takes a
    step of inflating that gives no bytes for the end of the file, and drops the rest without an
    error. An empty member is such a step, and so is a member's tail that starts a block.
    """

    def __init__(self, file: Writer, compressed: bool) -> None:
        self._file, self._compressed = file, compressed
        self._indexes: list[Index] = []
        self.size = self.records = self.crc = 0

    def add(self, data: bytes, rows: Index) -> None:
        """Append a run of members, given their bytes and their own index."""
        start, before, placed = 0, self.records, []
        for end, records, crc in rows.tolist():
            member, start = data[start:end], end
            if self._compressed and 0 < (self.size + len(member)) % _TENSORFLOW_BLOCK <= _TAIL:
                member = member[:3] + b"\x04" + member[4:10] + _PADDING + member[10:]
                crc = crc32c(member)
            self.size += self._file.write(member)
            self.records, self.crc = before + records, crc32c(member, self.crc)
            placed.append((self.size, self.records, crc))
        self._indexes.append(np.array(placed, INDEX_ROW))

    def finish(self) -> Index:
        """Return the shard's index. With no records, it gets one empty member, to be valid gzip."""
        if not self.records:
            empty = PACKERS["stored" if self._compressed else "plain"](b"")
            self.add(empty, np.array([(len(empty), 0, crc32c(empty))], INDEX_ROW))
        return np.concatenate(self._indexes)

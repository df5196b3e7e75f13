"""Serialized records to the members of a shard, many at a time."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from google_crc32c import value as crc32c

from recordmill.formats.byte_rows import (
    Lookup,
    by_size,
    bytes_column,
    join_rows,
    offsets_of,
    trimmed,
)
from recordmill.formats.members import INDEX_ROW, MEMBER_BYTES, PACKERS, Index, Packing
from recordmill.formats.tfrecord import FOOTER_BYTES, HEADER_BYTES, masked, record_header


class Members(NamedTuple):
    """Consecutive members, with an index that counts from the first."""

    data: list[bytes]
    rows: Index

    @classmethod
    def of(cls, data: list[bytes], records: Any) -> "Members":
        """Index some members, given how many records each holds."""
        rows = np.empty(len(data), INDEX_ROW)
        rows["end"] = np.cumsum([len(member) for member in data])
        rows["records"] = np.cumsum(records)
        rows["crc"] = [crc32c(member) for member in data]
        return cls(data, rows)


def frame(pieces: Sequence[Lookup]) -> pa.Array:
    """Return the record that each row's pieces make, with TFRecord's framing around it."""
    sizes: Any = sum(piece.sizes for piece in pieces)
    blank = Lookup(bytes_column([bytes(FOOTER_BYTES)]), np.zeros(len(sizes), np.int64))
    framed = join_rows(by_size(sizes, record_header), *pieces, blank)
    if len(framed):  # The checksums are filled in afterwards, which spares joining a second time.
        crcs = map(crc32c, trimmed(framed, HEADER_BYTES, FOOTER_BYTES))
        data = framed.buffers()[2]
        word_at = np.ndarray(data.size - 3, "<u4", data, strides=1)
        word_at[offsets_of(framed)[1:] - FOOTER_BYTES] = masked(np.fromiter(crcs, np.uint32))
    return framed


def pack_members(pieces: Sequence[Lookup], packing: Packing) -> Members:
    """Frame records, and pack as many as fit, but at least one, into each member."""
    framed = frame(pieces)
    ends, stream = offsets_of(framed), memoryview(framed.buffers()[2] or b"")
    bounds = [0]
    fitting = ends.searchsorted(ends + MEMBER_BYTES[packing], "right") - 1
    while (first := bounds[-1]) < len(framed):
        bounds.append(max(int(fitting[first]), first + 1))
    places = itertools.pairwise(ends[bounds].tolist())
    data = [PACKERS[packing](stream[start:end]) for start, end in places]
    return Members.of(data, np.diff(bounds))

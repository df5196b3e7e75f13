"""The index of an uncompressed shard that DALI and the `tfrecord` package read."""

import numpy as np
import pyarrow as pa
import pyarrow.csv

from recordmill.formats.members import Index

_FRAMING = 16
_AS_WORDS = pyarrow.csv.WriteOptions(include_header=False, delimiter=" ")


def offset_lines(data: bytes, members: Index, base: int) -> bytes:
    """Return `offset length` for each record of some plain members, which start at `base`."""
    if not data:
        return b""
    length_at = np.ndarray(len(data) - 7, "<i8", data, strides=1)
    ends = members["end"].astype(np.int64)
    places, found = np.append(0, ends[:-1]), []
    # Each step passes one record of every member.
    while len(places):
        found.append(places)
        places = places + length_at[places] + _FRAMING
        places, ends = places[places < ends], ends[places < ends]
    starts = np.sort(np.concatenate(found))
    lines = pa.table({"offset": starts + base, "length": np.diff(starts, append=len(data))})
    pyarrow.csv.write_csv(lines, text := pa.BufferOutputStream(), _AS_WORDS)
    return bytes(text.getvalue())

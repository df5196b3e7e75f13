"""Where the records of an uncompressed shard start, for tools that seek to them."""

import numpy as np
import pyarrow as pa
import pyarrow.csv

from recordmill.formats.members import Index
from recordmill.formats.ranges import Positions

_FRAMING = 16
_AS_WORDS = pyarrow.csv.WriteOptions(include_header=False, delimiter=" ")


def record_starts(data: bytes, ends: Positions) -> Positions:
    """Return where each record starts in some plain members, given where those end."""
    if not data:
        return np.zeros(0, np.int64)
    length_at = np.ndarray(len(data) - 7, "<i8", data, strides=1)
    places, found = np.append(0, ends[:-1]), []
    # Each step passes one record of every member.
    while len(places):
        found.append(places)
        places = places + length_at[places].clip(0, None) + _FRAMING
        places, ends = places[places < ends], ends[places < ends]
    return np.sort(np.concatenate(found))


def offset_lines(data: bytes, members: Index, base: int) -> bytes:
    """Return `offset length` for each record, as DALI and the `tfrecord` package read them."""
    starts = record_starts(data, members["end"].astype(np.int64))
    lines = pa.table({"offset": starts + base, "length": np.diff(starts, append=len(data))})
    pyarrow.csv.write_csv(lines, text := pa.BufferOutputStream(), _AS_WORDS)
    return bytes(text.getvalue())

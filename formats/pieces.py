"""Arrow batches in scratch files."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from recordmill.formats.lists import concat_batches
from recordmill.formats.scratch import Piece, stage_bytes
from recordmill.storage.files import concurrently

PART_BYTES = 8 * 2**20
_PIECE_BYTES = 2**18


def stage(batches: Iterable[pa.RecordBatch], scratch: str) -> list[Piece]:
    """Stage batches in one file, each as a piece that can be loaded alone."""
    streams, options = [], pa.ipc.IpcWriteOptions(use_threads=False)
    for batch in batches:
        # A stream that grows as it is written would copy its bytes several times.
        buffer = pa.allocate_buffer(_write(batch, pa.MockOutputStream(), options))
        _write(batch, pa.FixedSizeBufferWriter(buffer), options)
        streams.append(buffer)
    return stage_bytes(streams, scratch)


def load_each(pieces: Sequence[Piece]) -> list[pa.RecordBatch]:
    """Return staged batches."""
    found = concurrently(Piece.read, pieces, max(piece.path for piece in pieces))
    return [pa.ipc.open_stream(data).read_next_batch() for data in found]


def load(*pieces: Piece) -> pa.RecordBatch:
    """Return the rows of staged batches, one after another."""
    return concat_batches(load_each(pieces))


def scatter(
    batch: pa.RecordBatch, parts: NDArray[Any], scratch: str
) -> Iterator[tuple[int, Piece]]:
    """Stage a piece for each part that has rows, in their order. Rows of part -1 are left out."""
    sizes = np.bincount(parts + 1, minlength=1)
    ends = np.cumsum(sizes).tolist()
    # NumPy sorts narrow integers by radix, in a tenth of the time.
    order = np.argsort(parts.astype(np.min_scalar_type(-len(sizes) - 1)), kind="stable")
    batch, filled = batch.take(order[ends[0] :]), np.flatnonzero(sizes[1:]).tolist()
    slices = (batch.slice(ends[part] - ends[0], sizes[part + 1]) for part in filled)
    return zip(filled, stage(slices, scratch), strict=True)


def part_count(size: int) -> int:
    """Return how many parts to shuffle `size` bytes into.

    Every block gives a piece to every part. So past a point, parts grow with the square root of
    the data, which keeps both their size and the number of pieces in check.
    """
    parts = max(min(math.ceil(size / PART_BYTES), math.isqrt(size // _PIECE_BYTES)), 1)
    return parts if parts < 3 else parts + -parts % 4  # The local runner hands them out in turn.


def _write(batch: pa.RecordBatch, stream: pa.NativeFile, options: pa.ipc.IpcWriteOptions) -> int:
    with pa.ipc.new_stream(stream, batch.schema, options=options) as writer:
        writer.write_batch(batch)
    return int(stream.tell())

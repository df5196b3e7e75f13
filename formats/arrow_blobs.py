"""Arrow batches in scratch files."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from recordmill.formats.lists import concat_batches
from recordmill.formats.scratch import Blob, stage_bytes
from recordmill.storage.files import concurrently

PART_BYTES = 8 * 2**20
_BLOB_BYTES = 2**18


def stage(batches: Iterable[pa.RecordBatch], scratch: str) -> list[Blob]:
    """Stage batches in one file, each as a blob that can be loaded alone."""
    streams, options = [], pa.ipc.IpcWriteOptions(use_threads=False)
    for batch in batches:
        # A stream that grows as it is written would copy its bytes several times.
        buffer = pa.allocate_buffer(_write(batch, pa.MockOutputStream(), options))
        _write(batch, pa.FixedSizeBufferWriter(buffer), options)
        streams.append(buffer)
    return stage_bytes(streams, scratch)


def load_each(blobs: Sequence[Blob]) -> list[pa.RecordBatch]:
    """Return staged batches."""
    found = concurrently(Blob.read, blobs, max(blob.path for blob in blobs))
    return [pa.ipc.open_stream(data).read_next_batch() for data in found]


def load(*blobs: Blob) -> pa.RecordBatch:
    """Return the rows of staged batches, one after another."""
    return concat_batches(load_each(blobs))


def scatter(batch: pa.RecordBatch, parts: NDArray[Any], scratch: str) -> Iterator[tuple[int, Blob]]:
    """Stage a blob for each part that has rows, in their order. Rows of part -1 are left out."""
    sizes = np.bincount(parts + 1, minlength=1)
    ends = np.cumsum(sizes).tolist()
    # NumPy sorts narrow integers by radix, in a tenth of the time.
    order = np.argsort(parts.astype(np.min_scalar_type(-len(sizes) - 1)), kind="stable")
    batch, filled = batch.take(order[ends[0] :]), np.flatnonzero(sizes[1:]).tolist()
    slices = (batch.slice(ends[part] - ends[0], sizes[part + 1]) for part in filled)
    return zip(filled, stage(slices, scratch), strict=True)


def part_count(size: int) -> int:
    """Return how many parts to shuffle `size` bytes into.

    Every block gives a blob to every part. So past a point, parts grow with the square root of
    the data, which keeps both their size and the number of blobs in check.
    """
    parts = max(min(math.ceil(size / PART_BYTES), math.isqrt(size // _BLOB_BYTES)), 1)
    return parts if parts < 3 else parts + -parts % 4  # The local runner hands them out in turn.


def _write(batch: pa.RecordBatch, stream: pa.NativeFile, options: pa.ipc.IpcWriteOptions) -> int:
    with pa.ipc.new_stream(stream, batch.schema, options=options) as writer:
        writer.write_batch(batch)
    return int(stream.tell())

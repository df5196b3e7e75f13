"""A byte string for each of many rows, built with Arrow and NumPy and no loop over the rows."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recordmill.formats.ranges import running_total

Sizes = NDArray[np.int64]

_SMALL_TABLE = 4096


class Lookup(NamedTuple):
    """Each row's string, as an index into a table of strings or, without one, in order.

    With two axes of indices, a row has several strings, one after another.
    """

    table: pa.Array
    indices: Sizes | None = None

    @property
    def sizes(self) -> Sizes:
        """The size of each row's string."""
        sizes = np.diff(offsets_of(self.table))
        sizes = sizes if self.indices is None else sizes[self.indices]
        return sizes if sizes.ndim == 1 else sizes.sum(1)


def binary(data: NDArray[Any] | bytes, sizes: Sizes) -> pa.Array:
    """Return `data` cut into strings of these sizes, without a copy."""
    return _from_offsets(running_total(sizes), pa.py_buffer(data))


def bytes_column(values: Sequence[bytes]) -> pa.Array:
    """Return large values as a column. Unlike `pa.array`, it copies once, and without the GIL."""
    return binary(b"".join(values), np.array([len(value) for value in values], np.int64))


def offsets_of(strings: pa.Array) -> Sizes:
    """Return where each string of a large binary array starts, and where the last ends."""
    return np.frombuffer(strings.buffers()[1], np.int64, len(strings) + 1, 8 * strings.offset)


def merged(strings: pa.Array, bounds: Sizes | slice) -> pa.Array:
    """Return the strings between each two `bounds` as one. They lie side by side already."""
    return _from_offsets(np.ascontiguousarray(offsets_of(strings)[bounds]), strings.buffers()[2])


def trimmed(strings: pa.Array, head: int, tail: int) -> Iterable[Any]:
    """Return each string less its first and last bytes, as bytes or, if they are large, arrays."""
    ends, data = offsets_of(strings), strings.buffers()[2]
    bounds = np.column_stack([ends[:-1] + head, ends[1:] - tail])
    if ends[-1] - ends[0] > _SMALL_TABLE * len(strings):
        view = np.frombuffer(data, np.uint8)
        return [view[start:end] for start, end in bounds.tolist()]
    with_gaps = _from_offsets(np.append(bounds, ends[-1]), data)
    # A few at a time, so that Python uses the same memory over and over.
    parts = (with_gaps[start : start + 1024] for start in range(0, len(with_gaps), 1024))
    return itertools.chain.from_iterable(p.to_numpy(zero_copy_only=False)[::2] for p in parts)


def by_size(sizes: Sizes, make: Callable[[int], bytes]) -> Lookup:
    """Return `make(size)` for each size, calling it once for each distinct one. -1 gets nothing."""
    if sizes.max(initial=0) < _SMALL_TABLE:
        occurs = np.bincount(sizes + 1) > 0
        distinct, indices = np.flatnonzero(occurs) - 1, (np.cumsum(occurs) - 1)[sizes + 1]
    else:
        distinct, indices = np.unique(sizes, return_inverse=True)
    made = [make(size) if size >= 0 else b"" for size in distinct.tolist()]
    return Lookup(bytes_column(made), indices)


def join_rows(*pieces: Lookup) -> pa.Array:
    """Return each row's pieces as one string."""
    rows = len(pieces[0].table if pieces[0].indices is None else pieces[0].indices)
    if len(pieces) < 32 and any(
        p.table.nbytes > _SMALL_TABLE * rows and p.indices is None for p in pieces
    ):
        # Large values are spared a copy.
        columns = (p.table if p.indices is None else _looked_up([p], rows) for p in pieces)
        return pc.binary_join_element_wise(*columns, pa.scalar(b"", pa.large_binary()))
    return _looked_up(pieces, rows)


def _looked_up(pieces: Sequence[Lookup], rows: int) -> pa.Array:
    """One lookup of all pieces, row by row, is three times as fast as one of each and a join."""
    places = [np.arange(rows) if at is None else at for _, at in pieces]
    places = [at if at.ndim == 2 else at[:, None] for at in places]
    indices, start, first = np.empty((rows, sum(at.shape[1] for at in places)), np.int64), 0, 0
    for (table, _), at in zip(pieces, places, strict=True):
        np.add(at, start, out=indices[:, first : first + at.shape[1]])
        start, first = start + len(table), first + at.shape[1]
    tables = pa.concat_arrays([piece.table for piece in pieces])
    return merged(pc.take(tables, indices.ravel(), boundscheck=False), np.s_[::first])


def _from_offsets(offsets: Sizes, data: pa.Buffer) -> pa.Array:
    buffers = [None, pa.py_buffer(offsets), data]
    return pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers)

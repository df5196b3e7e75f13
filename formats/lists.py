"""Arrow columns that may hold lists, handled by their items."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recordmill.formats.byte_rows import Sizes
from recordmill.formats.ranges import Positions, running_total

Mask = NDArray[np.bool_]

_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType)


def is_list(column: pa.Array) -> bool:
    """Whether a column holds lists of any of Arrow's kinds."""
    return isinstance(column.type, _LISTS)


def lengths(lists: pa.Array) -> Sizes:
    """Return each list's length, and 0 for a missing one."""
    return np.asarray(pc.list_value_length(lists).fill_null(0), np.int64)


def items(column: pa.Array) -> pa.Array:
    """Return the items of a column of lists, or any other column as it is."""
    return column.flatten() if is_list(column) else column


def with_items(column: pa.Array, values: pa.Array) -> pa.Array:
    """Return `column` with `values` in place of its items."""
    if not is_list(column):
        return values
    offsets = pa.array(running_total(lengths(column)), pa.int32())
    return pa.ListArray.from_arrays(offsets, values, mask=column.is_null())


def rows_of(column: pa.Array, chosen: pa.Array) -> Sizes:
    """Return the row of each item that a mask chooses."""
    places = np.asarray(pc.indices_nonzero(chosen), np.int64)
    return np.repeat(np.arange(len(column)), lengths(column))[places] if is_list(column) else places


def concat_batches(batches: Sequence[pa.RecordBatch]) -> pa.RecordBatch:
    """Return the rows of batches, one after another. A column that one lacks is null there."""
    if len(batches) == 1:
        return batches[0]
    tables = [pa.Table.from_batches([batch]) for batch in batches]
    return one_batch(pa.concat_tables(tables, promote_options="permissive"))


def one_batch(table: pa.Table) -> pa.RecordBatch:
    """Return all rows of a table as one batch."""
    return pa.record_batch(
        [column.combine_chunks() for column in table.columns], table.column_names
    )


def columns_of(batch: pa.RecordBatch) -> dict[str, pa.Array]:
    """Return the columns of a batch by name."""
    return dict(zip(batch.schema.names, batch.columns, strict=True))


def with_columns(batch: pa.RecordBatch, **columns: Any) -> pa.RecordBatch:
    """Return a batch with some columns added or replaced."""
    return pa.record_batch(columns_of(batch) | columns)


def only_columns(batch: pa.RecordBatch, names: Collection[str]) -> pa.RecordBatch:
    """Return those of some columns that a batch has."""
    return batch.select([name for name in batch.schema.names if name in names])


def repeated(text: str, count: int) -> pa.Array:
    """Return a column that has one text in every row, and holds it once."""
    return pa.DictionaryArray.from_arrays(np.zeros(count, np.int32), [text])


def mask_of(column: pa.Array) -> Mask:
    """Return where a column is true. Null is not."""
    return np.asarray(column.fill_null(False))


def values_of(column: pa.Array) -> list[Any]:
    """Return what `to_pylist` does, several times as fast in most cases."""
    if column.null_count == len(column):
        return [None] * len(column)
    if column.null_count and pa.types.is_integer(column.type):  # NumPy would make them floats.
        return list(column.to_pylist())
    return list(column.to_numpy(zero_copy_only=False).tolist())


class Distinct(NamedTuple):
    """Rows, grouped by their values in some columns, in the order in which those first occur."""

    firsts: Positions
    """The first row of each kind."""
    of_row: Positions
    counts: list[int]

    @classmethod
    def by(cls, *columns: Any) -> "Distinct":
        """Return the kinds of rows. Null is a value like any other."""
        kinds, size = np.zeros(len(columns[0]), np.int64), 1
        for numbers, count in map(_numbered, columns):
            if count > 1:
                kinds, size = kinds * count + numbers, size * count
            if size > len(kinds):
                kinds, size = _hashed(kinds)
        firsts = np.full(size, len(kinds))
        np.minimum.at(firsts, kinds, np.arange(len(kinds)))
        found = np.argsort(firsts)[: np.count_nonzero(firsts < len(kinds))]
        ranks = np.empty(size, np.int64)
        ranks[found] = np.arange(len(found))
        return cls(firsts[found], ranks[kinds], np.bincount(kinds)[found].tolist())


def _numbered(values: Any) -> tuple[Positions, int]:
    """Return a number for each value, and what all are below. Small integers need no hashing."""
    if isinstance(values, pa.DictionaryArray):
        values = values.indices.fill_null(-1).to_numpy()
    if isinstance(values, np.ndarray) and values.dtype.kind == "i" and len(values):
        least = int(values.min())
        if (count := int(values.max()) - least + 1) <= len(values):
            return values.astype(np.int64) - least, count
    return _hashed(values)


def _hashed(values: Any) -> tuple[Positions, int]:
    encoded = (values if isinstance(values, pa.Array) else pa.array(values)).dictionary_encode(
        "encode"
    )
    return np.asarray(encoded.indices, np.int64), len(encoded.dictionary)

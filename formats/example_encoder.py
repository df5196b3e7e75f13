"""Arrow columns to serialized `tf.train.Example`s, a column at a time.

An Example is nested length-prefixed fields, so a feature's bytes are its values behind a header
that depends only on their size. Each column's few distinct headers are made once and looked up,
and all pieces are joined at the end.
"""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recordmill.formats.byte_rows import (
    Lookup,
    Sizes,
    binary,
    by_size,
    bytes_column,
    join_rows,
    merged,
)
from recordmill.formats.ranges import running_total

# Field numbers in TensorFlow's example.proto and feature.proto.
_FEATURES = _ENTRY = _NAME = _VALUES = _BYTES_LIST = 1
_FEATURE = _FLOAT_LIST = 2
_INT64_LIST = 3

_SMALL = 256
_LONGEST_NUMBER = 10
_MANY_COLUMNS = 100
"""With more, a chunk has so few rows that numbers are best encoded all columns at once."""


def encode_examples(columns: Mapping[str, pa.Array]) -> pa.Array:
    """Return one serialized Example for each row, as a binary array.

    A column holds int64, float32, text or bytes, or lists of one of them. A null is an absent
    feature, and an empty list a present one.
    """
    return join_rows(*example_pieces(columns))


def example_pieces(columns: Mapping[str, pa.Array]) -> list[Lookup]:
    """Return what `encode_examples` joins, for a caller that has more to join with it."""
    pieces: list[Lookup] = []
    numbers: dict[pa.DataType, dict[str, pa.Array]] = {pa.int64(): {}, pa.float32(): {}}
    for name, column in columns.items():
        if len(columns) > _MANY_COLUMNS and (alike := numbers.get(column.type)) is not None:
            alike[name] = column
        else:
            pieces += _entries(name, column)
    pieces += [_number_entries(alike) for alike in numbers.values() if alike]
    sizes: Any = sum(piece.sizes for piece in pieces)
    return [by_size(sizes, functools.partial(_header, _FEATURES)), *pieces]


def _entries(name: str, column: pa.Array) -> list[Lookup]:
    """Return the pieces of a column's entries in the map of features."""
    if pa.types.is_int64(column.type) and column.null_count < len(column):
        least, most = (bound.as_py() for bound in pc.min_max(column).values())
        if 0 <= least <= most < _SMALL:  # Look up whole entries.
            places = column.fill_null(_SMALL) if column.null_count else column
            return [Lookup(_small_entries(name), places.to_numpy())]
    return _any_entries(name, column)


def _any_entries(name: str, column: pa.Array) -> list[Lookup]:
    is_list = hasattr(column.type, "value_type")
    kind, values = _values(column.flatten() if is_list else column.drop_null(), is_list)
    is_there = column.is_valid().to_numpy(zero_copy_only=False) if column.null_count else None
    lengths = pc.list_value_length(column).fill_null(0).to_numpy() if is_list else is_there
    piece = Lookup(values if lengths is None else merged(values, running_total(lengths)))
    sizes = piece.sizes if is_there is None else np.where(is_there, piece.sizes, -1)
    return [by_size(sizes, functools.partial(_entry_header, name, kind, is_list)), piece]


def _number_entries(columns: Mapping[str, pa.Array]) -> Lookup:
    """Return the entries of any number of columns that hold single numbers of one type."""
    cells = pa.concat_arrays(list(columns.values()))
    kind, values = _values(cells.fill_null(0), False)
    is_there = cells.is_valid().to_numpy(zero_copy_only=False)
    headers = _number_headers(tuple(columns), kind)
    firsts = np.arange(len(columns)).repeat(len(cells) // len(columns)) * _LONGEST_NUMBER
    places = [firsts + Lookup(values).sizes, len(headers) + np.arange(len(cells))]
    by_row = (np.array(places) * is_there).reshape(2, len(columns), len(cells) // len(columns)).T
    return Lookup(pa.concat_arrays([headers, values]), by_row.reshape(-1, 2 * len(columns)))


@functools.lru_cache(4)
def _number_headers(names: tuple[str, ...], kind: int) -> pa.Array:
    """Return an empty string, and then each column's header for each size of a number."""
    sizes = range(1, _LONGEST_NUMBER + 1)
    return bytes_column([b"", *(_entry_header(n, kind, False, s) for n in names for s in sizes)])


@functools.lru_cache(2**14)
def _entry_header(name: str, kind: int, is_list: bool, size: int) -> bytes:
    key = _header(_NAME, len(name.encode())) + name.encode()
    # The strings of a list are fields already. Any other values go into one.
    head = b"" if is_list and kind == _BYTES_LIST else _header(_VALUES, size)
    for number in kind, _FEATURE:
        head = _header(number, len(head) + size) + head
    return _header(_ENTRY, len(key) + len(head) + size) + key + head


@functools.lru_cache(1024)
def _small_entries(name: str) -> pa.Array:
    """Return the entries of the integers below _SMALL, and then that of a missing one."""
    return join_rows(*_any_entries(name, pa.array([*range(_SMALL), None], pa.int64())))


def _values(values: pa.Array, in_lists: bool) -> tuple[int, pa.Array]:
    """Return the kind of Feature that holds these values, and the bytes of each."""
    if values.null_count:
        raise ValueError("An Example cannot hold a null inside a list.")
    if pa.types.is_int64(values.type):
        return _INT64_LIST, _varints(values.to_numpy())
    if pa.types.is_float32(values.type):
        return _FLOAT_LIST, binary(values.to_numpy().astype("<f4"), np.full(len(values), 4))
    strings = values.cast(pa.large_binary())
    if in_lists:
        items = Lookup(strings)
        strings = join_rows(by_size(items.sizes, functools.partial(_header, _VALUES)), items)
    return _BYTES_LIST, strings


def _header(number: int, size: int) -> bytes:
    return bytes([number << 3 | 2]) + _varint(size)


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)


def _varints(values: Sizes) -> pa.Array:
    rest = values.view(np.uint64)
    width = len(_varint(int(rest.max(initial=0))))
    digits, used = np.empty((len(rest), width), np.uint8), np.ones((len(rest), width), bool)
    sizes = np.ones(len(rest), np.int64)
    for place in range(width):
        more = rest > 0x7F
        digits[:, place] = rest.astype(np.uint8) | more.view(np.uint8) << 7
        if place + 1 < width:
            used[:, place + 1], rest = more, rest >> np.uint64(7)
            sizes += more
    return binary(digits.ravel() if used.all() else digits[used], sizes)

"""Reading a column of cells as one type."""

import functools
from collections.abc import Iterable
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from recordmill.sources.tables import dates
from recordmill.sources.tables.numbers import read_numbers

ARROW_TYPES = {
    "int64": pa.int64(),
    "float64": pa.float64(),
    "bool": pa.bool_(),
    **dates.TYPES,
    "text": pa.string(),
    "bytes": pa.binary(),
}

_TRUE, _FALSE = ("true", "t", "yes", "y", "1", "1.0"), ("false", "f", "no", "n", "0", "0.0")


class Reading(NamedTuple):
    """How cells become values. `type` is one of ARROW_TYPES."""

    type: str
    spelling: str = "."
    missing: tuple[str, ...] = ()
    """The words that are missing values."""
    short_years: bool = False


class Read(NamedTuple):
    """A column's values, and its cells less the missing ones. A cell without a value is unfit."""

    values: pa.Array
    cells: pa.Array


def read_cells(cells: pa.Array, reading: Reading) -> Read:
    """Read a column that holds no lists."""
    is_text = pa.types.is_string(cells.type)
    if is_text and reading.missing:
        cells = pc.if_else(is_among(cells, reading.missing), None, cells)
    values = _read_texts(cells, reading) if is_text else _read_typed(cells, reading)
    if reading.missing and reading.type in ("int64", "float64"):
        # -999 is missing whether it is written as -999.0 or is a number already.
        words = pa.array(reading.missing, pa.string())
        numbers = read_numbers(words, reading.type, reading.spelling or ".").drop_null()
        if len(numbers):
            marked = pc.is_in(values, numbers)
            return Read(pc.if_else(marked, None, values), pc.if_else(marked, None, cells))
    return Read(values, cells)


def type_of(values: pa.Array) -> str | None:
    """Return the name of a typed column's type, or None if it holds only nulls."""
    if pa.types.is_timestamp(values.type):
        return "timestamp"
    return next((name for name, kind in ARROW_TYPES.items() if kind == values.type), None)


def is_among(texts: pa.Array, words: Iterable[str]) -> pa.Array:
    """Tell which cells are one of some words."""
    return pc.call_function("is_in", [texts], _lookup_of(frozenset(words)))


def as_text(values: pa.Array) -> pa.Array:
    """Return values as text, with null for bytes that are not UTF-8."""
    if pa.types.is_timestamp(values.type):
        values = values.view(dates.TYPES["timestamp"])
    try:
        return values.cast(pa.string())
    except pa.ArrowInvalid:
        texts = pa.array([(cell or b"").decode(errors="replace") for cell in values.to_pylist()])
        return pc.if_else(pc.equal(texts.cast(pa.binary()), values), texts, None)


@functools.lru_cache(64)
def _lookup_of(words: frozenset[str]) -> pc.SetLookupOptions:
    return pc.SetLookupOptions(pa.array(sorted(words), pa.string()))


def _read_texts(texts: pa.Array, reading: Reading) -> pa.Array:
    if reading.type in ("int64", "float64"):
        return read_numbers(texts, reading.type, reading.spelling)
    if reading.type in dates.TYPES:
        return dates.read_dates(texts, reading.type, reading.spelling, reading.short_years)
    if reading.type == "bool":
        index = pc.index_in(
            pc.ascii_lower(pc.ascii_trim_whitespace(texts)), pa.array(_TRUE + _FALSE)
        )
        return pc.less(index, len(_TRUE))
    return texts.cast(ARROW_TYPES[reading.type])


def _read_typed(values: pa.Array, reading: Reading) -> pa.Array:
    found = type_of(values)
    if found == "timestamp" and reading.type in dates.TYPES:
        return dates.as_time(values.view(dates.TYPES[found]), reading.type)
    if found in (None, reading.type) or (found, reading.type) in _WIDENINGS:
        return values.cast(ARROW_TYPES[reading.type], safe=False)
    if found == "float64" and reading.type in ("int64", "text"):  # Arrow would write 1e+10.
        is_whole = pc.and_(pc.equal(pc.floor(values), values), pc.less(pc.abs(values), 2.0**63))
        whole = pc.if_else(is_whole, values, None).cast(pa.int64())
        return whole if reading.type == "int64" else pc.coalesce(as_text(whole), as_text(values))
    spelling = "ymd" if reading.type in dates.TYPES else "."
    return _read_texts(as_text(values), reading._replace(spelling=spelling))


_WIDENINGS = {("int64", "float64"), ("bool", "int64"), ("bool", "float64"), ("date", "timestamp")}

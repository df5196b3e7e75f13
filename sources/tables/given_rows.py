"""Rows that a program holds, converted by the rules that a schema records."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from decimal import Decimal
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from recordmill.errors import BadInputError
from recordmill.formats.lists import is_list, items, with_items
from recordmill.schemas.features import Feature
from recordmill.schemas.schema import Schema, SourceColumn
from recordmill.sources.tables.columns import Column
from recordmill.sources.tables.converting import to_feature
from recordmill.sources.tables.json_lines import flattened
from recordmill.sources.tables.reading import Reading, read_cells
from recordmill.sources.tables.stacks import split_numbers
from recordmill.sources.tables.typed import json_column, plain_values
from recordmill.sources.tables.words import MISSING
from recordmill.text import find_column, folded, quoted

_PLAIN = {str, int, float, bool, type(None)}


def convert_rows(rows: Sequence[Any], schema: Schema, names: Iterable[str]) -> dict[str, pa.Array]:
    """Return some features of rows of cells. Raises BadInputError if any row is wrong."""
    whole = {folded(it.name) for it in schema.columns.values() if it.type == "json"}
    flat = [_flat(row, whole) for row in rows]
    alike = _grouped(map(tuple, flat))
    return {
        name: _in_groups(flat, alike, partial(_convert_rows, name=name, schema=schema))
        for name in names
    }


def _flat(row: Any, whole: set[str]) -> dict[str, Any]:
    if not hasattr(row, "keys"):  # A pandas Series is no Mapping.
        raise BadInputError(f"found {type(row).__name__}, expected a dict of cells by column")
    cells = dict(row)
    if {str}.issuperset(map(type, cells)) and _PLAIN.issuperset(map(type, cells.values())):
        return cells
    try:
        return dict(flattened({str(name): cell for name, cell in cells.items()}, whole))
    except ValueError as error:
        raise BadInputError(str(error)) from None


def _kind(cell: Any) -> Any:
    """Return what cells must share for Arrow to keep each as it would alone."""
    if (kind := type(cell)) in _PLAIN:
        return kind
    if isinstance(cell, list | tuple) or (kind is np.ndarray and cell.dtype == object):
        return kind, frozenset(map(_kind, np.ravel(cell) if kind is np.ndarray else cell))
    digits = cell.as_tuple().exponent if kind is Decimal else None
    return kind, digits, *(getattr(cell, it, None) for it in ("dtype", "ndim", "tzinfo"))


def _grouped(kinds: Iterable[Hashable]) -> list[list[int]]:
    groups = defaultdict(list)
    for row, kind in enumerate(kinds):
        groups[kind].append(row)
    return list(groups.values())


def _in_groups(
    values: list[Any], groups: list[list[int]], convert: Callable[[list[Any]], pa.Array]
) -> pa.Array:
    if len(groups) == 1:
        return convert(values)
    parts = [convert([values[row] for row in rows]) for rows in groups]
    return pa.concat_arrays(parts).take(np.argsort(np.concatenate(groups)))


def _convert_rows(rows: list[dict[str, Any]], name: str, schema: Schema) -> pa.Array:
    """Return one feature of rows that have the same columns."""
    source = schema.columns[name]
    if found := find_column(source.name, rows[0]) or find_column(name, rows[0]):
        cells = [row[found] for row in rows]
    else:
        names = [_find(each, rows[0]) for each in source.stacked or [source.name]]
        cells = [[row[each] for each in names] for row in rows]
    if source.type == "json":
        return json_column(cells)
    cells = [_numbers(cell, source) for cell in cells] if source.stacked else cells
    return _in_groups(
        cells, _grouped(map(_kind, cells)), partial(_convert, name=name, schema=schema)
    )


def _convert(given: list[Any], name: str, schema: Schema) -> pa.Array:
    source, feature, statistics = schema.columns[name], schema[name], schema.statistics.get(name)
    if isinstance(given[0], str):
        words = {*((statistics and statistics.vocabulary) or ())}  # Quotes may have kept spaces.
        given = [
            (it.strip(" ") if source.trimmed and it not in words else it) or None for it in given
        ]
    cells = _as_cells(given, source.name, bool(feature.shape))
    wide = _column(source, feature).convert(cells, "", partial(read_cells, items(cells)))
    values, faults = to_feature(wide, feature, source.name)
    for fault in faults.values():
        raise BadInputError(fault)
    if values.null_count and not feature.optional:
        raise BadInputError(f"{quoted(source.name)} has no value, as it always had in the dataset")
    return values


def _find(name: str, row: Mapping[str, Any]) -> str:
    if (found := find_column(name, row)) is None:  # A misspelling must not pass for a gap.
        raise BadInputError(f"found no {quoted(name)}; give None for a missing value")
    return found


def _numbers(cell: Any, source: SourceColumn) -> Any:
    """Return the numbers of a stack, from an array, one cell of text, or a cell for each."""
    cells = np.ravel(np.array(cell, object)).tolist()
    if len(source.stacked) == len(cells) == 1 and isinstance(cells[0], str):
        return split_numbers(pa.array(cells), source.spelling)[0].as_py()
    return None if cell is None else cells


def _as_cells(given: list[Any], name: str, holds_lists: bool) -> pa.Array:
    if isinstance(given[0], np.ndarray | np.datetime64):
        given = [
            it.tolist() if isinstance(it, np.ndarray) or it.dtype == "M8[D]" else it for it in given
        ]
    try:
        cells = pa.array(given, from_pandas=True)
        values = plain_values(items(cells))
    except (pa.ArrowException, OverflowError, TypeError, UnicodeError):
        values = None
    if values is None or (is_list(cells) != holds_lists and cells.null_count < len(cells)):
        expected = "a list" if holds_lists else "one value"
        raise BadInputError(f"{name}: found {quoted(given[0])}, expected {expected}")
    return with_items(cells, values)


def _column(source: SourceColumn, feature: Feature) -> Column:
    read_as, pairs = source.mapped_from or source.type, source.map or {}
    missing = {*(MISSING if source.usual_na else ()), *source.na} - pairs.keys()
    spelling = source.spelling or ("ymd" if read_as in ("date", "timestamp") else ".")
    reading = Reading(read_as, spelling, tuple(sorted(missing)), source.short_years)
    column = Column(
        source.name,
        source.type,
        {"": reading},
        is_list=bool(feature.shape),
        is_category=feature.is_category,
    )
    return column.with_settings(read_as, pairs, source.default)

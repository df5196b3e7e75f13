"""One row that a program holds, converted by the rules that a schema records."""

from collections.abc import Mapping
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
from recordmill.sources.tables.typed import plain_values
from recordmill.sources.tables.words import MISSING
from recordmill.text import find_column, quoted


def convert_row(row: Any, schema: Schema) -> dict[str, pa.Array]:
    """Return the features of a row of cells, each as a column of one. Raises BadInputError."""
    if not hasattr(row, "keys"):  # A pandas Series is no Mapping.
        raise BadInputError(f"found {type(row).__name__}, expected a dict of cells by column")
    try:
        cells = dict(flattened({str(name): cell for name, cell in dict(row).items()}))
    except ValueError as error:
        raise BadInputError(str(error)) from None
    return {name: _convert(cells, name, schema) for name in schema.cells}


def _convert(row: Mapping[str, Any], name: str, schema: Schema) -> pa.Array:
    source, feature = schema.columns[name], schema[name]
    found = find_column(source.name, row) or find_column(name, row)
    cell = row[found] if found else [_cell(row, each) for each in source.stacked or [source.name]]
    cell = _numbers(cell, source) if source.stacked else cell
    statistics = schema.statistics.get(name)
    words = (statistics and statistics.vocabulary) or ()  # Quotes may have kept a word's spaces.
    if source.trimmed and isinstance(cell, str) and cell != cell.strip(" ") and cell not in words:
        cell = cell.strip(" ")
    cells = _as_cells(cell, source.name, bool(feature.shape))
    column = _column(source, feature)
    wide = column.convert(cells, "", partial(read_cells, items(cells)))
    values, faults = to_feature(wide, feature, source.name)
    if faults:
        raise BadInputError(faults[0])
    if values.null_count and not feature.optional:
        raise BadInputError(f"{quoted(source.name)} has no value, as it always had in the dataset")
    return values


def _cell(row: Mapping[str, Any], name: str) -> Any:
    if (found := find_column(name, row)) is None:  # A misspelling must not pass for a gap.
        raise BadInputError(f"found no {quoted(name)}; give None for a missing value")
    return row[found]


def _numbers(cell: Any, source: SourceColumn) -> Any:
    """Return the numbers of a stack, from an array, one cell of text, or a cell for each."""
    cells = np.ravel(np.array(cell, object)).tolist()
    if len(source.stacked) == len(cells) == 1 and isinstance(cells[0], str):
        return split_numbers(pa.array(cells), source.spelling)[0].as_py()
    return None if cell is None else cells


def _as_cells(cell: Any, name: str, holds_lists: bool) -> pa.Array:
    is_blank = isinstance(cell, str) and not cell
    if isinstance(cell, np.ndarray) or (isinstance(cell, np.datetime64) and cell.dtype == "M8[D]"):
        cell = cell.tolist()
    try:
        cells = pa.array([None if is_blank else cell], from_pandas=True)
        values = plain_values(items(cells))
    except (pa.ArrowException, OverflowError, TypeError, UnicodeError):
        values = None
    if values is None or (is_list(cells) != holds_lists and not cells.null_count):
        expected = "a list" if holds_lists else "one value"
        raise BadInputError(f"{name}: found {quoted(cell)}, expected {expected}")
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

"""Columns whose file declares their types, brought down to the few that a record can hold."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recordmill.formats.json_text import to_json
from recordmill.formats.lists import items, with_items
from recordmill.sources.origin import Origin
from recordmill.sources.tables.limits import check_width
from recordmill.sources.tables.parsed import Cells
from recordmill.text import folded, printable

_TEXTS = (pa.string(), pa.large_string(), pa.string_view())


def typed_cells(
    origin: Origin,
    style: str,
    batch: pa.RecordBatch,
    lines: NDArray[np.int64],
    whole: Collection[str] = (),
) -> Cells:
    """Return a batch as cells. A field `b` of `a` is the column `a.b`, unless `a` is `whole`."""
    columns, loose, unsupported, as_json = {}, set(), {}, {}
    for name, column in _flattened(batch.schema.names, batch.columns, whole):
        while name in columns:
            name += "_2"
        values = plain_values(items(column))
        if values is None:
            cells = column.to_pylist()
            texts = [None if cell is None else str(cell) for cell in cells]
            as_json[name] = json_column(cells)
            columns[name], unsupported[name] = pa.array(texts, pa.string()), str(column.type)
        else:
            columns[name] = with_items(column, values)
            if pa.types.is_decimal(items(column).type):
                loose.add(name)
    check_width(len(columns), printable(origin.file))
    return Cells(
        origin,
        style,
        columns,
        lines,
        loose=frozenset(loose),
        unsupported=unsupported,
        as_json=as_json,
    )


def json_column(cells: Iterable[Any]) -> pa.Array:
    """Return Python's values as JSON text. None is missing."""
    return pa.array([None if it is None else to_json(it) for it in cells], pa.string())


def _flattened(
    names: list[str], columns: list[pa.Array], whole: Collection[str]
) -> Iterator[tuple[str, pa.Array]]:
    for name, column in zip(names, columns, strict=True):
        if pa.types.is_struct(column.type) and folded(name) not in whole:
            inner = [f"{name}.{field.name}" for field in column.type]
            yield from _flattened(inner, column.flatten(), whole)
        else:
            yield name, column


def plain_values(values: pa.Array) -> pa.Array | None:
    """Return values as int64, float64, bool, date32, timestamps, text or bytes, if they can be."""
    kind, types = values.type, pa.types
    if isinstance(kind, pa.BaseExtensionType):
        return plain_values(values.storage)
    if types.is_dictionary(kind):
        return plain_values(values.dictionary_decode())
    if types.is_nested(kind):
        return None
    if types.is_floating(kind):
        floats = values.cast(pa.float64())
        return pc.if_else(pc.is_nan(floats), None, floats)
    if types.is_duration(kind):
        return values.cast(pa.duration("us"), safe=False).cast(pa.int64())
    if types.is_integer(kind):
        too_large = types.is_uint64(kind) and (pc.max(values).as_py() or 0) >= 2**63
        return values.cast(pa.string() if too_large else pa.int64())
    if types.is_date(kind):
        return values.cast(pa.date32())
    if types.is_timestamp(kind):
        in_utc = pc.floor_temporal(values.view(pa.timestamp(kind.unit)), unit="microsecond")
        return in_utc.cast(pa.timestamp("us", kind.tz and "UTC"))
    if types.is_decimal(kind) or types.is_time(kind) or kind in _TEXTS:
        return values.cast(pa.string())
    return values if types.is_boolean(kind) or types.is_null(kind) else values.cast(pa.binary())

"""An example's values from a table, which wait in its `cells` column until its files are decoded.

They are a list of rows, as a table may have several for one file. A row has a value for each of
`Schema.cells`, or for the first few.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec
import pyarrow as pa

from recordmill.schemas.features import Bytes, Feature
from recordmill.sources.files.labels import normalized
from recordmill.sources.tables.words import MISSING

_ENCODER, _DECODER = msgspec.msgpack.Encoder(), msgspec.msgpack.Decoder()
_NO_ROW: list[list[Any]] = [[]]


def encode_rows(rows: Sequence[Sequence[Any]]) -> bytes | None:
    """Return the `cells` of an example."""
    return _ENCODER.encode(rows) if any(rows) else None


def decode_rows(cells: bytes | None) -> list[list[Any]]:
    """The inverse of `encode_rows`."""
    return _DECODER.decode(cells) if cells else _NO_ROW


def cell_columns(
    cells: Iterable[bytes | None], features: Mapping[str, Feature]
) -> dict[str, pa.Array]:
    """Return the column of each feature, from the `cells` of some examples."""
    examples = list(map(decode_rows, cells)) if features else []
    columns = {}
    for number, (name, feature) in enumerate(features.items()):
        join = _as_list if feature.shape == (None,) else _first
        values = [join(rows, number) for rows in examples]
        columns[name] = pa.array(values, arrow_type(feature))
    return columns


def arrow_type(feature: Feature) -> pa.DataType:
    """Return the type of the column that a table's cells are converted to."""
    if feature.packed and feature.shape and None not in feature.shape:
        return pa.large_binary()
    kind = pa.binary() if isinstance(feature, Bytes) else pa.type_for_alias(feature.dtype)
    return pa.list_(kind) if feature.shape else kind


def differing(rows: Sequence[Sequence[Any]]) -> set[int]:
    """Return the positions at which the rows of one file have several values."""
    columns = enumerate(zip(*rows, strict=True))
    return {n for n, values in columns if len({repr(v) for v in values if v is not None}) > 1}


def group_names(texts: Iterable[str | None], na: Sequence[str] | None) -> list[str | None]:
    """Return the group of each cell, spelled one way. pandas writes 1 as 1.0 beside a gap."""
    texts, missing = list(texts), {"", *(MISSING if na is None else na)}
    names = {
        text: re.sub(r"^(-?\d+)\.0+$", r"\1", normalized(text.strip()))
        for text in set(texts)
        if text is not None and text.strip() not in missing
    }
    return [names.get(text or "") for text in texts]


def _first(rows: list[list[Any]], number: int) -> Any:
    for row in rows:
        if number < len(row) and row[number] is not None:
            return row[number]
    return None


def _as_list(rows: list[list[Any]], number: int) -> list[Any] | None:
    values = [row[number] for row in rows if number < len(row) and row[number] is not None]
    if not (values and isinstance(values[0], list)):
        return values or None
    distinct = {repr(each): each for each in values}.values()
    return [item for each in distinct for item in each]

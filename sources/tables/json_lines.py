"""JSON Lines: by Arrow where a span is regular, and else a line at a time."""

import contextlib
import json
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recordmill.formats.lists import items, with_items
from recordmill.sources.origin import Origin
from recordmill.sources.tables import limits
from recordmill.sources.tables.parsed import JSON, Cells
from recordmill.sources.tables.scanning import Scan, Syntax
from recordmill.sources.tables.spans import Span, TextFile
from recordmill.sources.tables.typed import json_column, typed_cells
from recordmill.text import folded, printable, quoted

_LINES = Syntax(quote=None)
_SAMPLE_LINES = 128
_MAX_DEPTH = 32
_MAX_CELLS = 2**23
_TYPES = {bool: pa.bool_(), int: pa.int64(), float: pa.float64(), str: pa.string()}


class JsonPart(NamedTuple):
    """One span of a file of JSON objects."""

    origin: Origin
    span: Span
    whole: Collection[str] = ()

    def read(self) -> Iterator[Cells]:
        """Yield the span's cells. A key that a line lacks is a missing value."""
        data = self.span.read()
        starts, ends = Scan(data, _LINES).rows
        filled = np.flatnonzero(~np.isin(np.frombuffer(data, np.uint8)[starts], list(b"\r\n")))
        lines, starts, ends = self.span.line + filled, starts[filled], ends[filled]
        step = len(lines) // _SAMPLE_LINES + 1
        sample = [data[a:b] for a, b in zip(starts[::step], ends[::step], strict=True)]
        batch = _parse_regular(data, sample, len(lines))
        if batch is not None:
            cells = typed_cells(self.origin, JSON, batch, lines, self.whole)
            if not cells.unsupported and not any(map(_may_be_rounded, cells.columns.values())):
                yield cells
                return
        texts = (data[a:b] for a, b in zip(starts.tolist(), ends.tolist(), strict=True))
        yield from _parse_any(self.origin, zip(lines.tolist(), texts, strict=True), self.whole)


def cut_json_lines(
    text: TextFile, origin: Origin, scratch: str, whole: Collection[str] = ()
) -> Iterator[JsonPart]:
    """Yield a file's portions."""
    for span in text.spans(_LINES, 0, 1, limits.BLOCK_BYTES, scratch):
        yield JsonPart(origin._replace(line=span.line), span, whole)


def _parse_regular(data: bytes, sample: list[bytes], rows: int) -> pa.RecordBatch | None:
    """Parse lines that have no key and no type but those in `sample`, or return None.

    Left to infer, Arrow would turn some texts into timestamps, and nest and widen without limit.
    """
    import pyarrow.json

    with contextlib.suppress(
        ValueError, TypeError, OverflowError, RecursionError, pa.ArrowException
    ):
        objects = [_decode(line) for line in sample]
        cells = [cell for each in objects for cell in flattened(each)]
        is_nested = any(type(it) is list and it and type(it[0]) in (list, dict) for _, it in cells)
        if is_nested or not 0 < len(dict(cells)) * rows <= _MAX_CELLS:
            return None
        table = pyarrow.json.read_json(
            pa.BufferReader(data),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
            pyarrow.json.ParseOptions(
                explicit_schema=pa.schema(pa.infer_type(objects)), unexpected_field_behavior="error"
            ),
        )
        if table.num_rows == rows:
            (batch,) = table.combine_chunks().to_batches()
            batch.validate(full=True)
            return batch
    return None


def _may_be_rounded(column: pa.Array) -> bool:
    """Whether Arrow may have read an integer past int64 as a float."""
    values = items(column)
    return pa.types.is_floating(values.type) and (pc.max(pc.abs(values)).as_py() or 0) >= 2**63


def _parse_any(
    origin: Origin, texts: Iterator[tuple[int, bytes]], whole: Collection[str]
) -> Iterator[Cells]:
    rows: dict[int, dict[str, Any]] = {}
    names: dict[str, Any] = {}
    rejects: dict[int, str] = {}
    where = printable(origin.file)
    for line, text in texts:
        try:
            if text.strip():
                names |= rows.setdefault(line, _row(text, whole))
        except UnicodeError:
            rejects[line] = "it holds half of a surrogate pair, which is not text"
        except (ValueError, RecursionError) as error:
            rejects[line] = f"it is not a JSON object: {getattr(error, 'msg', error)}"
        limits.check_width(len(names), where)
    lines, step = list(rows), _MAX_CELLS // (len(names) + 1)  # A rare key costs a cell in each row.
    for start in range(0, len(lines) or 1, step):
        part = {line: rows[line] for line in lines[start : start + step]}
        cells = _cells(origin._replace(line=lines[start]) if start else origin, part)
        yield cells if start else cells._replace(rejects=rejects)


def _row(text: bytes, whole: Collection[str]) -> dict[str, Any]:
    row = _object(list(flattened(_decode(text), whole)))
    if b"\\ud" in text or b"\\uD" in text:  # An escape may spell what UTF-8 cannot.
        json.dumps(row, ensure_ascii=False).encode()
    return row


def _decode(text: bytes) -> dict[str, Any]:
    value = _DECODER.decode(text.decode())
    if not isinstance(value, dict):
        raise ValueError(f"found {quoted(text.decode().strip())}")
    return value


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(result := dict(pairs)) < len(pairs):
        raise ValueError("it has a key twice")
    return result


_DECODER = json.JSONDecoder(object_pairs_hook=_object)
_sorted_json = json.JSONEncoder(sort_keys=True).encode


def flattened(
    row: dict[str, Any], whole: Collection[str] = (), prefix: str = "", depth: int = 0
) -> Iterator[tuple[str, Any]]:
    """Yield a row's cells. A field `b` of `a` is the column `a.b`, unless `a` is kept `whole`."""
    if depth > _MAX_DEPTH:
        raise ValueError(f"it is nested over {_MAX_DEPTH} deep")
    for name, value in row.items():
        if isinstance(value, dict) and not (whole and folded(prefix + name) in whole):
            yield from flattened(value, whole, f"{prefix}{name}.", depth + 1)
        else:
            yield f"{prefix}{name}", value


def _cells(origin: Origin, rows: dict[int, dict[str, Any]]) -> Cells:
    columns, unsupported, as_json = {}, {}, {}
    loose: set[str] = set()
    for name in dict.fromkeys(name for row in rows.values() for name in row):
        cells = [row.get(name) for row in rows.values()]
        lists = [cell for cell in cells if isinstance(cell, list)]
        flat = [item for cell in lists for item in cell] if lists else cells
        kinds = {type(item) for item in flat if item is not None}
        if kinds - _TYPES.keys() or 0 < len(lists) < len(cells) - cells.count(None):
            texts = [None if cell is None else _sorted_json(cell) for cell in cells]
            columns[name], as_json[name] = pa.array(texts, pa.string()), json_column(cells)
            unsupported[name] = "lists of lists or objects, or both lists and single values"
            continue
        huge = int in kinds and any(type(n) is int and not -(2**63) <= n < 2**63 for n in flat)
        if kinds == {int, float} and not huge:
            flat, kinds = [item if item is None else float(item) for item in flat], {float}
        elif len(kinds) > 1 or huge:
            flat = [
                item if item is None or type(item) is str else json.dumps(item) for item in flat
            ]
            kinds, loose, as_json[name] = {str}, loose | {name}, json_column(cells)
        column = pa.array(flat, _TYPES[kinds.pop()] if kinds else pa.null(), from_pandas=True)
        shape = [cell and [None] * len(cell) for cell in cells] if lists else None
        columns[name] = (
            with_items(pa.array(shape, pa.list_(pa.null())), column) if shape else column
        )
    lines = np.array(list(rows), np.int64)
    return Cells(
        origin,
        JSON,
        columns,
        lines,
        loose=frozenset(loose),
        unsupported=unsupported,
        as_json=as_json,
    )

"""A block of cells to rows that can be written, each with its identity, label and group."""

import functools
import itertools
from collections.abc import Callable, Iterator, Mapping

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recordmill.formats.draws import Hashes
from recordmill.formats.hashing import hash_rows
from recordmill.formats.lists import items, rows_of, with_items
from recordmill.reporting import events
from recordmill.reporting.findings import Finding
from recordmill.reporting.stats import Stats
from recordmill.schemas.features import Feature
from recordmill.schemas.schema import Schema
from recordmill.sources.corrections import Corrections
from recordmill.sources.links import id_columns
from recordmill.sources.row_blocks import ExampleBatch, index_rows
from recordmill.sources.row_links import Hints
from recordmill.sources.tables.columns import Column, Converted
from recordmill.sources.tables.identity import Trait
from recordmill.sources.tables.parsed import AS_JSON, JSON, PARQUET
from recordmill.sources.tables.plan import TablePlan
from recordmill.sources.tables.reading import Read, Reading, read_cells
from recordmill.sources.tables.splits import block_columns
from recordmill.sources.tables.stacks import as_arrays
from recordmill.sources.tables.stats import ParsedBlock
from recordmill.sources.tables.typed import json_column, plain_values
from recordmill.text import quoted


def convert_block(
    block: ParsedBlock,
    plan: TablePlan,
    corrections: Corrections,
    scratch: str,
    is_series: bool = False,
) -> Iterator[ExampleBatch | Stats | Finding]:
    """Yield a block's rows, and a reject for each that cannot be one."""
    lines, cells = block.load()
    rows, schema, origin = BlockRows(cells, len(lines), block.style), plan.schema, block.origin
    features = rows.convert(plan.columns, schema)
    stable, key, grouping, _ = plan.identity
    known_by = rows.replacing({n: _wrapped(cells[n]) for n in block.int96 & cells.keys()})
    # A row is the same as in the sheet's CSV export, which leaves merged cells blank.
    filled = {n: np.isin(lines, block.filled[n]) for n in block.filled.keys() & cells.keys()}
    as_saved = known_by.replacing({n: pc.if_else(it, None, cells[n]) for n, it in filled.items()})
    # A second hash of a key tells one that is repeated from two that collide.
    more = {"content": known_by.hash(key, 2)[1]} if key else {}
    group = (grouping[0].name, known_by.hash(grouping)[0]) if grouping else None
    labelled = origin.split in plan.labelled
    label = plan.columns[schema.label].name if schema.label else None
    dates = {
        name: rows.reader(name)(readings[block.style]).values
        for name, readings in plan.dates.items()
        if block.style in readings
    }
    yield from index_rows(
        origin,
        lines,
        features,
        schema,
        as_saved.hash(stable)[0],
        group,
        labelled,
        rows.faults,
        corrections,
        scratch,
        Hints(id_columns(cells, label), dates),
        block_columns(origin, cells).take("--fold-column", plan.fold),
        more,
        is_series,
    )
    events.send(events.Advanced(len(lines)))


class BlockRows:
    """One block's cells while they are converted. A row keeps the first fault that it meets."""

    def __init__(self, cells: Mapping[str, pa.Array], count: int, style: str) -> None:
        self._cells, self._count, self._style = cells, count, style
        self._reads: dict[tuple[str, Reading], Read] = {}
        self.faults: dict[int, str] = {}

    def convert(self, columns: Mapping[str, Column], schema: Schema) -> dict[str, pa.Array]:
        """Return the values of some features. Those of a row that gets a fault mean nothing."""
        features = {}
        for name, column in columns.items():
            cells, read = self.cells(column.name), self.reader(column.name)
            is_json = column.type == "json"
            wide = self._json(column.name) if is_json else column.convert(cells, self._style, read)
            features[name], faults = to_feature(wide, schema[name], column.name)
            self.faults = faults | self.faults
        return features

    def cells(self, name: str) -> pa.Array:
        return self._cells[name] if name in self._cells else pa.nulls(self._count)

    def replacing(self, columns: Mapping[str, pa.Array]) -> "BlockRows":
        return BlockRows({**self._cells, **columns}, self._count, self._style) if columns else self

    def reader(self, name: str) -> Callable[[Reading], Read]:
        """Most columns are read in one way both to be stored and to be hashed."""
        return functools.partial(self._read, name)

    def hash(self, traits: list[Trait], words: int = 1) -> Hashes:
        parts = (t.values(self.cells(t.name), self._style, self.reader(t.name)) for t in traits)
        return hash_rows(itertools.chain.from_iterable(parts), self._count, words)

    def _json(self, name: str) -> Converted:
        if self._style in (JSON, PARQUET):
            kept = self._cells.get(name + AS_JSON)
            return Converted(
                json_column(self.cells(name).to_pylist()) if kept is None else kept, {}
            )
        values, faults = [], {}
        for row, text in enumerate(self.cells(name).to_pylist()):
            try:
                values.append(text and msgspec.json.decode(text))
            except (msgspec.DecodeError, RecursionError):
                values.append(None)
                faults[row] = f"{name}: found {quoted(text)}, expected JSON"
        return Converted(json_column(values), faults)

    def _read(self, name: str, reading: Reading) -> Read:
        if (name, reading) not in self._reads:
            self._reads[name, reading] = read_cells(items(self.cells(name)), reading)
        return self._reads[name, reading]


def _wrapped(column: pa.Array) -> pa.Array:
    """Return INT96 timestamps as format 1 hashes them: with their nanoseconds wrapped to 64 bits.

    Hashing the true value of 9999-12-31 would move its row to another split.
    """
    stamps = items(column)
    if not pa.types.is_timestamp(stamps.type):
        return column
    nanos = pc.multiply(stamps.view(pa.int64()), 1000).view(pa.timestamp("ns", stamps.type.tz))
    return with_items(column, plain_values(nanos))


def to_feature(column: Converted, feature: Feature, name: str) -> Converted:
    """Return a column's values as a feature holds them."""
    values, faults = column
    if feature.dtype == "float32":
        values, too_large = _narrowed(values, name)
        faults = too_large | faults
    if feature.shape and None not in feature.shape:
        values, misfits = as_arrays(values, feature, name)
        faults = misfits | faults
    return Converted(_as_stored(values), faults)


def _as_stored(values: pa.Array) -> pa.Array:
    """Return a column with any times as numbers."""
    times = items(values)
    if not pa.types.is_temporal(times.type):
        return values
    ticks = times.view(pa.int32() if pa.types.is_date32(times.type) else pa.int64())
    return with_items(values, ticks.cast(pa.int64()))


def _narrowed(column: pa.Array, name: str) -> Converted:
    """Return floats as float32, with a fault for each row that has one too large."""
    values = items(column)
    narrow = values.cast(pa.float32(), safe=False)
    faults = {}
    if (infinite := pc.is_inf(narrow)).true_count:
        huge = pc.and_(infinite, pc.is_finite(values)).fill_null(False)
        for row, value in zip(rows_of(column, huge).tolist(), values.filter(huge), strict=True):
            faults[row] = f"{name}: {value} is too large for float32; pass --type {name}=float64"
    return Converted(with_items(column, narrow), faults)

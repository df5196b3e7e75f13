"""Parsing each part once: its cells are staged, and what they hold is added to the stats."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recordmill.features.class_ids import MAX_CLASSES, MinusOne
from recordmill.formats.arrow_blobs import load, stage
from recordmill.formats.lists import items
from recordmill.formats.scratch import Blob
from recordmill.reporting import events
from recordmill.reporting.findings import Finding
from recordmill.reporting.stats import Stats
from recordmill.schemas.tables import Table
from recordmill.sources.origin import Origin
from recordmill.sources.tables.counters import Ranges, find_counters
from recordmill.sources.tables.limits import MAX_CELL_BYTES, check_width
from recordmill.sources.tables.parsed import AS_JSON, JSON, Cells
from recordmill.sources.tables.profiles import ColumnStats, profile_column
from recordmill.sources.tables.reading import as_text, is_among
from recordmill.sources.tables.stacks import StackStats, stack_stats
from recordmill.sources.tables.totals import TOTALS
from recordmill.sources.tables.words import MISSING
from recordmill.text import find_column, printable


class ParsedBlock(NamedTuple):
    """Consecutive rows, staged as they were parsed."""

    origin: Origin
    style: str
    blob: Blob
    """Each row's line, and then its cells."""
    int96: frozenset[str] = frozenset()
    filled: Mapping[str, NDArray[np.int64]] = {}

    def load(self) -> tuple[NDArray[np.int64], dict[str, pa.Array]]:
        """Return the lines, and the columns by name."""
        batch = load(self.blob)
        lines, *columns = batch.columns
        return lines.to_numpy(), dict(zip(batch.schema.names[1:], columns, strict=True))


class FileColumns(NamedTuple):
    """The columns of one file, in its order."""

    split: str | None
    names: dict[str, tuple[int, int]]
    """Where each name first occurs: a line and a position."""
    header: tuple[str, ...] = ()
    sparse: bool = False
    """Whether it is JSON, which leaves out a key that it has no value for."""

    @property
    def held_out(self) -> bool:
        """Whether it is a predefined split other than train."""
        return self.split not in (None, "train")


class TableStats(Stats):
    """What any number of blocks hold. The order in which they are added makes no difference."""

    rows: int = 0
    files: dict[str, FileColumns] = {}
    profiles: dict[tuple[str, str], ColumnStats] = {}
    """By column and style."""
    unnamed: set[str] = set()
    labels: dict[tuple[str, str], Any] = {}
    """The label's distinct cells by style and type, or None where they are too many for classes."""
    stacks: dict[str, StackStats] = {}
    minus_one: MinusOne = set()
    """It has only the splits in which any row has a label."""
    counters: dict[str, Ranges] = {}

    def update(self, other: "TableStats") -> None:
        """Take in another's blocks."""
        self.rows += other.rows
        for key, file in other.files.items():
            names = self.files.setdefault(key, file._replace(names={})).names
            names.update({name: min(names.get(name, at), at) for name, at in file.names.items()})
            check_width(len(names), printable(key))
        for column, profile in other.profiles.items():
            self.profiles.setdefault(column, ColumnStats()).update(profile)
        for kind, cells in other.labels.items():
            known = self.labels.get(kind, cells)
            many = known is None or cells is None
            self.labels[kind] = None if many else _distinct(pa.concat_arrays([known, cells]))
        for name, stack in other.stacks.items():
            self.stacks[name] = self.stacks.get(name, stack).joined(stack, name)
        self.unnamed |= other.unnamed
        self.minus_one |= other.minus_one
        for name, ranges in other.counters.items():
            so_far = self.counters.get(name, [])
            self.counters[name] = None if so_far is None or ranges is None else so_far + ranges


def parse_cells(
    cells: Cells, table: Table, scratch: str, held: Table | None
) -> Iterator[ParsedBlock | TableStats | Finding]:
    """Yield a block, its stats and its rejects."""
    cells = _within_limits(cells)
    # A row of totals is no example, so a predefined split is whole without it.
    totals = {line: why for line, why in cells.rejects.items() if why == TOTALS}
    lost = {line: why for line, why in cells.rejects.items() if why != TOTALS}
    yield from cells.origin._replace(split=None).reject(totals, scratch, "1 totals")
    yield from cells.origin.reject(lost, scratch, "1")
    yield from cells.warnings
    stats = stats_of(cells, table, held)
    stats.counters = find_counters(cells)
    yield stats
    events.send(events.Advanced(len(cells.lines)))
    if len(cells.lines):
        columns = {**cells.columns, **{n + AS_JSON: it for n, it in cells.as_json.items()}}
        batch = pa.record_batch([cells.lines, *columns.values()], ["", *columns])
        (blob,) = stage([batch], scratch)
        yield ParsedBlock(cells.origin, cells.style, blob, cells.int96, cells.filled)


def stats_of(cells: Cells, table: Table, held: Table | None) -> TableStats:
    """Return what one block holds."""
    # pandas writes 1 as 1.0 once its column has a gap, which must not retype that.
    integers = {name: t for name, t in (held.type if held else {}).items() if t == "int64"}
    types = {**integers, **table.type, **dict.fromkeys(table.stack, "float64")}
    origin, style = cells.origin, cells.style
    mapped = {find_column(name, cells.columns) for name in table.map}
    asked = {find_column(name, cells.columns): type_ for name, type_ in types.items()}
    # An empty column that has no name is only a trailing separator.
    names = [n for n, c in cells.columns.items() if n not in cells.unnamed or c.null_count < len(c)]
    # A block without rows cannot tell whether one of its columns holds splits.
    positions = {name: (origin.line, n) for n, name in enumerate(names) if len(cells.lines)}
    split = None if cells.is_divided else origin.split
    file = FileColumns(split, positions, cells.header if table.names else (), style == JSON)
    stats = TableStats(
        rows=len(cells.lines),
        files=dict.fromkeys(origin.files, file),
        profiles={
            (name, style): profile_column(
                cells, name, None if name in mapped else asked.get(name), table
            )
            for name in names
        },
        unnamed=set(names) & cells.unnamed,
        stacks={n: stack_stats(cells, n, table) for n in cells.stacked if len(cells.lines)},
    )
    if label := table.label and find_column(table.label, names):
        values = items(cells.columns[label])
        distinct = stats.labels[style, str(values.type)] = _distinct(values.drop_null())
        if distinct is None:
            stats.minus_one = {(origin.split, False)}
            return stats
        if pa.types.is_string(values.type):
            distinct = distinct.filter(pc.invert(is_among(distinct, {*MISSING, *(table.na or ())})))
        are_minus_one = is_among(as_text(distinct), ("-1", "-1.0", "-1,0"))
        stats.minus_one = {(origin.split, it) for it in are_minus_one.unique().to_pylist()}
    return stats


def _distinct(cells: pa.Array) -> pa.Array | None:
    return distinct if len(distinct := cells.unique()) <= MAX_CLASSES else None


def _within_limits(cells: Cells) -> Cells:
    """Reject each row that has too large a cell."""
    rejects: dict[int, str] = {}
    for name, column in cells.columns.items():
        if column.nbytes > MAX_CELL_BYTES:
            for row in range(len(column)):
                if (size := column[row : row + 1].nbytes) > MAX_CELL_BYTES + 16:
                    rejects[int(cells.lines[row])] = (
                        f"{name}: its {size:,} bytes are over {MAX_CELL_BYTES:,} a cell"
                    )
    if not rejects:
        return cells
    kept = ~np.isin(cells.lines, list(rejects))
    return cells.take(np.flatnonzero(kept))._replace(
        rejects={**cells.rejects, **rejects}, warnings=cells.warnings
    )

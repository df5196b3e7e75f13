"""`--columns`: the columns of a label file that become features, read as any table's are."""

import itertools
from collections.abc import Generator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from recordmill.errors import DataError
from recordmill.reporting.findings import Finding, NamedWarning
from recordmill.schemas.labels import LabelledFiles
from recordmill.schemas.schema import Schema
from recordmill.schemas.tables import Table
from recordmill.sources.files.captions import CAPTION
from recordmill.sources.files.label_table import LabelTable
from recordmill.sources.origin import Origin
from recordmill.sources.tables.converting import BlockRows
from recordmill.sources.tables.parsed import Cells
from recordmill.sources.tables.plan import plan_columns
from recordmill.sources.tables.stats import TableStats, stats_of
from recordmill.store.builds import BuildContext
from recordmill.store.recorded import held_table
from recordmill.text import find_column, printable, quoted

_LACKING = "Columns that a split's own table lacks, and so are missing there"
_RENAMED = "Columns that were given another name, because a built-in feature has the same name"
_OWN_NAMES = ("height", "width", "key", "label")
_OF_ANNOTATIONS = ("boxes", "labels", "is_crowd", "is_difficult", "masks", "keypoints", "mask")


class KeptColumns(NamedTuple):
    """Their features, and for each table the values or else the fault of the row on each line."""

    schema: Schema
    rows: list[dict[int, tuple[Any, ...] | str]]


def convert_columns(
    tables: list[LabelTable], names: list[str], context: BuildContext
) -> Generator[Finding, None, KeptColumns]:
    """Convert some columns of the source's tables, with one type in them all."""
    recipe, source = context.recipe, context.recipe.source
    assert isinstance(source, LabelledFiles)
    by_column: dict[str, Any] = {
        flag: {
            name: value for name, value in getattr(source, flag).items() if find_column(name, names)
        }
        for flag in ("type", "default", "map")
    }
    spellings = {name: getattr(source, name) for name in ("na", "not_na", "decimal", "date_order")}
    settings = Table(source.path, **by_column, **spellings)
    blocks = []
    for table in tables:
        blocks.append((yield from _cells(table, names)))
    stats, held = TableStats(), held_table(context.previous)
    for cells in itertools.chain(*blocks):
        stats.update(stats_of(cells, settings, held))
    taken = {source.feature, *_OWN_NAMES, *[CAPTION] * bool(source.captions)}
    taken.update(_OF_ANNOTATIONS if source.is_annotated else ())
    taken -= {"label"} if source.task == "none" else set()
    rename = {name: f"{name}_2" for name in names if name in taken}
    yield from (NamedWarning(_RENAMED, old, new) for old, new in rename.items())
    later = context.previous, recipe.allow_schema_change
    plan = yield from plan_columns(stats, settings, None, rename, *later)
    kept = KeptColumns(plan.schema, [{} for _ in tables])
    for found, each in zip(kept.rows, blocks, strict=True):
        for cells in each:
            rows = BlockRows(cells.columns, len(cells.lines), cells.style)
            columns = rows.convert(plan.columns, plan.schema)
            values = zip(*(column.to_pylist() for column in columns.values()), strict=True)
            found.update(zip(cells.lines.tolist(), values, strict=True))
            found.update((int(cells.lines[row]), why) for row, why in rows.faults.items())
    return kept


def _cells(table: LabelTable, names: list[str]) -> Generator[Finding, None, list[Cells]]:
    """Return some columns as the table source's reader would give them."""
    origin = Origin(table.name, 1, "train")
    found = {name: n for name in names if (n := table.find(name)) is not None}
    yield from (NamedWarning(_LACKING, name, table.name) for name in names if name not in found)
    lines = np.array([row.line for row in table.rows])
    texts = {
        table.header[n]: pa.array([text or None for text in table.texts(n)], pa.string())
        for n in (() if table.typed else found.values())
    }
    exact = frozenset(name for name, n in found.items() if n in table.exact)
    own = {name: table.header[n] for name, n in found.items()}
    blocks = []
    for block in table.typed or [Cells(origin, table.style, texts, lines, loose=frozenset(texts))]:
        for name in sorted(block.unsupported.keys() & own.values()):
            raise DataError(
                f"{table.where}: {quoted(name)} holds {printable(block.unsupported[name])}, which "
                "a record cannot store. Choose the other columns with --columns."
            )
        nothing = pa.nulls(len(block.lines))
        columns = {name: block.columns.get(own.get(name, ""), nothing) for name in names}
        loose = frozenset(name for name in own if own[name] in block.loose)
        blocks.append(Cells(origin, block.style, columns, block.lines, loose=loose, exact=exact))
    return blocks

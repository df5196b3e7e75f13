"""Dividing a block of cells by its column of splits."""

from collections.abc import Generator, Mapping

import pyarrow as pa

from recordmill.formats.lists import is_list
from recordmill.reporting.findings import Finding
from recordmill.reporting.stats import Stats
from recordmill.sources.origin import Origin
from recordmill.sources.split_column import BlockColumns, divide_block
from recordmill.sources.tables.parsed import Cells
from recordmill.sources.tables.reading import as_text
from recordmill.store.builds import BuildContext


def by_split(cells: Cells, context: BuildContext) -> Generator[Stats | Finding, None, list[Cells]]:
    """Return a block for each split, without that column, after one that has only the rejects."""
    block = block_columns(cells.origin, cells.columns)
    found = yield from divide_block(block, cells.lines, context)
    cells = cells._replace(columns=block.columns, is_divided=bool(found))
    if not found:
        return [cells]
    rejects = {**cells.rejects, **found.faults}
    blocks = [cells.take(cells.lines[:0])._replace(rejects=rejects, warnings=cells.warnings)]
    for split, rows in found.splits.items():
        part = cells.part(rows)
        blocks.append(part._replace(origin=part.origin._replace(split=split)))
    return blocks


def block_columns(origin: Origin, columns: Mapping[str, pa.Array]) -> BlockColumns:
    """Return a copy of a table's columns, for flags to take theirs from."""
    return BlockColumns(origin, dict(columns), lambda it: None if is_list(it) else as_text(it))

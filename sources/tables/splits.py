"""Dividing a block of cells by the column that `--split-column` names."""

from collections.abc import Generator

from recordmill.errors import UsageError
from recordmill.reporting.findings import Finding
from recordmill.schemas.recipe import Recipe
from recordmill.sources.split_column import divide_rows
from recordmill.sources.tables.parsed import Cells
from recordmill.text import find_column, printable, quoted, suggest


def by_split(cells: Cells, recipe: Recipe) -> Generator[Finding, None, list[Cells]]:
    """Return a block for each split, without that column, after one that has only the rejects."""
    if recipe.split_column is None:
        return [cells]
    origin, columns = cells.origin, dict(cells.columns)
    values = columns.pop(find_column(recipe.split_column, columns) or "", None)
    cells = cells._replace(columns=columns)
    if origin.held_out or not len(cells.lines):
        return [cells]
    if values is None:
        raise UsageError(
            f"--split-column: {printable(origin.file)} has no column "
            f"{quoted(recipe.split_column)}. {suggest(recipe.split_column, columns)}"
        )

    def where(row: int) -> str:
        return origin.key(cells.lines[row])

    splits, faults = found = yield from divide_rows(values, recipe, where)
    yield from found.without_left_out(where)
    rejects = {**cells.rejects, **{int(cells.lines[row]): why for row, why in faults.items()}}
    empty = cells.take(cells.lines[:0])._replace(rejects=rejects, warnings=cells.warnings)
    blocks = [empty._replace(is_divided=True)]
    for split, rows in splits.items():
        part = cells.part(rows)
        blocks.append(part._replace(origin=part.origin._replace(split=split), is_divided=True))
    return blocks

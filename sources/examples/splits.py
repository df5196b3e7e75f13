"""Dividing a block of examples by the feature that `--split-column` names."""

from collections.abc import Generator
from typing import Any

import numpy as np
import pyarrow as pa

from recordmill.errors import UsageError
from recordmill.formats.lists import Positions
from recordmill.reporting.findings import Finding
from recordmill.schemas.recipe import Recipe
from recordmill.sources.examples.stats import Loaded, Values
from recordmill.sources.origin import Origin
from recordmill.sources.split_column import divide_rows
from recordmill.text import printable, quoted, suggest


def by_split(
    origin: Origin, loaded: Loaded, recipe: Recipe
) -> Generator[Finding, None, list[tuple[Origin, Loaded]]]:
    """Return a block for each split, without that feature. The first has all the rejects."""
    if (name := recipe.split_column) is None or not len(loaded.lines):
        return [(origin, loaded)]
    values, lines = dict(loaded.values), loaded.lines
    found = values.pop(name, None)
    if origin.held_out:
        return [(origin, loaded._replace(values=values))]
    if found is None:
        raise UsageError(
            f"--split-column: {printable(origin.file)} has no feature {quoted(name)}. "
            f"{suggest(name, values)}"
        )
    if any(each is not None and np.size(each) > 1 for each in found):
        raise UsageError(f"--split-column: {quoted(name)} holds arrays, expected single values.")
    column = as_texts(found)

    def where(row: int) -> str:
        return origin.key(lines[row])

    splits, faults = divided = yield from divide_rows(column, recipe, where)
    yield from divided.without_left_out(where)
    rejects = {**loaded.rejects, **{int(lines[row]): why for row, why in faults.items()}}
    blocks = [(origin, Loaded(lines[:0], {}, loaded.roles, rejects))] if rejects else []
    for split, rows in splits.items():
        taken = {name: _take(each, rows) for name, each in values.items()}
        start = origin._replace(line=int(lines[rows[0]]), split=split)
        blocks.append((start, Loaded(lines[rows], taken, loaded.roles)))
    return blocks


def as_texts(values: Values) -> pa.Array:
    """Return single values as text."""
    return pa.array(map(_text, values), pa.string())


def _text(value: Any) -> str | None:
    if value is None or not np.size(value):
        return None
    cell = np.ravel(value)[0]
    return cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)


def _take(values: Values, rows: Positions) -> Values:
    return [values[row] for row in rows] if isinstance(values, list) else values[rows]

"""Dividing a block of examples by its feature of splits, and taking out that of folds."""

from collections.abc import Generator
from typing import Any

import numpy as np
import pyarrow as pa

from recordmill.reporting.findings import Finding
from recordmill.reporting.stats import Stats
from recordmill.sources.examples.stats import Loaded, Values, take_rows
from recordmill.sources.origin import Origin
from recordmill.sources.split_column import BlockColumns, divide_block
from recordmill.store.builds import BuildContext


def by_split(
    origin: Origin, loaded: Loaded, context: BuildContext
) -> Generator[Stats | Finding, None, list[tuple[Origin, Loaded]]]:
    """Return a block for each split, without those features. The first has all the rejects."""
    block, lines = BlockColumns(origin, dict(loaded.values), _single_texts), loaded.lines
    found = yield from divide_block(block, lines, context, loaded.roles.label, loaded.roles.key)
    folds = block.take("--fold-column", context.recipe.fold_column) if len(lines) else None
    taken = loaded.values.keys() - block.columns.keys()
    roles = loaded.roles._replace(dropped=loaded.roles.dropped | taken)
    if not found:
        return [(origin, loaded._replace(values=block.columns, roles=roles, folds=folds))]
    rejects = {**loaded.rejects, **found.faults}
    blocks = [(origin, Loaded(lines[:0], {}, roles, rejects))] if rejects else []
    for split, rows in found.splits.items():
        values = {name: take_rows(each, rows) for name, each in block.columns.items()}
        start = origin._replace(line=int(lines[rows[0]]), split=split)
        links = {name: hashes[rows] for name, hashes in loaded.links.items()}
        own = Loaded(lines[rows], values, roles, folds=folds and folds.take(rows), links=links)
        blocks.append((start, own))
    return blocks


def as_texts(values: Values) -> pa.Array:
    """Return single values as text."""
    return pa.array(map(_text, values), pa.string())


def _single_texts(values: Values) -> pa.Array | None:
    has_arrays = any(each is not None and np.size(each) > 1 for each in values)
    return None if has_arrays else as_texts(values)


def _text(value: Any) -> str | None:
    if value is None or np.ma.is_masked(value) or not np.size(value):
        return None
    cell = np.ravel(value)[0]
    return cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)

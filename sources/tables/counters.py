"""The column in which pandas or R numbers the rows. In a sorted table it gives the label away."""

import itertools
import re
from collections.abc import Collection, Generator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recordmill.reporting.findings import Finding, Guess, Question
from recordmill.sources.tables.held_types import type_flag
from recordmill.sources.tables.parsed import Cells
from recordmill.store.versions import open_version
from recordmill.text import quoted

Ranges = list[tuple[int, int]] | None
"""The first and last number of each run of rising numbers, or None if a column is no counter."""

_NAMES = re.compile(r"Unnamed: 0(\.\d+)?|__index_level_0__")
_UNORDERED = [(0, 0), (0, 0)]
"""They overlap, as nothing shows that such numbers are unique among all blocks."""


def find_counters(cells: Cells) -> dict[str, Ranges]:
    """Return the ranges of a block's columns that are named as a counter is."""
    return {
        name: _ranges_by_file(column, cells)
        for position, (name, column) in enumerate(cells.columns.items())
        if len(column)
        and (_NAMES.fullmatch(name) or (not position and name in {*cells.unnamed, "index"}))
    }


def choose_key(
    counters: Mapping[str, Ranges],
    can_be_key: bool,
    previous: str | None,
    retype: bool,
) -> Generator[Finding, None, str | None]:
    """Return the counter that becomes the key, if one can. The others are left out."""
    before: Collection[str] = counters
    inputs: Collection[str] = ()
    if previous:
        schema = open_version(previous).schema.as_read
        before = {column.name for column in schema.columns.values()}
        inputs = {column.name for name, column in schema.columns.items() if name != schema.key}
    key = None
    for name, ranges in sorted(counters.items()):
        pairs = itertools.pairwise(sorted(ranges or ()))
        if can_be_key and not key and name in before and all(a[1] < b[0] for a, b in pairs):
            key = name
        elif name in inputs and not retype:
            yield Question(
                f"Column {quoted(name)} only numbers the rows, and cannot be their key. Pass "
                f"--allow-schema-change to leave it out, or {type_flag(name, 'int64')} to keep it "
                "as a model's input."
            )
        yield Guess(
            {},
            f"{quoted(name)} numbers the rows, so it is {'the key' if key == name else 'left out'} "
            f"({type_flag(name, 'int64')} makes it an input).",
        )
    return key


def _ranges_by_file(column: pa.Array, cells: Cells) -> Ranges:
    files = cells.origin.locate_all(cells.lines)[0]
    bounds = itertools.pairwise([0, *(np.flatnonzero(np.diff(files)) + 1).tolist(), len(files)])
    found = [_ranges(column[start:end]) for start, end in bounds]
    return None if None in found else [it for each in found for it in each or ()]


def _ranges(column: pa.Array) -> Ranges:
    if column.null_count or column.type not in (pa.string(), pa.int64()):
        return None
    try:
        numbers = pc.cast(column, pa.int64()).to_numpy()
    except pa.ArrowInvalid:
        return None
    steps = np.diff(numbers)
    if (steps > 0).all():
        return [(int(numbers[0]), int(numbers[-1]))]
    # Joined tables count from 0 again, and a shuffled one has each number once.
    counts = 2 * (steps == 1).sum() > len(steps) or len(np.unique(numbers)) == len(numbers)
    return _UNORDERED if counts else None

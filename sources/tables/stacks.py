"""`--stack`: one array of many columns, or of a cell that holds many numbers.

It becomes a column of lists as soon as a block is parsed, and is then read as any such column is.
"""

import fnmatch
import glob
import math
import re
import shlex
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recordmill.errors import DataError, UsageError
from recordmill.formats.byte_rows import binary
from recordmill.formats.lists import is_list, items, lengths, rows_of, with_items
from recordmill.reporting.findings import DatasetWarning, Finding, Guess
from recordmill.schemas.base_feature import Shape
from recordmill.schemas.features import Feature
from recordmill.schemas.tables import STACK_TYPES, Stack, Table
from recordmill.sources.tables.columns import Converted
from recordmill.sources.tables.inference import Inference
from recordmill.sources.tables.parsed import Cells
from recordmill.sources.tables.reading import Reading, read_cells
from recordmill.sources.tables.tallies import matches
from recordmill.sources.tables.words import MISSING
from recordmill.text import (
    counted,
    find_column,
    folded,
    natural_order,
    printable,
    quoted,
    some,
    suggest,
)

_MANY_COLUMNS = 100
_DOUBTFUL = r"^[^.]*(\d,\d+[ ;]+-?\d|\d[ ;]+-?\d+,\d)[^.]*$"
_NUMBERED = re.compile(r"(\D*)\d+(x\d+)?")


class StackStats(NamedTuple):
    """What any number of blocks show of one stack."""

    columns: tuple[str, ...]
    file: str
    """A file that has those columns."""
    lengths: frozenset[int]
    """The lengths of its rows."""
    fits_uint8: bool

    def joined(self, other: "StackStats", name: str) -> "StackStats":
        """Return the stats of both, or raise if their numbers would not be in the same places."""
        if [*map(folded, self.columns)] != [*map(folded, other.columns)]:
            raise DataError(
                f"--stack {printable(name)}: it matches other columns, or the same columns in "
                f"another order, in different parts of {some(sorted({self.file, other.file}))}."
            )
        return min(self, other, key=lambda it: it.file)._replace(
            lengths=self.lengths | other.lengths, fits_uint8=self.fits_uint8 and other.fits_uint8
        )


def with_stacks(cells: Cells, table: Table, group_by: str | None) -> Cells:
    """Return a block with a column of lists for each stack, in place of those that it takes."""
    roles = table.label, table.key, group_by, *(table.drop or ()), *table.file_types
    spared = {folded(name) for name in roles if name}
    for name, stack in table.stacks.items():
        free = [
            each
            for each, column in cells.columns.items()
            if folded(each) not in spared
            and each not in cells.stacked
            and not (each in cells.unnamed and column.null_count == len(column))
        ]
        if taken := _matching(stack.glob, free):
            cells = _with_stack(cells, name, taken, table)
        elif len(cells.lines):
            raise UsageError(
                f"--stack {printable(name)}: no column of {printable(cells.origin.file)} matches "
                f"{quoted(stack.glob)}. {suggest(stack.glob, free)}"
            )
    return cells


def stack_stats(cells: Cells, name: str, table: Table) -> StackStats:
    """Return the stats of one block's stack."""
    column = cells.columns[name]
    sizes = frozenset(np.unique(lengths(column.drop_null())).tolist())
    reading = Reading("float64", table.decimal or ".", tuple(table.na or ()))
    numbers = read_cells(items(column).unique(), reading).values.drop_null().to_numpy()
    fits = bool(((numbers >= 0) & (numbers <= 255)).all())
    return StackStats(cells.stacked[name], cells.origin.file, sizes, fits)


def stack_shape(stack: Stack, stats: StackStats) -> Shape:
    """Return the shape that was given, or else that of a list."""
    if stack.shape and len(stats.columns) > 1 and len(stats.columns) != math.prod(stack.shape):
        raise UsageError(
            f"--stack: {quoted(stack.glob)} matches {len(stats.columns):,} columns, from "
            f"{quoted(stats.columns[0])} to {quoted(stats.columns[-1])}, but the shape "
            f"{stack.shape} takes {math.prod(stack.shape):,}."
        )
    return stack.shape or (min(stats.lengths) if len(stats.lengths) == 1 else None,)


def stack_type(
    name: str, stats: StackStats, inference: Inference, held: str | None, chosen: bool
) -> str:
    """Return the narrowest type for a stack's numbers, but none narrower than it `held`.

    If the user has `chosen` its type, float32 may round them.
    """
    floats = inference.share_that_fits(name, "float64")
    if floats < 0.5:
        raise DataError(
            f"--stack {printable(name)}: found mostly text in {some(stats.columns)}, expected "
            "numbers. If they have decimal commas, pass --decimal ,"
        )
    are_whole = inference.share_that_fits(name, "int64") >= floats
    found = "float32" if not are_whole else "uint8" if stats.fits_uint8 else "int64"
    if found == "float32" and not chosen and inference.profile(name).extent.needs_float64:
        found = "float64"
    return max(found, held if held in STACK_TYPES else found, key=STACK_TYPES.index)


def as_arrays(column: pa.Array, feature: Feature, name: str) -> Converted:
    """Return lists as a feature of a fixed shape stores them. Any that do not fit have a fault."""
    size, sizes = math.prod(filter(None, feature.shape)), lengths(column)
    numbers = items(column).fill_null(0).to_numpy()
    with np.errstate(invalid="ignore"):
        stored = numbers.astype(feature.dtype)
    faults = {
        row: f"{name}: found {counted(int(sizes[row]), 'number')}, expected {size:,}"
        for row in np.flatnonzero((sizes != size) & np.asarray(column.is_valid())).tolist()
    }
    if feature.dtype == "uint8":
        rows = rows_of(column, pa.array(stored != numbers)).tolist()
        faults |= dict.fromkeys(rows, f"{name}: found a number that is not from 0 to 255")
    if feature.packed:
        column = pc.if_else(column.is_valid(), binary(stored, sizes * stored.itemsize), None)
    return Converted(column, faults)


def suggest_stacks(names: Iterable[str]) -> Iterator[Finding]:
    """Yield a warning for any columns that are very many, and differ only in a number."""
    prefixes = Counter(match[1] for name in names if (match := _NUMBERED.fullmatch(name)))
    for prefix, count in prefixes.items():
        if count >= _MANY_COLUMNS:
            side = math.isqrt(count)
            shape = f":{side}x{side}" if side * side == count else ""
            pattern = f"{glob.escape(prefix)}*" if prefix else "[0-9]*"
            flag = shlex.quote(f"{'image' if shape else 'values'}={pattern}{shape}")
            yield DatasetWarning(
                f"{count:,} numbered columns are each a feature. To make one array of them, pass "
                f"--stack {printable(flag)}."
            )


def stack_order(name: str, stats: StackStats) -> Generator[Guess, None, tuple[int, ...]]:
    """Return the positions of columns that were sorted as text, with p10 before p2, in order."""
    names = list(stats.columns)
    if names != sorted(names) or names == sorted(names, key=natural_order):
        return ()
    yield Guess({}, f"Stacked the columns of {quoted(name)} by their numbers, with 2 before 10.")
    return tuple(sorted(range(len(names)), key=lambda n: natural_order(names[n])))


def _matching(pattern: str, names: list[str]) -> list[str]:
    if column := find_column(pattern, names):
        return [column]
    return [name for name in names if fnmatch.fnmatchcase(folded(name), folded(pattern))]


def _with_stack(cells: Cells, name: str, taken: list[str], table: Table) -> Cells:
    rest = dict(cells.columns)
    parts = [rest.pop(each) for each in taken]
    if name in rest:
        raise UsageError(f"--stack: there is a column {quoted(name)} already. Choose another name.")
    if len(parts) > 1 and any(map(is_list, parts)):
        raise UsageError(
            f"--stack {printable(name)} takes one column of lists, or many of numbers."
        )
    if len(parts) == 1 and not table.decimal:
        _check_commas(parts[0], cells)
    lists = split_numbers(parts[0], table.decimal) if len(parts) == 1 else _side_by_side(parts)
    gone = {*taken}
    return cells._replace(
        columns={n: c for n, c in {**cells.columns, name: lists}.items() if n in rest or n == name},
        loose=cells.loose | {name},
        unnamed=cells.unnamed - gone,
        exact=cells.exact - gone,
        unsupported={n: what for n, what in cells.unsupported.items() if n not in gone},
        stacked={**cells.stacked, name: tuple(taken)},
    )


def _check_commas(column: pa.Array, cells: Cells) -> None:
    if pa.types.is_string(column.type) and (found := matches(column, _DOUBTFUL)).true_count:
        row = pc.index(found, True).as_py()
        raise DataError(
            f"{printable(cells.origin.key(cells.lines[row]))}: {quoted(column[row])} may have "
            "decimal commas. Pass --decimal , if so, and --decimal . if they separate numbers."
        )


def split_numbers(column: pa.Array, decimal: str | None) -> pa.Array:
    """Return lists for cells like `1 2 3`, `1,2,3` or `[[1, 2], [3, 4]]`. `1,,3` has a gap."""
    if is_list(column):
        return column
    texts = read_cells(column, Reading("text", missing=tuple(MISSING))).values
    for mark in "[]()":
        texts = pc.replace_substring(texts, mark, " ")
    marks = ";" if decimal == "," else ";,"
    texts = pc.ascii_trim(texts, f"{marks} \t\r\n")
    texts = pc.if_else(pc.equal(texts, ""), None, texts)
    if not any(pc.match_substring(texts, mark).true_count for mark in marks):
        return pc.ascii_split_whitespace(texts)  # Far quicker.
    lists = pc.split_pattern_regex(texts, rf"\s*[{marks}]\s*|\s+")
    return with_items(lists, pc.if_else(pc.equal(items(lists), ""), None, items(lists)))


def _side_by_side(columns: list[pa.Array]) -> pa.Array:
    types = {column.type for column in columns} - {pa.null()}
    if len(types) != 1:
        types = {pa.float64() if types <= {pa.int64(), pa.float64(), pa.bool_()} else pa.string()}
    kind, rows, width = types.pop(), len(columns[0]), len(columns)
    values = pa.concat_arrays([it if it.type == kind else it.cast(kind, False) for it in columns])
    by_row = values.take(np.arange(rows * width).reshape(width, rows).T.ravel())
    return pa.ListArray.from_arrays(pa.array(np.arange(rows + 1) * width, pa.int32()), by_row)

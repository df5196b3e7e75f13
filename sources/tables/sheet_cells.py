"""The cells of a sheet that openpyxl gives as blank, though a spreadsheet shows a value."""

import re
from collections.abc import Mapping
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recordmill.sources.tables.parsed import Cells

_FORMULA = re.compile(rb"<c ([^>]*)><f(?: [^>]*)?(?:/>|>[^<]*</f>)(?:<v ?/>|<v>([^<]*)</v>)?</c>")
_PLACE = re.compile(rb'\br="([A-Z]{1,3})(\d+)"')
_MERGED = re.compile(rb'<mergeCell ref="([A-Z]{1,3})(\d+):[A-Z]+(\d+)"')
_LONGEST_CELL = 2**16


class Merge(NamedTuple):
    """A cell that is merged over the lines after `first`, up to `last`."""

    first: int
    last: int
    text: str


class SheetCells(NamedTuple):
    """What a sheet has besides its text, by the position of the column."""

    exact: Mapping[int, int] = {}
    """The last line with text that would change if read as a number, such as 1.10."""
    formulas: Mapping[int, int] = {}
    """The last line with a formula that has no stored result."""
    merges: Mapping[int, list[Merge]] = {}


def find_blanks(
    sheet: IO[bytes], is_uncalculated: bool
) -> tuple[dict[int, int], dict[int, dict[int, int]]]:
    """Return the last row of each column's formulas without results, and the merged cells.

    Those are by their first row, and then by column, with their last row.
    """
    from openpyxl.utils import column_index_from_string

    blank, zero, merged = dict[int, int](), dict[int, int](), dict[int, dict[int, int]]()
    before = b""
    while part := sheet.read(2**20):
        text, before = before + part, part[-_LONGEST_CELL:]
        for attributes, result in _FORMULA.findall(text) if b"<f" in text else ():
            is_blank = not result and b't="str"' not in attributes
            if not is_blank and result != b"0":
                is_uncalculated = False
            elif place := _PLACE.search(attributes):
                column = column_index_from_string(place[1].decode()) - 1
                (blank if is_blank else zero)[column] = int(place[2])
        for letters, first, last in _MERGED.findall(text):
            if first != last:
                column = column_index_from_string(letters.decode()) - 1
                merged.setdefault(int(first), {})[column] = int(last)
    # XlsxWriter stores 0 for every formula, and asks the spreadsheet to calculate them.
    return (zero | blank if is_uncalculated else blank), merged


def with_merged(cells: Cells, merges: Mapping[str, list[Merge]]) -> Cells:
    """Return a block in which each row of a merged cell has its value."""
    columns, filled = dict(cells.columns), {}
    for name, ranges in merges.items():
        firsts, lasts, texts = zip(*ranges, strict=True)
        above = np.searchsorted(firsts, cells.lines) - 1
        is_inside = (above >= 0) & (cells.lines <= np.array(lasts)[above])
        is_inside &= np.asarray(columns[name].is_null())
        values = pa.array(texts, pa.string()).take(np.maximum(above, 0))
        columns[name] = pc.if_else(is_inside, values, columns[name])
        filled[name] = cells.lines[is_inside]
    return cells._replace(columns=columns, filled=filled)

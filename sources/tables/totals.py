"""Rows of totals, which a spreadsheet has below its data, or in it once more rows are added."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recordmill.sources.delimited import is_number
from recordmill.sources.tables.numbers import SPELLINGS, read_numbers
from recordmill.sources.tables.reading import is_among
from recordmill.sources.tables.scanning import Mask

_NAMES = (
    "total",
    "totals",
    "grand total",
    "subtotal",
    "sum",
    "summe",
    "gesamt",
    "合计",
    "总计",
    "合計",
)
_WORDS = {
    spell(name) + colon
    for name in _NAMES
    for spell in (str.lower, str.upper, str.title, str.capitalize)
    for colon in ("", ":")
}
_ROUNDING = 1e-3
TOTALS = "it looks like a row of totals"


class TotalRows(NamedTuple):
    """The rows that hold a word like `Total`, and then nothing but numbers."""

    sure: list[int]
    doubtful: list[int]
    """These may be data, like the word `sum` in a table of words and their counts."""


def find_totals(batch: pa.RecordBatch, is_data: Mask, is_first: bool, is_last: bool) -> TotalRows:
    """Find the totals among the rows of a block, which may be its file's first or last."""
    first = pc.coalesce(*batch.columns) if batch.column(0).null_count else batch.column(0)
    named = np.flatnonzero(is_among(first, _WORDS).to_numpy(zero_copy_only=False) & is_data)
    if len(named) > max(2, is_data.sum() // 10):  # It is a category, beside `Men` and `Women`.
        return TotalRows([], named.tolist())
    rows = [row for row in named.tolist() if _has_only_numbers(batch, row)]
    if not rows:
        return TotalRows([], [])
    is_sure = _add_up(batch, is_data, np.array(rows), is_first)
    if is_last and len(named) == 1 and is_data.sum() > (2 if is_first else 0):
        is_sure |= not is_data[rows[0] + 1 :].any()
    return TotalRows(np.compress(is_sure, rows).tolist(), np.compress(~is_sure, rows).tolist())


def _has_only_numbers(batch: pa.RecordBatch, row: int) -> bool:
    _, *rest = (column[row].as_py() for column in batch.columns if column[row].is_valid)
    return bool(rest) and all(map(is_number, rest))


def _add_up(batch: pa.RecordBatch, is_data: Mask, rows: NDArray[np.int64], is_first: bool) -> Mask:
    """Tell which of `rows` hold the sum of a column, from its top or from the total before."""
    is_summed = is_data.copy()
    is_summed[rows] = False
    counts, found = np.cumsum(is_summed)[rows], np.zeros(len(rows), bool)
    for column in batch.columns:
        for spelling in SPELLINGS:
            values = read_numbers(column, "float64", spelling).to_numpy(zero_copy_only=False)
            stated = values[rows]
            sums = np.cumsum(np.where(is_summed & np.isfinite(values), values, 0))[rows]
            for above, count in (sums, counts), np.diff([sums, counts], prepend=0):
                found |= np.isclose(stated, above, _ROUNDING) & (above != 0) & (count > 1)
            if not is_first:  # The rows of earlier blocks add an unknown amount.
                found |= (stated >= sums) & ((sums > 0) | (counts == 0))
    return found

"""Whether a table's first row names its columns, judged by the rows below it."""

import contextlib
import itertools
import re
from collections.abc import Iterator, Sequence

from recordmill.sources.delimited import Row, is_number
from recordmill.sources.tables.words import LOOKED_FOR

MOST_HEADER_ROWS = 3

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    rf"(\d{{1,4}}[-/. ](\d\d?|{_MONTH})[-/. ]\d{{2,4}}|{_MONTH}\.? \d\d?,? \d{{4}})([T ,].*)?", re.I
)
_WORD_VALUES = ("true", "false", "inf", "-inf")


class Body:
    """The rows below a possible header. `missing` are the user's words for a missing value."""

    def __init__(self, rows: Sequence[Row], missing: Sequence[str]) -> None:
        self._skipped = {*LOOKED_FOR, *missing}
        self._columns = list(itertools.zip_longest(*(row.cells for row in rows), fillvalue=""))
        self._typed = {n for n, cells in enumerate(self._columns) if self._is_typed(cells)}

    def is_headed_by(self, row: Row) -> bool | None:
        """Whether `row` is the header, or None if it may be either that or data."""
        values = [cell for cell in row.cells if is_value(cell)]
        if not values:
            return self._is_headed_by_texts(row)
        numbers = [int(cell) for cell in values if re.fullmatch(r"[0-9]{1,9}", cell)]
        rising = len(numbers) == len(values) and numbers == sorted(set(numbers))
        counts = rising and numbers[-1] == len(numbers) - 1
        if self.names_over_values(row):
            dates = all(map(_DATE.fullmatch, values)) and len(set(values)) == len(values)
            return True if rising or dates else None
        if counts and not row.cells[0] and len(numbers) == len(row.cells) - 1:
            return True  # As pandas writes a table without names.
        odd = [self._stands_out(n, cell) for n, cell in enumerate(row.cells) if is_value(cell)]
        return None if all(odd) or (counts and len(numbers) == len(row.cells) > 2) else False

    def further_heads(self, rows: Sequence[Row]) -> Iterator[Row]:
        """Yield the leading rows that have no value, but text above two columns of values."""
        for row in rows:
            if any(map(is_value, row.cells)) or self.names_over_values(row, dashes=True) < 2:
                return
            yield row

    def names_over_values(self, row: Row, dashes: bool = False) -> int:
        """Count the texts above columns of values, that do not come again in them."""
        return sum(
            not is_value(cell)
            and (cell not in self._skipped or (dashes and cell == "-"))
            and self._columns[n].count(cell) <= 1
            for n, cell in enumerate(row.cells)
            if n in self._typed
        )

    def _is_headed_by_texts(self, row: Row) -> bool | None:
        """Among texts alone, a name is one that does not come again, but in a whole header."""
        if self.names_over_values(row):
            return True
        pairs = zip(row.cells, self._columns, strict=False)
        repeats = list(zip(*self._columns, strict=True)).count(tuple(row.cells))
        allowed = repeats if len(row.cells) > 1 else 0
        again = [cells.count(cell) > allowed for cell, cells in pairs if cell]
        if 2 * sum(again) > len(again):
            return False
        return None if any(again) else True

    def _stands_out(self, column: int, cell: str) -> bool:
        """Whether a number is unlike those below it: a year, far larger, or the only whole one."""
        with contextlib.suppress(ValueError, IndexError):
            cells = [each for each in self._columns[column] if each not in self._skipped]
            number, below = abs(float(cell)), [abs(float(each)) for each in cells]
            if 1800 <= number <= 2100 and not any(1000 <= each <= 3000 for each in below):
                return bool(below)
            alone_whole = cell.isdigit() and all("." in each for each in cells)
            return len(below) > 1 and (number > 10 * max(*below, 1) or alone_whole)
        return False

    def _is_typed(self, cells: Sequence[str]) -> bool:
        filled = [cell for cell in cells if cell not in self._skipped]
        most = max(0.9 * (len(filled) - MOST_HEADER_ROWS), len(filled) / 2, 1)
        return sum(map(is_value, filled)) >= most


def is_value(cell: str) -> bool:
    """Whether a cell is a number, a date or a boolean."""
    return is_number(cell) or bool(_DATE.fullmatch(cell)) or cell.lower() in _WORD_VALUES

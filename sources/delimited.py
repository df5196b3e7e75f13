"""Delimited text a row at a time, and the separator that its first rows show."""

import csv
import io
import itertools
import re
import threading
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

_DELIMITERS = "\t;,| "
_LIMIT_LOCK = threading.Lock()
_SEPARATOR = re.compile(r"(?i)sep=.?")
_SAMPLE_ROWS = 200
_SAMPLE_CHARACTERS = 2**18
_NUMBER = re.compile(
    r"[-+\u2212]?(\d+([., '\u00a0\u202f]\d{2,3})*([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?", re.ASCII
)


class Row(msgspec.Struct, gc=False):
    """A row that is not blank, with the spaces around its cells removed."""

    line: int
    cells: list[str]
    next_line: int = 0


def guess_delimiter(text: str, quote: str | None, name: str) -> str | None:
    """Return the separator that cuts a text's first rows most evenly, or None for one column."""
    if stated := re.match(r'\s*"?sep=([\t -/:-@|])"?[\r\n]', text, re.IGNORECASE):
        return stated[1]
    end = text.find("\n", _SAMPLE_CHARACTERS)
    trials = [_Trial.of(text[:end] if end > 0 else text, mark, quote) for mark in _DELIMITERS]
    *marks, spaces = trials
    viable = [trial for trial in marks if trial.rows and (trial.from_the_top or trial.share > 0.5)]
    suffix = re.search(r"\.([ct]sv)(\.\w+)?$", name.lower())
    if suffix and suffix[1] == "tsv" and marks[0] in viable:
        return "\t"
    # Sentences have spaces too, but rarely the same number of them.
    if spaces.share > 0.8 and suffix:
        viable = viable or [spaces] * (spaces.width > 2 and spaces.numbers > 0.8)
    elif spaces.share > 0.8 and (spaces.from_the_top or spaces.numbers > 0.5):
        viable.append(spaces)
    most = max((trial.rows for trial in viable), default=0)
    close = [trial for trial in viable if trial.rows >= 0.9 * most - 1]
    best = max(
        close, key=lambda t: (t.from_the_top, t.numbers > 0.5, t.numbers, t.rows), default=None
    )
    return best.delimiter if best else None


def parse_rows(text: str, delimiter: str, quote: str | None, first_line: int = 1) -> Iterator[Row]:
    """Yield the rows that are not blank. A space stands for any run of spaces and tabs."""
    lines: Iterator[str] = io.StringIO(text, newline="")
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    quoting: dict[str, Any] = {"quotechar": quote} if quote else {"quoting": csv.QUOTE_NONE}
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, **quoting)
    line, count = first_line, 1
    while rows := _next_rows(reader, count):
        for found, lines_read in rows:
            cells = [*map(str.strip, found)]
            if any(cells) and not (cells[0][3:4] == "=" and _SEPARATOR.fullmatch(cells[0])):
                yield Row(line, cells, first_line + lines_read)
            line = first_line + lines_read
        count = min(2 * count, _SAMPLE_ROWS)


def _next_rows(reader: Any, count: int) -> list[tuple[list[str], int]]:
    """Read rows of any size. The limit is the whole process's, which may be a user's program."""
    with _LIMIT_LOCK:
        limit = csv.field_size_limit(2**31 - 1)
        try:
            return [(cells, reader.line_num) for cells in itertools.islice(reader, count)]
        finally:
            csv.field_size_limit(limit)


def is_number(cell: str) -> bool:
    """Whether a cell is a number in any common spelling."""
    return len(cell) < 100 and bool(_NUMBER.fullmatch(cell))


class _Trial(NamedTuple):
    """How well one separator cuts a text."""

    delimiter: str
    width: int
    """The commonest number of cells, of those above one."""
    rows: int
    share: float
    from_the_top: bool
    numbers: float
    """The share of those rows' cells that are numbers."""

    @classmethod
    def of(cls, text: str, delimiter: str, quote: str | None) -> "_Trial":
        found = (row.cells for row in parse_rows(text, delimiter, quote))
        uncommented = (row for row in found if not re.match(r"#( |$)|```", row[0]) or "" in row)
        rows = list(itertools.islice(uncommented, _SAMPLE_ROWS))
        widths = Counter(len(row) for row in rows if len(row) > 1)
        if not widths:
            return cls(delimiter, 0, 0, 0, False, 0)
        ((width, count),) = widths.most_common(1)
        even = [row for row in rows if len(row) == width]
        cells = [cell for row in even[:20] for cell in row[:100] if cell]
        numbers = sum(map(is_number, cells)) / max(len(cells), 1)
        # R quotes its header, and leaves out the name of its column of row names.
        by_r = delimiter == " " and len(rows[0]) == width - 1 > 1 and text.startswith('"')
        from_the_top = len(rows[0]) == width or by_r
        return cls(delimiter, width, count, count / len(rows), from_the_top, numbers)

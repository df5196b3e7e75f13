"""Telling a quoted cell of several lines from rows that two stray quotes have made one cell."""

import numpy as np

from recordmill.errors import DataError
from recordmill.sources.tables.scanning import Mask, Places, Scan, Syntax
from recordmill.text import counted

_MANY_ROWS = 100


def check_quotes(
    scan: Scan, line: int, widths: range, where: str, strict: bool = False
) -> list[int]:
    """Raise if a quoted cell holds what look like rows, with any of `widths` cells each.

    Where most cells of several lines are plainly text, a short one may look like rows by chance.
    Unless `strict`, their lines are returned, to warn of. `scan` is trimmed, and starts at `line`.
    """
    first, last = scan.first_lines, scan.last_lines
    if (first == last).all():
        return []
    leading = scan.data[np.append(0, scan.line_ends + 1)[:-1]]
    is_filled = ~np.isin(leading, list(b"\r\n"))
    cells = _cells_per_line(scan)
    is_row = is_filled & (cells >= widths.start) & (cells < widths.stop)
    is_digit = np.isin(leading, list(b"0123456789"))
    ordinary = first[(first == last) & is_filled[first]]
    if len(ordinary) and is_digit[ordinary].all():  # Then a row starts with a number.
        is_row &= is_digit | (leading == ord(scan.syntax.quote or '"'))

    def per_row(lines: Mask) -> Places:
        return np.diff(np.cumsum(lines)[last], prepend=0)

    rows = per_row(is_row)
    is_suspect = (rows > 1) & (2 * rows > per_row(is_filled))
    among_texts = not strict and 2 * is_suspect.sum() < (last > first).sum()
    for row in np.flatnonzero(is_suspect):
        if rows[row] >= _MANY_ROWS or not among_texts:
            raise DataError(
                f"{where}, lines {line + first[row]:,} to {line + last[row]:,}: the text between "
                f"two quotes looks like {counted(int(rows[row]), 'row')}. If those are rows, "
                "remove the quotes, or pass --quote none to read every quote as plain text. "
                "If it is one cell, pass --multiline-cells."
            )
    return list((line + first[is_suspect]).tolist())


def check_quotes_in(text: str, syntax: Syntax, width: int, where: str) -> None:
    """Like `check_quotes`, for the start of a file, which may end inside a quoted cell."""
    if syntax.quote and syntax.quote in text:
        scan = Scan(f"{text}\n{syntax.quote}\n".encode(), syntax).trimmed()
        check_quotes(scan, 1, range(width, width + 1), where, strict=True)


def _cells_per_line(scan: Scan) -> Places:
    """Count each line's cells, taking the quotes of any cell of several lines for plain text."""
    ends, marks = scan.line_ends, np.flatnonzero(scan.data == ord(scan.syntax.delimiter))
    if scan.syntax.delimiter == " ":
        marks = marks[np.diff(marks, prepend=-2) > 1]
    is_edge = scan.outside(marks)
    # Two places are in one cell if as many separators and row ends come before each.
    edges = np.sort(np.append(marks[is_edge], ends[scan.last_lines]), kind="stable")
    has_lines = np.zeros(len(edges) + 1, bool)
    has_lines[np.searchsorted(edges, np.delete(ends, scan.last_lines))] = True
    is_edge[~is_edge] = has_lines[np.searchsorted(edges, marks[~is_edge])]
    return np.diff(np.searchsorted(marks[is_edge], ends), prepend=0) + 1

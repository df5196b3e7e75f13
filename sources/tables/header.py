"""Where a delimited table starts, and its columns' names. See docs/reference/tables.md."""

import itertools
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from recordmill.errors import DataError, UsageError
from recordmill.reporting.findings import Finding, NamedWarning
from recordmill.schemas.tables import Table
from recordmill.sources.delimited import Row
from recordmill.sources.tables.first_row import MOST_HEADER_ROWS, Body, is_value
from recordmill.sources.tables.limits import check_width
from recordmill.text import counted, quoted, some

_REPEATED = "Repeated column names, which were numbered"


class Header(NamedTuple):
    """The top of a table. A blank name is a column that has none."""

    names: list[str]
    data: int
    """The index of the first row of data."""
    rows: list[Row]
    """The header, if there is one, and any rows between it and the data, such as one of units."""


def find_header(rows: list[Row], table: Table, where: str) -> Header:
    """Find the header among a file's first rows."""
    # Counting cells as well as rows keeps a few titles from outvoting a short table.
    widths = Counter(len(row.cells) for row in rows)
    width = max(widths, key=lambda width: (widths[width] * min(width, 3), width))
    check_width(max(width, len(rows[0].cells)), where)
    top = 0 if table.skip_rows is not None else _count_titles(rows, width)
    if table.header is False:  # Then a sparse row of the table's width is a row.
        top = next((n for n in range(top) if len(rows[n].cells) == width > 1), top)
    elif table.header and top and len(rows[top - 1].cells) == width:
        top -= any(map(is_value, rows[top].cells)) and not any(map(is_value, rows[top - 1].cells))
    body = Body(rows[top + 1 :], table.na or ())
    present = table.header
    if present is None:
        top, present = _guess_header(rows, top, width, body, table, where)
    if not present:
        return Header(_given(table, [""] * width, where), top, [])
    heads = [rows[top], *body.further_heads(rows[top + 1 : top + MOST_HEADER_ROWS])]
    chosen = 0
    if table.skip_rows is None:  # A row of group names has gaps, where the real names have none.
        chosen = max(range(len(heads)), key=lambda n: sum(map(bool, heads[n].cells)))
    names = _uncommented(heads[chosen].cells, width)
    data = top + len(heads)
    longer = [row for row in rows[data:] if any(row.cells[len(names) :])]
    if table.names and len(table.names) == width:
        names = [""] * width
    elif 2 * len(longer) > len(rows[data:]) > 1:
        raise DataError(
            f"{where}, line {longer[0].line}: found {len(longer[0].cells)} cells, as in most rows, "
            f"but the header on line {heads[chosen].line} has {len(names)}. Name every column with "
            "--names, or say where the table starts with --skip-rows."
        )
    return Header(_given(table, names, where), data, heads[chosen:])


def distinct_names(names: Sequence[str]) -> tuple[list[str], list[Finding]]:
    """Return a name of its own for each column: `column_3` for a blank, `a_2` for a second `a`."""
    names = [unicodedata.normalize("NFC", name.strip()) for name in names]
    taken, result = set(names), []
    seen: Counter[str] = Counter()
    warnings: list[Finding] = []
    for position, name in enumerate(names, start=1):
        seen[name] += 1
        if not name or seen[name] > 1:
            stem = name or f"column_{position}"
            numbered = (f"{stem}_{n}" for n in itertools.count(seen[name] if name else 2))
            options = numbered if name else itertools.chain([stem], numbered)
            new = next(option for option in options if option not in taken)
            if name:
                warnings.append(NamedWarning(_REPEATED, name, new))
            taken.add(name := new)
        result.append(name)
    return result, warnings


def _count_titles(rows: list[Row], width: int) -> int:
    """Count the leading rows that fill too few cells to be the table's."""
    filled = sorted(sum(map(bool, row.cells)) for row in rows)
    usual = filled[len(filled) // 2] if width > 1 else 1
    if len(rows) < 8:
        usual = max(usual, filled[-1])

    def is_title(number: int) -> bool:
        row, cells = rows[number].cells, sum(map(bool, rows[number].cells))
        if row[0].startswith(("```", "# ")) and cells != width:
            return True
        if len(row) == width == 2 and not row[0]:  # One column and a nameless index.
            return False
        narrow = len(row) < width - 1 or (cells == 2 and row[0].endswith(":"))
        return narrow and cells < usual - 1 if cells > 1 else usual > 1

    return next((n for n in range(len(rows)) if not is_title(n)), 0)


def _guess_header(
    rows: list[Row], top: int, width: int, body: Body, table: Table, where: str
) -> tuple[int, bool]:
    """Return the row that the table starts with, and whether it is a header."""
    row, above = rows[top], rows[top - 1].cells
    present, proven = body.is_headed_by(row), body.names_over_values(row)
    if present and table.names and not proven and list(table.names) != row.cells:
        present = None
    if present is None:
        raise DataError(
            f"{where}, line {row.line}: {some(map(quoted, row.cells))} may be the names of the "
            "columns, or the first row. Say which with --header or --no-header."
        )
    # One cell straight above nothing but text may be the header of one column.
    may_be_header = top == len(above) == 1 and rows[0].next_line == row.line and not proven
    if not top or (present and not may_be_header):
        return top, present
    if not present and len(_uncommented(above, width)) == width and above[0].startswith("#"):
        return top - 1, True
    if all(row.cells[0].startswith(("```", "#", "%", "|", "@")) for row in rows[:top]):
        return top, present
    if top == 1 and len(above) == width and any(map(is_value, above)):
        return 0, False  # A first row with one value in it.
    cells = counted(sum(map(bool, above)), "cell")
    raise DataError(
        f"{where}, line {rows[top - 1].line}: found {cells} above rows of {width}. If that line is "
        f"a title, pass --skip-rows {row.line - 1}. If it is the header, pass --header, and name "
        "the separator with --delimiter, or none for one column."
    )


def _uncommented(cells: list[str], width: int) -> list[str]:
    """Drop the `# ` that NumPy puts before a header."""
    if cells[0] == "#" and len(cells) == width + 1:
        return cells[1:]
    return [cells[0].removeprefix("# "), *cells[1:]]


def _given(table: Table, names: list[str], where: str) -> list[str]:
    if table.names is None:
        return names
    left = names[len(table.names) :]
    if len(table.names) > len(names) or any(left) or (len(left) > 1 and not any(names)):
        raise UsageError(
            f"--names gives {counted(len(table.names), 'name')}, but {where} has "
            f"{counted(len(names), 'column')}."
        )
    return [*table.names, *left]

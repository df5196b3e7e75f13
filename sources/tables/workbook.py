"""The sheets of an Excel workbook, rewritten as delimited text so that the same rules read them."""

import datetime
import fnmatch
import itertools
import re
import shlex
import threading
import warnings
import zipfile
from collections.abc import Iterator
from typing import Any, NamedTuple

from recordmill.errors import DataError, RecordmillError, UsageError
from recordmill.reporting.findings import Finding, Guess, Question
from recordmill.schemas.settings import SPLIT_NAMES
from recordmill.schemas.tables import Table
from recordmill.sources.tables.limits import MAX_WORKBOOK_BYTES
from recordmill.sources.tables.parsed import SHEET
from recordmill.sources.tables.sheet_cells import Merge, SheetCells, find_blanks
from recordmill.storage.files import new_path, open_file, storage_for
from recordmill.text import folded, needs_extra, printable, quoted, some, suggest

_LOSES_DIGITS = re.compile(r"\s*(\d+\.\d*0|\d+[eE]\d+)\s*")
_PADDED = re.compile(r'0+((\\?[- ]|"[- ]")0+)*(;@)?')
"""A display format like that of ZIP codes: 00000, or 00000-0000."""
_WARNINGS_LOCK = threading.Lock()
"""Two threads in `catch_warnings` at once could leave every warning ignored for good."""
_MAX_ROWS = 2**20
_FIRST_ROWS = 200


class Sheet(NamedTuple):
    """A sheet as a scratch file, in which cells are separated by SHEET."""

    title: str
    path: str
    cells: SheetCells


class _Start(NamedTuple):
    """What a sheet's first rows show."""

    rows: int
    """How many fill more than one cell."""
    header: frozenset[str]


def export_sheets(
    path: str, table: Table, where: str, scratch: str, usual: str | None
) -> tuple[list[Sheet], list[Finding]]:
    """Write out the named sheets, or else the `usual` or first table and those with its header."""
    try:
        import openpyxl
    except ImportError:
        raise DataError(needs_extra(f"{where}, an Excel workbook,", "xlsx")) from None
    findings: list[Finding] = []
    with open_file(path) as file, _WARNINGS_LOCK, warnings.catch_warnings(action="ignore"):
        try:
            _check_archive(archive := zipfile.ZipFile(file), where)
            book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
            if table.sheet:
                chosen = _named(book.worksheets, table.sheet, where)
            else:
                chosen, findings = _choose(book.worksheets, usual, where)
            # openpyxl reports this setting as true wherever it is left out.
            parts = (archive.read(it) for it in archive.namelist() if it == "xl/workbook.xml")
            is_uncalculated = any(b'fullCalcOnLoad="1"' in part for part in parts)
            return [_export(it, table, is_uncalculated, scratch) for it in chosen], findings
        except Exception as error:  # openpyxl has no error class of its own.
            if isinstance(error, RecordmillError | MemoryError) or getattr(error, "errno", None):
                raise
            raise DataError(f"{where} is a damaged workbook: {printable(error)}.") from None


def _export(sheet: Any, table: Table, is_uncalculated: bool, scratch: str) -> Sheet:
    with sheet._get_source() as source:  # A read-only sheet has no other way to its merged cells.
        formulas, merged = find_blanks(source, is_uncalculated)
    target, decimal = new_path(scratch, "texts"), table.decimal or "."
    exact, merges, starts = {}, dict[int, list[Merge]](), [0, 1]
    with storage_for(target).create(target, durable=False) as file:
        for number, row in enumerate(_rows(sheet), 1):
            for column, value in enumerate(row):
                if isinstance(value, str) and _LOSES_DIGITS.fullmatch(value):
                    exact[column] = starts[number]
            for column, last in merged.get(number, {}).items():
                if column < len(row) and (value := _spelled(row[column], decimal).strip(" ")):
                    merges.setdefault(column, []).append(Merge(number, last, value))
            text = f"{SHEET.join(_quoted(_spelled(value, decimal)) for value in row)}\n".encode()
            file.write(text)
            starts.append(starts[number] + len(text.splitlines()))

    def line(row: int) -> int:  # A row takes several lines if a cell has line breaks.
        return starts[min(row, len(starts) - 1)]

    merges = {n: [Merge(line(a), line(b), text) for a, b, text in it] for n, it in merges.items()}
    formulas = {column: line(row) for column, row in formulas.items()}
    return Sheet(sheet.title, target, SheetCells(exact, formulas, merges))


def _check_archive(archive: zipfile.ZipFile, where: str) -> None:
    members = archive.infolist()
    if not any(member.filename.startswith("xl/") for member in members):
        raise DataError(f"{where} is a ZIP archive, not a workbook. Unpack it, or save it as CSV.")
    if (size := sum(member.file_size for member in members)) > MAX_WORKBOOK_BYTES:
        raise DataError(
            f"{where} unpacks to {size:,} bytes, over the limit of {MAX_WORKBOOK_BYTES:,}. "
            "Save it as CSV."
        )


def _named(sheets: list[Any], pattern: str, where: str) -> list[Any]:
    """A title cannot hold `*`, `?` or brackets, so it is a pattern that matches only itself."""
    matching = [sheet for sheet in sheets if fnmatch.fnmatchcase(sheet.title, pattern)]
    if not matching:
        titles = [sheet.title for sheet in sheets]
        raise UsageError(f"--sheet: {where} has no sheet {pattern!r}. {suggest(pattern, titles)}")
    if len(matching) == 1:
        return matching
    return list(_tables(matching)) or matching[:1]


def _choose(sheets: list[Any], usual: str | None, where: str) -> tuple[list[Any], list[Finding]]:
    tables = _tables(sheets)
    first = next(itertools.chain((it for it in sheets if it.title == usual), tables, sheets))
    start = tables.pop(first, None) or _start(first)
    chosen = [first, *(sheet for sheet, it in tables.items() if it.header == start.header)]
    others = {sheet: it for sheet, it in tables.items() if it.header != start.header}
    text = f"Read the sheet{'s' if chosen[1:] else ''} {some(repr(it.title) for it in chosen)}"
    text += f", and not {some(repr(it.title) for it in others)}." if others else "."
    findings: list[Finding] = [Guess({"sheet": None if chosen[1:] else first.title}, text)]
    # Notes and summaries are shorter than the data, and have other columns.
    rivals = [
        sheet
        for sheet, it in others.items()
        if 2 * len(it.header & start.header) > len(it.header | start.header)
        or (it.rows >= start.rows and first.title != usual)
    ]
    if splits := [it.title for it in chosen if chosen[1:] and folded(it.title) in SPLIT_NAMES]:
        findings.append(
            Question(
                f"{where} has sheets that are named as splits: {some(map(quoted, splits))}. To "
                "keep them apart, save each as a file of that name. Otherwise pass --sheet '*' "
                f"to pool them, or {_flag(first)} to read only that one."
            )
        )
    elif rivals:
        findings.append(
            Question(
                f"{where} has tables with different headers, in {quoted(first.title)} and "
                f"{some(quoted(it.title) for it in rivals)}. Choose one with {_flag(first)} or "
                f"{_flag(rivals[0])}, or read all with --sheet '*'."
            )
        )
    return chosen, findings


def _flag(sheet: Any) -> str:
    return f"--sheet {printable(shlex.quote(sheet.title))}"


def _tables(sheets: list[Any]) -> dict[Any, _Start]:
    """Return the visible sheets that hold a table."""
    starts = {sheet: _start(sheet) for sheet in sheets if sheet.sheet_state == "visible"}
    tables = {sheet: start for sheet, start in starts.items() if start.rows > 1}
    # A table of one column has no row that fills two cells.
    return tables or {sheet: start for sheet, start in starts.items() if start.header}


def _start(sheet: Any) -> _Start:
    rows = itertools.islice(_rows(sheet), _FIRST_ROWS)
    filled = [[folded(str(cell)) for cell in row if cell is not None] for row in rows]
    widest = max(map(len, filled), default=0)
    header = next((row for row in filled if len(row) > widest / 2), [])  # It may be below titles.
    return _Start(sum(len(row) > 1 for row in filled), frozenset(header))


def _rows(sheet: Any) -> Iterator[list[Any]]:
    """Yield rows at the width of the first few, since a sheet does not store blank cells."""
    sheet.reset_dimensions()  # Some writers state too few, and rows would be lost.
    rows = map(_values, sheet.iter_rows())
    first = list(itertools.islice(rows, _FIRST_ROWS))
    width = max(map(len, first), default=0)
    for number, cells in enumerate(itertools.chain(first, rows)):
        if number == _MAX_ROWS:
            raise ValueError(f"it has over {_MAX_ROWS:,} rows, which no workbook can")
        yield cells and cells + [None] * (width - len(cells))


def _value(cell: Any) -> Any:
    """Return a cell's value, with the leading zeros that its format shows."""
    value = cell.value
    if (
        type(value) is int
        and value >= 0
        and cell.has_style
        and _PADDED.fullmatch(cell.number_format)
    ):
        return str(value).zfill(cell.number_format.count("0"))
    return value


def _values(row: Any) -> list[Any]:
    """Return a row's values, up to the last that is not blank."""
    cells = list(map(_value, row))
    while cells and cells[-1] is None:
        cells.pop()
    return cells


def _spelled(value: Any, decimal: str) -> str:
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        value = value.date()
    elif isinstance(value, float):
        value = repr(value).removesuffix(".0").replace(".", decimal)
    return "" if value is None else str(value).replace("_x000D_", "\r")


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"' if re.search(f'["\r\n{SHEET}]', text) else text

"""A label file's cells as text, from the table source's reader."""

import itertools
import json
import re
from collections.abc import Generator, Iterator
from typing import NamedTuple

import pyarrow as pa

from recordmill.errors import DataError, UsageError
from recordmill.formats.lists import is_list, items, with_items
from recordmill.reporting.findings import (
    Code,
    DatasetWarning,
    Finding,
    Guess,
    NamedWarning,
    Question,
    with_findings,
)
from recordmill.schemas.labels import LabelledFiles
from recordmill.schemas.source_file import MAX_FILE_BYTES
from recordmill.sources.delimited import Row
from recordmill.sources.encodings import held_encodings
from recordmill.sources.files.column_names import is_header
from recordmill.sources.listing import file_at
from recordmill.sources.tables.csv_files import RaggedTable
from recordmill.sources.tables.csv_rows import CsvLayout, CsvPart
from recordmill.sources.tables.files import cut_file
from recordmill.sources.tables.parsed import Cells
from recordmill.sources.tables.reading import Reading, read_cells
from recordmill.storage.files import absolute
from recordmill.text import folded, printable, suggest

_MAX_CELL = 2**17
_DIALECT = ("delimiter", "quote", "multiline_cells", "text_encoding", "sheet", "decimal")


class LabelTable(NamedTuple):
    """Rows of one width, as text. A column without a name in the file has its number, from 1."""

    where: str
    header: list[str]
    unnamed: set[int]
    rows: list[Row]
    unsupported: dict[str, str]
    """The columns that cannot be labels or names of files, with what they hold."""
    typed: list[Cells]
    """The same cells with their types, if the file is Parquet or JSON Lines."""
    style: str = ""
    exact: frozenset[int] = frozenset()
    """The columns in which a workbook has text that would change if read as a number."""

    @property
    def name(self) -> str:
        """The file's name."""
        return self.where.rpartition("/")[2]

    def find(self, name: str) -> int | None:
        """Return the position of a column, whose name may be in another case."""
        for spell in (str, folded):
            matches = [n for n, column in enumerate(self.header) if spell(column) == spell(name)]
            if len(matches) > 1:
                raise DataError(
                    f"{self.where} has {len(matches)} columns named {name!r}. Rename one."
                )
            if matches:
                return matches[0]
        return None

    def require(self, name: str, flag: str) -> int:
        """Like `find`, but raise if there is no such column."""
        if (column := self.find(name)) is None:
            known = suggest(name, self.header)
            raise UsageError(f"{flag}: {self.where} has no column {name!r}. {known}")
        return column

    def texts(self, column: int) -> list[str]:
        """Return the cells of one column."""
        return [row.cells[column] for row in self.rows]

    def place(self, row: int) -> str:
        """Say where a row is."""
        return f"{self.where}, line {self.rows[row].line}"


def read_label_table(
    path: str, source: LabelledFiles, previous: str | None, scratch: str
) -> Generator[Finding, None, LabelTable]:
    """Return one of the source's tables, and yield what was guessed in reading it."""
    flag = "--labels" if absolute(path) == absolute(source.labels) else "--split-table"
    read = yield from _read(path, flag, source, previous, scratch)
    if read.header and not read.rows and not read.typed:
        raise DataError(f"{read.where}: found a header but no rows.")
    if not read.rows:
        raise DataError(f"{read.where}: expected rows with a file and a label, but found none.")
    return read


def read_named_columns(path: str, flag: str, scratch: str) -> Generator[Finding, None, LabelTable]:
    """Return a table with a header that no setting describes. It may have no rows."""
    settings = LabelledFiles(path, labels=absolute(path), header=True, multiline_cells=True)
    reading = _read(path, flag, settings, None, scratch)
    # A recipe's dialect is that of its label file.
    return with_findings(reading, lambda it: None if isinstance(it, Guess | Code) else it)


def _read(
    path: str, flag: str, source: LabelledFiles, previous: str | None, scratch: str
) -> Generator[Finding, None, LabelTable]:
    where = printable(path := absolute(path))
    if not (item := file_at(path, path)):
        raise DataError(f"{flag}: there is no file {where}.")
    if item.size > MAX_FILE_BYTES:
        raise DataError(f"{where}: {item.size:,} bytes is over the limit of {MAX_FILE_BYTES:,}.")
    # A table's rules for headers and titles would take some rows of labels for those.
    dialect = {name: getattr(source, name) for name in _DIALECT}
    table = RaggedTable(path, header=False, skip_rows=source.skip_rows or 0, **dialect)
    rows, blocks, layout = list[Row](), list[Cells](), None
    sheet, above = "", 0
    for found in cut_file(item, table, scratch, encodings=held_encodings(previous)):
        if isinstance(found, CsvPart):
            if found.origin.file != sheet:  # Rows are told apart by their lines, so those count on.
                sheet, above = found.origin.file, rows[-1].line if rows else 0
            rows += (Row(above + it.line, it.cells) if above else it for it in found.rows())
            layout = found.layout
        elif isinstance(found, Finding):
            yield from _for_labels(found)
        else:
            blocks += found.read()
    for row in rows:
        if len("".join(row.cells)) > _MAX_CELL and max(map(len, row.cells)) > _MAX_CELL:
            raise DataError(f"{where}, line {row.line}: a cell is over {_MAX_CELL:,} characters.")
    return _from_text(rows, layout, source, where) if layout and rows else _as_text(blocks, where)


def _from_text(rows: list[Row], layout: CsvLayout, source: LabelledFiles, where: str) -> LabelTable:
    rows, margin = _without_margins(rows)
    first = rows[0].cells if rows else []
    has_header = source.header
    if has_header is None:
        has_header = is_header(first, source)
    header = first if has_header and rows else [""] * len(first)
    if source.names:
        header = [*source.names, *[""] * (len(first) - len(source.names))]
    if len(header) > len(first) > 0:
        raise UsageError(
            f"--names gives {len(header)} names, but {where} has {len(first)} columns."
        )
    width = max((n + 1 for n, name in enumerate(header) if name), default=len(header))
    for row in rows if width < len(first) else ():
        if any(row.cells[width:]):
            raise DataError(
                f"{where}, line {row.line}: found more cells than the header's {width}. "
                "Put quotes around a cell that holds the separator."
            )
    if has_header and rows:
        rows = [row for row in rows[1:] if row.cells != first]  # Joined files repeat their header.
    unnamed = {n for n, name in enumerate(header) if not name and (has_header or source.names)}
    header = [name or str(number) for number, name in enumerate(header, start=1)]
    exact = frozenset(layout.names.index(name) - margin for name in layout.exact)
    return LabelTable(where, header, unnamed, rows, {}, [], layout.syntax.delimiter, exact)


def _for_labels(found: Finding) -> Iterator[Finding]:
    """Yield a table's finding without the guesses that a recipe must not hold it to."""
    match found:
        case Guess(settings={"sheet": _}):
            yield Guess({}, found.text)
        case Guess() if "header" not in found.settings:
            yield found
        case NamedWarning():
            yield NamedWarning(found.topic, found.subject.rpartition("/")[2], found.detail)
        case DatasetWarning() | Question() | Code():
            yield found


def _as_text(blocks: list[Cells], where: str) -> LabelTable:
    """Return the cells of Parquet or JSON Lines as a CSV file would spell them."""
    names = list(dict.fromkeys(name for block in blocks for name in block.columns))
    table = LabelTable(where, names, set(), [], {}, blocks)
    for block in blocks:
        for line, reason in block.rejects.items():
            raise DataError(f"{where}, line {line}: {reason}.")
        table.unsupported.update(block.unsupported)
        texts = {name: [""] * len(block.lines) for name in names}
        for name, column in block.columns.items():
            texts[name] = _texts(column)
            if is_list(column) and "\\" in "".join(texts[name]):  # Nothing would undo an escape.
                table.unsupported[name] = "lists with a quote, a backslash or a line break in them"
        rows = zip(block.lines.tolist(), *texts.values(), strict=True)
        table.rows.extend(Row(line, cells) for line, *cells in rows if any(cells))
    return table


def _texts(column: pa.Array) -> list[str]:
    texts = with_items(column, read_cells(items(column), Reading("text")).values).to_pylist()
    if is_list(column):
        return [json.dumps(list(filter(None, cell or ())), ensure_ascii=False) for cell in texts]
    return [(cell or "").strip() for cell in texts]


def _without_margins(rows: list[Row]) -> tuple[list[Row], int]:
    """Drop comments, titles above a table and empty columns beside it, and count those before."""
    rows = [row for row in rows if not row.cells[0].startswith("# ")]
    if not rows:
        return rows, 0
    # A title fills one cell, where the header of a real table fills several.
    first = next((n for n, row in enumerate(rows) if len(row.cells) - row.cells.count("") > 1), 0)
    titles = list(itertools.takewhile(_is_title, rows[:first]))
    if titles and len(titles[-1].cells) == 2 and not titles[-1].cells[0]:
        titles.pop()  # It is the header of one column and a nameless index.
    rows = rows[len(titles) :]
    columns = range(max(len(row.cells) for row in rows))
    start, last = (
        next(n for n in each if any(n < len(row.cells) and row.cells[n] for row in rows))
        for each in (columns, reversed(columns))
    )
    for row in rows:
        if start or len(row.cells) != last + 1:
            row.cells = (row.cells + [""] * last)[start : last + 1]
    return rows, start


def _is_title(row: Row) -> bool:
    """Whether a row of one cell is prose, and not a file name whose other cells are blank."""
    return not re.fullmatch(r"\d+|.*\.[a-zA-Z]{3,4}", "".join(row.cells))

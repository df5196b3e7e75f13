"""A delimited file to portions: its dialect, its header and its spans."""

import dataclasses
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator

from recordmill.reporting.findings import Finding, Guess, Question
from recordmill.reporting.rejects import Reject
from recordmill.schemas.tables import Table
from recordmill.sources.delimited import Row, guess_delimiter, parse_rows
from recordmill.sources.origin import Origin
from recordmill.sources.tables import limits
from recordmill.sources.tables.csv_rows import CsvLayout, CsvPart
from recordmill.sources.tables.header import distinct_names, find_header
from recordmill.sources.tables.parsed import TablePart
from recordmill.sources.tables.scanning import Scan, Syntax
from recordmill.sources.tables.sheet_cells import SheetCells
from recordmill.sources.tables.spans import Span, TextFile
from recordmill.sources.tables.stray_quotes import check_quotes_in
from recordmill.text import counted, find_column, printable, quoted, some

_STAND_IN = "\x1e"
"""Replaces a separator of several characters."""
_SAMPLE_ROWS = 200
_SAMPLE_CELLS = 100_000
_SPELLED = {",": "commas", ";": "semicolons", "\t": "tabs", " ": "spaces", "\x1d": "nothing"}
_LINE_END = re.compile(r"\r\n?|\n")


class RaggedTable(Table):
    """A table of several columns, whose rows may be short. Read it by `CsvPart.rows`."""


def cut_csv(
    text: TextFile, head: str, origin: Origin, table: Table, scratch: str, sheet: SheetCells
) -> Iterator[TablePart | Finding]:
    """Yield the portions of a delimited file that starts with `head`, and what was guessed.

    `sheet` is empty unless the text is that of a workbook.
    """
    where, skipped = printable(origin.file), table.skip_rows or 0
    body = "\n" * skipped + head[_line_start(head, skipped + 1) :]
    separator, quote = _guess_syntax(body, origin.file, table)
    syntax = Syntax(separator, quote) if len(separator) == 1 else Syntax(_STAND_IN, None)
    body = body.replace(separator, syntax.delimiter)
    rows = _sample(body, syntax)
    if not rows:
        yield Reject(origin.file, "the file has no rows", split=origin.split)
        return
    given, start, heads = find_header(rows, table, where)
    names, warnings = distinct_names(given)
    unnamed = [new for new, old in zip(names, given, strict=True) if not old]
    if not heads and not table.names:  # Only a trailing separator leaves no column.
        filled = max(n for row in rows for n, cell in enumerate(row.cells) if cell)
        unnamed = names[filled + 1 :]
    widths = Counter(len(row.cells) for row in rows[start:])
    trailing = max(max(widths, key=widths.__getitem__, default=0) - len(names), 0)
    if isinstance(table, RaggedTable):  # Its first row may name columns that few rows fill.
        trailing = max(trailing, len(rows[0].cells) - len(names))
    first = heads[0] if heads else rows[start]
    line = heads[-1].next_line if heads else first.line
    if not table.multiline_cells:  # No span holds the header, which a stray quote may be in.
        check_quotes_in(body[: _line_start(body, line)], syntax, len(names), where)
    texts = frozenset(name for n, name in enumerate(names) if sheet.exact.get(n, 0) >= line)
    below = {n: [it for it in each if it.first >= line] for n, each in sheet.merges.items()}
    merges = {name: below[n] for n, name in enumerate(names) if below.get(n)}
    formulas = [name for n, name in enumerate(names) if sheet.formulas.get(n, 0) >= line]
    if needed := [name for name in formulas if _is_read(name, table)]:
        yield Question(
            f"{where} has formulas with no stored result in {some(map(quoted, needed))}. Open it "
            "in a spreadsheet program and save it, or leave those columns out with --drop."
        )
    layout = CsvLayout(
        syntax,
        separator,
        names,
        frozenset(unnamed),
        first.cells if heads else [],
        trailing,
        bool(table.multiline_cells),
        texts,
        merges,
    )
    skip = len(head[: _line_start(head, line)].encode())
    spans = text.spans(syntax, skip, line, limits.block_bytes(len(names)), scratch)
    spans = spans or [Span("", 0, 0, 0, line)]
    for span in spans:
        ends = span is spans[0], span is spans[-1]
        yield CsvPart(origin._replace(line=span.line), span, layout, *ends)
    yield from warnings
    for row in heads[1:]:
        yield Reject(origin.key(row.line), "it looks like a row of units, or a second header")
    yield _guess(separator, syntax.quote, bool(heads), first.line - 1, table)


def with_dialect(table: Table, held: Table | None, head: str, origin: Origin) -> Table:
    """Return `table` with a held dialect for what it leaves open, unless a file has another."""
    if not (held and held.separator and table.separator in (None, held.separator)):
        return table
    body = head[_line_start(head, (table.skip_rows or held.skip_rows or 0) + 1) :].lstrip("\r\n")
    in_first_row = held.separator in body[: _line_start(body, 2)]
    if not in_first_row and _guess_syntax(body, origin.file, table).delimiter != held.separator:
        return table
    # Nothing holds that could swallow a row unseen: lines to skip, a header whose names are not
    # used, or the usual quote, which is recorded even if no cell had one.
    header = None if held.header and table.names else held.header
    return dataclasses.replace(
        table,
        delimiter=held.delimiter,
        header=header if table.header is None else table.header,
        quote=table.quote or (None if held.quote == '"' else held.quote),
    )


def _is_read(name: str, table: Table) -> bool:
    def among(names: Iterable[str | None]) -> bool:
        return any(find_column(each, [name]) for each in names if each)

    is_stored = not table.columns or among([*table.columns, table.label, table.key])
    return is_stored and not among(table.drop or ())


def _guess_syntax(body: str, name: str, table: Table) -> Syntax:
    quote = None if table.quote == "none" else table.quote or '"'
    delimiter = table.separator or guess_delimiter(body, quote, name)
    if delimiter is None and isinstance(table, RaggedTable):
        # Quotes that swallow nearly every row leave too few to find the separator in.
        delimiter = guess_delimiter(body, None, name) or " "
    elif delimiter is None:
        colons = {line.count("::") for line in body.split("\n", _SAMPLE_ROWS)[:-1] if line}
        delimiter = "::" if len(colons) == 1 and min(colons) > 1 else ","
    seldom_quoted = ("\t", "|") if isinstance(table, RaggedTable) else ("\t",)
    if delimiter in seldom_quoted and table.quote is None:
        # Many such files never quote a cell, and hold sentences that start with a quote.
        scan = Scan(f"{body}\n".encode(), Syntax(delimiter)).trimmed()
        open_cell = (
            scan.data[scan.last_row_end(from_anywhere=False) :].tobytes().rpartition(b'"')[2]
        )
        if len(scan.misquoted_rows()) or (
            open_cell and (delimiter.encode() in open_cell or len(body) < 2**16)
        ):
            quote = None
    return Syntax(delimiter, quote)


def _sample(body: str, syntax: Syntax) -> list[Row]:
    rows, cells = [], 0
    for row in itertools.islice(parse_rows(body, *syntax), _SAMPLE_ROWS):
        rows.append(row)
        if (cells := cells + len(row.cells)) > _SAMPLE_CELLS and len(rows) > 8:
            break
    return rows


def _line_start(text: str, line: int) -> int:
    """Return where a line starts, or the end of a text that has fewer."""
    ends = itertools.chain([0], (match.end() for match in _LINE_END.finditer(text)))
    return next(itertools.islice(ends, line - 1, None), len(text))


def _guess(separator: str, quote: str | None, has_header: bool, titles: int, table: Table) -> Guess:
    settings = {
        "delimiter": separator,
        "quote": quote or "none",
        "header": has_header,
        "skip_rows": titles,
    }
    text = f"Read cells separated by {_SPELLED.get(separator, repr(separator))}"
    text += ", with a header" if has_header else ", without a header"
    text += f", after {counted(titles, 'line')} of titles" if titles else ""
    text += "" if quote or table.quote else ", taking quotes as text"
    return Guess(settings, f"{text}.")

"""A span of delimited text to columns of text, with the line of each row."""

import functools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from recordmill.errors import DataError
from recordmill.reporting.findings import CountedWarning
from recordmill.sources.delimited import Row, parse_rows
from recordmill.sources.origin import Origin
from recordmill.sources.tables.parsed import Cells
from recordmill.sources.tables.scanning import Mask, Runs, Scan, Syntax, without
from recordmill.sources.tables.sheet_cells import Merge, with_merged
from recordmill.sources.tables.spans import Span
from recordmill.sources.tables.stray_quotes import check_quotes
from recordmill.sources.tables.totals import TOTALS, find_totals
from recordmill.text import counted, printable

_SWALLOWED = "Quoted cells whose lines look like rows of their own (see --multiline-cells)"
_KEPT_TOTALS = "Rows that start with a word like Total, but were kept as they may be data"
_MISQUOTED = "more follows the quote that closes a cell"
_QUOTE_HINT = "double a quote inside quotes or, if quotes are plain text, pass --quote none"


class CsvLayout(NamedTuple):
    """What all spans of one file share."""

    syntax: Syntax
    separator: str
    """As it is written, which may be several characters."""
    names: list[str]
    unnamed: frozenset[str]
    header: list[str]
    """The header as it is written, if there is one."""
    trailing: int
    """How many more separators than the header most rows end with."""
    multiline: bool
    """Whether a quoted cell is one cell, even if its lines look like rows."""
    exact: frozenset[str]
    """The columns in which a workbook has text that would change if read as a number."""
    merges: Mapping[str, list[Merge]]

    @property
    def named(self) -> int:
        """How many cells a row must have: blank ones at the end may be left out."""
        return max((n for n, x in enumerate(self.names, 1) if x not in self.unnamed), default=1)


class CsvPart(NamedTuple):
    """One span of a delimited file."""

    origin: Origin
    span: Span
    layout: CsvLayout
    is_first: bool
    is_last: bool

    def read(self) -> Iterator[Cells]:
        """Yield the span's cells. Empty rows, and repeats of the header, are passed over."""
        layout = self.layout
        syntax, separator, names, unnamed, header, *_ = layout
        text = self.span.read() if self.span.size else b"\n"
        if separator != syntax.delimiter:
            text = text.replace(separator.encode(), syntax.delimiter.encode())
        scan = Scan(text, syntax).trimmed()
        lines = self.span.line + scan.first_lines
        rejects = dict.fromkeys(self._misquoted(scan), f"{_MISQUOTED}; {_QUOTE_HINT}")
        kept = ~np.isin(scan.data[scan.rows.starts], list(b"\r\n"))
        batch = None if rejects else self._parse(scan.data)
        if batch is None:
            kept[list(rejects)] = False
            data, kept, ragged = self._evened(scan, kept)
            batch, rejects = self._parse(data), rejects | ragged
        if batch is None or batch.num_rows != kept.sum():
            raise DataError(
                f"{printable(self.origin.key(self.span.line))}: the rows from here on could not be "
                "matched to their lines. Check the file's quotes and separators."
            )
        reasons = {int(lines[row]): reason for row, reason in rejects.items()}
        lines, wanted = lines[kept], self._are_data(batch)
        widths = range(layout.named, len(names) + layout.trailing + 1)
        where = printable(self.origin.file)
        swallowed = [] if layout.multiline else check_quotes(scan, self.span.line, widths, where)
        totals, doubtful = find_totals(batch, wanted, self.is_first, self.is_last)
        for row in totals:
            wanted[row], reasons[int(lines[row])] = False, TOTALS
        warnings = [
            CountedWarning(topic, self.origin.key(found[0]), len(found))
            for topic, found in ((_SWALLOWED, swallowed), (_KEPT_TOTALS, lines[doubtful].tolist()))
            if found
        ]
        if not wanted.all():
            batch, lines = batch.filter(wanted), lines[wanted]
        columns = dict(zip(names, batch.columns, strict=True))
        cells = Cells(
            self.origin,
            syntax.delimiter,
            columns,
            lines,
            reasons,
            unnamed,
            loose=frozenset(names),
            header=tuple(header),
            warnings=warnings,
            exact=layout.exact,
        )
        yield with_merged(cells, layout.merges)

    def rows(self) -> Iterator[Row]:
        """Yield every row, of any width, as a header is read. Any stray quotes raise."""
        layout, text, line = self.layout, self.span.read(), self.span.line
        if not layout.multiline:
            widths = range(2, max(len(layout.names) + layout.trailing, 2) + 1)
            scan = Scan(text, layout.syntax).trimmed()
            check_quotes(scan, line, widths, printable(self.origin.file), strict=True)
        return parse_rows(text.decode(), *layout.syntax, line)

    def _misquoted(self, scan: Scan) -> list[int]:
        rows = scan.misquoted_rows()
        first, last = (self.span.line + n[rows] for n in (scan.first_lines, scan.last_lines))
        if len(swallowing := np.flatnonzero(last > first)):  # It may hold any number of rows.
            raise DataError(
                f"{printable(self.origin.file)}, lines {first[swallowing[0]]:,} to "
                f"{last[swallowing[0]]:,}: {_MISQUOTED}. Close the quote that is left open, or "
                f"{_QUOTE_HINT}."
            )
        return list(rows.tolist())

    def _parse(self, data: Any) -> pa.RecordBatch | None:
        """Parse rows that all have the header's width, or return None."""
        syntax, names = self.layout.syntax, [str(n) for n in range(len(self.layout.names))]
        if not len(data) or data[0] == 0xEF:
            # The line end keeps Arrow from taking a first cell's U+FEFF for a BOM.
            data = np.append(np.uint8(10), data)
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(
                    use_threads=False, block_size=len(data) + 2, column_names=names
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=syntax.delimiter,
                    quote_char=syntax.quote or False,
                    newlines_in_values=True,
                ),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False,
                    column_types=dict.fromkeys(names, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                ),
            )
        except pa.ArrowInvalid:
            return None
        chunks = [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns]
        return pa.record_batch(chunks, names)

    def _evened(self, scan: Scan, kept: Mask) -> tuple[Any, Mask, dict[int, str]]:
        """Return the `kept` rows at the header's width, which those are, and the ragged ones."""
        layout, data, (starts, ends) = self.layout, scan.data, scan.rows
        delimiter = ord(layout.syntax.delimiter)
        ends = ends - 1 - ((data[ends - 1] == 10) & (data[ends - 2] == 13) & (ends - starts > 1))
        marks = np.flatnonzero(data == delimiter)
        marks = marks[scan.outside(marks)]
        before_end = np.searchsorted(marks, ends)
        widths = np.diff(before_end, prepend=0) + 1
        extra = widths - len(layout.names)
        kept = kept & (ends - starts >= widths)  # It has more than separators.
        # Cells beyond the header's are blank if their separators are the row's last bytes.
        cuts = np.append(marks, 0)[np.where(extra > 0, before_end - extra, -1)]
        named = layout.named
        # But where other rows lack them, a separator inside a cell has pushed a blank one out.
        ragged = kept & np.where(
            extra > 0, (ends - cuts != extra) | (extra > layout.trailing), widths < named
        )
        rejects = {
            row: f"found {counted(int(widths[row]), 'cell')}, expected {named:,}"
            for row in np.flatnonzero(ragged).tolist()
        }
        kept &= ~ragged
        gone = ~kept | (extra > 0)
        runs = Runs(np.where(kept, cuts, starts), np.where(kept, ends, scan.rows.ends))
        removed = np.cumsum(gone * (runs.ends - runs.starts))
        gaps = np.repeat(ends - removed, np.maximum(-extra, 0) * kept)
        data = without(data, Runs(runs.starts[gone], runs.ends[gone]))
        return np.insert(data, gaps, delimiter), kept, rejects

    def _are_data(self, batch: pa.RecordBatch) -> Mask:
        """Tell which rows are neither empty nor the header again, as joined files repeat it."""
        wanted = np.ones(batch.num_rows, bool)
        if all(column.null_count for column in batch.columns):
            filled = functools.reduce(pc.or_, (column.is_valid() for column in batch.columns))
            wanted &= filled.to_numpy(zero_copy_only=False)
        rows = np.arange(batch.num_rows if len(self.layout.header) > 1 else 0)
        for n, (column, name) in enumerate(zip(batch.columns, self.layout.header, strict=False)):
            if len(rows):
                cells = column.take(rows) if n else pc.utf8_ltrim(column, "\ufeff")
                rows = rows[pc.equal(cells.fill_null(""), name).to_numpy(zero_copy_only=False)]
        wanted[rows] = False
        return wanted

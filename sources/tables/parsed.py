"""What the reader of every format gives: blocks of cells that are not yet interpreted."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from recordmill.reporting.findings import Finding
from recordmill.sources.origin import Origin

PARQUET, JSON = "Parquet", "JSON"
"""The styles of files that declare their types. A delimited file's style is its delimiter."""
SHEET = "\x1f"
"""The delimiter that a workbook's sheet is rewritten with."""

AS_JSON = "\0json"
"""Ends the name under which a column of `Cells.as_json` is staged."""


class Cells(NamedTuple):
    """Consecutive rows of one file, or of some small ones. A blank cell is null."""

    origin: Origin
    style: str
    """Files of one style are taken to spell their numbers and dates in one way."""
    columns: Mapping[str, pa.Array]
    lines: NDArray[np.int64]
    rejects: Mapping[int, str] = {}
    """Why each line that is left out could not be a row."""
    unnamed: frozenset[str] = frozenset()
    loose: frozenset[str] = frozenset()
    """The columns of text whose type the file does not declare."""
    unsupported: Mapping[str, str] = {}
    """The columns that only JSON can hold, with what they are. Their cells are as text."""
    as_json: Mapping[str, pa.Array] = {}
    """The JSON of each column whose cells have lost their form, such as those."""
    header: tuple[str, ...] = ()
    """The header as it is written, which `--names` may have replaced."""
    warnings: Sequence[Finding] = ()
    exact: frozenset[str] = frozenset()
    """The columns in which a workbook has text that would change if read as a number."""
    int96: frozenset[str] = frozenset()
    """The columns that a Parquet file stores as INT96 timestamps."""
    filled: Mapping[str, NDArray[np.int64]] = {}
    """The lines on which each column's value is that of a merged cell above."""
    stacked: Mapping[str, tuple[str, ...]] = {}
    """The columns that `--stack` has made, each with those that it was made of."""
    is_divided: bool = False
    """Whether its origin's split is that of its rows, and not that of its file."""

    def take(self, rows: NDArray[np.int64]) -> "Cells":
        """Return some of its rows, without the rejects and warnings."""
        columns = {name: column.take(rows) for name, column in self.columns.items()}
        as_json = {name: column.take(rows) for name, column in self.as_json.items()}
        return self._replace(
            columns=columns, as_json=as_json, lines=self.lines[rows], rejects={}, warnings=()
        )

    def part(self, rows: NDArray[np.int64]) -> "Cells":
        """Return some of its rows as a block of their own, which starts at the first of them."""
        return self.take(rows)._replace(origin=self.origin._replace(line=int(self.lines[rows[0]])))


class TablePart(Protocol):
    """A part of a file that can be read by itself."""

    @property
    def origin(self) -> Origin: ...

    def read(self) -> Iterator[Cells]: ...

"""Parquet files, a row group at a time."""

import contextlib
import re
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from recordmill.errors import DataError
from recordmill.formats.lists import concat_batches
from recordmill.sources.origin import Origin
from recordmill.sources.tables import limits
from recordmill.sources.tables.parsed import PARQUET, Cells
from recordmill.sources.tables.typed import typed_cells
from recordmill.storage.files import open_file
from recordmill.text import printable

_READ_ROWS = 2048


class RowGroup(NamedTuple):
    """One row group or, in a file that has none, just its columns."""

    origin: Origin
    path: str
    number: int | None
    whole: Collection[str] = ()

    def read(self) -> Iterator[Cells]:
        """Yield its rows in blocks. A row's number in the file stands in for its line."""
        line = self.origin.line
        with _opened(self.path, self.origin) as file:
            paths = (column.path for column in file.schema if column.physical_type == "INT96")
            int96 = frozenset(re.sub(r"\.(list\.\w+|bag\.\w+|array)$", "", path) for path in paths)
            for batch in self._batches(file):
                batch.validate(full=True)
                lines = np.arange(line, line + batch.num_rows)
                cells = typed_cells(
                    self.origin._replace(line=line), PARQUET, batch, lines, self.whole
                )
                yield cells._replace(int96=int96)
                line += batch.num_rows

    def _batches(self, file: Any) -> Iterator[pa.RecordBatch]:
        if self.number is None:
            yield pa.RecordBatch.from_pylist([], file.schema_arrow)
            return
        # A row group's own size says little, since a dictionary may hold its values only once.
        probe = next(file.iter_batches(16, [self.number], use_threads=False))
        size = limits.block_bytes(file.metadata.num_columns)
        rows = max(min(size * probe.num_rows // (probe.nbytes + 1), _READ_ROWS), 1)
        held: list[pa.RecordBatch] = []
        for batch in file.iter_batches(rows, [self.number], use_threads=False):
            held.append(batch)
            if sum(each.nbytes for each in held) >= size or len(held) * rows >= limits.BLOCK_ROWS:
                yield concat_batches(held)
                held = []
        if held:
            yield concat_batches(held)


def cut_parquet(path: str, origin: Origin, whole: Collection[str] = ()) -> Iterator[RowGroup]:
    """Yield a file's row groups."""
    with _opened(path, origin) as file:
        limits.check_width(file.metadata.num_columns, printable(origin.file))
        sizes = [file.metadata.row_group(n).num_rows for n in range(file.num_row_groups)]
    line = 1
    for number, rows in enumerate(sizes):
        if rows:
            yield RowGroup(origin._replace(line=line), path, number, whole)
            line += rows
    if line == 1:
        yield RowGroup(origin, path, None, whole)


@contextlib.contextmanager
def _opened(path: str, origin: Origin) -> Iterator[Any]:
    from pyarrow.parquet import ParquetFile  # A job on CSV files need not wait for this.

    with open_file(path) as file:
        try:
            yield ParquetFile(
                file,
                buffer_size=2**20,
                page_checksum_verification=True,
                coerce_int96_timestamp_unit="us",  # Nanoseconds reach only from 1677 to 2262.
            )
        except (pa.ArrowException, OSError, UnicodeError) as error:
            if isinstance(error, MemoryError) or getattr(error, "errno", None):
                raise
            cause = printable(str(error).strip().rstrip("."))
            raise DataError(f"{printable(origin.file)} is damaged Parquet: {cause}.") from None

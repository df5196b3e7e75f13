"""Examples as Arrow rows: a missing value is null, and an image or recording is a file's bytes."""

from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from recordmill.features.kinds import codec_for
from recordmill.readers.values import ExampleColumns
from recordmill.schemas.schema import Schema
from recordmill.storage.files import storage_for
from recordmill.store.split_reader import SplitReader

_GROUP_BYTES = 16 * 2**20


def arrow_schema(schema: Schema) -> pa.Schema:
    """Return the columns that some features become."""
    return pa.schema([(name, codec_for(it).parquet_type()) for name, it in schema.features.items()])


def arrow_batches(
    reader: SplitReader, schema: Schema, only: Collection[str] | None = None
) -> Iterator[pa.RecordBatch]:
    """Yield a reader's examples, or only some of their features, in batches of a few megabytes."""
    for records in reader.blocks():
        columns = ExampleColumns(records, schema, only)
        columns.check_files()
        yield pa.record_batch({name: arrow_column(columns, name) for name in columns.values})


def arrow_column(columns: ExampleColumns, name: str) -> pa.Array:
    """Return one feature of some records."""
    values, has, codec = columns.values[name], columns.has(name), codec_for(columns.schema[name])
    if has.all():
        return codec.export_column(values)
    return codec.export_column(values[has]).take(pa.array(has.cumsum() - 1, mask=~has))


def write_parquet(path: str, columns: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    """Write a Parquet file with row groups of some tens of megabytes."""
    file: Any
    with (
        storage_for(path).create(path) as file,
        pq.ParquetWriter(file, columns) as writer,
        ThreadPoolExecutor(1) as pool,  # One group is written while the next is read.
    ):
        written = pool.submit(int)
        for table in _row_groups(batches, columns):
            written.result()
            written = pool.submit(writer.write_table, table)
        written.result()


def _row_groups(batches: Iterable[pa.RecordBatch], columns: pa.Schema) -> Iterator[pa.Table]:
    group, size = [], 0
    for batch in batches:
        group.append(batch)
        if (size := size + batch.nbytes) > _GROUP_BYTES:
            yield pa.Table.from_batches(group, columns)
            group, size = [], 0
    if group:
        yield pa.Table.from_batches(group, columns)

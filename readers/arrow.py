"""Examples as Arrow rows: a missing value is null, and an image or recording is a file's bytes."""

from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from recordmill.features.kinds import codec_for
from recordmill.readers.values import decode_record, without_missing
from recordmill.schemas.schema import Schema
from recordmill.storage.files import storage_for
from recordmill.store.split_reader import Placed

_BATCH_BYTES = 32 * 2**20


def arrow_schema(schema: Schema) -> pa.Schema:
    """Return the columns that some features become."""
    return pa.schema([(name, codec_for(it).parquet_type()) for name, it in schema.features.items()])


def arrow_batches(records: Iterable[Placed], schema: Schema) -> Iterator[pa.RecordBatch]:
    """Yield records in batches of a few megabytes. There is always at least one."""
    codecs = {name: codec_for(feature) for name, feature in schema.features.items()}
    columns, rows, size = arrow_schema(schema), [], 0
    for where, record in records:
        present = without_missing(decode_record(record, schema, where), schema)
        rows.append({n: codecs[n].export_value(n, value, record) for n, value in present.items()})
        if (size := size + 8 * len(record)) > _BATCH_BYTES:  # Python's objects take more room.
            yield pa.RecordBatch.from_pylist(rows, columns)
            rows, size = [], 0
    yield pa.RecordBatch.from_pylist(rows, columns)


def write_parquet(path: str, columns: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    """Write a Parquet file with a row group for each batch."""
    file: Any
    with storage_for(path).create(path) as file, pq.ParquetWriter(file, columns) as writer:
        for batch in batches:
            writer.write_batch(batch)

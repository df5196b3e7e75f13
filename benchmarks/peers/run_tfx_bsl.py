"""pyarrow's CSV reader, tfx-bsl's encoder and ISA-L in a process pool, to TFRecords with GZIP.

Arguments: a CSV file with no line break in a cell, and the output. It takes the types from the
first rows, and neither splits, shuffles, hashes, syncs nor gathers statistics.
"""

import functools
import struct
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import google_crc32c
import pyarrow as pa
import pyarrow.compute
import pyarrow.csv
from isal import isal_zlib
from tfx_bsl.coders.example_coder import RecordBatchToExamplesEncoder

PART_BYTES = 4 * 2**20
STORED = {pa.float64(): pa.float32(), pa.string(): pa.large_binary()}


def masked(data):
    crc = google_crc32c.value(data)
    return (((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF).to_bytes(4, "little")


@functools.cache
def header(size):
    return (length := struct.pack("<Q", size)) + masked(length)


def as_lists(column):
    column = column.combine_chunks().cast(STORED.get(column.type, column.type))
    return pa.LargeListArray.from_arrays(range_of(len(column) + 1), column, mask=column.is_null())


@functools.lru_cache(1)
def range_of(count):
    return pa.compute.cumulative_sum(pa.repeat(1, count), start=-1)


def convert(path, output, schema, start):
    with path.open("rb") as file:
        file.seek(start)
        start += len(file.readline())  # The header, or a line of the part before.
        text = file.read(PART_BYTES - start % PART_BYTES) + file.readline()
    read = pyarrow.csv.ReadOptions(column_names=schema.names, use_threads=False)
    types = pyarrow.csv.ConvertOptions(column_types=schema, strings_can_be_null=True)
    table = pyarrow.csv.read_csv(pa.BufferReader(text), read, convert_options=types)
    batch = pa.record_batch(list(map(as_lists, table.columns)), schema.names)
    records = RecordBatchToExamplesEncoder().encode(batch)
    framed = b"".join([part for it in records for part in (header(len(it)), it, masked(it))])
    (output / f"{start}.tfrecord.gz").write_bytes(isal_zlib.compress(framed, 1, 31))
    return len(records)


if __name__ == "__main__":
    path, output = map(Path, sys.argv[1:])
    output.mkdir()
    with path.open("rb") as file:
        first = file.read(2**20) + file.readline()
    read = pyarrow.csv.ReadOptions(use_threads=False)
    schema = pyarrow.csv.read_csv(pa.BufferReader(first), read).schema
    with ProcessPoolExecutor() as pool:
        starts = range(0, path.stat().st_size, PART_BYTES)
        print(sum(pool.map(functools.partial(convert, path, output, schema), starts)))

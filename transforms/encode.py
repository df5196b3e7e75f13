"""Encoding values as records. Files come into their columns only here."""

from collections.abc import Iterator

import pyarrow as pa

from recordmill.errors import RunError
from recordmill.features.contents import Columns, stored_columns
from recordmill.formats.byte_rows import Lookup, bytes_column
from recordmill.formats.example_encoder import example_pieces
from recordmill.formats.example_parser import parse_example
from recordmill.formats.lists import columns_of
from recordmill.formats.scratch import Blob, read_blobs
from recordmill.reporting.findings import result_of
from recordmill.sources.files.decoding import FILES, FileExample, examples_in
from recordmill.sources.kinds import file_reader
from recordmill.storage.files import concurrently
from recordmill.store.builds import BuildContext
from recordmill.store.shard_reader import ShardReader
from recordmill.text import printable
from recordmill.transforms.batches import STAGED
from recordmill.transforms.decode import decode_examples


def with_files(values: pa.RecordBatch, context: BuildContext) -> Columns:
    """Return values with the stored bytes of any files that they refer to."""
    columns = columns_of(values)
    if FILES not in columns or context.schema.transformed:
        return columns
    examples, features = examples_in(values), context.schema.files
    paths = columns[STAGED].to_pylist() if STAGED in columns else [""] * len(examples)
    # One that was left out until now, as a copy or as too small, is in no record.
    if late := [row for row, it in enumerate(examples) if not (it.staged or it.record)]:
        path = _decode_late([examples[row] for row in late], context)
        for row in late:
            paths[row] = path
    places = zip(paths, examples, strict=True)
    new = iter(
        read_blobs([Blob(path, *file) for path, it in places for file in it.staged or () if file])
    )
    old = _stored_files([it.record for it in examples if it.record and not it.staged], context)
    files = [
        [file and next(new) for file in it.staged] if it.staged else next(old) for it in examples
    ]
    found = {
        name: _column([each[number] for each in files]) for number, name in enumerate(features)
    }
    return file_reader(context).with_files(columns, found)


def encoded(values: pa.RecordBatch, context: BuildContext) -> list[Lookup]:
    """Return the pieces of each example's record."""
    return example_pieces(stored_columns(with_files(values, context), context.record_schema))


def _decode_late(examples: list[FileExample], context: BuildContext) -> str:
    staged = result_of(decode_examples(examples, context, context.scratch))
    for key in (it.input.key for it in examples if it.reason):
        raise RunError(f"{printable(key)} changed while it was being read. Run it again.")
    return staged.path


def _stored_files(
    places: list[tuple[int, int]], context: BuildContext
) -> Iterator[list[bytes | None]]:
    """Yield the files in some records of the previous version."""
    readers = {
        shard: ShardReader(context.version, context.old_shards[shard].info)
        for shard in {shard for shard, _ in places}
    }
    for record in concurrently(
        lambda it: readers[it[0]].record(it[1]), places, context.previous or ""
    ):
        stored = parse_example(record)
        yield [
            b"".join(stored[name].items) if name in stored else None
            for name in context.version.schema.files
        ]


def _column(files: list[bytes | None]) -> pa.Array:
    column = bytes_column([it or b"" for it in files])
    return (
        column.take(
            pa.array([None if it is None else row for row, it in enumerate(files)], pa.int64())
        )
        if None in files
        else column
    )

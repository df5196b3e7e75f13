"""The index: a Parquet file beside each shard, with a row for each of its records, in order.

Two more tables have the same columns: the examples that were left out, and those that have been
removed from the source. docs/reference/format.md describes them all.
"""

from __future__ import annotations

import io
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from recordmill.schemas.manifest import FileInfo, Label, ShardInfo
from recordmill.store.links import KINDS, is_among
from recordmill.store.parts import write_small_file
from recordmill.store.versions import Version, read_checked

if TYPE_CHECKING:
    import pyarrow as pa

HASHES = (
    "id",  # What later builds know it by: a file's bytes, or a row's key or values.
    "content",  # A second hash: of a row's key, or of the cells of a row that names files.
    "key_hash",
    "name_hash",  # Of a removed row's key as text, for `history`.
    "group",
    "split",
    "was_predefined",
    "fold",
    "inputs_hash",  # To find copies, and to notice an edited row.
    *KINDS,
)
"""What is kept of a removed example. No name or value can be read from these."""
OF_IMAGES = ("fingerprint", "boxes")
"""What else is kept of one outside train, so that its near-duplicates stay out of train."""
VALUE = "value:"
"""Starts the columns that hold the key and the label, if no other column does."""

BESIDE = "beside:"
"""Starts those that go with a file that a function gave, such as its moments."""

COLUMNS = (
    *HASHES,
    *OF_IMAGES,
    "record_hash",  # Of all that a file's record is made of, to notice an edit.
    "is_blank",  # Its copies are not linked to it.
    *("label_hash", "details"),  # To tell copies from examples that only have the same inputs.
    *("class_ids", "time", "series", "fold_name"),  # What it is split by.
    *("file_set", "file", "line"),  # Where a row is in the source.
    *("key", "size", "revision", "digest"),  # To tell whether a file has changed.
    "segments",  # How many clips or frames its file has, if several.
    *("label", "cells", "annotations"),  # To tell what else of a file has changed.
    *("facts", "reason"),  # What decoding it showed.
    *("image_hash", "image_key"),  # To name the image of a row.
    VALUE,  # For conditions.
    *("input", "part", "result_hash", "refusal", BESIDE),  # To reuse a function's results.
    "given_key",  # Of the row that a function was given.
    *("embedded", "embedding"),  # In the files of embeddings, which are such tables too.
)
_GROUP_ROWS = 2**17
_REPETITIVE = ["split", "fold", "fold_name", "class_ids", "file_set", "file", "label", "label_hash"]


class ListedFile(NamedTuple):
    """What the index says of an example that is a file, or a row with files."""

    key: str
    label: Label
    fold: int | None
    digest: str | None
    cells: str | None
    annotations: str | None


def write_table(folder: str, name: str, batches: Iterable[pa.RecordBatch]) -> FileInfo:
    """Write rows of the index as one of a version's files. A retry writes the same bytes."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    tables = [pa.Table.from_batches([batch]) for batch in batches]
    table = pa.concat_tables(tables, promote_options="permissive")
    table = table.select(sorted(it for it in table.column_names if is_among(it, COLUMNS)))
    # Numbers here are hashes or in a shuffled order. Trying to compress them takes long.
    codecs = {it.name: "none" if pa.types.is_integer(it.type) else "zstd" for it in table.schema}
    pq.write_table(
        table,
        data := io.BytesIO(),
        row_group_size=_GROUP_ROWS,
        compression=codecs,
        use_dictionary=_REPETITIVE,
        column_encoding={"line": "DELTA_BINARY_PACKED"},
        write_statistics=False,
    )
    return write_small_file(folder, name, data.getvalue())


def read_table(
    version: Version, file: FileInfo, columns: Collection[str] = COLUMNS
) -> pa.RecordBatch:
    """Return those of some columns that one of a version's tables has."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    from recordmill.formats.lists import one_batch

    table = pq.ParquetFile(pa.BufferReader(read_checked(version.path, file)))
    names = [name for name in table.schema_arrow.names if is_among(name, columns)]
    return one_batch(table.read(names, use_threads=False))


def shard_index(
    version: Version, shard: ShardInfo, columns: Collection[str] = COLUMNS
) -> pa.RecordBatch | None:
    """Return a shard's index. In formats 1 to 3 only files have one."""
    if shard.index:
        return read_table(version, shard.index, columns)
    from recordmill.formats.lists import only_columns
    from recordmill.store import upgrade

    return (
        only_columns(upgrade.converted_list(version, shard.sources), columns)
        if shard.sources
        else None
    )


def listed_files(version: Version, shard: ShardInfo) -> list[ListedFile]:
    """Return the file that each record of a shard was made of. Rows have none."""
    index = (
        shard_index(version, shard, ListedFile._fields)
        if version.lists_files and shard.records
        else None
    )
    return [] if index is None else files_of(index)


def files_of(index: pa.RecordBatch) -> list[ListedFile]:
    """Return some rows of an index that lists files."""
    from recordmill.formats.lists import values_of

    absent = [None] * index.num_rows
    found: dict[str, list[Any]] = {
        it: values_of(index[it]) if it in index.schema.names else absent
        for it in ListedFile._fields
    }
    found["label"] = list(map(msgspec.json.Decoder(Label).decode, found["label"]))
    return list(map(ListedFile, *found.values()))

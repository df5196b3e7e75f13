"""Examples that have files, as the rows of an Arrow table, from their listing until decoding.

Each field of SourceFile is a column, and so is each of `_SAID`. For a row of a table that names
files, those fields stand for all its files, which are in a `files` column by their features.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Any, NamedTuple, TypeAlias

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recordmill.formats.arrow_blobs import load
from recordmill.formats.checksums import digest
from recordmill.formats.draws import Hashes, draw_each
from recordmill.formats.hashing import hash_texts
from recordmill.formats.lists import Mask, mask_of, values_of, with_columns
from recordmill.formats.ranges import running_total
from recordmill.formats.scratch import Blob
from recordmill.reporting.rejects import Reject
from recordmill.schemas.manifest import Label, class_names
from recordmill.schemas.source_file import MAX_FILE_BYTES, SourceFile
from recordmill.store.downloads import digest_and_keep
from recordmill.store.links import SEGMENTS
from recordmill.store.parts import for_each_file, joint_digest

FileTable: TypeAlias = pa.RecordBatch

_OF_FILE = {
    **dict.fromkeys(("key", "path", "name", "split", "digest"), pa.string()),
    **dict.fromkeys(("size", "revision", "shared_revision", "start", "segment"), pa.int64()),
}
_SAID = {
    "label": pa.binary(),  # MessagePack, as it may be a name, a number or a list of either.
    "group": pa.string(),
    "fold_name": pa.string(),  # Its cell in `--fold-column`.
    "listed": pa.bool_(),  # Whether a table has a row for it.
    "has_headers": pa.bool_(),  # Whether its files were read for the people that they name.
    "cells": pa.binary(),  # See cells.py.
    "ids": pa.binary(),  # MessagePack: its cells by their columns, where those may be groups.
    "table": pa.string(),
    "line": pa.int64(),  # With `table`, its place in a split that is not shuffled.
    "annotation": pa.binary(),  # Its Targets, as MessagePack.
    "annotation_digest": pa.binary(),
}
_LABELS = msgspec.msgpack.Decoder(Label)


class FileSlice(NamedTuple):
    """A staged FileTable."""

    blob: Blob


def to_table(files: Sequence[SourceFile]) -> FileTable:
    """Return files of which nothing has been said yet."""
    said = {name: pa.nulls(len(files), kind) for name, kind in _SAID.items()}
    said["label"] = pa.repeat(encode_labels([None])[0], len(files))
    return pa.record_batch(columns_from(files, _OF_FILE) | said)


def files_column(by_feature: Sequence[Sequence[SourceFile | None]]) -> pa.Array:
    """Return the `files` column of some rows. None is a file that a row lacks."""
    fields = [
        pa.array([it and msgspec.structs.asdict(it) for it in files], pa.struct(_OF_FILE))
        for files in by_feature
    ]
    return pa.StructArray.from_arrays(fields, list(map(str, range(len(fields)))))


def files_in(files: FileTable) -> list[SourceFile]:
    """Return the file of each example, or what stands for a row's files."""
    return list(map(SourceFile, *(values_of(files[name]) for name in SourceFile.__struct_fields__)))


def files_by_feature(files: FileTable) -> list[Sequence[SourceFile | None]]:
    """Return, for each feature that is made of files, the file of each example."""
    if not are_rows(files):
        return [files_in(files)]
    return [
        [it and SourceFile(**it) for it in each.to_pylist()] for each in files["files"].flatten()
    ]


def are_rows(files: FileTable) -> bool:
    """Whether the examples are the rows of a table that names files."""
    return "files" in files.schema.names


def columns_from(rows: Sequence[Any], types: Mapping[str, pa.DataType]) -> dict[str, pa.Array]:
    """Return a column for each of some attributes of `rows`."""
    return {n: pa.array([*map(attrgetter(n), rows)], kind) for n, kind in types.items()}


def encode_labels(labels: Iterable[Label]) -> pa.Array:
    """Return a `label` column."""
    return pa.array([*map(msgspec.msgpack.Encoder().encode, labels)], pa.binary())


def decode_labels(column: pa.Array) -> list[Label]:
    """The inverse of `encode_labels`."""
    return list(map(_LABELS.decode, values_of(column)))


def in_segments(files: FileTable, counts: Sequence[int | None]) -> FileTable:
    """Return an example for each segment. Those of one file are linked, and keyed as `a.mp4#1`.

    A file whose count is None stays as it is.
    """
    sizes = np.array([it or 1 for it in counts], np.int64)
    rows, several = np.repeat(np.arange(len(files)), sizes), np.repeat(sizes > 1, sizes)
    numbers = np.arange(len(rows)) - running_total(sizes)[rows]
    files, is_whole = files.take(rows), np.array([it is None for it in counts], bool)[rows]
    suffixes = pa.array(numbers + 1, mask=~several).cast(pa.string())
    of_several = {
        SEGMENTS: hash_texts(files["key"]) * several,
        "segments": pa.array(sizes[rows], mask=~several),
    }
    return with_columns(
        files,
        key=pc.binary_join_element_wise(files["key"], suffixes, "#", null_handling="skip"),
        segment=pa.array(numbers, mask=is_whole),
        **(of_several if several.any() else {}),
    )


def file_keys(keys: pa.Array) -> pa.Array:
    """Return the keys of the files that some segments are of."""
    return pc.replace_substring_regex(keys, r"#\d+$", "")


def key_hashes(files: FileTable) -> Hashes:
    """Return a hash of each key. A first segment has its file's, however long that becomes."""
    is_first = pc.equal(files["segment"], 0).fill_null(False)
    keys = pc.if_else(is_first, file_keys(pc.if_else(is_first, files["key"], None)), files["key"])
    return draw_each(0, "key", values_of(keys))


def held_out(files: FileTable) -> Mask:
    """Return which files have a split other than train."""
    return mask_of(pc.not_equal(files["split"], "train"))


def rejects(files: FileTable, reason: str) -> Iterator[Reject]:
    """Reject all of some files."""
    for file, label in zip(files_in(files), decode_labels(files["label"]), strict=True):
        yield Reject.of(file, reason, classes=class_names(label))


def state_of(files: FileTable) -> str:
    """Return a digest of some files' stamps, and of all that is said of them."""
    return digest(msgspec.msgpack.encode([values_of(files[name]) for name in _OF_FILE | _SAID]))


def digests_of(files: FileTable) -> list[str | None]:
    """Return the digest of each example's files, or None if one cannot be read."""
    if not are_rows(files):
        return list(for_each_file(digest_and_keep, files_in(files)))
    rows = list(zip(*files_by_feature(files), strict=True))
    present = [file for row in rows for file in row if file]
    read, digests = for_each_file(lambda it: it.digest or digest_and_keep(it), present), []
    for row in rows:
        found = [next(read) if file else None for file in row]
        digests.append(joint_digest(found) if found.count(None) == row.count(None) else None)
    return digests


def read_digests(files: FileTable, chosen: Mask) -> pa.Array:
    """Return the digest of each chosen file that can have one, and null for the others."""
    sizes = files["size"].to_numpy()
    chosen = (
        chosen & (sizes > 0) & ((sizes <= MAX_FILE_BYTES) | mask_of(files["segment"].is_valid()))
    )
    found = pa.array(digests_of(files.filter(chosen)), pa.string())
    return found.take(pa.array(np.cumsum(chosen) - 1, mask=~chosen))


def gather_files(slices: Iterable[FileSlice]) -> FileTable:
    """Return the files of some slices."""
    return load(*(it.blob for it in slices))

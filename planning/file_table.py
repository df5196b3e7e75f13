"""Many Inputs as Arrow columns, so that labelling and matching need no loop over the files.

Each field of Input is a column. `label`, `copy` and `files` hold MessagePack, and `seat` is the
three columns `shard`, `number` and `fits`.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Any, NamedTuple, TypeAlias

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recordmill.formats.hashing import hash_rows
from recordmill.formats.lists import concat_batches
from recordmill.formats.pieces import load_each, scatter
from recordmill.formats.scratch import Piece
from recordmill.planning.context import BuildContext
from recordmill.planning.index import Mask, Positions
from recordmill.planning.results import Keyed
from recordmill.schemas.inputs import MAX_FILE_BYTES, Input, RecordPosition, RecordRef
from recordmill.schemas.manifest import Label
from recordmill.store.downloads import digest_and_keep
from recordmill.store.parts import for_each_file
from recordmill.store.writer import columns_of

FileTable: TypeAlias = pa.RecordBatch

_TEXTS = "key path name split previous group digest rejected fallback_split order ids"
_NUMBERS = "size revision shared_revision stored_size start fold"
_PLAIN = {
    **dict.fromkeys(_TEXTS.split(), pa.string()),
    **dict.fromkeys(_NUMBERS.split(), pa.int64()),
    **dict.fromkeys(("replaced", "listed"), pa.bool_()),
    **dict.fromkeys(("cells", "annotation", "fingerprint"), pa.binary()),
}
_SEAT = {"shard": pa.int64(), "number": pa.int64(), "fits": pa.bool_()}
_LABELS, _COPIES = msgspec.msgpack.Decoder(Label), msgspec.msgpack.Decoder(RecordRef)
_FILES = msgspec.msgpack.Decoder(tuple[Input | None, ...])
_FILES_A_BUCKET = 1024
_BYTES_A_BUCKET = 2**24


class FileSlice(NamedTuple):
    """A staged FileTable."""

    piece: Piece


class Kinds(NamedTuple):
    """Rows, grouped by their values in some columns."""

    firsts: Positions
    """The first row of each kind."""
    of_row: Positions
    counts: list[int]

    @classmethod
    def by(cls, *columns: pa.Array) -> "Kinds":
        """Return the kinds of rows. Null is a value like any other."""
        codes = np.zeros(len(columns[0]), np.int64)
        for column in columns:
            encoded = column.dictionary_encode("encode")
            codes = codes * len(encoded.dictionary) + encoded.indices.to_numpy()
        _, firsts, of_row, counts = np.unique(codes, True, True, True)
        return cls(firsts, of_row, counts.tolist())


def to_table(inputs: Sequence[Input]) -> FileTable:
    """Return Inputs as columns."""
    columns = columns_from(inputs, _PLAIN)
    seats = [*map(attrgetter("seat"), inputs)]
    for name, kind in _SEAT.items():
        values = [seat and getattr(seat, name) for seat in seats] if any(seats) else seats
        columns[name] = pa.array(values, kind)
    for name in "copy", "files":
        found = map(attrgetter(name), inputs)
        packed = [msgspec.msgpack.encode(it) if it else None for it in found]
        columns[name] = pa.array(packed, pa.binary())
    columns["label"] = encode_labels(map(attrgetter("label"), inputs))
    return pa.record_batch(columns)


def to_inputs(files: FileTable) -> list[Input]:
    """The inverse of `to_table`."""
    columns = {name: values_of(files[name]) for name in files.schema.names}
    seats = zip(*map(columns.pop, _SEAT), strict=True)
    columns["seat"] = [None if seat[0] is None else RecordPosition(*seat) for seat in seats]
    columns["copy"] = [copy and _COPIES.decode(copy) for copy in columns["copy"]]
    columns["files"] = [_FILES.decode(each) if each else () for each in columns["files"]]
    columns["label"] = decode_labels(files["label"])
    return list(map(Input, *(columns[name] for name in Input.__struct_fields__)))


def columns_from(rows: Sequence[Any], types: Mapping[str, pa.DataType]) -> dict[str, pa.Array]:
    """Return a column for each of some attributes of `rows`."""
    return {n: pa.array([*map(attrgetter(n), rows)], kind) for n, kind in types.items()}


def values_of(column: pa.Array) -> list[Any]:
    """Return what `to_pylist` does, several times as fast in most cases."""
    if column.null_count == len(column):
        return [None] * len(column)
    if column.null_count and pa.types.is_integer(column.type):  # NumPy would make them floats.
        return list(column.to_pylist())
    return list(column.to_numpy(zero_copy_only=False).tolist())


def encode_labels(labels: Iterable[Label]) -> pa.Array:
    """Return a `label` column."""
    return pa.array([*map(msgspec.msgpack.Encoder().encode, labels)], pa.binary())


def decode_labels(column: pa.Array) -> list[Label]:
    """The inverse of `encode_labels`."""
    return list(map(_LABELS.decode, values_of(column)))


def with_columns(files: FileTable, **columns: Any) -> FileTable:
    """Return files with some columns replaced."""
    return pa.record_batch(columns_of(files) | columns, files.schema)


def mask_of(column: pa.Array) -> Mask:
    """Return where a column is true. Null is not."""
    return np.asarray(column.fill_null(False))


def held_out(files: FileTable) -> Mask:
    """Return which files have a split other than train."""
    return mask_of(pc.not_equal(files["split"], "train"))


def read_digests(files: FileTable, chosen: Mask) -> pa.Array:
    """Return the digest of each chosen file that can have one, and null for the others."""
    sizes = files["size"].to_numpy()
    chosen = chosen & (sizes > 0) & (sizes <= MAX_FILE_BYTES)
    found = pa.array(
        [*for_each_file(digest_and_keep, to_inputs(files.filter(chosen)))], pa.string()
    )
    return found.take(pa.array(np.cumsum(chosen) - 1, mask=~chosen))


def gather_files(items: Sequence[Any]) -> FileTable:
    """Return the files of the Inputs and FileSlices among some items."""
    pieces = [item.piece for item in items if isinstance(item, FileSlice)]
    inputs = [item for item in items if isinstance(item, Input)]
    tables = load_each(pieces) if pieces else []
    return concat_batches([*tables, to_table(inputs)] if inputs or not tables else tables)


def file_buckets(context: BuildContext) -> int:
    """Return how many buckets files are spread over.

    Each bucket gets a slice of every other, and as a block gives one to every range of the order.
    So past a point, their number grows only with the square root of the files.
    """
    files = context.plan.file_count
    by_count = min(files // _FILES_A_BUCKET, math.isqrt(files // 256))
    return max(by_count, context.plan.annotation_bytes // _BYTES_A_BUCKET) + 1


def key_buckets(keys: pa.Array, context: BuildContext) -> Positions:
    """Return the bucket of each key."""
    return np.asarray(hash_rows([("key", keys)], len(keys))[0] % file_buckets(context), np.int64)


def by_key(
    table: pa.RecordBatch, context: BuildContext, wrap: Callable[[Piece], Any] = FileSlice
) -> Iterator[Keyed]:
    """Stage a table by the buckets of its keys."""
    slices = scatter(table, key_buckets(table["key"], context), context.scratch)
    return (Keyed(str(bucket), wrap(piece)) for bucket, piece in slices)

"""Many Inputs as Arrow columns, so that labelling and matching need no loop over the files.

Each field of Input is a column. `label` and `files` hold MessagePack.
"""

from collections.abc import Iterable, Mapping, Sequence
from operator import attrgetter
from typing import Any, NamedTuple, TypeAlias

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recordmill.formats.lists import Mask, mask_of, values_of
from recordmill.formats.pieces import load
from recordmill.formats.scratch import Piece
from recordmill.schemas.inputs import MAX_FILE_BYTES, Input
from recordmill.schemas.manifest import Label
from recordmill.store.downloads import digest_and_keep
from recordmill.store.parts import for_each_file

FileTable: TypeAlias = pa.RecordBatch

_PLAIN = {
    **dict.fromkeys(
        ("key", "path", "name", "split", "group", "digest", "table", "ids"), pa.string()
    ),
    **dict.fromkeys(("size", "revision", "shared_revision", "start", "line"), pa.int64()),
    **dict.fromkeys(("cells", "annotation", "annotation_digest"), pa.binary()),
    "listed": pa.bool_(),
}
_LABELS = msgspec.msgpack.Decoder(Label)
_FILES = msgspec.msgpack.Decoder(tuple[Input | None, ...])


class FileSlice(NamedTuple):
    """A staged FileTable."""

    piece: Piece


def to_table(inputs: Sequence[Input]) -> FileTable:
    """Return Inputs as columns."""
    columns = columns_from(inputs, _PLAIN)
    files = [msgspec.msgpack.encode(it.files) if it.files else None for it in inputs]
    labels = encode_labels(map(attrgetter("label"), inputs))
    return pa.record_batch({**columns, "files": pa.array(files, pa.binary()), "label": labels})


def to_inputs(files: FileTable) -> list[Input]:
    """The inverse of `to_table`."""
    columns = {name: values_of(files[name]) for name in _PLAIN}
    columns["files"] = [_FILES.decode(each) if each else () for each in values_of(files["files"])]
    columns["label"] = decode_labels(files["label"])
    return list(map(Input, *(columns[name] for name in Input.__struct_fields__)))


def columns_from(rows: Sequence[Any], types: Mapping[str, pa.DataType]) -> dict[str, pa.Array]:
    """Return a column for each of some attributes of `rows`."""
    return {n: pa.array([*map(attrgetter(n), rows)], kind) for n, kind in types.items()}


def encode_labels(labels: Iterable[Label]) -> pa.Array:
    """Return a `label` column."""
    return pa.array([*map(msgspec.msgpack.Encoder().encode, labels)], pa.binary())


def decode_labels(column: pa.Array) -> list[Label]:
    """The inverse of `encode_labels`."""
    return list(map(_LABELS.decode, values_of(column)))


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


def gather_files(slices: Iterable[FileSlice]) -> FileTable:
    """Return the files of some slices."""
    return load(*(it.piece for it in slices))

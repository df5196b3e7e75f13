"""Images with their fingerprints, as the searches for near-duplicates and suspects take them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from recordmill.formats.hashing import hash_texts
from recordmill.formats.images.fingerprints import FINGERPRINT, Fingerprints
from recordmill.formats.pieces import stage
from recordmill.formats.scratch import Piece
from recordmill.planning.blocks import Block
from recordmill.planning.context import BuildContext
from recordmill.planning.index import DROPPED, Assignments, Index, index_of
from recordmill.planning.results import Keyed, bucket_of
from recordmill.schemas.manifest import SourceRecord, label_text

ImageTable: TypeAlias = pa.RecordBatch
"""A row for each image. Its `id` is a hash of its `key`, and `unit` is what `Index.units` has.

Before the split, `split` is only a ready-made one. After it, it is null for a dropped image.
"""

_COLUMNS = pa.schema(
    {
        **dict.fromkeys(("key", "split", "label"), pa.string()),
        **dict.fromkeys(("id", "image_hash", "unit"), pa.uint64()),
        **dict.fromkeys(("was_compared", "is_new", "dropped"), pa.bool_()),
        "file_size": pa.int64(),
        "fingerprint": pa.binary(FINGERPRINT.itemsize),
    }
)
_IMAGES_A_GROUP = 8192


class ImageSlice(NamedTuple):
    """A staged ImageTable."""

    piece: Piece


def block_images(block: Block, context: BuildContext) -> Iterator[Keyed]:
    """Stage those of a block's images that have a fingerprint."""
    if not context.plan.schema.images or "fingerprint" not in (index := index_of(block)):
        return
    splits = pa.repeat(pa.scalar(block.origin.split, pa.string()), len(index))
    if block.assignments:
        numbers = Assignments.of(block).splits
        splits = pa.array(context.totals.splits).take(pa.array(numbers, mask=numbers == DROPPED))
    columns = {name: index.batch[name] for name in _COLUMNS.names if name in index}
    columns |= {
        "key": index.batch["image_key"],
        "split": splits,
        "label": _labels(index, context),
        "unit": own_units(index),
        "was_compared": columns.get("was_compared", np.full(len(index), block.origin.written)),
    }
    yield from _staged(columns, context)


def decoded_images(sources: Sequence[SourceRecord], context: BuildContext) -> Iterator[Keyed]:
    """Stage images that got their fingerprints as they were loaded."""
    columns = {
        name: [getattr(it, name) for it in sources] for name in ("key", "split", "fingerprint")
    }
    hashes = hash_texts(pa.array([it.digest for it in sources], pa.string()))
    labels = [label_text(it.label) for it in sources]
    return _staged({**columns, "label": labels, "image_hash": hashes}, context)


def own_units(index: Index) -> Any:
    """Return the hash that each example shares with its group, or else with its copies."""
    return index["group" if "group" in index else "id"]


def fingerprints_in(images: ImageTable) -> Fingerprints:
    """Return the fingerprints of some images."""
    column = images["fingerprint"]
    start = column.offset * FINGERPRINT.itemsize
    return np.frombuffer(column.buffers()[1] or b"", FINGERPRINT, len(column), start)


def no_images() -> ImageTable:
    """Return an empty table."""
    return pa.RecordBatch.from_pylist([], _COLUMNS)


def shown_hashes(images: ImageTable, context: BuildContext) -> list[str | None]:
    """Return what the report finds images by, if the version does not list their keys."""
    if context.recipe.source.file_is_example:
        return [None] * images.num_rows
    return [f"{number:016x}" for number in images["image_hash"].to_pylist()]


def _labels(index: Index, context: BuildContext) -> pa.Array:
    if "label_text" in index:
        return index.batch["label_text"]
    names = pa.array([*map(str, context.plan.schema.classes), ""])
    return names.take(index["label"] % len(names))


def _staged(given: Mapping[str, Any], context: BuildContext) -> Iterator[Keyed]:
    keys = pa.array(given["key"], pa.string())
    columns = {**given, "key": keys, "id": hash_texts(keys)}
    arrays = [
        pa.array(columns.get(it.name, np.zeros(len(keys), bool))).cast(it.type) for it in _COLUMNS
    ]
    images = pa.record_batch(arrays, schema=_COLUMNS)
    images = images.filter(images["fingerprint"].is_valid())
    if images.num_rows:
        group = bucket_of(str(images["key"][0]), context.totals.rows // _IMAGES_A_GROUP + 1)
        yield Keyed(group, ImageSlice(stage([images], context.scratch)[0]))

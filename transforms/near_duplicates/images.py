"""Examples with their fingerprints, as the searches for near-duplicates and suspects take them.

A video stands here as its middle frame, and a text as its MinHash signature.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recordmill.formats import minhash
from recordmill.formats.arrow_blobs import stage
from recordmill.formats.hashing import hash_texts
from recordmill.formats.images import fingerprints
from recordmill.formats.images.fingerprints import FINGERPRINT, Fingerprints
from recordmill.formats.scratch import Blob
from recordmill.store.builds import BuildContext
from recordmill.transforms.index import Index, split_names

ImageTable: TypeAlias = pa.RecordBatch
"""A row for each image. Its `id` is a hash of its `key`.

Before the split, `split` is only a predefined one. After it, it is null for a dropped image. One
that is `gone` is only searched, so that a late copy of it stays out of train.
"""

_COLUMNS = pa.schema(
    {
        **dict.fromkeys(("key", "split", "label"), pa.string()),
        **dict.fromkeys(("id", "image_hash", "details"), pa.uint64()),
        **dict.fromkeys(("was_compared", "is_new", "dropped", "gone"), pa.bool_()),
        "file_size": pa.int64(),
        "fingerprint": pa.binary(FINGERPRINT.itemsize),
        "boxes": pa.binary(),
    }
)
_IMAGES_A_SLICE = 8192


class ImageSlice(NamedTuple):
    """A staged ImageTable."""

    blob: Blob


def are_texts(context: BuildContext) -> bool:
    """Whether the fingerprints are of texts. An example with pixels is known by those."""
    return not context.schema.as_read.with_pixels


def threshold(context: BuildContext) -> float:
    """Return the least score of near-duplicates."""
    return context.recipe.near_duplicate_threshold or (0.7 if are_texts(context) else 0.87)


def similarity(ours: Fingerprints, theirs: Fingerprints, context: BuildContext) -> NDArray[Any]:
    """Return the score of each pair."""
    return (minhash if are_texts(context) else fingerprints).similarity(ours, theirs)


def image_keys(index: Index) -> pa.Array:
    """Return what to call each example's image."""
    keys = index.column("key" if index.lists_files else "image_key")
    if not index["gone"].any():
        return keys
    return pc.coalesce(
        keys, pc.binary_join_element_wise("\0", index.column("id").cast(pa.string()), "")
    )


def stage_images(index: Index, context: BuildContext) -> Iterator[ImageSlice]:
    """Stage those of a bucket's examples that have an image."""
    if (
        not context.has_fingerprints
        or not (
            has_image := np.asarray(index.column("fingerprint").is_valid()) & ~index["rejected"]
        ).any()
    ):
        return
    splits = (
        np.where(index["dropped"], -1, index["split"]) if "split" in index else index["predefined"]
    )
    columns = {
        "key": image_keys(index),
        "split": split_names(splits, context),
        "label": index.label_texts(context.schema.classes),
        "id": hash_texts(image_keys(index)),
        "image_hash": index["image_hash" if "image_hash" in index else "id"],
        "details": index["details"] + index["label_hash"],
        "was_compared": index["gone"]
        | (index["same_record"] & index["same_place"] & index["was_stored"]),
        "is_new": ~index["was_stored"],
        "dropped": index["dropped"] & ~index["gone"],
        "gone": index["gone"],
        "boxes": index.column("boxes"),
        "file_size": index["size"],
        "fingerprint": index.column("fingerprint"),
    }
    images = pa.record_batch(
        [pa.array(columns[it.name]).filter(has_image).cast(it.type) for it in _COLUMNS],
        _COLUMNS.names,
    )
    slices = (
        images.slice(start, _IMAGES_A_SLICE) for start in range(0, len(images), _IMAGES_A_SLICE)
    )
    yield from map(ImageSlice, stage(slices, context.scratch))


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
    if context.recipe.source.file_features:
        return [None] * images.num_rows
    return [f"{number:016x}" for number in images["image_hash"].to_pylist()]

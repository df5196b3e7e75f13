"""What tells apart images that look the same: their boxes, and all else that their examples hold.

A fixed camera gives one picture of every position on a chess board, but not the same boxes.
"""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from recordmill.formats.hashing import hash_rows
from recordmill.formats.lists import Mask, columns_of, values_of, with_columns
from recordmill.schemas.annotation_features import Boxes
from recordmill.store.builds import BuildContext

ALIKE, SAME = 0.5, 0.9
"""The intersection over union from which boxes agree: to share a split, and to drop one image."""
_AT_ONCE = 2**20


def with_annotations(
    index: pa.RecordBatch, values: pa.RecordBatch, context: BuildContext
) -> pa.RecordBatch:
    """Return a batch's index with its images' `boxes` and, if any may be dropped, `details`."""
    schema, columns = context.schema, columns_of(values)
    boxes = schema.name_of(Boxes)
    if boxes in columns and "boxes" not in index.schema.names:
        found = [it if it is None else np.float16(it).tobytes() for it in values_of(columns[boxes])]
        index = with_columns(index, boxes=pa.array(found, pa.binary()))
    if context.recipe.near_duplicates != "drop" or "details" in index.schema.names:
        return index
    if context.recipe.source.file_features:
        names = {*schema.cells, *schema.annotations}
        # Masks are not drawn again for a stored example, and no other file is among the values.
        is_exact = context.dry_run or any(it.packed for it in schema.annotations.values())
        names -= schema.annotations.keys() if is_exact else set()
        others = ["annotations"] if is_exact else []
        others += ["id"] if len(schema.files) > 1 else []
    else:
        compared = list(schema.images)[:1] or [schema.main_text or ""]
        names, others = schema.features.keys() - {schema.key, *compared}, []
    said = [(name, columns[name]) for name in names - {boxes} if name in columns]
    said += [(name, index[name]) for name in others]
    return with_columns(index, details=hash_rows(said, len(index), 1)[0])


def boxes_agree(ours: NDArray[Any], theirs: NDArray[Any], least: float) -> Mask:
    """Tell which pairs of images have boxes in the same places, as they are or mirrored.

    An image of a split without annotations agrees with any.
    """
    agree = np.equal(ours, None) | np.equal(theirs, None) | (ours == theirs)  # type: ignore[call-overload]
    pairs = np.flatnonzero(~agree)
    sizes = np.array([[len(it) for it in side[pairs]] for side in (ours, theirs)], np.int64)
    for size in np.unique(sizes[0][sizes[0] == sizes[1]]).tolist():
        alike = pairs[(sizes == size).all(axis=0)]
        for some in np.array_split(alike, len(alike) * size**2 // 64 // _AT_ONCE + 1):
            first, second = (_boxes(side[some], size) for side in (ours, theirs))
            mirrored = second[..., [0, 3, 2, 1]] * [1, -1, 1, -1] + [0, 1, 0, 1]
            agree[some] = np.maximum(_worst(first, second), _worst(first, mirrored)) >= least
    return np.asarray(agree)


def _boxes(images: NDArray[Any], size: int) -> NDArray[np.float32]:
    return np.frombuffer(b"".join(images), np.float16).astype(np.float32).reshape(-1, size // 8, 4)


def _worst(ours: NDArray[Any], theirs: NDArray[Any]) -> NDArray[Any]:
    """Return, for each pair of images, how well the box with the poorest match is matched."""

    def area(starts: NDArray[Any], ends: NDArray[Any]) -> Any:
        return (ends - starts).clip(min=0).prod(axis=-1)

    a, b = ours[:, :, None], theirs[:, None]
    shared = area(np.maximum(a[..., :2], b[..., :2]), np.minimum(a[..., 2:], b[..., 2:]))
    union = area(a[..., :2], a[..., 2:]) + area(b[..., :2], b[..., 2:]) - shared
    overlaps = shared / np.maximum(union, 1e-9)
    return np.asarray(np.minimum(overlaps.max(1).min(1), overlaps.max(2).min(1)))

"""Masks of class ids, and those of single objects. Both are stored as gray PNGs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from recordmill.features.base import (
    Ids,
    Json,
    MediaCodec,
    Stored,
    count_classes,
    describe_array,
    take,
    tfds_image,
    tfds_sequence,
)
from recordmill.formats.images.stored import decode_stored, png_bytes
from recordmill.schemas.annotation_features import ClassMask, InstanceMasks
from recordmill.schemas.base_feature import Shape

if TYPE_CHECKING:
    import pyarrow as pa

    from recordmill.features.contents import Columns
    from recordmill.features.flat import Flat

_SNIPPET_FUNCTION = """\
def decode_masks(files, empty_shape):
    def decode(data):
        return tf.io.decode_png(data, 1)[..., 0]

    return tf.cond(
        tf.size(files) > 0,
        lambda: tf.map_fn(decode, files, fn_output_signature=tf.uint8),
        lambda: tf.zeros(empty_shape, tf.uint8),
    )
"""


class MaskFiles:
    """An image's instance masks, decoded one at a time. All of a large photo's take gigabytes."""

    def __init__(self, files: Sequence[bytes], shape: tuple[int, ...]) -> None:
        self.files, self.shape = files, shape

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, number: int) -> NDArray[Any]:
        mask = decode_stored(self.files[number], 1)[..., 0]
        if mask.shape != self.shape[1:]:
            raise ValueError(f"found a mask of shape {mask.shape}, expected {self.shape[1:]}")
        return mask

    def __iter__(self) -> Iterator[NDArray[Any]]:
        return map(self.__getitem__, range(len(self)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        stack = np.empty(self.shape, dtype or np.uint8)
        for number, mask in enumerate(self):
            stack[number] = mask
        return stack


class MaskCodec(MediaCodec[ClassMask]):
    """Its class counts come from a column NAME/ids, so that no mask is decoded for them."""

    def check(self, array: NDArray[Any]) -> NDArray[Any]:
        if array.shape[2:] != (1,) or not array.size:
            raise ValueError(describe_array(array))
        mask = self._cast(array)
        if (most := max(self.class_ids(mask), default=0)) >= len(self.feature.classes):
            raise ValueError(f"the class id {most}")
        return mask

    def after_function(self, dtype: str, shape: Shape) -> ClassMask | None:
        return msgspec.structs.replace(self.feature, shape=shape, optional=False)

    def to_columns(self, name: str, flat: Flat, ids: Ids) -> dict[str, pa.Array]:
        masks = _arrays(flat, self.feature.dtype)
        files = [None if mask is None else png_bytes(mask) for mask in masks]
        found = [None if mask is None else self.class_ids(mask) for mask in masks]
        return self.png_columns(name, files, found)

    def png_columns(
        self, name: str, files: Sequence[bytes | None], ids: Sequence[Sequence[int] | None]
    ) -> dict[str, pa.Array]:
        """Return the columns of masks that are encoded, with the class ids in each."""
        import pyarrow as pa

        return {
            name: pa.array(files, pa.large_binary()),
            f"{name}/ids": pa.array(ids, pa.list_(pa.int64())),
        }

    def decode(self, value: Any) -> Any:
        mask = decode_stored(value, 1, self.feature.dtype)
        self._check_shape(mask.shape)
        return mask

    def class_ids(self, value: Any) -> list[int]:
        found = np.flatnonzero(np.bincount(value.ravel())).tolist()
        return [id_ for id_ in found if id_ != self.feature.ignore]

    def count(self, name: str, columns: Columns, is_label: bool) -> dict[Any, int]:
        if not is_label:
            return {}
        return count_classes(columns[f"{name}/ids"].flatten(), self.feature.classes)

    def snippet_call(self, data: str) -> str:
        return f"tf.io.decode_png({data}, 1, tf.{self.feature.dtype})"

    def tfds_feature(self) -> Json:
        return tfds_image(self.feature.shape, self.feature.dtype, "png")


class InstanceMasksCodec(MediaCodec[InstanceMasks]):
    """A record holds a list of PNGs."""

    snippet_function = _SNIPPET_FUNCTION

    def after_function(self, dtype: str, shape: Shape) -> InstanceMasks | None:
        if dtype != "uint8" or len(shape) != 3:
            return None
        return InstanceMasks(shape=(None, shape[1], shape[2]))

    def to_columns(self, name: str, flat: Flat, ids: Ids) -> dict[str, pa.Array]:
        stacks = _arrays(flat, "uint8")
        files = [None if it is None else [png_bytes(m[..., None]) for m in it] for it in stacks]
        return self.png_columns(name, files, [None if it is None else it.shape for it in stacks])

    def png_columns(
        self, name: str, files: Sequence[list[bytes] | None], shapes: Sequence[Shape | None]
    ) -> dict[str, pa.Array]:
        """Return the columns of masks that are encoded, with the shape of each example's."""
        import pyarrow as pa

        return {
            name: pa.array(files, pa.list_(pa.large_binary())),
            f"{name}/shape": pa.array(shapes, pa.list_(pa.int64())),
        }

    def read(self, name: str, stored: Stored) -> NDArray[Any]:
        _, rows, counts, files = take(stored, name, "bytes_list", None)
        sides = self._take_shapes(name, stored, rows)[:, 1:].tolist()
        parts = zip(np.split(files, counts.cumsum()[:-1]), sides, strict=True)
        masks = (MaskFiles(list(it), (len(it), *size)) for it, size in parts)
        return np.fromiter(masks, object, len(rows))

    def decode(self, value: Any) -> Any:
        return np.asarray(value)

    def decode_lazily(self, value: Any) -> Any:
        for _ in value:  # Damage must show now, while the caller can say which record has it.
            pass
        return value

    def parquet_type(self) -> pa.DataType:
        import pyarrow as pa

        return pa.list_(pa.binary())

    def export_file(self, value: Any) -> Any:
        return value.files

    def snippet_call(self, data: str) -> str:
        return f"decode_masks({data}, {self.feature.empty_shape})"

    def tfds_feature(self) -> Json:
        return tfds_sequence(tfds_image((*self.feature.shape[1:], 1), "uint8", "png"))


def _arrays(flat: Flat, dtype: str) -> list[NDArray[Any] | None]:
    missing = flat.missing
    return [
        None
        if missing is not None and missing[row]
        else part.astype(dtype).reshape(flat.shapes[row])
        for row, part in enumerate(flat.parts())
    ]

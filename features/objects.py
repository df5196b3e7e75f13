"""The boxes, keypoints and flags of an image's objects."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from recordmill.features.base import (
    FeatureCodec,
    Ids,
    Json,
    Stored,
    take,
    tfds_connector,
    tfds_sequence,
)
from recordmill.schemas.annotation_features import Boxes, Keypoints, ObjectFlag
from recordmill.schemas.base_feature import Shape
from recordmill.text import counted

if TYPE_CHECKING:
    import pyarrow as pa

    from recordmill.features.flat import Flat

P = TypeVar("P", Boxes, Keypoints, ObjectFlag)


class ObjectsCodec(FeatureCodec[P]):
    """A record holds one flat list, with the same number of values for each object."""

    def after_function(self, dtype: str, shape: Shape) -> P | None:
        same_kind = dtype.rstrip("0123456789") == self.feature.dtype.rstrip("32")
        alike = same_kind and len(shape) == len(self.feature.shape)
        if not (alike and shape[1:] == self.feature.shape[1:]):
            return None
        return msgspec.structs.replace(self.feature, optional=False)

    def to_columns(self, name: str, flat: Flat, ids: Ids) -> dict[str, pa.Array]:
        is_float = self.feature.dtype == "float32"
        return {name: flat.column(flat.items.astype(np.float32 if is_float else np.int64))}

    def read(self, name: str, stored: Stored) -> NDArray[Any]:
        dtype, each = self.feature.dtype, math.prod(self.feature.empty_shape[1:])
        found = take(stored, name, "float_list" if dtype == "float32" else "int64_list", None)
        for count in found.counts[found.counts % each > 0]:
            raise ValueError(f"found {count} values, expected {each} for each object")
        return self._shaped(found.items.astype(dtype), found.counts)

    def _plain_item(self, item: Any) -> Any:
        return float(str(item)) if self.feature.dtype == "float32" else bool(item)


class BoxesCodec(ObjectsCodec[Boxes]):
    """TFDS knows them as boxes."""

    def cell_text(self, plain: Any) -> str:
        return counted(len(plain), "box", "boxes")

    def tfds_feature(self) -> Json:
        return tfds_sequence(tfds_connector("bounding_boxes.BBoxFeature", {}))

    def tfdv_domain(self) -> dict[str, Any]:
        return {"float_domain": {"min": 0, "max": 1}}

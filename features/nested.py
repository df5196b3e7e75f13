"""Lists and objects of any shape, such as a chat's messages."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from recordmill.features.base import FeatureCodec, Ids, Stored, take
from recordmill.formats.json_text import to_json
from recordmill.schemas.base_feature import Shape
from recordmill.schemas.features import Nested

if TYPE_CHECKING:
    import pyarrow as pa

    from recordmill.features.flat import Flat


class NestedCodec(FeatureCodec[Nested]):
    """Python's readers give lists and dicts. A record, TensorFlow and Parquet have JSON text."""

    fits_npz = False

    def _cast(self, array: NDArray[Any]) -> NDArray[Any]:
        return array

    def after_function(self, dtype: str, shape: Shape) -> Nested | None:
        return Nested() if dtype == "text" and not shape else None

    def to_columns(self, name: str, flat: Flat, ids: Ids) -> dict[str, pa.Array]:
        return {name: flat.column(flat.items.tolist(), "string")}

    def read(self, name: str, stored: Stored) -> NDArray[Any]:
        texts = take(stored, name, "bytes_list").items
        return np.fromiter(map(json.loads, texts.tolist()), object, len(texts))

    def filler(self) -> Any:
        return None

    def plain_value(self, value: Any) -> Any:
        return to_json(value)

    def export_column(self, values: NDArray[Any]) -> pa.Array:
        import pyarrow as pa

        return pa.array(map(to_json, values), pa.string())

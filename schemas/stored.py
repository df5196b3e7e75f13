"""The lists of an Example that hold a feature."""

import math
from typing import Literal, NamedTuple

from recordmill.schemas.features import Feature, Image, Number


class Stored(NamedTuple):
    """One list."""

    name: str
    dtype: Literal["int64", "float32", "string"]
    shape: tuple[int, ...] | None
    """That of its items, unless their number varies."""

    @property
    def length(self) -> int | None:
        """How many items it has, unless that varies."""
        return None if self.shape is None else math.prod(self.shape)


def is_file(feature: Feature) -> bool:
    """Whether a record holds a feature as the bytes of an image file."""
    return isinstance(feature, Image) and feature.encoding != "raw"


def is_bytes(feature: Feature) -> bool:
    """Whether a record holds a feature's numbers as one string."""
    return isinstance(feature, Image) or (isinstance(feature, Number) and feature.packed)


def signed(dtype: str) -> str:
    """Return the dtype as which TensorFlow can decode bytes of this one."""
    return {"uint32": "int32", "uint64": "int64"}.get(dtype, dtype)


def stored_lists(name: str, feature: Feature) -> list[Stored]:
    """Return the list of a feature's values and, if it has one, that of its shape."""
    fixed = tuple(size for size in feature.shape if size is not None)
    shape = () if is_bytes(feature) else fixed if fixed == feature.shape else None
    if is_bytes(feature) or feature.dtype == "string":
        values = Stored(name, "string", shape)
    else:
        values = Stored(name, "float32" if feature.dtype == "float32" else "int64", shape)
    shapes = [Stored(f"{name}/shape", "int64", (len(feature.shape),))] * feature.stores_shape
    return [values, *shapes]

"""The lists of an Example that hold a feature."""

import math
from typing import Literal, NamedTuple

from recordmill.schemas.features import Feature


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


def signed(dtype: str) -> str:
    """Return the dtype as which TensorFlow can decode bytes of this one."""
    return {"uint32": "int32", "uint64": "int64"}.get(dtype, dtype)


def stored_lists(name: str, feature: Feature) -> list[Stored]:
    """Return the list of a feature's values and, if it has one, that of its shape."""
    fixed = tuple(size for size in feature.shape if size is not None)
    shape = fixed if fixed == feature.shape else None
    if feature.packed:
        shape = None if feature.is_list_of_files else ()
    if feature.packed or feature.dtype == "string":
        values = Stored(name, "string", shape)
    else:
        values = Stored(name, "float32" if feature.dtype == "float32" else "int64", shape)
    shapes = Stored(f"{name}/shape", "int64", (len(feature.shape),))
    return [values, shapes] if feature.stores_shape else [values]

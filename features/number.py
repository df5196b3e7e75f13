"""Numbers, and tensors of them."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from recordmill.features.base import F, FeatureCodec, Ids, Stored, take
from recordmill.features.value_stats import ValueStats, number_stats
from recordmill.schemas.schema import Statistics

if TYPE_CHECKING:
    import pyarrow as pa

    from recordmill.features.contents import Columns
    from recordmill.features.flat import Flat

_MAX_ELEMENTS = 256
_SLICE = 2**17
_LEAST_PICTURE_SIDE = 4


class NumberCodec(FeatureCodec[F]):
    """A record holds them as a list of int64 or float32, or else as little-endian bytes."""

    is_numeric = True
    is_plain_number = True
    _shown_statistics: tuple[str, ...] = ("mean", "std")

    def to_columns(self, name: str, flat: Flat, ids: Ids) -> dict[str, pa.Array]:
        columns = {name: flat.packed() if self.feature.packed else flat.column(flat.items)}
        if self.feature.stores_shape:
            columns[f"{name}/shape"] = flat.shape_column(len(self.feature.shape))
        return columns

    def stored_columns(self, name: str, columns: Columns) -> dict[str, pa.Array]:
        import pyarrow as pa

        feature, column = self.feature, columns[name]
        if feature.packed and not _is_packed(column):
            data, shapes = _little_endian(column)
            return super().stored_columns(name, {name: data, f"{name}/shape": shapes})
        stored = super().stored_columns(name, columns)
        if not feature.packed:
            exact = feature.dtype != "float32"
            kind = pa.int64() if exact else pa.float32()
            kind = pa.list_(kind) if feature.shape else kind
            stored[name] = column if column.type == kind else column.cast(kind, safe=exact)
        return stored

    def read(self, name: str, stored: Stored) -> NDArray[Any]:
        feature, dtype = self.feature, np.dtype(self.feature.dtype)
        if feature.packed:
            return self._take_tensors(name, stored)
        count = None if None in feature.shape else math.prod(feature.empty_shape)
        found = take(stored, name, "float_list" if dtype == np.float32 else "int64_list", count)
        values, shapes = found.items.astype(dtype, copy=False), None
        for other in () if values is found.items else found.items[values != found.items]:
            raise ValueError(f"found {other}, which does not fit in {dtype}")
        if feature.stores_shape:
            shapes = self._take_shapes(name, stored, found.rows)
            for row in np.flatnonzero(shapes.prod(1) != found.counts):
                raise ValueError(f"found {found.counts[row]} values, expected {shapes[row].prod()}")
        return self._shaped(values, found.counts, shapes)

    def value_stats(self, column: pa.Array, chosen: pa.Array) -> ValueStats:
        from recordmill.formats.byte_rows import offsets_of
        from recordmill.formats.lists import items

        values, shape, dtype = items(column.filter(chosen)), self.feature.shape, self.feature.dtype
        if _is_packed(values):
            ends = offsets_of(values)
            numbers = np.frombuffer(values.buffers()[2][int(ends[0]) : int(ends[-1])], dtype)
        else:
            numbers = values.to_numpy(zero_copy_only=False)
        # A histogram of a large tensor would say little, and take a tenth of a build's time.
        binned = len(shape) < 2 and all((size or 0) <= _MAX_ELEMENTS for size in shape)
        # In slices, since as float64 a tensor of bytes is eight times itself.
        stats = ValueStats()
        for start in range(0, len(numbers), _SLICE):
            stats.update(number_stats(numbers[start : start + _SLICE], binned))
        width = shape[0] if len(shape) == 1 else None
        if width and width <= _MAX_ELEMENTS and dtype != "uint8":
            stats.elements = [number_stats(each) for each in numbers.reshape(-1, width).T]
        return stats

    def _plain_item(self, item: Any) -> Any:
        if not self.feature.dtype.startswith("float"):
            return item.item()
        number = float(str(item))
        return number if math.isfinite(number) else None if math.isnan(number) else str(number)

    def may_be_picture(self) -> bool:
        sides, channels = self.feature.shape[:2], self.feature.shape[2:]
        is_flat = len(sides) < 2 or any(side and side < _LEAST_PICTURE_SIDE for side in sides)
        return self.feature.dtype == "uint8" and not is_flat and channels in [(), (1,), (3,), (4,)]

    def describe_statistics(self, found: Statistics) -> list[str]:
        ends = () if found.histogram else ("min", "max")  # A histogram's axis shows them.
        values = ((name, getattr(found, name)) for name in (*self._shown_statistics, *ends))
        return [f"{name} {self.number_text(v, found)}" for name, v in values if v is not None]

    def tfdv_domain(self) -> dict[str, Any]:
        dtype = self.feature.dtype
        if dtype == "bool":
            return {"bool_domain": {}}
        if self.feature.packed or dtype in ("int64", "float32"):
            return {}
        return {"int_domain": {"min": np.iinfo(dtype).min, "max": np.iinfo(dtype).max}}


def _is_packed(column: pa.Array) -> bool:
    """Whether a column of numbers holds their bytes already. A table's does not."""
    import pyarrow as pa

    return bool(pa.types.is_large_binary(column.type))


def _little_endian(column: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Return each row's floats as bytes, and as a shape how many there are."""
    import pyarrow as pa
    import pyarrow.compute as pc

    from recordmill.formats.byte_rows import binary
    from recordmill.formats.lists import is_list, items, lengths

    floats = items(column).fill_null(0).to_numpy().astype("<f8")
    sizes = lengths(column) if is_list(column) else np.ones(len(column), np.int64)
    places = pa.array(np.arange(len(column) + 1), pa.int32())
    shapes = pa.ListArray.from_arrays(places, pa.array(sizes), mask=column.is_null())
    return pc.if_else(column.is_valid(), binary(floats, 8 * sizes), None), shapes

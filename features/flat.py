"""One feature's NumPy values of consecutive examples, on their way to Arrow."""

import hashlib
import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from recordmill.features.kinds import codec_for
from recordmill.formats.byte_rows import binary
from recordmill.formats.ranges import running_total
from recordmill.schemas.features import Feature


class Flat:
    """A feature's values end to end, in C order and little-endian, with each one's shape."""

    def __init__(
        self,
        values: NDArray[Any] | list[NDArray[Any] | None],
        feature: Feature,
        jpegs: Mapping[int, bytes] = {},
    ) -> None:
        self._is_list, self.jpegs = bool(feature.shape), jpegs
        self.missing: NDArray[np.bool_] | None = None
        if isinstance(values, list):
            if not feature.shape:  # In a TFRecord, an empty list stands for a missing value.
                values = [v if v is not None and v.size else None for v in values]
            elif len(feature.shape) > 1:
                empty = np.zeros(feature.empty_shape)
                values = [empty if v is not None and v.shape == (0,) else v for v in values]
            found = [each for each in values if each is not None]
            blank = (0,) * (found[0].ndim if found else 0)
            self.shapes = np.array(
                [blank if v is None else v.shape for v in values], np.int64
            ).reshape(len(values), len(blank))
            self.sizes = np.array([0 if v is None else v.size for v in values], np.int64)
            filled = [each.ravel() for each in found if each.size]
            items = np.concatenate(filled) if filled else np.zeros(0, np.int64)
            if len(found) < len(values):
                self.missing = np.array([each is None for each in values])
        else:
            self.shapes = np.tile(np.array(values.shape[1:], np.int64), (len(values), 1))
            self.sizes = np.full(len(values), math.prod(values.shape[1:]))
            items = np.ma.compressed(values)
            if np.ma.is_masked(values):
                self.missing = np.ma.getmaskarray(values).ravel()
                self.sizes[self.missing] = 0
        dtype = np.dtype(feature.dtype) if codec_for(feature).is_numeric else items.dtype
        self.items = np.ascontiguousarray(items, dtype.newbyteorder("<"))

    def column(self, items: Any, arrow_type: str | None = None) -> pa.Array:
        """Return a column in the shape of the values, with `items` in place of theirs."""
        items = items if isinstance(items, pa.Array) else pa.array(items, arrow_type)
        return self.lists(items, self.sizes) if self._is_list else self.singles(items)

    def singles(self, items: pa.Array) -> pa.Array:
        """Return `items`, one for each value that is there, with nulls in between."""
        if self.missing is None:
            return items
        return items.take(pa.array(np.cumsum(~self.missing) - 1, mask=self.missing))

    def lists(self, items: pa.Array | NDArray[Any], sizes: NDArray[np.int64]) -> pa.Array:
        """Return `items` as lists of these sizes."""
        mask = None if self.missing is None else pa.array(self.missing)
        return pa.ListArray.from_arrays(
            pa.array(running_total(sizes), pa.int32()), items, mask=mask
        )

    def packed(self) -> pa.Array:
        """Return each value's bytes."""
        sizes = self.sizes if self.missing is None else self.sizes[~self.missing]
        return self.singles(binary(self.items.view(np.uint8), sizes * self.items.itemsize))

    def shape_column(self, rank: int) -> pa.Array:
        """Return each value's shape."""
        shapes = (
            self.shapes if self.shapes.shape[1] == rank else np.zeros((len(self.sizes), rank), int)
        )
        return self.lists(shapes.ravel(), np.full(len(shapes), rank))

    def image_shapes(self) -> NDArray[np.int64]:
        """Return each value's height, width and channels. A gray image may lack the last axis."""
        ones = np.ones((len(self.sizes), 3 - self.shapes.shape[-1]), np.int64)
        return np.column_stack([self.shapes, ones])

    def parts(self) -> Iterator[NDArray[Any]]:
        """Yield each value's items. A missing value has none."""
        for start, end in itertools.pairwise(running_total(self.sizes).tolist()):
            yield self.items[start:end]

    def images(self) -> Iterator[NDArray[Any]]:
        """Yield the values that are not empty, each in its `image_shapes`."""
        for part, shape in zip(self.parts(), self.image_shapes().tolist(), strict=True):
            if part.size:
                yield part.reshape(shape)

    def hashable(self) -> pa.Array:
        """Return a column that differs wherever the values do. Tensors are hashed."""
        is_object = self.items.dtype == object
        if not self.shapes.shape[1]:
            numbers = self.items.view(np.int64) if self.items.dtype == np.uint64 else self.items
            return self.singles(
                pa.array(numbers.tolist(), pa.binary()) if is_object else pa.array(numbers)
            )
        bounds = itertools.pairwise(running_total(self.sizes).tolist())
        parts: Iterator[Any]
        if is_object:
            texts = list(map(repr, self.items.tolist()))
            parts = ("".join(texts[start:end]).encode() for start, end in bounds)
        else:
            data = self.items.data
            parts = (data[start:end] for start, end in bounds)
        digests = np.frombuffer(b"".join([hashlib.sha256(it).digest() for it in parts]), np.int64)
        rows = np.column_stack([digests.reshape(-1, 4)[:, :2], self.shapes])
        hashes = binary(rows, np.full(len(rows), 8 * rows.shape[1])).cast(pa.binary())
        return hashes if self.missing is None else self.singles(hashes.filter(~self.missing))

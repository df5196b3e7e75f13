"""What each kind of feature can be asked to do, and what most kinds answer.

Reading a dataset does not need pyarrow, which is slow to import. So the methods that use it
import it themselves, here and in each kind's module.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from recordmill.formats.example_decoder import Lists
from recordmill.formats.ranges import Positions, running_total
from recordmill.schemas.base_feature import ClassName, Shape, fits
from recordmill.schemas.features import Feature
from recordmill.schemas.schema import Statistics

if TYPE_CHECKING:
    import pyarrow as pa

    from recordmill.features.contents import Columns
    from recordmill.features.flat import Flat
    from recordmill.features.value_stats import ValueStats

F = TypeVar("F", bound=Feature)
Json = dict[str, Any]
Stored = dict[str, Lists]
"""The features of some records, by name."""
Ids = Sequence[ClassName] | None
"""The class of each id, if a source's values are ids and not names."""

SHOWN_VALUES = 256
_CELL_WIDTH = 60


class FeatureCodec(Generic[F]):
    """Writes, reads and describes the values of one feature."""

    is_numeric = False
    """Whether its values can be scaled, and be columns of a dense matrix."""
    is_plain_number = False
    """Whether they are numbers without a unit."""
    fits_npz = True
    """Whether an .npz file holds them without pickling, if their shape is fixed."""
    snippet_function = ""
    """The source of any function that `snippet_call` calls."""

    def __init__(self, feature: F) -> None:
        self.feature = feature

    # Writing

    def check(self, array: NDArray[Any]) -> NDArray[Any]:
        """Return a user's value in the feature's dtype. Raises ValueError with what was found."""
        if array.dtype == object and not array.size and None in self.feature.shape:  # It was [].
            array = array.reshape(self.feature.empty_shape)
        if not fits(array.shape, self.feature.shape):
            raise ValueError(describe_array(array))
        return self._cast(array)

    def _cast(self, array: NDArray[Any]) -> NDArray[Any]:
        """Convert numbers, if that loses nothing but a float's last digits."""
        if array.dtype == object and array.size:
            raise ValueError(describe_array(array))
        with np.errstate(all="ignore"):
            cast = array.astype(self.feature.dtype)
        if not array.size:
            return cast
        wrong = np.isinf(cast) & np.isfinite(array) if cast.dtype.kind == "f" else cast != array
        if wrong.any():
            raise ValueError(f"the value {array[wrong].flat[0]}")
        return cast

    def expected(self) -> str:
        """Say what `check` accepts."""
        return f"{self.feature.dtype} {self.feature.shape}"

    def check_result(self, name: str, array: NDArray[Any]) -> None:
        """Raise BadInputError if a user's function may not give this in the feature's place."""

    def after_function(self, dtype: str, shape: Shape) -> Feature | None:
        """Return the feature for such results of a user's function, if they keep this kind."""
        return None

    def after_pipeline(self, dtype: str, shape: Shape) -> Feature | None:
        """The same for a user's pipeline, which may have done no more than filter."""
        is_same = (dtype, shape) == (self.feature.dtype, self.feature.shape)
        return self.feature if is_same else self.after_function(dtype, shape)

    def to_columns(self, name: str, flat: Flat, ids: Ids) -> dict[str, pa.Array]:
        """Return the feature's Arrow column, and any others that go with it."""
        raise NotImplementedError

    def stored_columns(self, name: str, columns: Columns) -> dict[str, pa.Array]:
        """Return those of `columns` that a record holds, in the types of an Example."""
        names = [name, f"{name}/shape"] if self.feature.stores_shape else [name]
        return {each: columns[each] for each in names}

    # Reading

    def read(self, name: str, stored: Stored) -> NDArray[Any]:
        """Remove the feature's lists, and return an array with a value for each record that has it.

        Values whose shape varies are objects. So are files, which wait for `decode`. Raises
        ValueError with what was found and what was expected.
        """
        raise NotImplementedError

    def decode(self, value: Any) -> Any:
        """Return one of the values from `read` as readers give it. Raises ValueError."""
        return value.copy()  # A view would keep all of its neighbours in memory.

    def decode_lazily(self, value: Any) -> Any:
        """Like `decode`, but a value that is many large arrays may give them one at a time."""
        return self.decode(value)

    def _take_shapes(self, name: str, stored: Stored, rows: Positions) -> Positions:
        """Return the shape of each value, from the records if they hold it."""
        feature = self.feature
        if not feature.stores_shape:
            return np.broadcast_to(feature.empty_shape, (len(rows), len(feature.shape)))
        found = take(stored, f"{name}/shape", "int64_list", len(feature.shape))
        if not np.array_equal(found.rows, rows):
            raise ValueError("found a shape without a value, or a value without a shape")
        shapes = found.items.reshape(len(rows), -1)
        for bound in shapes.min(0), shapes.max(0):
            self._check_shape(tuple(bound.tolist()))
        return shapes

    def _take_tensors(self, name: str, stored: Stored) -> NDArray[Any]:
        """Return values that are each stored as their little-endian bytes."""
        found, dtype = take(stored, name, "bytes_list"), np.dtype(self.feature.dtype)
        shapes = self._take_shapes(name, stored, found.rows)
        counts, sizes = shapes.prod(1, np.int64), np.fromiter(map(len, found.items), np.int64)
        for row in np.flatnonzero(sizes != counts * dtype.itemsize):
            raise ValueError(
                f"found {sizes[row]:,} bytes, expected {counts[row] * dtype.itemsize:,} for "
                f"{dtype} {tuple(shapes[row].tolist())}"
            )
        items = np.frombuffer(bytearray().join(found.items), dtype.newbyteorder("<"))
        return self._shaped(items.astype(dtype, copy=False), counts, shapes)

    def _shaped(
        self, items: NDArray[Any], counts: Positions, shapes: Positions | None = None
    ) -> NDArray[Any]:
        """Cut items into values. Without `shapes`, only their first axis may vary."""
        shape = self.feature.shape
        if None not in shape:
            return items.reshape(len(counts), *self.feature.empty_shape)
        parts = (items[a:b] for a, b in itertools.pairwise(running_total(counts).tolist()))
        if len(shape) > 1:
            each: Any = itertools.repeat((-1, *shape[1:])) if shapes is None else shapes.tolist()
            parts = (part.reshape(it) for part, it in zip(parts, each, strict=False))
        return np.fromiter(parts, object, len(counts))

    def _check_shape(self, shape: tuple[int, ...]) -> None:
        if not fits(shape, self.feature.shape) or min(shape) < 0:
            raise ValueError(f"found shape {shape}, expected {self.feature.shape}")

    def filler(self) -> Any:
        """Return what stands in for a missing value."""
        dtype = self.feature.dtype
        return np.full(self.feature.empty_shape, np.nan if "float" in dtype else 0, dtype)[()]

    # Statistics

    def count(self, name: str, columns: Columns, is_label: bool) -> Mapping[Any, int]:
        """Return what some rows add to their split's `Contents`."""
        return {}

    def class_ids(self, value: Any) -> list[int]:
        """Return the ids that a label's decoded value adds to its split's class counts."""
        return list(np.ravel(value).tolist())

    def statistics_from_counts(self, name: str, train: Mapping[Any, int]) -> Statistics | None:
        """Return the statistics that follow from what `count` gave for train, if any do."""
        return None

    def value_stats(self, column: pa.Array, chosen: pa.Array) -> ValueStats | None:
        """Return the statistics of the rows that a mask chooses, if this kind has any."""
        return None

    # Showing

    def plain_value(self, value: Any) -> Any:
        """Return a decoded value as JSON can hold it. A large one is only described."""
        if getattr(value, "size", 0) > SHOWN_VALUES:
            return {"dtype": self.feature.dtype, "shape": value.shape}
        if getattr(value, "ndim", 0):
            return [self.plain_value(each) for each in value]
        return self._plain_item(value)

    def _plain_item(self, item: Any) -> Any:
        return item.item()

    def cell_text(self, plain: Any) -> str:
        """Return a plain value as a short text."""
        text = str(plain)
        return text if len(text) <= _CELL_WIDTH else f"{text[: _CELL_WIDTH - 3]}..."

    def may_be_picture(self) -> bool:
        """Whether a value may be pixels, or the bytes of an image file."""
        return self.feature.is_media

    def picture(self, value: Any) -> NDArray[np.uint8] | None:
        """Return the pixels to show for a value, if `may_be_picture` and it is one."""
        return np.atleast_3d(value) if value.size else None

    def browser_file(self, stored: Any, side: int) -> bytes | None:
        """Return a stored value as a file that a browser shows as its `picture`, if it is one."""
        return None

    def reduced(self, stored: Any, side: int) -> NDArray[np.uint8] | None:
        """Return a stored value's `picture` with as few as `side` rows, if that is quicker."""
        return None

    def sound(self, value: Any, most_bytes: int) -> bytes | None:
        """Return a WAV file of a value's start, if it is a recording."""
        return None

    def describe_statistics(self, found: Statistics) -> list[str]:
        """Return a few words on each statistic, for the report."""
        return []

    def number_text(self, value: float, found: Statistics) -> str:
        """Return a number with enough digits to tell apart the bins of the feature's histogram."""
        span, size = found.span, abs(value)
        digits = min(4 + int(math.log10(size / span)), 17) if 0 < span < size else 4
        if 10 ** (digits - 1) <= size < 10**15:
            return f"{value:,.0f}" if size >= 10**4 else f"{value:.0f}"
        return f"{value:.{digits}g}"

    # Other tools

    def parquet_type(self) -> pa.DataType:
        """Return the type of its column in a Parquet file."""
        import pyarrow as pa

        kind = pa.type_for_alias(self._arrow_type())
        for _ in self.feature.shape:
            kind = pa.list_(kind)
        return kind

    def _arrow_type(self) -> str:
        """Return Arrow's name for the type of one item."""
        return self.feature.dtype

    def export_column(self, values: NDArray[Any]) -> pa.Array:
        """Return some of the values from `read` as a column of a Parquet file."""
        import pyarrow as pa

        shape = self.feature.shape
        if None in shape and len(values):
            shapes = np.array([it.shape for it in values])
            values = np.concatenate(list(values), axis=None)
        else:
            shapes = np.broadcast_to(self.feature.empty_shape, (len(values), len(shape)))
        column = pa.array(values.ravel() if values.size else [], self._arrow_type())
        for axis in reversed(range(len(shape))):
            sizes = shapes[:, axis].repeat(shapes[:, :axis].prod(1))
            column = pa.ListArray.from_arrays(pa.array(running_total(sizes), pa.int32()), column)
        return column

    def export_file(self, value: Any) -> Any:
        """Return one of the values from `read` as a file's bytes, if the feature holds files."""
        return value

    def snippet_call(self, data: str) -> str:
        """Return TensorFlow code that decodes the expression `data`, if that holds a file."""
        raise NotImplementedError

    def tfds_feature(self) -> Json:
        """Return its entry in the features.json of TensorFlow Datasets."""
        feature = self.feature
        if feature.packed and (feature.optional or feature.dtype == "uint32"):
            return tfds_tensor("string", (), optional=feature.optional)  # TFDS cannot decode these.
        # TFDS works out one size that varies. With more, it gets the values flat, and their shape.
        shape = feature.shape if feature.shape.count(None) < 2 else (None,)
        optional = feature.optional and None not in shape
        return tfds_tensor(feature.dtype, shape, "bytes" if feature.packed else "none", optional)

    def tfdv_domain(self) -> dict[str, Any]:
        """Return the field that tells TensorFlow Data Validation which values are allowed."""
        return {}


class MediaCodec(FeatureCodec[F]):
    """For images, masks and recordings. A table shows their shape, and an export has their file."""

    def read(self, name: str, stored: Stored) -> NDArray[Any]:
        if self.feature.is_file:
            return take(stored, name, "bytes_list").items
        return self._take_tensors(name, stored)

    def plain_value(self, value: Any) -> Any:
        return {"dtype": self.feature.dtype, "shape": value.shape}

    def parquet_type(self) -> pa.DataType:
        import pyarrow as pa

        return pa.binary()

    def export_column(self, values: NDArray[Any]) -> pa.Array:
        import pyarrow as pa

        return pa.array(list(map(self.export_file, values)), self.parquet_type())


def take(stored: Stored, name: str, kind: str, count: int | None = 1) -> Lists:
    """Remove one feature from those of some records, and return it. Raises ValueError."""
    if name not in stored:
        raise ValueError(f"found no {name!r}, expected a {kind}")
    found = stored.pop(name)
    if found.kind != kind:
        raise ValueError(f"found a {found.kind}, expected a {kind}")
    for other in () if count is None else found.counts[found.counts != count]:
        raise ValueError(f"found {other} values, expected {count}")
    return found


def if_still_int64(feature: F, dtype: str, shape: Shape) -> F | None:
    """Return the feature for a function's results, if they are int64 with as many axes."""
    alike = dtype == "int64" and len(shape) == len(feature.shape)
    return msgspec.structs.replace(feature, optional=False) if alike else None


def count_classes(ids: pa.Array, classes: Sequence[ClassName]) -> dict[Any, int]:
    """Return how often each class occurs among some ids, as `Contents` counts them."""
    counts = np.bincount(ids.drop_null().to_numpy()).tolist()
    return {(name,): count for name, count in zip(classes, counts, strict=False) if count}


def describe_array(array: NDArray[Any]) -> str:
    """Return a user's value as an error names it."""
    objects = "strings" if array.size else "nothing"
    return f"{objects if array.dtype == object else array.dtype} {array.shape}"


def tfds_tensor(dtype: str, shape: Shape, encoding: str = "none", optional: bool = False) -> Json:
    """Return the entry of a `tfds.features.Tensor`."""
    content = {"shape": shape, "dtype": dtype, "encoding": encoding, "optional": optional}
    return tfds_connector("tensor_feature.Tensor", content)


def tfds_image(shape: Shape, dtype: str, encoding: str | None = None) -> Json:
    """Return the entry of a `tfds.features.Image`."""
    content = {"shape": shape, "dtype": dtype, "encoding_format": encoding}
    return tfds_connector("image_feature.Image", content)


def tfds_sequence(item: Json) -> Json:
    """Return the entry of a `tfds.features.Sequence` of any length."""
    return tfds_connector("sequence_feature.Sequence", {"feature": item, "length": None})


def tfds_connector(kind: str, content: Json) -> Json:
    """Return the entry of one of the feature classes of TFDS."""
    return {"type": f"tensorflow_datasets.core.features.{kind}", "content": content}

"""What each kind of feature can be asked to do, and what most kinds answer.

Reading a dataset does not need pyarrow, which is slow to import. So the methods that use it
import it themselves, here and in each kind's module.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from recordmill.formats.example_parser import Values, parse_example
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

    def decode(self, name: str, stored: dict[str, Values]) -> Any:
        """Remove the feature's lists from a parsed record, and return its NumPy value.

        Raises ValueError with what was found and what was expected.
        """
        raise NotImplementedError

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

    def export_value(self, name: str, value: Any, record: bytes) -> Any:
        """Return a value that was decoded from `record`, as pyarrow or a file takes it."""
        return value.tolist() if isinstance(value, np.ndarray | np.generic) else value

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

    def decode_lazily(self, name: str, stored: dict[str, Values]) -> Any:
        """Like `decode`, but a value that is many large arrays may give them one at a time."""
        return self.decode(name, stored)

    def tfdv_domain(self) -> dict[str, Any]:
        """Return the field that tells TensorFlow Data Validation which values are allowed."""
        return {}


class MediaCodec(FeatureCodec[F]):
    """For images, masks and recordings. A table shows their shape, and an export has their file."""

    def plain_value(self, value: Any) -> Any:
        return {"dtype": self.feature.dtype, "shape": value.shape}

    def parquet_type(self) -> pa.DataType:
        import pyarrow as pa

        return pa.binary()

    def export_value(self, name: str, value: Any, record: bytes) -> Any:
        return bytes(parse_example(record)[name].items[0])


def take(stored: dict[str, Values], name: str, kind: str, count: int | None = 1) -> list[Any]:
    """Remove one list from a parsed record, and return its items. Raises ValueError."""
    if name not in stored:
        raise ValueError(f"found no {name!r}, expected a {kind}")
    found, items = stored.pop(name)
    if found != kind:
        raise ValueError(f"found a {found or 'feature of no kind'}, expected a {kind}")
    if count not in (None, len(items)):
        raise ValueError(f"found {len(items)} values, expected {count}")
    return list(items)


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

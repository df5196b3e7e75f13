"""Text and bytes, and lists of them.

Their arrays hold objects, since NumPy's own strings drop NULs at their ends.
"""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from recordmill.errors import BadInputError
from recordmill.features.base import (
    SHOWN_VALUES,
    F,
    FeatureCodec,
    Ids,
    Json,
    Stored,
    describe_array,
    take,
    tfds_connector,
)
from recordmill.features.files import FileCodec
from recordmill.features.histograms import count_in_bins
from recordmill.features.value_stats import MAX_VOCABULARY, ValueStats
from recordmill.formats.images.decoding import decode_image
from recordmill.schemas.base_feature import Shape
from recordmill.schemas.features import Bytes, Preprocessing, Text
from recordmill.schemas.schema import Statistics

if TYPE_CHECKING:
    import pyarrow as pa

    from recordmill.features.flat import Flat

MAX_WORD_BYTES = 256
_PROBE = 2048


class _StringCodec(FeatureCodec[F]):
    def _item(self, string: str | bytes) -> str | bytes:
        """Return either kind of string as this feature's kind."""
        raise NotImplementedError

    def _cast(self, array: NDArray[Any]) -> NDArray[Any]:
        if array.size and array.dtype != object:
            raise ValueError(describe_array(array))
        try:
            return np.array([self._item(each) for each in array.flat], object).reshape(array.shape)
        except UnicodeDecodeError:
            raise ValueError("bytes that are not UTF-8") from None

    def to_columns(self, name: str, flat: Flat, ids: Ids) -> dict[str, pa.Array]:
        return {name: flat.column(flat.items.tolist(), self._arrow_type())}

    def read(self, name: str, stored: Stored) -> NDArray[Any]:
        shape = self.feature.shape
        found = take(stored, name, "bytes_list", shape[0] if shape else 1)
        return self._shaped(self._items(found.items), found.counts)

    def _items(self, strings: NDArray[Any]) -> NDArray[Any]:
        """Return stored bytes as this feature's kind of string."""
        return strings

    def filler(self) -> Any:
        return np.full(self.feature.empty_shape, self._item(""), object)[()]

    def _plain_item(self, item: str | bytes) -> str:
        if isinstance(item, str):
            return item
        shown = item[:SHOWN_VALUES].decode("ascii", "backslashreplace")
        return shown if len(item) <= SHOWN_VALUES else f"<{len(item):,} bytes>"


class BytesCodec(_StringCodec[Bytes], FileCodec[Bytes]):
    """Any bytes, which are read back as `bytes`."""

    fits_npz = False

    def _item(self, string: str | bytes) -> bytes:
        return string.encode() if isinstance(string, str) else string

    def may_be_picture(self) -> bool:
        return not self.feature.shape

    def picture(self, value: Any) -> NDArray[np.uint8] | None:
        with contextlib.suppress(BadInputError):
            return decode_image(value, Preprocessing()).picture.pixels
        return None

    def _arrow_type(self) -> str:
        return "binary"


class TextCodec(_StringCodec[Text]):
    """UTF-8, which is read back as `str`. It has no TFDV domain: a vocabulary is only train's."""

    def _item(self, string: str | bytes) -> str:
        return string if isinstance(string, str) else string.decode()

    def _items(self, strings: NDArray[Any]) -> NDArray[Any]:
        return np.fromiter(map(bytes.decode, strings.tolist()), object, len(strings))

    def after_function(self, dtype: str, shape: Shape) -> Text | None:
        is_alike = (
            self.feature.is_category and dtype == "text" and len(shape) == len(self.feature.shape)
        )
        return Text(shape=shape, category=True) if is_alike else None

    def value_stats(self, column: pa.Array, chosen: pa.Array) -> ValueStats:
        import pyarrow.compute as pc

        from recordmill.formats.lists import is_list, items

        if self.feature.is_category:
            words, counts = items(column.filter(chosen)).value_counts().flatten()
            found = dict(zip(words.to_pylist(), counts.to_pylist(), strict=True))
            return ValueStats(sum(found.values()), words=found, keeps_all_words=True)
        if not is_list(column) and _words(column[:_PROBE].filter(chosen[:_PROBE])) is None:
            # Most free text shows itself at once, and then need not be copied or hashed.
            return _text_stats(pc.binary_length(column).filter(chosen), None)
        values = items(column.filter(chosen))
        return _text_stats(pc.binary_length(values), _words(values))

    def describe_statistics(self, found: Statistics) -> list[str]:
        return ["lengths in bytes"] if found.histogram else []

    def tfds_feature(self) -> Json:
        if self.feature.shape or self.feature.optional:
            return super().tfds_feature()
        return tfds_connector("text_feature.Text", {})


def _text_stats(lengths: pa.Array, words: dict[str, int] | None) -> ValueStats:
    sizes = lengths.to_numpy().astype(np.float64)
    histogram = count_in_bins(sizes, sizes.min(), sizes.max(), whole=True) if len(sizes) else None
    return ValueStats(len(sizes), words=words, histogram=histogram)


def _words(values: pa.Array) -> dict[str, int] | None:
    import pyarrow.compute as pc

    distinct, counts = values.value_counts().flatten()
    if len(distinct) > MAX_VOCABULARY:
        return None
    if (pc.max(pc.binary_length(distinct)).as_py() or 0) > MAX_WORD_BYTES:
        return None
    return dict(zip(distinct.to_pylist(), counts.to_pylist(), strict=True))

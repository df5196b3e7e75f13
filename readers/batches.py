"""Examples as NumPy batches, without TensorFlow."""

import itertools
import operator
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from recordmill.readers.values import Example, blank_example, decode_record
from recordmill.readers.views import NUMPY, Viewer, map_leaves
from recordmill.schemas.base_feature import padding_for
from recordmill.schemas.schema import Schema
from recordmill.store.split_reader import Placed, SplitReader

_THREADS = 4
_AT_ONCE = 256


def decode_records(records: Iterable[Placed], schema: Schema, viewer: Viewer) -> list[Example]:
    """Return the features that a viewer needs of each record."""
    wanted = viewer.schema.features

    def decode(placed: Placed) -> Example:
        return decode_record(placed.record, schema, placed.where, wanted)

    if not any(feature.is_file for feature in wanted.values()):
        return list(map(decode, records))
    with ThreadPoolExecutor(_THREADS) as pool:  # Decoders release the GIL.
        return list(pool.map(decode, records))


def as_batch(examples: list[Example], viewer: Viewer, ragged: bool = False) -> Any:
    """View examples as one batch. What varies in shape is padded, or else an array of arrays."""
    schema = viewer.schema
    if not examples:
        one = as_batch([blank_example(schema)], viewer, ragged=True)
        return map_leaves(lambda values: values[:0], one)
    if not any(None in feature.shape for feature in schema.features.values()):
        return viewer.apply(map_leaves(_stacked, *examples), NUMPY)
    viewed = [viewer.apply(example, NUMPY) for example in examples]
    # A missing value has no size along an axis that varies, and so shows which do.
    blank = viewer.apply(blank_example(schema), NUMPY)

    def combine(like: Any, padding: Any, *values: Any) -> Any:
        if 0 not in np.shape(like):
            return _stacked(*values)
        return np.fromiter(values, object) if ragged else padded(values, like, padding)

    batch = map_leaves(combine, blank, viewer.padding(blank), *viewed)
    if not ragged and viewer.has_fractions:
        return viewer.fitted(batch, np.array([viewer.sides(it, NUMPY) for it in examples]), NUMPY)
    return batch


def load_whole(reader: SplitReader, schema: Schema, viewer: Viewer) -> Any:
    """Return a whole split. What varies in shape is an array of arrays."""
    count, records = len(reader), reader.records(range(len(reader)))
    whole = map_leaves(
        lambda part: np.empty((count, *part.shape[1:]), part.dtype), as_batch([], viewer)
    )
    for start in range(0, count, _AT_ONCE):
        examples = decode_records(list(itertools.islice(records, _AT_ONCE)), schema, viewer)
        rows = map_leaves(operator.itemgetter(slice(start, start + _AT_ONCE)), whole)
        map_leaves(np.copyto, rows, as_batch(examples, viewer, ragged=True))
    return whole


def _stacked(*values: Any) -> Any:
    # As objects, since NumPy's own strings drop NULs at their ends.
    return np.array(values, object if isinstance(values[0], str | bytes) else None)


def padded(values: Sequence[Any], like: Any, padding: Any) -> Any:
    """Return arrays as one with the dtype of `like`. Without a `padding`, that dtype decides."""
    shape = np.max([value.shape for value in values], axis=0)
    if padding is None and like.dtype == object:  # An empty str, or empty bytes.
        padding = next((item[:0] for value in values for item in value.flat), "")
    elif padding is None:
        padding = padding_for(like.dtype.name)
    batch = np.full((len(values), *shape), padding, like.dtype)
    for row, value in zip(batch, values, strict=True):
        row[tuple(map(slice, value.shape))] = value
    return batch

"""Examples as NumPy batches, without TensorFlow."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from recordmill.readers.values import ExampleColumns, blank_example
from recordmill.readers.views import NUMPY, Viewer, map_leaves
from recordmill.schemas.base_feature import padding_for
from recordmill.schemas.schema import Schema
from recordmill.store.split_reader import Records, SplitReader

THREADS = 4


def as_batch(columns: ExampleColumns, viewer: Viewer, ragged: bool = False) -> Any:
    """View examples as one batch. What varies in shape is padded, or else an array of arrays."""
    schema, batch = viewer.schema, columns.values | columns.flags
    for name, feature in schema.features.items():
        if feature.is_file:
            kind: Any = (object, ()) if None in feature.shape else (feature.dtype, feature.shape)
            batch[name] = np.empty((len(columns), *kind[1]), kind[0])
            columns.decode_into(batch[name], name, THREADS)
    if not any(None in feature.shape for feature in schema.features.values()):
        return viewer.apply(batch, NUMPY)
    # A missing value has no size along an axis that varies, and so shows which do.
    blank = viewer.apply(blank_example(schema), NUMPY)
    examples = [dict(zip(batch, row, strict=True)) for row in zip(*batch.values(), strict=True)]
    viewed = [viewer.apply(example, NUMPY) for example in examples]

    def combine(like: Any, padding: Any, *values: Any) -> Any:
        if 0 not in np.shape(like):
            return _stacked(*values) if values else _stacked(like)[:0]
        return (
            np.fromiter(values, object) if ragged or not values else padded(values, like, padding)
        )

    batch = map_leaves(combine, blank, viewer.padding(blank), *viewed)
    if examples and not ragged and viewer.has_fractions:
        return viewer.fitted(batch, np.array([viewer.sides(it, NUMPY) for it in examples]), NUMPY)
    return batch


def load_whole(reader: SplitReader, schema: Schema, viewer: Viewer) -> Any:
    """Return a whole split. What varies in shape is an array of arrays."""

    def batch(records: Records) -> Any:
        return as_batch(ExampleColumns(records, schema, viewer.schema.features), viewer, True)

    count, empty = len(reader), batch(reader.take([]))
    whole = map_leaves(lambda part: np.empty((count, *part.shape[1:]), part.dtype), empty)
    for records in reader.blocks():
        rows = operator.itemgetter(slice(records.positions[0], records.positions[-1] + 1))
        map_leaves(np.copyto, map_leaves(rows, whole), batch(records))
    return whole


def _stacked(*values: Any) -> Any:
    # As objects, since NumPy's own strings drop NULs at their ends.
    is_array = isinstance(values[0], np.ndarray | np.generic)
    return np.array(values) if is_array else np.fromiter(values, object)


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

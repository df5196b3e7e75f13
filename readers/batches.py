"""Examples as NumPy batches, without TensorFlow."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from recordmill.readers.values import blank_example, decode_record
from recordmill.readers.views import Viewer, map_leaves
from recordmill.schemas.base_feature import padding_for
from recordmill.schemas.schema import Schema
from recordmill.store.split_reader import Placed, SplitReader

_THREADS = 4
_AT_ONCE = 256


class NumpyOperations:
    """Implements `Operations`, which documents each method."""

    def cast(self, values: Any, dtype: str) -> Any:
        return np.asarray(values, dtype)

    def where(self, mask: Any, values: Any, other: Any) -> Any:
        return np.where(mask, values, other)

    def sides(self, image: Any) -> Any:
        return np.array(image.shape[:2] * 2, np.float32)

    def max(self, values: Any, axis: int) -> Any:
        return values.max(axis)

    def standardize(self, images: Any) -> Any:
        axes, pixels = (-3, -2, -1), math.prod(images.shape[-3:])
        if not pixels:
            return images
        mean = images.mean(axes, np.float64, keepdims=True)
        deviation = np.maximum(images.std(axes, np.float64, keepdims=True), pixels**-0.5)
        return (images - mean.astype(np.float32)) / deviation.astype(np.float32)

    def is_among(self, values: Any, choices: Sequence[Any]) -> Any:
        dtype = object if isinstance(choices[0], str) else np.int64
        return np.asarray(values, dtype)[..., None] == np.array(choices, dtype)

    def lookup(self, values: Any, ids: Mapping[str, int]) -> Any:
        values = np.asarray(values, object)
        return np.array([ids.get(it, 0) for it in values.flat], np.int64).reshape(values.shape)

    def any(self, mask: Any, axis: int) -> Any:
        return mask.any(axis)

    def flatten(self, values: Any, shape: Sequence[Any]) -> Any:
        lead = np.shape(values)[: np.ndim(values) - len(shape)]
        return np.reshape(values, (*lead, math.prod(shape)))

    def concat(self, parts: Sequence[Any]) -> Any:
        return np.concatenate(parts, axis=-1)


NUMPY = NumpyOperations()


def padded_batch(records: list[Placed], schema: Schema, viewer: Viewer) -> Any:
    """Return records as one batch. What varies in shape is padded."""
    return _assemble(records, schema, viewer, padded)


def padded_examples(examples: list[dict[str, Any]], viewer: Viewer) -> Any:
    """Like `padded_batch`, for examples that are decoded already."""
    return _joined(examples, viewer, padded) if examples else _nothing(viewer)


def load_whole(reader: SplitReader, schema: Schema, viewer: Viewer) -> Any:
    """Return a whole split. What varies in shape is an array of arrays."""
    count, records = len(reader), reader.records(range(len(reader)))
    whole = map_leaves(
        lambda part: np.empty((count, *part.shape[1:]), part.dtype), _nothing(viewer)
    )
    for start in range(0, count, _AT_ONCE):
        batch = _assemble(list(itertools.islice(records, _AT_ONCE)), schema, viewer, _ragged)
        map_leaves(
            lambda all_, part, at=start: np.copyto(all_[at : at + len(part)], part), whole, batch
        )
    return whole


def _assemble(records: list[Placed], schema: Schema, viewer: Viewer, join: Any) -> Any:
    """Decode and view records. `join` makes one array of the values whose shapes vary."""
    wanted = viewer.schema

    def decode(placed: Placed) -> Any:
        return decode_record(placed.record, schema, placed.where, wanted.features)

    if any(feature.is_file for feature in wanted.features.values()):
        with ThreadPoolExecutor(_THREADS) as pool:  # Decoders release the GIL.
            examples = list(pool.map(decode, records))
    else:
        examples = list(map(decode, records))
    return _joined(examples, viewer, join)


def _joined(examples: list[dict[str, Any]], viewer: Viewer, join: Any) -> Any:
    schema = viewer.schema
    if not any(None in feature.shape for feature in schema.features.values()):
        return viewer.apply(map_leaves(lambda *values: _stacked(values), *examples), NUMPY)
    viewed = [viewer.apply(example, NUMPY) for example in examples]
    # A missing value has no size along an axis that varies, and so shows which do.
    blank = viewer.apply(blank_example(schema), NUMPY)

    def combine(like: Any, padding: Any, *values: Any) -> Any:
        return join(values, like, padding) if 0 in np.shape(like) else _stacked(values)

    batch = map_leaves(combine, blank, viewer.padding(blank), *viewed)
    if join is padded and viewer.has_fractions:
        return viewer.fitted(batch, np.array([viewer.sides(it, NUMPY) for it in examples]), NUMPY)
    return batch


def _nothing(viewer: Viewer) -> Any:
    return map_leaves(lambda one: one[:0], _joined([blank_example(viewer.schema)], viewer, _ragged))


def _stacked(values: Sequence[Any]) -> Any:
    # As objects, since NumPy's own strings drop NULs at their ends.
    return np.array(values, object if isinstance(values[0], str | bytes) else None)


def padded(values: Sequence[Any], like: Any, padding: Any) -> Any:
    """Return arrays as one with the dtype of `like`. Without a `padding`, that dtype decides."""
    shape = np.max([value.shape for value in values], axis=0)
    filler = padding_for(like.dtype.name) if like.dtype != object else _empty_string(values)
    batch = np.full((len(values), *shape), filler if padding is None else padding, like.dtype)
    for row, value in zip(batch, values, strict=True):
        row[tuple(map(slice, value.shape))] = value
    return batch


def _empty_string(values: Iterable[Any]) -> str | bytes:
    return next((item[:0] for value in values for item in value.flat), "")


def _ragged(values: Sequence[Any], like: Any, padding: Any) -> Any:
    return np.fromiter(values, object, len(values))

"""Serialized records to tensors, one record or a batch at a time."""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from recordmill.readers.tf_data.audio import decode_audio
from recordmill.readers.tf_data.image import decode_frames, decode_image
from recordmill.readers.tf_data.masks import decode_class_mask, decode_instance_masks
from recordmill.schemas.annotation_features import ClassMask, InstanceMasks
from recordmill.schemas.base_feature import padding_for
from recordmill.schemas.features import Feature, Frames, Image, Waveform
from recordmill.schemas.schema import Schema
from recordmill.schemas.stored import signed, stored_lists

_FILE_DECODERS: dict[type, Callable[[Any, tf.Tensor], tf.Tensor]] = {
    Image: decode_image,
    Frames: decode_frames,
    Waveform: decode_audio,
    ClassMask: decode_class_mask,
    InstanceMasks: decode_instance_masks,
}
"""For each kind that a record may hold as a file. The others follow from dtype and shape."""


def parses_in_batches(schema: Schema, padded: bool) -> bool:
    """Whether `parse` takes many records at once, which is far quicker. It pads lists if so."""

    def can(name: str, feature: Feature) -> bool:
        if feature.is_file or feature.stores_shape or feature.per_object:
            return False
        return None not in feature.shape or (padded and not _may_lack(schema, name))

    return all(can(name, feature) for name, feature in schema.features.items())


def parse(
    records: tf.Tensor, schema: Schema, paddings: Mapping[str, Any] = {}
) -> dict[str, tf.Tensor]:
    """Return the features of one record or of a vector of them."""
    spec: dict[str, Any] = {}
    for name, feature in schema.features.items():
        spec |= _spec(
            feature, name, bool(schema.presence(name)), _may_lack(schema, name), paddings.get(name)
        )
    single = records.shape.rank == 0
    parsed = (tf.io.parse_single_example if single else tf.io.parse_example)(records, spec)
    example = {}
    for name, feature in schema.features.items():
        values, flag = parsed[name], schema.presence(name)
        stored = stored_lists(name, feature)[0].shape
        if flag and stored is None:
            is_there = _holds(records, name)
        elif flag:
            values, is_there = _filled(values, feature, stored or ())
        example[name] = _decode(feature, values, parsed.get(f"{name}/shape"), records)
        if flag:
            example[flag] = is_there
    return example


def _may_lack(schema: Schema, name: str) -> bool:
    return schema[name].optional and not schema.is_target(name)


def _spec(
    feature: Feature, name: str, flagged: bool, optional: bool, padding: Any
) -> dict[str, Any]:
    _, dtype, shape = stored_lists(name, feature)[0]
    if shape is None:
        padding = padding_for(feature.dtype) if padding is None else padding
        padding = (
            tf.cast(padding, dtype) if dtype != "string" else "" if feature.packed else padding
        )
        spec = {name: tf.io.FixedLenSequenceFeature([], dtype, True, padding)}
    elif flagged:  # No default could be told from a value.
        spec = {name: tf.io.RaggedFeature(dtype)}
    else:
        spec = {name: tf.io.FixedLenFeature(shape, dtype, _filler(feature) if optional else None)}
    if feature.stores_shape:
        default = feature.empty_shape if optional else None
        spec[f"{name}/shape"] = tf.io.FixedLenFeature([len(feature.shape)], tf.int64, default)
    return spec


def _filler(feature: Feature) -> Any:
    """Return an item of what stands in for a missing value, as it would be stored."""
    number = math.nan if feature.dtype.startswith("float") else 0
    if not feature.packed:
        return b"" if feature.dtype == "string" else number
    blank = np.full(feature.empty_shape, number, feature.dtype)
    return b"" if feature.is_file else blank.tobytes()


def _filled(found: Any, feature: Feature, shape: tuple[int, ...]) -> tuple[tf.Tensor, tf.Tensor]:
    """Return lists that are full or empty as full ones, and whether each was."""
    count, filler = math.prod(shape), tf.constant(_filler(feature), found.dtype)
    if isinstance(found, tf.RaggedTensor):
        rows = found.to_tensor(filler, shape=[None, count])
        return tf.reshape(rows, [found.nrows(), *shape]), found.row_lengths() > 0
    items = tf.concat([found, tf.fill([count], filler)], 0)[:count]
    return tf.reshape(items, list(shape)), tf.size(found) > 0


def _holds(record: tf.Tensor, name: str) -> tf.Tensor:
    """Whether a record has a list. TensorFlow's parser does not tell an empty one from none."""
    _, (features,) = tf.io.decode_proto(record, "tensorflow.Example", ["features"], [tf.string])
    _, (entries,) = tf.io.decode_proto(features[0], "tensorflow.Features", ["feature"], [tf.string])
    _, (names,) = tf.io.decode_proto(
        entries, "tensorflow.Features.FeatureEntry", ["key"], [tf.string]
    )
    return tf.reduce_any(names == name)


def _decode(feature: Feature, values: tf.Tensor, shape: Any, records: tf.Tensor) -> tf.Tensor:
    lead = [None] * records.shape.rank
    if feature.is_file:
        values = _decode_file(feature, values)
    elif feature.per_object:
        shape = [-1, *feature.shape[1:]]
    elif feature.packed:
        values = tf.bitcast(tf.io.decode_raw(values, signed(feature.dtype)), feature.dtype)
        if shape is None:
            shape = [tf.size(records)] * len(lead) + list(feature.shape)
    values = values if shape is None else tf.reshape(values, shape)
    values = values if values.dtype == feature.dtype else tf.cast(values, feature.dtype)
    if shape is None and not feature.is_file:
        return values
    return tf.ensure_shape(values, [*lead, *feature.shape])


def _decode_file(feature: Feature, data: tf.Tensor) -> tf.Tensor:
    """A missing image is blank, and a missing recording is silent."""
    decode = functools.partial(_FILE_DECODERS[type(feature)], feature, data)
    if feature.is_annotation or not feature.optional:
        return decode()
    return tf.cond(data == b"", lambda: tf.zeros(feature.empty_shape, feature.dtype), decode)

"""The whole `tf.data` pipeline: records, examples, batches, epochs."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from recordmill.errors import UsageError
from recordmill.readers.keras_distribution import keras_divides_batches, keras_may_divide_batches
from recordmill.readers.orders import Order
from recordmill.readers.tf_data.augmentation import augment_example
from recordmill.readers.tf_data.parser import parse, parses_in_batches
from recordmill.readers.tf_data.records import (
    HASHES,
    Dataset,
    RecordStream,
    counted,
    read_in_order,
    read_shards,
    traced,
    with_seeds,
)
from recordmill.readers.views import Viewer, map_leaves
from recordmill.readers.windows import Windows
from recordmill.schemas.base_feature import padding_for
from recordmill.schemas.read_options import Augment, Feed, Tuning
from recordmill.schemas.schema import Schema
from recordmill.store.split_reader import SplitReader

_Step = Callable[..., Any]


class TensorOperations:
    """Implements `Operations`, which documents each method."""

    def cast(self, values: Any, dtype: str) -> Any:
        return tf.cast(values, dtype)

    def where(self, mask: Any, values: Any, other: Any) -> Any:
        return tf.where(mask, values, other)

    def sides(self, image: Any) -> Any:
        return tf.cast(tf.tile(tf.shape(image)[:2], [2]), tf.float32)

    def length(self, values: Any) -> Any:
        return tf.shape(values, tf.int64)[0]

    def max(self, values: Any, axis: int) -> Any:
        return tf.reduce_max(values, axis)

    def standardize(self, images: Any) -> Any:
        return tf.image.per_image_standardization(images)

    def is_among(self, values: Any, choices: Sequence[Any]) -> Any:
        return values[..., None] == tf.constant(list(choices), values.dtype)

    def lookup(self, values: Any, ids: Mapping[str, int]) -> Any:
        # A lookup table is a resource, which would have to outlive the tracing of this function.
        with tf.init_scope():
            hashes = np.append(tf.strings.to_hash_bucket_fast(["", *ids], HASHES)[1:], HASHES)
        order, asked = np.argsort(hashes), tf.strings.to_hash_bucket_fast(values, HASHES)
        places = tf.searchsorted(hashes[order], tf.reshape(asked, [-1]))
        found = tf.gather(order, tf.reshape(places, tf.shape(values)))
        is_known = tf.gather(tf.constant([*ids, ""]), found) == values
        found = (found + 1) * tf.cast(is_known & (found < len(ids)), tf.int64)
        return tf.ensure_shape(found, values.shape)

    def any(self, mask: Any, axis: int) -> Any:
        return tf.reduce_any(mask, axis)

    def flatten(self, values: Any, shape: Sequence[Any]) -> Any:
        return tf.reshape(values, [-1] * (values.shape.rank - len(shape)) + [math.prod(shape)])

    def concat(self, parts: Sequence[Any]) -> Any:
        return tf.concat(parts, -1)


def feed_dataset(
    reader: SplitReader,
    schema: Schema,
    viewer: Viewer,
    feed: Feed,
    tuning: Tuning,
    augment: Augment | None,
) -> Dataset:
    """Return the dataset that `load` describes."""
    tuning = _alike_on_all_workers(feed, tuning)
    steps, count = feed.steps(len(reader), reader.where), feed.count(len(reader))
    mixes = feed.shuffle and not tuning.cache
    if reader.is_scattered or feed.draws_anew or feed.worker_count > 1:
        records = read_in_order(Order(reader, schema, feed))
    else:
        records = read_shards(reader, feed, tuning, mixes)
        records = records.shuffled(tuning.shuffle_buffer, feed.seed) if mixes else records
    buffer = tuning.shuffle_buffer or count or 1
    decode: _Step = functools.partial(parse, schema=viewer.schema, paddings=viewer.paddings)
    view: _Step = functools.partial(viewer.apply, ops=TensorOperations())
    # Padding must not be normalized with the values.
    padded = bool(feed.batch_size) and not (viewer.view.normalize or viewer.lengths)
    if not augment and parses_in_batches(viewer.schema, padded):
        if tuning.cache:  # Parsing a batch again is quicker than gathering it from examples.
            records = records._replace(dataset=records.dataset.cache())
            records = records.shuffled(buffer, feed.seed) if feed.shuffle else records
        dataset = _in_batches(records, feed, decode, view)
        dataset = dataset.with_options(_untuned()) if records.are_small else dataset
    else:
        dataset = records.singly()
        if tuning.cache:
            dataset, decode = counted(_map(dataset, decode), count).cache(), dict
            dataset = dataset.shuffle(buffer, feed.seed) if feed.shuffle else dataset
        if augment:
            change = functools.partial(_augmented, decode, viewer.schema, augment)
            dataset, decode = (
                with_seeds(dataset, feed.seed, 2 + 2 * (feed.worker_index or 0)),
                change,
            )
        dataset = _batched(dataset, feed, viewer, decode, view)
    if feed.cuts_last_batch(len(reader)):
        dataset = _with_last_example_alone(dataset, steps - 1)
    return _finished(dataset, steps, feed, tuning)


def feed_windows(windows: Windows, feed: Feed, tuning: Tuning) -> Dataset:
    """Return windows as `feed_dataset` does examples. Only their numbers come from Python."""
    order, epochs = windows.order(feed), itertools.count()
    tensors = windows.converted(tf.constant)

    def blocks() -> Iterator[Any]:
        return order.epoch_positions(next(epochs))

    def gather(positions: tf.Tensor) -> Any:
        return tensors.take(positions, tf.gather)

    numbers = Dataset.from_generator(blocks, output_signature=tf.TensorSpec([None], tf.int64))
    stream = RecordStream(numbers, True, 1)
    dataset = _in_batches(stream, feed, gather, None).with_options(_untuned())
    if feed.cuts_last_batch(len(windows)):
        dataset = _with_last_example_alone(dataset, order.steps_per_epoch - 1)
    return _finished(dataset, order.steps_per_epoch, feed, _alike_on_all_workers(feed, tuning))


def _untuned() -> tf.data.Options:
    """The tuner times every record, which for small ones costs more than it gains."""
    options = tf.data.Options()
    options.autotune.enabled = False
    return options


def _alike_on_all_workers(feed: Feed, tuning: Tuning) -> Tuning:
    """Workers that each keep a part of every batch must all make the same batches."""
    if feed.worker_count > 1:
        if keras_divides_batches():
            raise UsageError(
                "keras.distribution would divide this worker's share again, and so skip examples. "
                "Leave out worker_index and worker_count, or give the distribution "
                "auto_shard_dataset=False."
            )
        return tuning
    # A strategy that spans processes puts the cluster's job into the name of each device.
    jobs = {tf.DeviceSpec.from_string(each.name).job for each in tf.config.list_logical_devices()}
    if jobs <= {None, "localhost"} and not keras_may_divide_batches():
        return tuning
    return dataclasses.replace(tuning, deterministic=True)


def _map(dataset: Dataset, first: _Step, then: _Step | None = None) -> Dataset:
    def both(*element: Any) -> Any:
        return then(first(*element)) if then else first(*element)

    return dataset.map(traced(both), tf.data.AUTOTUNE)


def _in_batches(records: RecordStream, feed: Feed, decode: _Step, view: _Step | None) -> Dataset:
    if not feed.batch_size:
        return _map(records.batched(records.block_size), decode, view).unbatch()
    batches = _map(records.batched(feed.batch_size), decode, view)
    if keras_may_divide_batches() and not feed.drop_remainder:
        # Keras finds the size only if `batch` is the last step, which is too slow to do always.
        return batches.unbatch().batch(feed.batch_size)
    return batches


def _batched(records: Dataset, feed: Feed, viewer: Viewer, decode: _Step, view: _Step) -> Dataset:
    def padding(spec: tf.TensorSpec, own: Any) -> tf.Tensor:
        return tf.constant(padding_for(spec.dtype.name) if own is None else own, spec.dtype)

    def with_sides(example: dict[str, Any]) -> Any:
        return view(example), viewer.sides(example, ops)

    if not feed.batch_size:
        return _map(records, decode, view)
    ops, fits = TensorOperations(), viewer.has_fractions
    examples = _map(records, decode, with_sides if fits else view)
    if all(spec.shape.is_fully_defined() for spec in tf.nest.flatten(examples.element_spec)):
        batches = examples.batch(feed.batch_size)
    else:
        specs = examples.element_spec[0] if fits else examples.element_spec
        values = map_leaves(padding, specs, viewer.padding(specs))
        batches = examples.padded_batch(feed.batch_size, None, (values, 0.0) if fits else values)
    return _map(batches, functools.partial(viewer.fitted, ops=ops)) if fits else batches


def _with_last_example_alone(batches: Dataset, count: int) -> Dataset:
    """Return `count` full batches as one more."""

    def parts(number: tf.Tensor, batch: Any) -> Dataset:
        def rows(chosen: slice) -> Dataset:
            return Dataset.from_tensors(tf.nest.map_structure(lambda it: it[chosen], batch))

        size = tf.shape(tf.nest.flatten(batch)[0])[0]
        cuts = tf.cast(number == count - 1, tf.int32)
        both = rows(slice(size - cuts)).concatenate(rows(slice(-1, None)))
        return both.take(tf.cast(1 + cuts, tf.int64))

    return batches.enumerate().flat_map(traced(parts))


def _augmented(decode: _Step, schema: Schema, augment: Augment, record: Any, seed: Any) -> Any:
    return augment_example(decode(record), schema, augment, seed)


def _finished(dataset: Dataset, steps: int, feed: Feed, tuning: Tuning) -> Dataset:
    def sized(_: Any, batch: Any) -> Any:
        return tf.nest.map_structure(
            lambda values: tf.ensure_shape(values, [feed.batch_size, *values.shape[1:]]), batch
        )

    if feed.drop_remainder:  # Not `take`: a cache is kept only once it has been read to its end.
        full = dataset.enumerate().filter(traced(lambda step, _: step < steps))
        dataset = full.map(traced(sized))
    dataset = counted(dataset, steps)
    dataset = dataset if feed.epochs == 1 else dataset.repeat(feed.epochs)
    options, policy = tf.data.Options(), tf.data.experimental.AutoShardPolicy
    options.deterministic = tuning.deterministic
    # Left to itself, tf.distribute would deal out the files, which differ in size.
    options.experimental_distribute.auto_shard_policy = (
        policy.OFF if feed.worker_count > 1 else policy.DATA
    )
    return dataset.prefetch(tf.data.AUTOTUNE).with_options(options)

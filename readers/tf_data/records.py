"""Serialized records as a `tf.data.Dataset`: complete, or else an error that names the shard.

Each step of `tf.data` costs about as much for one element as reading a row does. So small records
travel in blocks, and are checked and shuffled a block at a time.

`tf.data` reads ahead past an error. A cache that reached the end in this way would be kept with a
gap, and the next epoch's error would name no shard. So whatever may be cached is `counted`.
"""

import contextlib
import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import tensorflow as tf

from recordmill.errors import CorruptDataError
from recordmill.readers.orders import Order
from recordmill.schemas.read_options import Feed, Tuning
from recordmill.storage.files import concurrently, is_remote
from recordmill.store.split_reader import SplitReader, Stretch
from recordmill.store.versions import RESTORE

Dataset: TypeAlias = tf.data.Dataset

_BLOCK_BYTES = 2**20
_BLOCK_RECORDS = 1024
_SMALL_RECORD = 2048
_SHUFFLE_BYTES = 256 * 2**20
_SHUFFLE_RECORDS = 100_000
_SHUFFLE_SHARDS = 8
HASHES = 2**62
_FETCHED_BYTES = 4 * 2**20
_FETCHES = 4
_VERIFY = "Run `recordmill verify` on the dataset to list every damaged file."


def traced(function: Any) -> Any:
    """Mark a function as free of Python branches on tensors, which AutoGraph would rewrite."""
    return tf.autograph.experimental.do_not_convert(function)


def counted(dataset: Dataset, count: int) -> Dataset:
    """Give a dataset its length. With fewer or more elements, it ends in an error."""
    return dataset.apply(tf.data.experimental.assert_cardinality(count))


def with_seeds(dataset: Dataset, seed: int | None, purpose: int) -> Dataset:
    """Pair each element with the seed of a stateless operation, which is new each epoch."""
    seed = None if seed is None else seed ^ purpose
    return Dataset.zip(dataset, Dataset.random(seed, rerandomize_each_iteration=True).batch(2))


class RecordStream(NamedTuple):
    """Records that come singly or, if `in_blocks`, as vectors."""

    dataset: Dataset
    in_blocks: bool
    record_bytes: int

    @property
    def block_size(self) -> int:
        """How many are worth handling at once."""
        return min(max(_BLOCK_BYTES // self.record_bytes, 1), _BLOCK_RECORDS)

    @property
    def are_small(self) -> bool:
        """Whether a record costs less to copy than to pass on alone."""
        return self.record_bytes <= _SMALL_RECORD

    def singly(self) -> Dataset:
        """Return the records one by one."""
        return self.dataset.unbatch() if self.in_blocks else self.dataset

    def batched(self, size: int) -> Dataset:
        """Return the records in vectors of `size`, and then any that are left."""
        if self.in_blocks and self.are_small:  # It copies.
            return self.dataset.rebatch(size)
        return self.singly().batch(size)

    def shuffled(self, buffer: int | None, seed: int | None) -> "RecordStream":
        """Return the records, mixed among as many as the buffer holds."""
        size = buffer or max(min(_SHUFFLE_BYTES // self.record_bytes, _SHUFFLE_RECORDS), 2)
        if not self.are_small:
            return self._replace(dataset=self.singly().shuffle(size, seed), in_blocks=False)
        windows = with_seeds(self.batched(size), seed, 1)
        return self._replace(dataset=windows.map(traced(_mix)), in_blocks=True)


def read_shards(reader: SplitReader, feed: Feed, tuning: Tuning, shuffle: bool) -> RecordStream:
    """Return all records, from shards in their order or, to `shuffle`, in any."""
    parts = reader.stretches(range(len(reader)))
    if not parts:
        return RecordStream(Dataset.from_tensor_slices(tf.zeros([0], tf.string)), False, 1)
    near = parts[0].shard.path
    firsts = list(concurrently(lambda it: it.shard.record(it.numbers.start), parts, near))
    # Compression can hide a record's size, and the first record can be untypical.
    sizes = (shard.info.size // shard.info.records for shard, _ in parts)
    records = RecordStream(None, True, max(*sizes, sum(map(len, firsts)) // len(firsts), 1))
    shards = Dataset.from_tensor_slices(_describe(parts, firsts))
    if shuffle:
        shards = shards.shuffle(len(parts), feed.seed)
    in_order = not shuffle and tuning.deterministic
    readers = min(tuning.readers or (1 if in_order else _SHUFFLE_SHARDS), len(parts))
    compression = "GZIP" if parts[0].shard.compressed else ""
    # TensorFlow would read a shard from its start to get to a slice of it.
    fetches = is_remote(near) or (reader.is_selection and any(it.numbers.start for it in parts))

    def read(shard: dict[str, tf.Tensor]) -> Dataset:
        if fetches:
            return _fetched_blocks(parts, shard, records)
        stored = tf.data.TFRecordDataset(shard["path"], compression)
        stored = stored.take(shard["count"]) if reader.is_selection else stored
        return _checked_blocks(stored, shard, records.block_size)

    blocks = shards.interleave(traced(read), readers, num_parallel_calls=tf.data.AUTOTUNE)
    count = sum(math.ceil(len(numbers) / records.block_size) for _, numbers in parts)
    return records._replace(dataset=counted(blocks, count))


def read_in_order(order: Order) -> RecordStream:
    """Return this worker's records as `batches` has them, for what TensorFlow cannot choose."""
    count, epochs = order.feed.count(len(order.reader)), itertools.count()
    size = len(order.reader.take([0]).data[0]) if count else 1
    records = RecordStream(None, True, max(size, 1))

    def blocks() -> Iterator[Any]:
        found = itertools.chain.from_iterable(it.data for it in order.records(next(epochs)))
        with _as_tensorflow_error():
            while block := list(itertools.islice(found, records.block_size)):
                yield np.array(block, object)

    dataset = Dataset.from_generator(blocks, output_signature=tf.TensorSpec([None], tf.string))
    return records._replace(dataset=counted(dataset, math.ceil(count / records.block_size)))


def _describe(parts: list[Stretch], firsts: list[bytes]) -> dict[str, Any]:
    return {
        "number": np.arange(len(parts)),
        "path": [shard.path for shard, _ in parts],
        "count": np.array([len(numbers) for _, numbers in parts], np.int64),
        "first": tf.strings.to_hash_bucket_fast(firsts, HASHES),
    }


def _fetched_blocks(
    parts: list[Stretch], shard: dict[str, tf.Tensor], records: RecordStream
) -> Dataset:
    """TensorFlow cannot read S3, and has credentials of its own for Cloud Storage."""
    size = max(_FETCHED_BYTES // records.record_bytes, 1)

    def fetch(number: int, start: int) -> Any:
        reader, numbers = parts[number]
        with _as_tensorflow_error():
            return np.array(reader.take(np.array(numbers[start : start + size])), object)

    def load(start: tf.Tensor) -> tf.Tensor:
        return tf.ensure_shape(tf.numpy_function(fetch, [shard["number"], start], "string"), [None])

    fetched = Dataset.range(0, shard["count"], size).map(traced(load), _FETCHES)
    return records._replace(dataset=fetched).batched(records.block_size)


@contextlib.contextmanager
def _as_tensorflow_error() -> Iterator[None]:
    """Have damage end in an InvalidArgumentError, as it does where TensorFlow reads the shard."""
    try:
        yield
    except CorruptDataError as error:
        raise ValueError(f"{error} {_VERIFY}") from None


def _checked_blocks(stored: Dataset, shard: dict[str, tf.Tensor], size: int) -> Dataset:
    """TensorFlow ends a cut shard silently, and fails at a damaged one without naming it."""

    def check(done: tf.Tensor, read: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
        _, block = read
        is_full = tf.size(block, tf.int64) == tf.minimum(shard["count"] - done, size)
        first = tf.reduce_sum(tf.strings.to_hash_bucket_fast(block[:1], HASHES))
        is_right = tf.logical_and(is_full, tf.logical_or(done > 0, first == shard["first"]))
        where = tf.strings.join([shard["path"], ", from record ", tf.as_string(done)])
        problem = f"it is damaged, cut short, swapped or unreadable. {RESTORE} {_VERIFY}"
        with tf.control_dependencies(
            [tf.raw_ops.Assert(condition=is_right, data=[where, problem])]
        ):
            return tf.identity(block)

    # The zip bounds the tries: alone, `ignore_errors` would try a missing file for ever.
    starts = Dataset.range(0, shard["count"], size)
    blocks = Dataset.zip(starts, stored.batch(size)).ignore_errors(log_warning=True)
    # After an error, this empty block stands where a full one should.
    nothing = Dataset.from_tensors((np.int64(0), tf.zeros([0], tf.string)))
    return Dataset.zip(starts, blocks.concatenate(nothing)).map(traced(check))


def _mix(window: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
    return tf.random.experimental.stateless_shuffle(window, seed)

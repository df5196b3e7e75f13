import functools
from collections import Counter, defaultdict

import numpy as np
import pyarrow as pa
import pytest

from recordmill.formats.arrow_blobs import load
from recordmill.formats.byte_rows import bytes_column
from recordmill.formats.draws import draw_each
from recordmill.formats.tfrecord import unframe
from recordmill.reporting.stats import Merged
from recordmill.store.builds import Totals
from recordmill.store.staging import Staging
from recordmill.text import natural_order
from recordmill.transforms.chunks import sorted_chunks
from recordmill.transforms.index import Index
from recordmill.transforms.order import (
    CHUNK_ROWS,
    RECORDS,
    RangeCounts,
    Ranges,
    shuffle_keys,
    slice_by_range,
)
from recordmill.transforms.shard_plan import WritePlan
from recordmill.transforms.write import plan_extents
from support import context_of

SEVERAL = Ranges(5, [(natural_order(f"{n}.jpg"), 0) for n in (1, 70, 150)])


def chunks_in(folder, ranges, count, split="train", size=1, **settings):
    """Return the chunks of some files, which come in two batches. Each record is its number."""
    context = context_of(compression="none", **settings)._replace(
        staging=Staging.begin(folder), totals=Totals(count, count * size, count * size)
    )
    slices, stats = defaultdict(list), Merged()
    for numbers in range(count)[::-2], range(count)[-2::-2]:
        keys = [f"{n}.jpg" for n in numbers]
        index = Index(len(keys)).with_columns(
            key=keys,
            key_hash=draw_each(0, "key", keys),
            split=np.full(len(keys), context.splits.index(split)),
            bytes=np.full(len(keys), size),
        )
        index = index.with_columns(shuffle_key=shuffle_keys(index, context))
        values = pa.record_batch({RECORDS: bytes_column([b"%d" % n for n in numbers])})
        for it in slice_by_range(index, values, ranges, context):
            stats.add(it) if isinstance(it, RangeCounts) else slices[it[0]].append(it[1])
    (extents,) = plan_extents(context, WritePlan({}, {}, ranges, set(), set()), stats)
    chunks = [it for each in slices.items() for it in sorted_chunks(*each, extents, context)]
    return sorted(chunks, key=lambda chunk: chunk.place)


def numbers(chunks):
    found = [int(record) for it in chunks for record in unframe(it.load()[0])]
    keys = [key for it in chunks for key in load(it.index)["key"].to_pylist()]
    assert keys == [f"{n}.jpg" for n in found]
    return found


@pytest.fixture(params=[Ranges(), SEVERAL], ids=["one range", "several"])
def ordered(request, tmp_path):
    return functools.partial(chunks_in, tmp_path, request.param)


@pytest.mark.parametrize(
    ("count", "shards", "sizes"),
    [(10, 5, [2] * 5), (11, 3, [4, 4, 3]), (2, 4, [1, 1, 0, 0]), (300, 1, [300])],
)
def test_shards_are_as_many_as_asked_and_even(count, shards, sizes, ordered):
    found = Counter()
    for chunk in ordered(count, shards=shards):
        found[chunk.place.shard] += len(load(chunk.index))
    assert dict(found) == dict(enumerate(sizes))


def test_shards_hold_about_100_mb_and_chunks_are_bounded(ordered):
    chunks = ordered(250, size=1_000_000)
    assert {chunk.place.shards for chunk in chunks} == {3}
    assert max(len(load(chunk.index)) for chunk in chunks) <= 8
    assert max(len(load(chunk.index)) for chunk in ordered(40_000)) < 1.01 * CHUNK_ROWS


def test_the_seed_mixes_every_split_but_test(ordered):
    mixed = numbers(ordered(200))
    assert sorted(mixed) == list(range(200))
    assert 35 < sum(number < 100 for number in mixed[:100]) < 65
    assert mixed == numbers(ordered(200, shards=7)) != numbers(ordered(200, seed=1))
    assert numbers(ordered(200, "test")) == numbers(ordered(200, shuffle=False)) == list(range(200))


def test_the_order_does_not_depend_on_the_ranges(tmp_path):
    assert numbers(chunks_in(tmp_path, Ranges(), 200)) == numbers(chunks_in(tmp_path, SEVERAL, 200))

from collections import Counter

import pytest

from planning_support import context_of, through
from recordmill import DataError, UsageError
from recordmill.features.class_ids import number_classes
from recordmill.formats import pieces
from recordmill.sources.images.reader import ImageReader
from recordmill.store.writer import Chunk
from recordmill.text import natural_order
from support import an_input


def ordered(count, split="train", size=1, shards=None, shuffle=True, seed=0):
    """Return the chunks that OrderIntoChunks makes of some files."""
    numbers = reversed(range(count))
    items = [an_input(f"{n}.jpg", split=split, size=size, stored_size=size) for n in numbers]
    context = context_of(shards=shards, shuffle=shuffle, seed=seed)
    order = OrderIntoChunks(ImageReader)
    return sorted(through(order, items, context, True, lambda batch, _: [Chunk.of(batch)])[0])


def numbers(chunks):
    return [int(item.key.split(".")[0]) for chunk in chunks for item in chunk.inputs]


@pytest.fixture(autouse=True, params=[2**20, pieces.PART_BYTES])
def any_range_size(request, monkeypatch):
    monkeypatch.setattr(pieces, "PART_BYTES", request.param)


@pytest.mark.parametrize(
    ("count", "shards", "sizes"),
    [(10, 5, [2] * 5), (11, 3, [4, 4, 3]), (2, 4, [1, 1, 0, 0]), (300, 1, [300])],
)
def test_shards_are_as_many_as_asked_and_even(count, shards, sizes):
    found = Counter()
    for chunk in ordered(count, shards=shards):
        found[chunk.place.shard] += len(chunk.inputs)
    assert dict(found) == dict(enumerate(sizes))


def test_shards_hold_about_100_mb_and_chunks_are_bounded():
    chunks = ordered(250, size=1_000_000)
    assert {chunk.place.shards for chunk in chunks} == {3}
    assert max(len(chunk.inputs) for chunk in chunks) <= 8
    assert max(len(chunk.inputs) for chunk in ordered(500)) <= 100


def test_the_seed_mixes_every_split_but_test():
    mixed = numbers(ordered(200))
    assert sorted(mixed) == list(range(200))
    assert 35 < sum(number < 100 for number in mixed[:100]) < 65
    assert mixed == numbers(ordered(200, shards=7)) != numbers(ordered(200, seed=1))
    assert numbers(ordered(200, "test")) == numbers(ordered(200, shuffle=False)) == list(range(200))


def test_natural_order():
    keys = ["0", "02", "2", "10", "a/2.jpg", "a/10.jpg", "a.jpg", "a1/0.jpg", "b"]
    assert sorted(keys, key=natural_order) == keys != sorted(keys)


def test_classes_are_sorted_kept_or_as_asked():
    assert number_classes({"10", "9", "-1"}) == ("-1", "9", "10")
    assert number_classes({"10", "9", "a"}) == ("10", "9", "a")
    assert number_classes({"ant", "dog"}, previous=["cat", "dog"]) == ("cat", "dog", "ant")
    assert number_classes({"a"}, asked=["b", "a"]) == ("b", "a")
    with pytest.raises(DataError, match="does not list: c"):
        number_classes({"a", "c"}, asked=["a", "b"])
    with pytest.raises(UsageError, match="--resplit"):
        number_classes({"a", "b"}, asked=["b", "a"], previous=["a", "b"])

"""The index: all that planning knows of an example, whatever its source.

| Column | Holds |
|---|---|
| `line` | Its number within its block's file |
| `id`, `content` | Two 64-bit hashes. Its split follows the first, and copies share both |
| `label` | A number for its class, or a list of them. -1 is none |

A source adds any of these, to all of its blocks:

| Column | Holds |
|---|---|
| `group`, `group_name` | A hash shared by examples that must share a split, and its name if any |
| `inputs`, `answer` | Hashes of all but its label and key, and of its label. 0 is none |
| `key`, `label_text` | What to call it and its label |
| `order` | Comes with `key`. Its place in the source. Where it is null, its key decides |
| `shuffle_key` | Its place in the shuffled order |
| `size`, `stored_size` | About how many bytes it takes to load, and in a shard |
| `previous_split`, `fallback_split`, `is_new` | What earlier versions knew of it |
| `dropped` | Whether it is left out, though it can still make another example a copy |
| `fingerprint`, `image_hash` | Of its first image, once that is decoded, and of its bytes |
| `image_key`, `file_size` | Come with those. Its key, and the bytes of any file |
| `was_compared` | Whether the previous version has searched for its near-duplicates |

Planning may add `joined`, a hash that it shares with its group and with its near-duplicates,
and `by_time`, the split that `--split-by-time` gives it.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recordmill.formats.draws import Hashes
from recordmill.formats.lists import items
from recordmill.formats.pieces import load, part_count, scatter, stage
from recordmill.formats.scratch import Piece
from recordmill.planning.blocks import Block, Origin, Totals
from recordmill.planning.results import Keyed
from recordmill.store.writer import columns_of
from recordmill.text import natural_order

DROPPED = -1
"""Stands for the split of an example that is left out."""

_OF_IMAGES = ("fingerprint", "image_hash", "image_key", "file_size", "was_compared")

Mask = NDArray[np.bool_]
Positions = NDArray[np.int64]


class Index:
    """The index of some examples."""

    def __init__(self, batch: pa.RecordBatch) -> None:
        self.batch = batch

    def __len__(self) -> int:
        return int(self.batch.num_rows)

    def __contains__(self, name: str) -> bool:
        return name in self.batch.schema.names

    def __getitem__(self, name: str) -> NDArray[Any]:
        values: NDArray[Any] = self.batch[name].to_numpy(zero_copy_only=False)
        return values

    @property
    def dropped(self) -> Mask:
        """Which examples are left out."""
        return self["dropped"] if "dropped" in self else np.zeros(len(self), bool)

    @property
    def units(self) -> Hashes | None:
        """A hash that examples share if they must share a split. Without it, none must."""
        return next((self[name] for name in ("joined", "group") if name in self), None)

    @property
    def grouped(self) -> Mask:
        """Which examples are in a group that the user asked for."""
        if "group_name" in self:
            return np.asarray(self.batch["group_name"].is_valid())
        return np.full(len(self), "group" in self)

    def with_column(self, name: str, values: Any) -> "Index":
        """Return this index with a column added or replaced, or removed if `values` is None."""
        columns = {**columns_of(self.batch), name: values}
        return Index(pa.record_batch({n: each for n, each in columns.items() if each is not None}))

    def source_order(self, rows: Positions) -> list[str]:
        """Return what some examples that have keys sort by, to be in the order of the source."""
        texts = pc.coalesce(self.batch["order"], self.batch["key"]).take(rows)
        return list(map(natural_order, texts.to_pylist()))

    def count_classes(self, chosen: Mask | None = None) -> Counter[int]:
        """Count the classes of some examples, or of all."""
        labels = self.batch["label"] if chosen is None else self.batch["label"].filter(chosen)
        numbers, counts = (each.to_pylist() for each in items(labels).value_counts().flatten())
        return Counter({n: count for n, count in zip(numbers, counts, strict=True) if n != -1})


class IndexSlice(NamedTuple):
    """Rows of one block's index, or of their assignments."""

    origin: Origin
    piece: Piece


class Assignments(NamedTuple):
    """Each example's split, as its place in `Totals.splits`, and its key in the shuffle."""

    splits: NDArray[np.int16]
    shuffle_keys: Hashes

    @classmethod
    def of(cls, block: Block) -> "Assignments":
        """Return those of a block's examples, in their order."""
        lines, splits, shuffle_keys = (column.to_numpy() for column in load(*block.assignments))
        order = np.argsort(lines, kind="stable")  # It is quick on runs that are in order.
        return cls(splits[order], shuffle_keys[order])

    def to_batch(self, lines: Positions) -> pa.RecordBatch:
        """Return these as the columns that `of` reads."""
        return pa.record_batch(
            {"line": lines, "split": self.splits, "shuffle_key": self.shuffle_keys}
        )


def index_of(block: Block) -> Index:
    """Return a block's index."""
    return Index(load(block.index))


def stage_block(
    origin: Origin,
    cells: pa.RecordBatch,
    index: Index,
    class_name: Callable[[int], Any],
    scratch: str,
) -> Block:
    """Stage examples. `class_name` gives the class of a number in the index's `label`."""
    totals = Totals(len(index), int(index["size"].sum()) if "size" in index else cells.nbytes)
    if origin.held_out:
        totals.ready_made = {str(origin.split)}
    else:
        totals.classes, totals.dropped = index.count_classes(), index.count_classes(index.dropped)
        totals.class_names = {number: str(class_name(number)) for number in totals.classes}
    for name in filter(index.__contains__, ("previous_split", "fallback_split")):
        totals.earlier_splits.update(index.batch[name].drop_null().unique().to_pylist())
    staged_cells, staged_index = stage([cells, index.batch], scratch)
    return Block(origin, staged_cells, staged_index, totals)


def with_index(block: Block, index: Index, scratch: str) -> Block:
    """Return a block with another index of the same examples."""
    return block._replace(index=stage([index.batch], scratch)[0])


def slice_index(origin: Origin, index: Index, buckets: Positions, scratch: str) -> Iterator[Keyed]:
    """Stage a block's index by bucket. Rows of bucket -1 are left out."""
    names = [name for name in index.batch.schema.names if name not in _OF_IMAGES]
    for bucket, piece in scatter(index.batch.select(names), buckets, scratch):
        yield Keyed(str(bucket), IndexSlice(origin, piece))


def bucket_count(totals: Totals) -> int:
    """Return how many buckets to shuffle the index into. A first build's splits depend on it."""
    return part_count(totals.rows * 64)


def buckets_of(hashes: Hashes, totals: Totals) -> Positions:
    """Return the bucket of each hash."""
    return (hashes % bucket_count(totals)).astype(np.int64)


def places_among(values: Hashes, ordered: Hashes) -> Positions:
    """Return where each value is among sorted ones, or -1."""
    places = ordered.searchsorted(values)
    return np.where(ordered.searchsorted(values, "right") > places, places, -1)

"""Putting each split in order, and cutting it into shards and chunks.

The order is divided into ranges, and each block stages its examples by range. Counting those tells
a range where it starts in each split, after which it sorts and cuts itself. Every boundary comes
from the data and the constants here, never from the number of workers.
"""

import bisect
import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recordmill.formats.pieces import load, part_count, scatter
from recordmill.formats.scratch import Piece
from recordmill.planning.blocks import Block, Origin
from recordmill.planning.context import BuildContext
from recordmill.planning.index import DROPPED, Assignments, Index, Mask, Positions, index_of
from recordmill.planning.layouts import Extent, Extents, Ranges, shard_count
from recordmill.planning.results import Keyed, Merged, Stats
from recordmill.reporting import events
from recordmill.store.layout import Place
from recordmill.store.writer import Batch, columns_of

CHUNK_BYTES = 8_000_000
CHUNK_ROWS = 32_768

_FEATURE_BYTES = 12
"""About what an Example spends on a feature, besides its name and value."""
_KEPT, _SHUFFLED, _IN_SOURCE_ORDER = "012"
"""What the names of the three kinds of range start with. A split has them in this order."""
_SAMPLED_KEYS = 4096
_SPLIT, _SHUFFLE_KEY, _ORDER = "\0split", "\0shuffle_key", "\0order"


class Rows(NamedTuple):
    """Examples to write."""

    origin: Origin
    cells: pa.RecordBatch
    assignments: Assignments
    index: Index | None = None  # type: ignore[assignment]
    kept: Mask | None = None
    """Those that stay in a shard that is rewritten. They come first, and their place is exact."""


class KeySample(Stats):
    """A sample of the keys of examples that keep the source's order, to divide that by."""

    rows: int = 0
    keys: list[tuple[int, str]] = []

    def update(self, other: "KeySample") -> None:
        self.rows += other.rows
        self.keys = sorted(self.keys + other.keys)[:_SAMPLED_KEYS]


class RangeSlice(NamedTuple):
    """The examples of one block that fall in one range."""

    range: str
    piece: Piece
    size: float
    """The bytes that it takes to load them, if that is more than those of their cells."""


class RangeCounts(Stats):
    """The examples in each split and range, and about the bytes that each split will take."""

    rows: Counter[tuple[str, str]] = msgspec.field(default_factory=Counter)
    stored: Counter[str] = msgspec.field(default_factory=Counter)

    def update(self, other: "RangeCounts") -> None:
        self.rows.update(other.rows)
        self.stored.update(other.stored)


def sample_keys(block: Block, context: BuildContext) -> Iterator[KeySample]:
    """Yield a block's part of the sample. Blocks without keys are ranges of the source already."""
    if not context.recipe.source.file_is_example:
        return
    splits, shuffle_keys = Assignments.of(block)
    if len(rows := np.flatnonzero(~_are_shuffled(splits, context) & (splits != DROPPED))):
        chosen = rows[np.argsort(shuffle_keys[rows])[:_SAMPLED_KEYS]]
        keys = index_of(block).source_order(chosen)
        yield KeySample(len(rows), list(zip(shuffle_keys[chosen].tolist(), keys, strict=True)))


def plan_ranges(size: int, sample: KeySample, context: BuildContext) -> Ranges:
    """Return ranges for about `size` bytes of work."""
    orders = sorted(key for _, key in sample.keys)
    in_order = part_count(size * sample.rows // (context.totals.rows or 1))
    step = max(math.ceil(len(orders) / in_order), 1)
    return Ranges(part_count(size), orders[step - 1 : -1 : step])


def slice_by_range(rows: Rows, context: BuildContext) -> Iterator[Any]:
    """Stage examples by range, and count them."""
    (splits, shuffle_keys), index, cells = rows.assignments, rows.index, rows.cells
    shuffled, ranges = _are_shuffled(splits, context), context.ranges
    kept = np.zeros(len(splits), bool) if rows.kept is None else rows.kept
    # A range's name is what it sorts by.
    names = [f"{_SHUFFLED} {n:09d}" for n in range(ranges.shuffled)]
    parts = np.where(shuffled, (shuffle_keys >> 32) * ranges.shuffled >> 32, len(names)).astype(
        np.int64
    )
    if index is not None and "key" in index:
        orders = np.full(len(splits), "", object)
        in_order = np.flatnonzero(~shuffled & ~kept & (splits != DROPPED))
        orders[in_order] = index.source_order(in_order)
        for row in in_order:
            parts[row] += bisect.bisect_left(ranges.ends, orders[row])
        names += [f"{_IN_SOURCE_ORDER} {n:09d}" for n in range(len(ranges.ends) + 1)]
        cells = cells.append_column(_ORDER, pa.array(orders, pa.string()))
        shuffle_keys = np.where(shuffled | kept, shuffle_keys, np.uint64(0))
    else:
        names.append(f"{_IN_SOURCE_ORDER} {rows.origin.order}")
        shuffle_keys = np.where(shuffled, shuffle_keys, np.arange(len(splits), dtype=np.uint64))
    parts[kept] = len(names)
    names.append(f"{_KEPT} {rows.origin.order}")
    parts[splits == DROPPED] = -1

    sizes, stored = _sizes(rows, context)
    yield _count(parts, names, splits, stored, context)
    sizes_by_part = np.bincount(parts + 1, sizes)[1:]
    cells = cells.append_column(_SPLIT, pa.array(splits)).append_column(
        _SHUFFLE_KEY, pa.array(shuffle_keys)
    )
    for part, piece in scatter(cells, parts, context.scratch):
        yield Keyed(names[part], RangeSlice(names[part], piece, float(sizes_by_part[part])))


def plan_extents(context: BuildContext, stats: Merged) -> Iterator[Extents]:
    """Yield where each range starts in each split, and where the shards do."""
    counts, starts = stats[RangeCounts], defaultdict[str, dict[str, int]](dict)
    rows: Counter[str] = Counter()
    for (split, name), count in sorted(counts.rows.items()):
        starts[split][name] = rows[split]
        rows[split] += count
    extents = {}
    for split, count in rows.items():
        if layout := context.layouts.get(split):
            extents[split] = Extent.of(layout.written, starts[split])
        else:
            shards = context.recipe.shards or shard_count(counts.stored[split], count)
            extents[split] = Extent(count, shards, starts[split])
    events.send(events.Planned(rows.total()))
    yield extents


def cut_range(slices: list[RangeSlice], context: BuildContext, extents: Extents) -> Iterator[Batch]:
    """Sort one range, and cut each split's examples wherever a chunk is full or a shard ends."""
    rows = load(*(each.piece for each in slices))
    if _ORDER in rows.schema.names:
        order = pc.sort_indices(
            rows, [(_SHUFFLE_KEY, "ascending"), (_ORDER, "ascending")]
        ).to_numpy()
    else:
        order = np.argsort(rows[_SHUFFLE_KEY].to_numpy())
    splits = rows[_SPLIT].to_numpy()[order]
    cells = rows.select([n for n in rows.schema.names if n not in (_SPLIT, _SHUFFLE_KEY, _ORDER)])
    size = math.fsum(each.size for each in slices) or rows.nbytes
    most = max(min(int(CHUNK_BYTES * len(order) / size), CHUNK_ROWS), 1)
    for number in np.flatnonzero(np.bincount(splits)).tolist():
        split, chosen = context.totals.splits[number], order[splits == number]
        extent = extents[split]
        position = start = extent.starts[slices[0].range]
        while position < start + len(chosen):
            shard = extent.shard_at(position)
            end = min(position + most, extent.shard_start(shard + 1), start + len(chosen))
            place = Place(split, shard, extent.shards, position)
            yield _batch(place, cells.take(chosen[position - start : end - start]))
            position = end
        if start == 0:
            yield from (_batch(place, cells[:0]) for place in extent.empty_shards(split))


def _are_shuffled(splits: NDArray[Any], context: BuildContext) -> Mask:
    return np.array([context.shuffles(name) for name in context.totals.splits]).take(splits)


def _sizes(rows: Rows, context: BuildContext) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return about how many bytes each example takes to load, and in a shard."""
    if rows.index is not None and "size" in rows.index:
        return rows.index["size"], rows.index["stored_size"]
    size = rows.cells.nbytes / rows.cells.num_rows
    names = sum(len(name) + _FEATURE_BYTES for name in rows.cells.schema.names)
    # Deflating removes the names, and about half of the rest.
    stored = size / 2 if context.recipe.compression == "gzip" else size + names
    return np.zeros(rows.cells.num_rows), np.full(rows.cells.num_rows, stored)


def _count(
    parts: Positions,
    names: list[str],
    splits: NDArray[Any],
    stored: NDArray[Any],
    context: BuildContext,
) -> RangeCounts:
    counts, split_names, written = RangeCounts(), context.totals.splits, parts >= 0
    table = np.bincount(parts[written] * len(split_names) + splits[written])
    for cell in np.flatnonzero(table).tolist():
        part, split = divmod(cell, len(split_names))
        counts.rows[split_names[split], names[part]] = int(table[cell])
    sizes = np.bincount(splits[written], stored[written]).round().astype(int).tolist()
    counts.stored.update(dict(zip(split_names, sizes, strict=False)))
    return counts


def _batch(place: Place, cells: pa.RecordBatch) -> Batch:
    return Batch(place, columns_of(cells), [])

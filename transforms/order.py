"""The order of the examples, divided into ranges that can each be sorted and written alone.

A shuffled split is in the order of a seeded hash of each example's id or key, and a range is a
range of those hashes. Any other split is in the order of the source. Every boundary comes from the
data and the constants here, never from the number of workers.
"""

import bisect
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recordmill.formats.arrow_blobs import scatter
from recordmill.formats.draws import Hashes, draws
from recordmill.formats.lists import Distinct, Mask
from recordmill.formats.ranges import Positions
from recordmill.formats.scratch import Blob
from recordmill.reporting.stats import Stats
from recordmill.schemas.manifest import ShardInfo
from recordmill.store.builds import BuildContext
from recordmill.store.index import COLUMNS
from recordmill.text import natural_order
from recordmill.transforms.index import Index

RECORDS = "\0records"
"""The one column of values that are encoded already."""
CHUNK_BYTES, CHUNK_ROWS = 8_000_000, 32_768
IN_PLACE, SHUFFLED, IN_SOURCE_ORDER = range(3)
"""The kinds of range, in their order within a split. The first is a run of an old shard."""

RangeName = tuple[int, int, int]
"""Its kind, its old shard if it has one, and its number."""
PLACE = "file", "key", "line", "series", "time"
SourcePlace = tuple[str, float]
"""What an example sorts by to be in the order of the source."""


class Ranges(NamedTuple):
    """How the order is divided."""

    shuffled: int = 1
    starts: Sequence[SourcePlace] = ()
    """The first place in each range that is in the order of the source, but for the first range."""


class RangeSlice(NamedTuple):
    """Some examples of one range. Records that stay in their old shard need no values."""

    index: Blob  # type: ignore[assignment]
    values: Blob | None


class RangeCounts(Stats):
    """The examples in each split and range."""

    rows: Counter[tuple[int, RangeName]] = msgspec.field(default_factory=Counter)

    def update(self, other: "RangeCounts") -> None:
        self.rows.update(other.rows)


def shuffled(hashes: Hashes, context: BuildContext) -> Hashes:
    """Return the places of some keys or ids in the shuffled order."""
    return draws(context.recipe.seed, "shuffle", hashes)


def shuffle_keys(index: Index, context: BuildContext) -> Hashes:
    """Return each example's place in the shuffled order."""
    return shuffled(
        index.get("key_hash", index.own_hashes) + index["part"].astype(np.uint64), context
    )


def range_of(keys: Hashes, count: int) -> Positions:
    """Return in which of some equal ranges each of some shuffle keys is."""
    return ((keys >> 32) * count >> 32).astype(np.int64)


def are_shuffled(splits: NDArray[Any], context: BuildContext) -> Mask:
    """Tell which of some examples are in a split that is shuffled."""
    return np.array(list(map(context.shuffles, context.splits))).take(splits)


def source_names(index: Index) -> tuple[list[str], Positions]:
    """Return what the files of some examples sort by, and which is each example's."""
    names = index.column("series" if "series" in index else "file")
    names = pc.coalesce(names, index.column("key")) if index.lists_files else names
    kinds = Distinct.by(names)
    return list(map(natural_order, names.take(kinds.firsts).to_pylist())), kinds.of_row


def source_lines(index: Index) -> NDArray[Any]:
    """Return what the examples of one file sort by. A series counts as a file, in order of time."""
    return index["time" if "series" in index else "line"]


def source_order(index: Index) -> Positions:
    """Return the rows in the order of the source."""
    names, of_row = source_names(index)
    return np.lexsort(
        (
            index["part"],
            *([_segment_numbers(index)] if index.lists_files else []),
            index["line"],
            source_lines(index),
            np.asarray(pc.rank(pa.array(names, pa.string()), tiebreaker="dense"))[of_row],
        )
    )


def _segment_numbers(index: Index) -> Positions:
    """The clips or frames of a file share its line in a table, so only their keys order them."""
    found = pc.extract_regex(index.column("key"), r"#(?P<number>\d{1,9})$")
    return np.asarray(pc.struct_field(found, "number").cast(pa.int64()).fill_null(0))


def run_length(shard: ShardInfo) -> int:
    """Return how many of an old shard's records one worker copies at a time."""
    return max(min(CHUNK_BYTES * shard.records // (shard.size or 1) // 4, 4 * CHUNK_ROWS), 1)


def old_runs(index: Index, shards: NDArray[Any], context: BuildContext) -> Positions:
    """Return in which run of its shard among `shards` each example's old record is."""
    lengths = np.array([*(run_length(it.info) for it in context.old_shards), 1])
    return np.asarray(index["old_record"] // lengths[shards], np.int64)


def slice_by_range(
    index: Index, values: pa.RecordBatch | None, ranges: Ranges, context: BuildContext
) -> Iterator[tuple[RangeName, RangeSlice] | RangeCounts]:
    """Stage examples by range, and count them. One with a `kept_shard` keeps its place there."""
    if not len(index):
        return
    is_in_place, is_shuffled = index["kept_shard"] >= 0, are_shuffled(index["split"], context)
    kinds = np.where(is_in_place, IN_PLACE, np.where(is_shuffled, SHUFFLED, IN_SOURCE_ORDER))
    numbers = range_of(index["shuffle_key"], ranges.shuffled)
    if is_in_place.any():
        numbers[is_in_place] = old_runs(index, index["kept_shard"], context)[is_in_place]
    if (in_order := kinds == IN_SOURCE_ORDER).any():
        numbers[in_order] = _ranges_in_source(index.take(in_order, PLACE), ranges.starts)
    found = Distinct.by(kinds, index["kept_shard"], numbers)
    names = list(
        zip(
            *(it[found.firsts].tolist() for it in (kinds, index["kept_shard"], numbers)),
            strict=True,
        )
    )
    cells = Distinct.by(found.of_row, index["split"])
    keys = zip(
        index["split"][cells.firsts].tolist(), found.of_row[cells.firsts].tolist(), strict=True
    )
    yield RangeCounts(
        Counter(
            {(split, names[n]): count for (split, n), count in zip(keys, cells.counts, strict=True)}
        )
    )
    rows = index.select((*COLUMNS, "shuffle_key", "old_record", "bytes", "predefined"))
    staged = dict(scatter(values, found.of_row, context.scratch)) if values else {}
    for number, blob in scatter(rows, found.of_row, context.scratch):
        yield names[number], RangeSlice(blob, staged.get(number))


def _ranges_in_source(index: Index, starts: Sequence[SourcePlace]) -> Positions:
    names, of_row = source_names(index)
    numbers = np.array([bisect.bisect_left(starts, (name, -math.inf)) for name in names])[of_row]
    places = {name: place for place, name in enumerate(names)}
    for name, line in starts:  # A range may start inside a file.
        if name in places:
            numbers += (of_row == places[name]) & (source_lines(index) >= line)
    return numbers

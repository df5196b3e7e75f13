"""Exact, stratified splits, without ever holding all examples in one place.

Each unit draws a seeded number. One that earlier versions have settled keeps its split, and the
others are free. Every bucket counts its free units by stratum, one worker turns the counts into
quotas, and every bucket then gives its lowest draws to val, the next to test and the rest to train.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from recordmill.planning.blocks import Block
from recordmill.planning.buckets import IndexBucket, block_and_slices
from recordmill.planning.context import BuildContext
from recordmill.planning.duplicates import refuse_repeated_keys, report_duplicates
from recordmill.planning.history.base import UNSETTLED, History
from recordmill.planning.history.choice import history_for
from recordmill.planning.index import (
    DROPPED,
    Assignments,
    IndexSlice,
    Mask,
    Positions,
    index_of,
    slice_index,
)
from recordmill.planning.quotas import Stratum, apportion, warn_of_quotas
from recordmill.planning.results import Keyed, Merged, Stats
from recordmill.planning.units import (
    BucketPart,
    LastUnit,
    Ranks,
    StratumId,
    Units,
    find_units,
    split_by_ratio,
)
from recordmill.reporting.findings import TORN_GROUP, Finding, Guess, counted_warnings
from recordmill.schemas.profile import LISTED
from recordmill.store.layout import CARVED
from recordmill.text import counted

_TRAIN = CARVED.index("train")


class UnitCounts(Stats):
    """The units of any number of buckets."""

    free: dict[tuple[StratumId, BucketPart], list[int]] = {}
    """How many of the free ones the ratios alone would give to each of CARVED."""
    settled: Counter[tuple[int, int]] = msgspec.field(default_factory=Counter)
    """The examples of the others, by their unit's class and their split."""
    last_with: dict[int, LastUnit] = {}
    groups: int = 0
    recognised: int = 0

    def update(self, other: "UnitCounts") -> None:
        self.free |= other.free
        self.settled.update(other.settled)
        self.groups += other.groups
        self.recognised += other.recognised
        for label, unit in other.last_with.items():
            self.last_with[label] = max(self.last_with.get(label, unit), unit)


class Cuts(NamedTuple):
    """How each bucket is to divide its free units."""

    ranks: dict[StratumId, Ranks]
    for_train: list[int]
    """The draws of units that train needs, for a class that they do not count as."""


def slice_by_unit(block: Block, context: BuildContext) -> Iterator[Keyed]:
    """Stage the index so that the examples of a unit meet."""
    index = index_of(block)
    return slice_index(block.origin, index, history_for(context).buckets(index), context.scratch)


def count_units(slices: list[IndexSlice], context: BuildContext) -> Iterator[UnitCounts]:
    """Count one bucket's units."""
    history, bucket = history_for(context), IndexBucket(slices)
    refuse_repeated_keys(bucket, context)
    units, splits, free = _units(bucket, history)
    counts = UnitCounts(recognised=history.count_recognised(bucket))
    counts.groups = len(np.unique(units.of_row[bucket.index.grouped[units.rows]]))
    settled = splits != UNSETTLED
    pairs = pa.array(units.labels[units.of_row][settled] << 16 | splits[settled]).value_counts()
    counts.settled.update({divmod(p["values"], 2**16): p["counts"] for p in pairs.to_pylist()})

    number, parts = history.bucket_number(bucket), history.parts(units.draws)
    # One integer holds a unit's class, its size (32 bits) and its part (8), to be counted at once.
    keys, key_of = _distinct(units.labels[free] << 40 | units.sizes[free] << 8 | parts[free])
    by_ratio = split_by_ratio(units.draws[free], context.ratios)
    table = np.bincount(3 * key_of + by_ratio, minlength=3 * len(keys)).reshape(-1, 3).tolist()
    for key, row in zip(keys, table, strict=True):
        counts.free[divmod(key >> 8, 2**32), (number, key & 255)] = row

    if bucket.index.units is not None:  # Otherwise every unit counts as its only class.
        order = np.flatnonzero(free[units.holders])
        order = order[np.argsort(~units.draws[units.holders[order]])]
        labels, first = np.unique(units.classes[order], return_index=True)
        for label, unit in zip(labels.tolist(), units.holders[order[first]], strict=True):
            kind, cell = (
                (int(units.labels[unit]), int(units.sizes[unit])),
                (number, int(parts[unit])),
            )
            counts.last_with[label] = int(units.draws[unit]), kind, cell
    yield counts


def plan_cuts(context: BuildContext, stats: Merged) -> Iterator[Cuts | Finding]:
    """Share out the free units, so that each split and class is as near its ratio as can be."""
    if not context.totals.rows:
        return
    counts, history, ratios = stats[UnitCounts], history_for(context), context.ratios
    sized = ratios.keys() - context.recipe.first_times.keys()
    yield Guess({f"{split}_ratio": float(ratios[split]) for split in sorted(sized)})
    if counts.groups:
        yield Guess({}, f"--group-by found {counted(counts.groups, 'group')}.")
    yield from history.begin_splitting(counts.recognised)

    names = [*map(context.totals.class_names.__getitem__, history.classes_by_rarity()), ""]
    cells: defaultdict[StratumId, dict[BucketPart, list[int]]] = defaultdict(dict)
    for (kind, cell), row in sorted(counts.free.items()):
        cells[kind][cell] = list(row)
    strata = {kind: Stratum(names[kind[0]], kind[1]) for kind in cells}
    free = {strata[kind]: sum(map(sum, each.values())) for kind, each in cells.items()}
    splits, placed = context.totals.splits, Counter[tuple[str, str]]()
    for (label, split), examples in counts.settled.items():
        placed[names[label], splits[split]] += examples

    counted_as = {label for label, _ in cells} | {len(names) - 1}
    needed = {unit for label, unit in counts.last_with.items() if label not in counted_as}
    for kind, units in history.reserve_for_train(needed, cells).items():
        free[strata[kind]] -= units
        placed[strata[kind].label, "train"] += units * kind[1]

    quotas = apportion(free, placed, ratios, context.recipe.seed)
    yield from warn_of_quotas(quotas, placed)
    val, test = (quotas.groups.get(split, Counter()) for split in CARVED[:2])
    ranks = {k: history.ranks(each, val[strata[k]], test[strata[k]]) for k, each in cells.items()}
    yield Cuts(ranks, [drawn for drawn, _, _ in needed])


def assign_splits(
    slices: list[IndexSlice], context: BuildContext, cuts: Cuts
) -> Iterator[Keyed | Finding]:
    """Give one bucket's examples their splits and shuffle keys, and send them to their blocks."""
    history, bucket = history_for(context), IndexBucket(slices)
    index, (units, of_units, free) = bucket.index, _units(bucket, history)
    by_rank = _by_rank(units, free, cuts, history.bucket_number(bucket))
    ready_made = [context.totals.splits.index(s.origin.split or "train") for s in bucket.slices]
    splits = np.array(ready_made, np.int16)[bucket.slice_of]
    splits[units.rows] = np.where(of_units == UNSETTLED, by_rank[units.of_row], of_units)
    splits[index.dropped] = DROPPED

    yield from history.record(bucket, units, splits)
    if index.grouped.any():
        yield from _warn_of_torn_groups(bucket, splits)
    if "inputs" not in index:  # Then copies have met here. Otherwise they are shuffled to meet.
        yield from report_duplicates(bucket, bucket.tied("id"), splits, context)
    assignments = Assignments(splits, history.shuffle_keys(bucket)).to_batch(index["line"])
    yield from bucket.send_back(assignments, True, context.scratch)


def attach_assignments(items: list[Block | IndexSlice]) -> Iterator[Block]:
    """Join one block with its assignments."""
    block, pieces = block_and_slices(items)
    yield block._replace(assignments=pieces)


def _units(bucket: IndexBucket, history: History) -> tuple[Units, Positions, Mask]:
    """Return a bucket's units, the split of each of their examples so far, and which are free."""
    units = find_units(bucket, history.classes_by_rarity(), history.draws)
    index, free = bucket.index, np.zeros(len(units.sizes), bool)
    splits = index["by_time"][units.rows] if "by_time" in index else history.settled(bucket, units)
    free[units.of_row[splits == UNSETTLED]] = True
    return units, splits, free


def _distinct(values: Positions) -> tuple[list[int], Positions]:
    encoded = pa.array(values).dictionary_encode()
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy().astype(np.int64)


def _by_rank(units: Units, free: Mask, cuts: Cuts, bucket: int) -> Positions:
    """Return a split for each unit, which means something only if it is free."""
    order = np.flatnonzero(free & ~np.isin(units.draws, np.array(cuts.for_train, np.uint64)))
    order = order[np.argsort(units.draws[order])]
    kinds, kind_of = _distinct(units.labels[order] << 32 | units.sizes[order])
    order = order[np.argsort(kind_of.astype(np.min_scalar_type(len(kinds))), kind="stable")]
    sizes = np.bincount(kind_of, minlength=len(kinds)).tolist()
    bounds = [
        (0, *cuts.ranks[divmod(kind, 2**32)][bucket], size)
        for kind, size in zip(kinds, sizes, strict=True)
    ]
    splits = np.full(len(free), _TRAIN)
    lengths = np.diff(np.array(bounds, np.int64).reshape(-1, 4)).ravel()
    splits[order] = np.repeat(np.tile(np.arange(3), len(kinds)), lengths)
    return splits


def _warn_of_torn_groups(bucket: IndexBucket, splits: NDArray[np.int16]) -> Iterator[Finding]:
    index, rows = bucket.index, np.flatnonzero((splits != DROPPED) & bucket.index.grouped)
    _, first, group_of = np.unique(index["group"][rows], return_index=True, return_inverse=True)
    torn = np.sort(rows[first[np.unique(group_of[splits[rows] != splits[rows[first]][group_of]])]])
    names = [f"that of {bucket.key(row)}" for row in torn[:LISTED]]  # A group's name is private.
    return counted_warnings(TORN_GROUP, names, len(torn))

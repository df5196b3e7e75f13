"""Deciding which shards of the previous version stay, and so what is left to write."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import msgspec
import numpy as np
from apache_beam.pvalue import PCollection
from numpy.typing import NDArray

from recordmill.formats.arrow_blobs import part_count
from recordmill.formats.lists import Mask
from recordmill.reporting.findings import Finding, Increment, added_to
from recordmill.reporting.stats import Merged, Stats
from recordmill.store.builds import BuildContext, OldShard
from recordmill.store.layout import Place
from recordmill.transforms.index import Index
from recordmill.transforms.layouts import Change, Layouts, plan_layout
from recordmill.transforms.order import (
    PLACE,
    Ranges,
    SourcePlace,
    are_shuffled,
    shuffle_keys,
    source_lines,
    source_names,
)
from recordmill.transforms.stages import Result, Stage, flat_map, once, summed

_SAMPLED = 1024


class IndexChanges(Stats):
    """What has become of the examples of any number of buckets."""

    stored: Counter[int] = msgspec.field(default_factory=Counter)
    """The examples of each split."""
    in_place: Counter[int] = msgspec.field(default_factory=Counter)
    """The records of each old shard that can keep their places."""
    edited: set[int] = set()
    """The old shards in which any of those has other values."""
    relisted: set[int] = set()
    """Those in which any has another row in the index."""
    reordered: set[int] = set()
    """The splits that are in the order of the source, which has changed."""
    stale: set[str] = set()
    """The skipped file sets to read after all, as a row was dropped, taken back or moved."""
    sample: list[tuple[int, SourcePlace]] = []
    """Some places of examples in splits that are in the order of the source."""

    def update(self, other: "IndexChanges") -> None:
        self.stored.update(other.stored)
        self.in_place.update(other.in_place)
        self.edited |= other.edited
        self.relisted |= other.relisted
        self.reordered |= other.reordered
        self.stale |= other.stale
        self.sample = sorted(self.sample + other.sample)[:_SAMPLED]


class WritePlan(NamedTuple):
    """How the new version's shards come about."""

    sizes: Mapping[str, int]
    layouts: Layouts
    """Those of the splits that are not ordered afresh."""
    ranges: Ranges
    relisted: set[int]
    stale: set[str]

    def keeps(self, shard: OldShard) -> bool:
        """Whether the records that are left of an old shard stay together."""
        return shard.split in self.layouts

    def links(self, shard: OldShard) -> bool:
        """Whether an old shard stays as it is."""
        return self.keeps(shard) and self.layouts[shard.split].links(shard.number)

    def place(self, shard: OldShard) -> Place:
        """Return where an old shard that stays goes."""
        return self.layouts[shard.split].place(shard.split, shard.number)


class PlanShards(Stage):
    """The buckets of the index to one WritePlan."""

    def expand(self, buckets: PCollection[Index]) -> Result[WritePlan]:
        changes = summed("Changes", (buckets | flat_map(count_changes, self.context)).stats)
        planned = once(buckets.pipeline, plan_writing, self.context, changes)
        return Result(planned.main, (planned.findings,))


def has_valid_record(index: Index) -> Mask:
    """Tell which examples have a record in the previous version that is right as it is."""
    return np.asarray(
        index["same_record"] & (index["old_shard"] >= 0) & (index["fold"] == index["previous_fold"])
    )


def can_stay(index: Index) -> Mask:
    """Tell which examples can keep their places in their old shards."""
    return np.asarray(
        ~index["dropped"] & (index["old_shard"] >= 0) & (index["split"] == index["previous_split"])
    )


def count_changes(index: Index, context: BuildContext) -> Iterator[IndexChanges]:
    """Yield what has become of one bucket's examples."""
    is_stored, stays, is_right = ~index["dropped"], can_stay(index), has_valid_record(index)
    splits, shards = index["split"], index["old_shard"]
    in_order = is_stored & ~are_shuffled(splits, context)
    is_as_it_was = np.where(is_stored, stays & is_right, ~index["was_stored"])
    is_skipped = np.asarray(index.column("batch").is_null()) & ~index["gone"]
    keeps_place = stays & (is_right if context.recipe.series else index["same_place"])
    keys = shuffle_keys(index, context)[in_order] if in_order.any() else np.zeros(0, np.uint64)
    chosen = np.argsort(keys)[:_SAMPLED]
    sample = index.take(np.flatnonzero(in_order)[chosen], ("id", *PLACE))
    names, of_row = source_names(sample)
    places = zip((names[n] for n in of_row), source_lines(sample).tolist(), strict=True)
    yield IndexChanges(
        stored=_counted(splits[is_stored]),
        in_place=_counted(shards[stays]),
        edited=set(_counted(shards[stays & ~is_right])),
        relisted=set(_counted(shards[stays & ~index["same_index"]])),
        reordered=set(_counted(splits[in_order & ~keeps_place])),
        stale=set(index.column("file_set").filter(is_skipped & ~is_as_it_was).unique().to_pylist()),
        sample=list(zip(keys[chosen].tolist(), places, strict=True)),
    )


def plan_writing(context: BuildContext, stats: Merged) -> Iterator[WritePlan | Finding]:
    """Yield the plan."""
    changes, totals, layouts = stats[IndexChanges], context.totals, {}
    sizes = {context.splits[split]: count for split, count in changes.stored.items()}
    for name, size in sizes.items():
        old = [(n, it) for n, it in enumerate(context.old_shards) if it.split == name]
        kept = [changes.in_place[n] for n, _ in old]
        # An empty shard is always linked, as it has no record to show that it needs rewriting.
        empty = [(n, it.info) for n, it in old if not it.info.records]
        if (
            not (context.links_shards and any(kept))
            or context.splits.index(name) in changes.reordered
            or any(n in context.damaged or not info.index for n, info in empty)
        ):
            continue
        new, edited = size - sum(kept), {it.number for n, it in old if n in changes.edited}
        change = Change(
            kept, edited, new, *(n * totals.stored_size // totals.rows for n in (new, size))
        )
        if layout := plan_layout(context.version.split(name), change, context.recipe.shards):
            layouts[name] = layout
            yield Increment(added_to(name), layout.added)
    to_sort = Counter[bool]()
    for name, size in sizes.items():
        staying = (
            sum(changes.in_place[n] for n, it in enumerate(context.old_shards) if it.split == name)
            if name in layouts
            else 0
        )
        to_sort[context.shuffles(name)] += (size - staying) * totals.size // totals.rows
    places = sorted(place for _, place in changes.sample)
    step = math.ceil(len(places) / part_count(to_sort[False])) or 1
    yield WritePlan(
        sizes,
        layouts,
        Ranges(part_count(to_sort[True]), places[step::step]),
        changes.relisted,
        changes.stale,
    )


def _counted(numbers: NDArray[Any]) -> Counter[int]:
    return +Counter(dict(enumerate(np.bincount(numbers).tolist())))

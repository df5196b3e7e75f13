"""Writing shards: new examples are encoded, and old records are linked or copied."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from apache_beam.pvalue import AsSingleton, PCollection, TaggedOutput

from recordmill.formats.byte_rows import bytes_column
from recordmill.formats.lists import Distinct
from recordmill.reporting import events
from recordmill.reporting.stats import Merged
from recordmill.schemas.manifest import FileInfo
from recordmill.store.builds import BuildContext
from recordmill.store.index import HASHES, OF_IMAGES, write_table
from recordmill.store.layout import LEFT_OUT, REMOVED
from recordmill.store.shard_reader import ShardReader
from recordmill.store.writer import (
    WrittenChunk,
    WrittenShard,
    link_shard,
    write_shard,
)
from recordmill.transforms.attach import AssignedBatch, with_places
from recordmill.transforms.chunks import LateChunk, rewritten_run, sorted_chunks
from recordmill.transforms.index import (
    Index,
    IndexSlice,
    as_stored,
    slices_by_key,
    split_names,
    split_numbers,
)
from recordmill.transforms.layouts import Extent, Extents, shard_count
from recordmill.transforms.order import (
    IN_PLACE,
    RECORDS,
    RangeCounts,
    RangeName,
    RangeSlice,
    old_runs,
    slice_by_range,
)
from recordmill.transforms.shard_plan import WritePlan, can_stay, has_valid_record
from recordmill.transforms.stages import Result, Stage, count, flat_map, flatten, once, summed

_WHOLE = -1
"""Stands for the run of an old shard that is linked, and so not read."""


class WriteShards(Stage):
    """The buckets of the index to the shards of the new version, each with its own index.

    An old shard that lost nothing is linked. Any other is rewritten, from its own members where it
    can be. Work is cut into chunks, which are then joined, so even one shard uses every core.
    """

    def __init__(
        self,
        context: PCollection[BuildContext],
        plan: PCollection[WritePlan],
        batches: PCollection[AssignedBatch],
    ) -> None:
        super().__init__(context)
        self._plan, self._batches = AsSingleton(plan), batches

    def expand(self, buckets: PCollection[Index]) -> Result[WrittenShard]:
        context, plan, pipeline = self.context, self._plan, buckets.pipeline
        new = self._batches | flat_map(route_new_examples, context, plan)
        old = buckets | flat_map(route_kept_records, context, plan)
        linked = once(pipeline, list_links, context, plan)
        copied = (
            flatten("OldShards", old["by_old_shard"], linked.main)
            | "ByOldShard" >> beam.GroupByKey()
            | flat_map(reuse_records, context, plan)
        )
        extents = once(
            pipeline,
            plan_extents,
            context,
            plan,
            summed("Ranges", new.stats, old.stats, copied.stats),
        )
        ranges = flatten("Slices", new.main, old.main, copied.main) | "ByRange" >> beam.GroupByKey()
        chunks = ranges | flat_map(write_range, context, AsSingleton(extents.main))
        written = chunks.main | "ByShard" >> beam.GroupByKey() | flat_map(join_chunks, context)
        return Result(
            flatten("Shards", written.main, copied["linked"]),
            ((buckets | flat_map(write_unstored, context)).findings,),
        )


def route_new_examples(
    assigned: AssignedBatch, context: BuildContext, plan: WritePlan
) -> Iterator[Any]:
    """Stage the examples of a batch that need a new record, by their ranges."""
    index, values = assigned.load()
    index = index.with_columns(
        predefined=split_numbers(index.column("predefined"), context),
        bytes=index["stored_size"]
        if "stored_size" in index
        else np.full(len(index), values.nbytes // len(values) + 1, np.int32),
    )
    if not (chosen := index["needs_record"]).all():
        index, values = index.take(chosen), values.filter(chosen)
    yield from slice_by_range(index, values, plan.ranges, context)


def route_kept_records(index: Index, context: BuildContext, plan: WritePlan) -> Iterator[Any]:
    """Stage those of a bucket's examples whose old records are right, unless they need nothing."""
    links = np.array([*map(plan.links, context.old_shards), False])
    is_linked = links[index["old_shard"]] & can_stay(index)
    needs_nothing = is_linked & ~np.isin(index["old_shard"], list(plan.relisted))
    if not (chosen := ~index["dropped"] & has_valid_record(index) & ~needs_nothing).any():
        return
    rows, is_linked = with_places(index, chosen, plan, context), is_linked[chosen]
    is_in_rewritten = (rows["kept_shard"] >= 0) & ~is_linked
    yield from slice_by_range(rows.take(is_in_rewritten), None, plan.ranges, context)
    # A linked shard gets its new index whole. Records that move are copied a run at a time.
    runs = np.where(is_linked, _WHOLE, old_runs(rows, rows["old_shard"], context))[~is_in_rewritten]
    rows = rows.take(~is_in_rewritten)
    found = Distinct.by(rows["old_shard"], runs)
    keys = list(
        zip(rows["old_shard"][found.firsts].tolist(), runs[found.firsts].tolist(), strict=True)
    )
    for number, piece in slices_by_key("", rows.select(), found.of_row, context.scratch):
        yield TaggedOutput("by_old_shard", (keys[number], piece))


def list_links(context: BuildContext, plan: WritePlan) -> Iterator[tuple[tuple[int, int], None]]:
    """Yield the old shards that stay as they are."""
    return (
        ((number, _WHOLE), None)
        for number, shard in enumerate(context.old_shards)
        if plan.links(shard)
    )


def reuse_records(
    group: tuple[tuple[int, int], Iterable[IndexSlice | None]],
    context: BuildContext,
    plan: WritePlan,
) -> Iterator[Any]:
    """Link an old shard, or stage a run of its records by their new ranges."""
    (number, run), slices = group[0], list(filter(None, group[1]))
    shard, index = context.old_shards[number], None
    if slices:
        index = Index.gather(slices)
        index = index.take(np.argsort(index["old_record"]))
    if index is None or run == _WHOLE:
        rows = None if index is None else as_stored(index, context)
        linked = link_shard(context.version, shard.info, plan.place(shard), context.staging, rows)
        yield TaggedOutput("linked", linked)
        return
    records = bytes_column(ShardReader(context.version, shard.info).take(index["old_record"]))
    index = index.with_columns(bytes=pc.binary_length(records).cast(pa.int32()))
    yield from slice_by_range(index, pa.record_batch({RECORDS: records}), plan.ranges, context)


def plan_extents(context: BuildContext, plan: WritePlan, stats: Merged) -> Iterator[Extents]:
    """Yield where each range starts in each split, and where the shards do."""
    starts, rows, totals = defaultdict[str, dict[Any, int]](dict), Counter[str](), context.totals
    for (number, name), size in sorted(stats[RangeCounts].rows.items()):
        split = context.splits[number]
        starts[split][name] = rows[split]
        rows[split] += size
    extents = {}
    for split, size in rows.items():
        if layout := plan.layouts.get(split):
            extents[split] = Extent.of(layout.written, starts[split])
        else:
            shards = context.recipe.shards or shard_count(
                size * totals.stored_size // totals.rows, size
            )
            extents[split] = Extent(size, shards, starts[split])
    events.send(events.Planned(rows.total()))
    yield extents


def write_range(
    group: tuple[RangeName, Iterable[RangeSlice]], context: BuildContext, extents: Extents
) -> Iterator[tuple[str, WrittenChunk | LateChunk]]:
    """Write one range as chunks, which end wherever one is full or a shard does."""
    name, slices = group[0], list(group[1])
    cut = rewritten_run if name[0] == IN_PLACE else sorted_chunks
    for chunk in cut(name, slices, extents, context):
        yield f"{chunk.place.split} {chunk.place.shard}", chunk


def join_chunks(
    group: tuple[str, Iterable[WrittenChunk | LateChunk]], context: BuildContext
) -> Iterator[WrittenShard]:
    """Join the chunks of one shard."""
    chunks = [it._replace(context=context) if isinstance(it, LateChunk) else it for it in group[1]]
    written = write_shard(chunks, context.staging, context.recipe.compression)
    count("shards_written")
    count("bytes_written", written.info.size)
    count(f"{written.split}_examples_written", written.info.records)
    yield written


def write_unstored(index: Index, context: BuildContext) -> Iterator[FileInfo]:
    """Write a bucket's parts of the tables of left-out and of removed examples."""
    left_out, gone = index["dropped"] & ~index["gone"], index["gone"]
    if left_out.any():
        rows = as_stored(index.take(left_out), context)
        yield write_table(context.staging.draft, f"{LEFT_OUT}-{index.bucket:05d}.parquet", [rows])
    if gone.any():
        removed = index.take(gone, (*HASHES, *OF_IMAGES, "previous_split", "previous_fold"))
        removed = removed.with_columns(
            split=split_names(removed["previous_split"], context), fold=removed["previous_fold"]
        )
        yield write_table(
            context.staging.draft, f"{REMOVED}-{index.bucket:05d}.parquet", [removed.select()]
        )

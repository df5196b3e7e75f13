"""Turning the examples of one range into runs of a shard."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recordmill.formats.byte_rows import Lookup, join_rows, running_total
from recordmill.formats.lists import concat_batches
from recordmill.formats.members import Packing
from recordmill.formats.packing import Members, pack_members
from recordmill.formats.pieces import load, load_each
from recordmill.store.builds import BuildContext
from recordmill.store.layout import Place
from recordmill.store.shard_reader import ShardReader
from recordmill.store.writer import rewrite_members
from recordmill.transforms.index import Index
from recordmill.transforms.layouts import Extents
from recordmill.transforms.order import (
    CHUNK_BYTES,
    CHUNK_ROWS,
    RECORDS,
    SHUFFLED,
    RangeName,
    RangeSlice,
    source_order,
)
from recordmill.transforms.records import encoded


class Chunk(NamedTuple):
    """Consecutive records of one shard."""

    place: Place
    index: Index  # type: ignore[assignment]
    members: Members


def sorted_chunks(
    name: RangeName,
    slices: list[RangeSlice],
    extents: Extents,
    packing: Packing,
    context: BuildContext,
) -> Iterator[Chunk]:
    """Sort a range, and cut each split's examples wherever a chunk is full or a shard ends."""
    index = Index.of(load(*(it.index for it in slices)))
    values = concat_batches(load_each([it.values for it in slices if it.values]))
    order = np.argsort(index["shuffle_key"]) if name[0] == SHUFFLED else source_order(index)
    splits, sizes = index["split"][order], np.maximum(index["bytes"], CHUNK_BYTES // CHUNK_ROWS)
    for number in np.flatnonzero(np.bincount(splits)).tolist():
        split, rows = context.splits[number], order[splits == number]
        extent, ends = extents[split], running_total(sizes[rows])
        start, done = extent.starts[name], 0
        while done < len(rows):
            shard = extent.shard_at(start + done)
            full = max(int(ends.searchsorted(ends[done] + CHUNK_BYTES)), done + 1)
            own = rows[done : min(full, extent.shard_start(shard + 1) - start)]
            members = pack_members(_records(values.take(own), context), packing)
            yield Chunk(Place(split, shard, extent.shards, start + done), index.take(own), members)
            done += len(own)
        for place in extent.empty_shards(split) if start == 0 else ():
            yield Chunk(place, index.take(rows[:0]), Members.of([], []))


def rewritten_run(
    name: RangeName,
    slices: list[RangeSlice],
    extents: Extents,
    packing: Packing,
    context: BuildContext,
) -> Iterator[Chunk]:
    """Yield what is left of a run of an old shard, with new records for the examples that were edited."""
    old, edited = context.old_shards[name[1]], dict[int, bytes]()
    for piece, values in slices:
        if values:
            records = join_rows(*encoded(load(values), context)).to_pylist()
            edited |= dict(zip(load(piece)["record"].to_pylist(), records, strict=True))
    index = Index.of(load(*(it.index for it in slices)))
    index = index.take(np.argsort(index["record"]))
    members = rewrite_members(
        ShardReader(context.version, old.info), index["record"], edited, packing
    )
    extent = extents[old.split]
    position = extent.starts[name]
    yield Chunk(
        Place(old.split, extent.shard_at(position), extent.shards, position), index, members
    )


def _records(values: pa.RecordBatch, context: BuildContext) -> list[Lookup]:
    """Return the records of some examples. Those that were copied have theirs already."""
    if RECORDS not in values.schema.names:
        return encoded(values, context)
    records = values[RECORDS]
    if records.null_count:
        new = join_rows(*encoded(values.filter(records.is_null()), context))
        records = pc.replace_with_mask(records, records.is_null(), new)
    return [Lookup(records)]

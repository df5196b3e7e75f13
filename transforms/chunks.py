"""Turning the examples of one range into runs of a shard."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recordmill.formats.arrow_blobs import load, load_each, stage
from recordmill.formats.byte_rows import Lookup, join_rows
from recordmill.formats.lists import concat_batches
from recordmill.formats.packing import Members, pack_members
from recordmill.formats.ranges import running_total
from recordmill.formats.scratch import Blob
from recordmill.reporting import events
from recordmill.sources.files.decoding import FILES
from recordmill.store.builds import BuildContext
from recordmill.store.layout import Place
from recordmill.store.shard_reader import ShardReader
from recordmill.store.writer import WrittenChunk, packing_of, rewrite_members, write_chunk
from recordmill.transforms.encode import encoded
from recordmill.transforms.index import Index, as_stored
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

_LARGE_BYTES = 4096


class LateChunk(NamedTuple):
    """Examples with large files, encoded only as their shard is written, to spare a copy."""

    place: Place
    index: Blob  # type: ignore[assignment]
    values: Blob
    context: BuildContext | None = None

    def load(self) -> tuple[bytes, NDArray[Any]]:
        """Return its members end to end, and their index."""
        assert self.context
        members = _members(load(self.values), self.context)
        events.send(events.Advanced(int(members.rows["records"][-1])))
        return b"".join(members.data), members.rows


def sorted_chunks(
    name: RangeName,
    slices: list[RangeSlice],
    extents: Extents,
    context: BuildContext,
) -> Iterator[WrittenChunk | LateChunk]:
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
            place, cells = Place(split, shard, extent.shards, start + done), values.take(own)
            if FILES in cells.schema.names and index["bytes"][own].mean() > _LARGE_BYTES:
                staged = stage([as_stored(index.take(own), context), cells], context.scratch)
                yield LateChunk(place, staged[0], staged[1])
            else:
                yield _written(place, index.take(own), _members(cells, context), context)
            done += len(own)
        for place in extent.empty_shards(split) if start == 0 else ():
            yield _written(place, index.take(rows[:0]), Members.of([], []), context)


def rewritten_run(
    name: RangeName,
    slices: list[RangeSlice],
    extents: Extents,
    context: BuildContext,
) -> Iterator[WrittenChunk]:
    """Yield what is left of a run of an old shard, with new records for edited examples."""
    old, edited = context.old_shards[name[1]], dict[int, bytes]()
    for blob, values in slices:
        if values:
            records = join_rows(*encoded(load(values), context)).to_pylist()
            edited |= dict(zip(load(blob)["old_record"].to_pylist(), records, strict=True))
    index = Index.of(load(*(it.index for it in slices)))
    index = index.take(np.argsort(index["old_record"]))
    packing = packing_of(context.schema, context.recipe.compression)
    members = rewrite_members(
        ShardReader(context.version, old.info), index["old_record"], edited, packing
    )
    extent = extents[old.split]
    position = extent.starts[name]
    place = Place(old.split, extent.shard_at(position), extent.shards, position)
    yield _written(place, index, members, context)


def _written(place: Place, index: Index, members: Members, context: BuildContext) -> WrittenChunk:
    (staged,) = stage([as_stored(index, context)], context.scratch)
    events.send(events.Advanced(len(index)))
    return write_chunk(place, members, staged, context.staging)


def _members(values: pa.RecordBatch, context: BuildContext) -> Members:
    """Pack the records of some examples. Those that were copied have theirs already."""
    packing = packing_of(context.schema, context.recipe.compression)
    if RECORDS not in values.schema.names:
        return pack_members(encoded(values, context), packing)
    records = values[RECORDS]
    if records.null_count:
        new = join_rows(*encoded(values.filter(records.is_null()), context))
        records = pc.replace_with_mask(records, records.is_null(), new)
    return pack_members([Lookup(records)], packing)

"""Images that need no decoding: their shards are linked, or their records copied."""

from collections import Counter
from collections.abc import Generator, Iterator
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from recordmill.features.contents import count_contents
from recordmill.formats.members import INDEX_ROW
from recordmill.planning.blocks import Block
from recordmill.planning.file_blocks import assigned_files, file_cells
from recordmill.planning.history.resumed_files import records_in
from recordmill.planning.index import DROPPED, Assignments, index_of
from recordmill.planning.layouts import Layouts, changes_by_split, plan_layout
from recordmill.planning.ordering import Rows
from recordmill.planning.shard_planner import ShardPlanner, ShardToLink
from recordmill.reporting.findings import CARRIED, Finding, Increment, added_to
from recordmill.schemas.changes import stores_alike
from recordmill.schemas.features import images_among
from recordmill.schemas.inputs import Input
from recordmill.schemas.manifest import SourceRecord
from recordmill.schemas.schema import Schema
from recordmill.sources.images.loading import findings_of, label_column
from recordmill.store.layout import shard_names
from recordmill.store.parts import parse_sources, write_small_file
from recordmill.store.versions import read_checked
from recordmill.store.writer import WrittenShard


class ImageShards(ShardPlanner):
    """A shard is linked if all of its files are as they were. From any other, records are copied.

    The files whose records are in one old shard arrive in one block.
    """

    def count(self, block: Block) -> Counter[Any]:
        counts: Counter[Any] = Counter()
        for item in assigned_files(block, self.context) if self.context.links_shards else ():
            counts[item.split, "bytes"] += item.stored_size
            if item.seat and _stays(item):
                counts[item.split, self.context.old_shards[item.seat.shard][1]] += 1
            else:
                counts[item.split, "new"] += 1
                counts[item.split, "new bytes"] += item.stored_size
        return counts

    def plan(self, counts: Counter[Any]) -> Generator[Any, None, tuple[Layouts, int]]:
        context = self.context
        if not (context.links_shards and stores_alike(context.version.schema, context.schema)):
            return (yield from super().plan(counts))
        layouts, splits = {}, context.version.manifest.splits
        for name, change in changes_by_split(counts, splits):
            shuffled, shards = context.shuffles(name), context.recipe.shards
            if layout := plan_layout(splits[name], change, shuffled, shards):
                layouts[name] = layout
                yield Increment(added_to(name), layout.added)
        linked = 0
        for shard, (name, number, info) in enumerate(context.old_shards):
            if name in layouts and layouts[name].links(number):
                linked += info.records
                if not info.records:  # No file brings it to `to_write`.
                    yield ShardToLink(shard, layouts[name].place(name, number)).keyed()
        return layouts, context.totals.size * (context.totals.rows - linked) // context.totals.rows

    def to_write(self, item: Block | ShardToLink) -> Iterator[Rows | WrittenShard | Finding]:
        if isinstance(item, ShardToLink):
            yield item.link(self.context)
            return
        files, (splits, shuffle_keys) = assigned_files(item, self.context), Assignments.of(item)
        if self.context.reuses_records and files[0].seat:
            files = yield from self._find_records(files, files[0].seat.shard)
        kept = np.array([each.seat is not None for each in files])
        shuffle_keys[kept] = [each.seat.number for each in files if each.seat]
        # Files in a shard that was linked need no writing, any more than dropped ones do.
        splits[[each.split is None for each in files]] = DROPPED
        yield Rows(
            item.origin, file_cells(files), Assignments(splits, shuffle_keys), index_of(item), kept
        )

    def _find_records(
        self, files: list[Input], shard: int
    ) -> Generator[WrittenShard | Finding, None, list[Input]]:
        """Return files with the places of their records. One whose shard is linked has no split."""
        version, (split, number, info) = self.context.version, self.context.old_shards[shard]
        sources = parse_sources(read_checked(version.path, info.sources)) if info.sources else []
        layout = self.context.layouts.get(split)
        yield Increment(CARRIED, sum(item.split is not None for item in files))
        if layout and layout.links(number) and any(map(_stays, files)):
            for item in files:
                if item.seat and _stays(item):
                    at = item.seat.number
                    sources[at] = replace(sources[at], revision=item.revision)
            yield from findings_of(sources)
            yield self._link(ShardToLink(shard, layout.place(split, number)), sources)
            files = [replace(item, split=None) if _stays(item) else item for item in files]
        if not any(item.split for item in files):
            return files
        members = np.frombuffer(read_checked(version.path, info.members), INDEX_ROW)
        path, gzip = f"{version.path}/{info.name}", version.manifest.compression == "gzip"
        records = list(records_in(path, 0, members, sources, gzip, _image_of(version.schema)))
        return [
            replace(
                item,
                seat=item.seat if layout and _stays(item) else None,
                copy=item.seat and records[item.seat.number],
            )
            for item in files
        ]

    def _link(self, old: ShardToLink, sources: list[SourceRecord]) -> WrittenShard:
        context, schema = self.context, self.context.schema
        name = shard_names(*old.place[:3], context.version.manifest.compression).sources
        lines = msgspec.json.Encoder().encode_lines(sources)
        info = replace(
            old.link(context).info, sources=write_small_file(context.staging.draft, name, lines)
        )
        moments = [source.pixels.moments for source in sources if source.pixels]
        columns = {f"{_image_of(schema)}/moments": pa.array(moments)}
        # Whatever else a photo can lack, it lacks along with its label.
        labels = (n for n, each in schema.features.items() if each.optional or n == schema.label)
        columns |= dict.fromkeys(labels, label_column(sources))
        return WrittenShard(old.place.split, info, count_contents(columns, schema))


def _stays(item: Input) -> bool:
    return bool(item.seat and item.seat.fits and item.split == item.previous)


def _image_of(schema: Schema) -> str:
    return next(iter(images_among(schema.features)))

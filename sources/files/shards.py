"""Files that need no decoding: their shards are linked, or their records copied."""

from collections import Counter
from collections.abc import Generator, Iterator
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from recordmill.features.contents import count_contents
from recordmill.features.files import StoredFile
from recordmill.features.kinds import file_codec
from recordmill.formats.members import INDEX_ROW
from recordmill.planning.blocks import Block
from recordmill.planning.file_blocks import assigned_files, file_cells
from recordmill.planning.file_table import (
    FileTable,
    Kinds,
    mask_of,
    to_inputs,
    values_of,
    with_columns,
)
from recordmill.planning.history.resumed_files import records_in
from recordmill.planning.index import DROPPED, Assignments, Index, Mask, index_of
from recordmill.planning.layouts import Layouts, changes_by_split, plan_layout
from recordmill.planning.ordering import Rows
from recordmill.planning.shard_planner import ShardPlanner, ShardToLink
from recordmill.reporting.findings import CARRIED, Finding, Increment, added_to
from recordmill.schemas.changes import stores_alike
from recordmill.schemas.inputs import RecordRef
from recordmill.schemas.manifest import SourceRecord
from recordmill.sources.files.loading import findings_of, plain_columns
from recordmill.sources.files.statistics import train_values
from recordmill.sources.images.questions import with_questions
from recordmill.store.layout import shard_names
from recordmill.store.parts import parse_sources, write_small_file
from recordmill.store.versions import read_checked
from recordmill.store.writer import WrittenShard

_LEAST_WORK = 125_000
"""However small a file is, loading it takes about as long as this many bytes of rows."""


class FileShards(ShardPlanner):
    """A shard is linked if all of its files are as they were. From any other, records are copied.

    The files whose records are in one old shard arrive in one block.
    """

    def count(self, block: Block) -> Counter[Any]:
        counts: Counter[Any] = Counter()
        if not self.context.links_shards:
            return counts
        files = assigned_files(block, self.context)
        stays = _stays(files)
        kinds = Kinds.by(files["split"], pa.array(stays))
        sizes = np.bincount(kinds.of_row, files["stored_size"].to_numpy()).astype(np.int64).tolist()
        for first, count, size in zip(kinds.firsts.tolist(), kinds.counts, sizes, strict=True):
            split, shard = files["split"][first].as_py(), files["shard"][first].as_py()
            counts[split, "bytes"] += size
            if stays[first]:
                counts[split, self.context.old_shards[shard][1]] += count
            else:
                counts.update({(split, "new"): count, (split, "new bytes"): size})
        return counts

    def plan(self, counts: Counter[Any]) -> Generator[Any, None, tuple[Layouts, int]]:
        context, totals = self.context, self.context.totals
        work = max(totals.size, totals.rows * _LEAST_WORK)
        if not (context.links_shards and stores_alike(context.version.schema, context.schema)):
            return context.layouts, work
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
        return layouts, work * (totals.rows - linked) // totals.rows

    def to_write(self, item: Block | ShardToLink) -> Iterator[Rows | WrittenShard | Finding]:
        context = self.context
        if isinstance(item, ShardToLink):
            yield item.link(context)
            return
        table, (splits, shuffle_keys) = assigned_files(item, context), Assignments.of(item)
        shard = table["shard"][0].as_py() if context.reuses_records else None
        chosen = splits != DROPPED
        if shard is not None:
            yield Increment(CARRIED, int(chosen.sum()))
            split, number, _ = context.old_shards[shard]
            layout, stays = context.layouts.get(split), _stays(table)
            if layout and layout.links(number) and stays.any():
                yield from self._link(ShardToLink(shard, layout.place(split, number)), table, stays)
                chosen &= ~stays
            # Only a record that stays in a shard with a layout keeps its place.
            table = with_columns(table, shard=pc.if_else(stays & bool(layout), shard, None))
        if not chosen.any():
            return
        table = table.filter(chosen)
        files, kept = to_inputs(table), mask_of(table["shard"].is_valid())
        if shard is not None:
            records, numbers = self._records(shard), values_of(table["number"])
            files = [replace(it, copy=records[n]) for it, n in zip(files, numbers, strict=True)]
        splits, shuffle_keys = splits[chosen], shuffle_keys[chosen]
        shuffle_keys[kept] = table["number"].filter(kept).to_numpy()
        index = Index(index_of(item).batch.filter(chosen))
        yield Rows(item.origin, file_cells(files), Assignments(splits, shuffle_keys), index, kept)

    def other_columns(
        self, sources: list[SourceRecord], files: FileTable
    ) -> Generator[Finding, None, dict[str, pa.Array]]:
        """Return what a linked shard holds besides files, labels and cells, to be counted."""
        yield from ()
        return {}

    def _records(self, shard: int) -> list[RecordRef | None]:
        """Return where each record of an old shard is."""
        version, (*_, info) = self.context.version, self.context.old_shards[shard]
        members = np.frombuffer(read_checked(version.path, info.members), INDEX_ROW)
        path, gzip = f"{version.path}/{info.name}", version.manifest.compression == "gzip"
        sources = parse_sources(self._source_lines(shard))
        return list(records_in(path, 0, members, sources, gzip, next(iter(version.schema.files))))

    def _source_lines(self, shard: int) -> bytes:
        *_, info = self.context.old_shards[shard]
        return read_checked(self.context.version.path, info.sources) if info.sources else b""

    def _link(
        self, old: ShardToLink, files: FileTable, stays: Mask
    ) -> Iterator[WrittenShard | Finding]:
        """Link a shard, with a list of its sources that has the revisions of today's files."""
        context, schema = self.context, self.context.schema
        sources = parse_sources(lines := self._source_lines(old.shard))
        files = files.filter(stays).sort_by("number")
        today = list(
            zip(values_of(files["revision"]), values_of(files["fingerprint"]), strict=True)
        )
        if today != [(source.revision, source.fingerprint) for source in sources]:
            pairs = zip(sources, today, strict=True)
            sources = [replace(it, revision=r, fingerprint=f) for it, (r, f) in pairs]
            lines = msgspec.json.Encoder().encode_lines(sources)
        name = shard_names(*old.place[:3], context.version.manifest.compression).sources
        listed = write_small_file(context.staging.draft, name, lines)
        info = replace(old.link(context).info, sources=listed)
        columns = plain_columns([it.label for it in sources], values_of(files["cells"]), schema)
        yield from train_values(columns, old.place.split, schema)
        # Whatever else an example can lack, it lacks along with its label.
        others = (name for name, each in schema.features.items() if each.optional)
        columns = dict.fromkeys(others, columns[schema.label or "label"]) | columns
        for name, feature in schema.files.items():
            facts = (source.facts(name).get(name) for source in sources)
            stand_ins = [StoredFile(b"", each) if each else None for each in facts]
            columns |= file_codec(feature).file_columns(name, stand_ins)
        columns |= yield from self.other_columns(sources, files)
        yield from with_questions(findings_of(sources), context.recipe.source)
        yield WrittenShard(old.place.split, info, count_contents(columns, schema))


def _stays(files: FileTable) -> Mask:
    """Return which files have a record that can stay as it is, and where it is."""
    fits = pc.and_(files["shard"].is_valid(), files["fits"])
    return mask_of(pc.and_(fits, pc.equal(files["split"], files["previous"])))

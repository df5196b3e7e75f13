"""Linking the shards of a table with `--key` in which no row was edited, deleted or added.

A shuffled split is in the order of its rows' shuffle keys, so each shard is a range of those. A
version records where each range starts and a digest of its rows, and the next build compares.
"""

import functools
import itertools
from collections import Counter, defaultdict
from collections.abc import Generator, Iterator
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from recordmill.errors import CorruptDataError
from recordmill.features.contents import count_contents
from recordmill.formats.draws import Hashes, draw, mix
from recordmill.formats.hashing import hash_rows
from recordmill.formats.lists import items, with_items
from recordmill.formats.pieces import load
from recordmill.planning.blocks import Block
from recordmill.planning.index import DROPPED, Assignments, Positions, index_of
from recordmill.planning.layouts import Layout, Layouts
from recordmill.planning.ordering import Rows
from recordmill.planning.shard_planner import ShardPlanner, ShardToLink
from recordmill.reporting.findings import Finding, Increment, Part
from recordmill.schemas.changes import stores_alike
from recordmill.store.layout import SHARD_DIGESTS
from recordmill.store.shard_reader import is_sound
from recordmill.store.versions import open_version
from recordmill.store.writer import Batch, WrittenShard, columns_of
from recordmill.version import VERSION

_DIGEST, _SHUFFLE_KEY = "\0digest", "\0place"
_MODULUS = 2**64


class ShardDigest(msgspec.Struct, frozen=True):
    """A line of the version's file, for some or all of the rows of one shard."""

    split: str
    shard: int
    first: int
    """The least of their shuffle keys."""
    digest: int
    """The sum of their hashes."""

    def part(self, position: int = 0) -> Part:
        """Return this line, as that of the rows from a position in the split."""
        order = f"{self.split} {self.shard:09d} {position:020d}"
        return Part(SHARD_DIGESTS, order, msgspec.json.encode(self) + b"\n")


class KeyedShards(ShardPlanner):
    """A split that keeps the order of the source is linked whole, or not at all."""

    def count(self, block: Block) -> Counter[Any]:
        counts: Counter[Any] = Counter()
        if not self._old:
            return counts
        hashes, assigned = self._hash(block, load(block.cells)), Assignments.of(block)
        for split, rows, shards in self._old_places(assigned):
            sums = np.zeros(len(self._old[split]), np.uint64)
            np.add.at(sums, shards, hashes[rows])
            for shard, count in enumerate(np.bincount(shards).tolist()):
                counts[split, shard, "rows"], counts[split, shard, "sum"] = count, int(sums[shard])
        return counts

    def plan(self, counts: Counter[Any]) -> Generator[Any, None, tuple[Layouts, int]]:
        context, layouts, linked = self.context, {}, 0
        is_alike = self._old and stores_alike(context.version.schema, context.schema)
        for split, old in self._old.items() if is_alike else ():
            first = [name for name, *_ in context.old_shards].index(split)
            if not (written := self._to_rewrite(split, counts)):
                continue
            layouts[split] = layout = Layout({n: n for n in range(len(old))}, written, 0)
            for each in [each for each in old if not written[each.shard]]:
                yield ShardToLink(first + each.shard, layout.place(split, each.shard)).keyed()
                yield each.part()
                linked += context.old_shards[first + each.shard][2].records
        totals = context.totals
        return layouts, totals.size * (totals.rows - linked) // max(totals.rows, 1)

    def to_write(self, item: Block | ShardToLink) -> Iterator[Rows | WrittenShard | Finding]:
        context = self.context
        if isinstance(item, ShardToLink):
            yield item.link(context)
            return
        cells, assigned = load(item.cells), Assignments.of(item)
        for split, rows, shards in self._old_places(assigned):
            if layout := context.layouts.get(split):
                linked = rows[np.array(layout.written)[shards] == 0]
                contents = count_contents(columns_of(cells.take(linked)), context.schema)
                yield from (Increment((split, what), count) for what, count in contents.items())
                assigned.splits[linked] = DROPPED
        more = {_DIGEST: self._hash(item, cells), _SHUFFLE_KEY: assigned.shuffle_keys}
        yield Rows(item.origin, pa.record_batch(columns_of(cells) | more), assigned)

    @property
    def _old(self) -> dict[str, list[ShardDigest]]:
        """The previous version's shards by split, if this build has the same settings."""
        context = self.context
        if not context.links_shards:
            return {}
        return _read_digests(str(context.previous), context.staging.run)

    def _hash(self, block: Block, cells: pa.RecordBatch) -> Hashes:
        """Hash each row together with what decides its place in its split."""
        splits, shuffle_keys = Assignments.of(block)
        shuffles = np.array(list(map(self.context.shuffles, self.context.totals.splits)))
        lines = index_of(block)["line"].view(np.uint64) + draw(0, "file", block.origin.file)
        columns = ((name, _as_bits(column)) for name, column in columns_of(cells).items())
        places = mix(np.where(shuffles[splits], shuffle_keys, lines))
        return mix(hash_rows(columns, cells.num_rows)[0] ^ places)

    def _old_places(self, assigned: Assignments) -> Iterator[tuple[str, Positions, Positions]]:
        """Yield each old split, its rows in a block, and the shard whose range each row is in."""
        for number, split in enumerate(self.context.totals.splits):
            if old := self._old.get(split):
                rows = np.flatnonzero(assigned.splits == number)
                firsts = [each.first for each in old[1:] if self.context.shuffles(split)]
                shards = np.array(firsts, np.uint64).searchsorted(
                    assigned.shuffle_keys[rows], "right"
                )
                yield split, rows, shards

    def _to_rewrite(self, split: str, counts: Counter[Any]) -> list[int] | None:
        """Return how many rows to write into each shard, or None to order the split afresh."""
        version, old = self.context.version, self._old[split]
        infos = version.split(split).shards
        now = [
            (counts[split, n, "rows"], counts[split, n, "sum"] % _MODULUS) for n in range(len(old))
        ]
        then = [(info.records, each.digest) for info, each in zip(infos, old, strict=True)]
        if not self.context.shuffles(split):
            rows, digest = map(sum, zip(*then, strict=True))
            is_same = now[0] == (rows, digest % _MODULUS) and all(
                is_sound(version, i) for i in infos
            )
            return [0] * len(old) if is_same else None
        sizes = [rows for rows, _ in now]
        if max(sizes) > 2 * min(sizes):
            return None
        same = [a == b and is_sound(version, i) for a, b, i in zip(now, then, infos, strict=True)]
        return [0 if it else n for it, n in zip(same, sizes, strict=True)] if any(same) else None


def record_digest(batch: Batch) -> Iterator[Batch | Part]:
    """Yield a batch without the columns that KeyedShards added, and its line if it had them."""
    columns, (split, shard, _, position) = dict(batch.columns), batch.place
    hashes, keys = columns.pop(_DIGEST, ()), columns.pop(_SHUFFLE_KEY, ())
    if len(hashes):
        total = int(np.asarray(hashes).sum())
        yield ShardDigest(split, shard, int(np.asarray(keys).min()), total).part(position)
    yield batch._replace(columns=columns)


@functools.lru_cache(1)
def _read_digests(previous: str, run: str) -> dict[str, list[ShardDigest]]:
    """Return one digest for each shard, of the splits that have one for all of theirs."""
    version = open_version(previous)
    # Another release may make other records of the same rows.
    if not (version.has(SHARD_DIGESTS) and version.manifest.created_by == f"recordmill {VERSION}"):
        return {}
    try:
        lines = msgspec.json.Decoder(ShardDigest).decode_lines(version.read(SHARD_DIGESTS))
    except CorruptDataError:  # Without it, every shard is written again.
        return {}
    found = defaultdict(list)
    for (split, shard), group in itertools.groupby(lines, attrgetter("split", "shard")):
        parts = list(group)
        total = sum(each.digest for each in parts) % _MODULUS
        found[split].append(ShardDigest(split, shard, parts[0].first, total))
    return {s: each for s, each in found.items() if len(each) == len(version.split(s).shards)}


def _as_bits(column: pa.Array) -> pa.Array:
    """Return floats as integers, so that -0.0 differs from 0.0, and a stack as plain bytes."""
    if pa.types.is_large_binary(column.type):
        return column.cast(pa.binary())
    values = items(column)
    if not pa.types.is_floating(values.type):
        return column
    return with_items(
        column, values.view(pa.int32() if values.type == pa.float32() else pa.int64())
    )

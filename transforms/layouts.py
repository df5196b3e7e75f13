"""How a split is laid out in shards: which old ones stay, and where new examples go."""

import bisect
import itertools
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from recordmill.schemas.manifest import SplitInfo
from recordmill.schemas.recipe import MAX_SHARDS
from recordmill.store.layout import Place

SHARD_BYTES = 100_000_000
_MIXED_AT = 5
"""A split is shuffled whole once one in this many of its examples was added at its end."""
_SPARE_SHARDS = 32


class Extent(NamedTuple):
    """A split's examples and shards, and the position at which each of its ranges starts."""

    examples: int
    shards: int
    starts: Mapping[Any, int]
    bounds: Sequence[int] = ()
    """Where each shard starts and the last one ends, if they are not to be even."""

    @classmethod
    def of(cls, sizes: Sequence[int], starts: Mapping[Any, int]) -> "Extent":
        """Return the extent of a split whose shards take these numbers of examples."""
        return cls(sum(sizes), len(sizes), starts, [0, *itertools.accumulate(sizes)])

    def shard_start(self, shard: int) -> int:
        """The position at which a shard starts. Earlier shards take the remainder."""
        if self.bounds:
            return self.bounds[shard]
        each, extra = divmod(self.examples, self.shards)
        return shard * each + min(shard, extra)

    def shard_at(self, position: int) -> int:
        """The shard that holds a position."""
        return bisect.bisect_right(range(self.shards), position, key=self.shard_start) - 1

    def empty_shards(self, split: str) -> Iterator[Place]:
        """The places of the shards that were asked for, but have no examples."""
        empty = () if self.bounds else range(self.examples, self.shards)
        return (Place(split, n, self.shards, n) for n in empty)


Extents = dict[str, Extent]


def shard_count(size: int, examples: int) -> int:
    """Return how many shards to divide a split of this many bytes into."""
    return max(min(math.ceil(size / SHARD_BYTES), examples, MAX_SHARDS), 1)


class Change(NamedTuple):
    """What has become of one split."""

    kept: Sequence[int]
    """How many records of each of its shards keep their places."""
    edited: Collection[int]
    """The shards in which any of those has other values now."""
    new: int
    new_bytes: int
    all_bytes: int


class Layout(NamedTuple):
    """The shards of a split that is not ordered afresh."""

    places: Mapping[int, int]
    """The new number of each old shard that still has records, or stays empty."""
    written: Sequence[int]
    """How many records to write into each new shard. It is 0 for one that is linked."""
    added: int

    def links(self, old: int) -> bool:
        """Whether an old shard is linked."""
        return old in self.places and not self.written[self.places[old]]

    def place(self, split: str, old: int) -> Place:
        """Return where an old shard goes."""
        return Place(split, self.places[old], len(self.written), 0)


Layouts = Mapping[str, Layout]


def plan_layout(old: SplitInfo, change: Change, shards: int | None) -> Layout | None:
    """Return a split's layout, or None if it is time to order it afresh.

    With a given number of `shards`, new examples go into the last. Otherwise they get their own.
    """
    sizes = [shard.records for shard in old.shards]
    if not change.new and list(change.kept) == sizes:
        written = [size if n in change.edited else 0 for n, size in enumerate(sizes)]
        return Layout({n: n for n in range(len(sizes))}, written, old.added)
    total, added = sum(change.kept) + change.new, old.added + change.new
    if change.new and added * _MIXED_AT >= total:
        return None
    left = [n for n, count in enumerate(change.kept) if count]
    written = [
        change.kept[n] if change.kept[n] != sizes[n] or n in change.edited else 0 for n in left
    ]
    if shards and change.new:
        written[-1] = change.kept[left[-1]] + change.new
    elif change.new:
        written += even_sizes(change.new, shard_count(change.new_bytes, change.new))
    most = min(2 * shard_count(change.all_bytes, total) + _SPARE_SHARDS, MAX_SHARDS)
    if len(written) != shards if shards else len(written) > most:
        return None
    return Layout({old: new for new, old in enumerate(left)}, written, added)


def even_sizes(inputs: int, shards: int) -> list[int]:
    """Return the sizes of shards that share inputs evenly."""
    start = Extent(inputs, shards, {}).shard_start
    return [start(n + 1) - start(n) for n in range(shards)]

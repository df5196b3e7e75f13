"""Dealing groups into splits or folds: exactly, stratified, and never holding them all.

A group is the examples that must stay together, which may be just one. Each bucket counts those
of its groups that no earlier version has placed, one worker turns the counts into shares, and each
bucket then deals its own groups by their seeded draws. A split or a fold is a *part* here.
"""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from recordmill.formats.draws import Hashes, draws
from recordmill.formats.hashing import places_among, tied
from recordmill.formats.lists import Distinct, Mask, is_list, items, lengths
from recordmill.formats.ranges import Positions
from recordmill.reporting.findings import CountedWarning, counted_warnings
from recordmill.reporting.stats import Stats
from recordmill.schemas.profile import LISTED
from recordmill.store.builds import BuildContext
from recordmill.transforms.index import Index
from recordmill.transforms.links import first_links
from recordmill.transforms.quotas import Stratum

NO_CLASS = -1
_GOLDEN = (5**0.5 - 1) / 2


class Groups(NamedTuple):
    """The groups among some rows of a bucket. A dropped example adds nothing to a size."""

    rows: Positions
    of_row: Positions
    draws: Hashes
    sizes: Positions
    labels: Positions
    """Each one's rarest class, which is the hardest to get into every part."""
    holders: Positions
    classes: Positions
    """Each class of each example, beside its group in `holders`."""

    def strata(self, chosen: Positions) -> tuple[list[Stratum], Distinct]:
        """Return the strata of some groups, and which group is in which."""
        distinct = Distinct.by(self.labels[chosen], self.sizes[chosen])
        firsts = chosen[distinct.firsts]
        return list(
            map(Stratum, self.labels[firsts].tolist(), self.sizes[firsts].tolist())
        ), distinct


class LastGroup(NamedTuple):
    """The free group with the highest draw among those that hold some class."""

    draw: int
    stratum: Stratum
    bucket: int


class GroupCounts(Stats):
    """The groups of any number of buckets."""

    free: Counter[tuple[Stratum, int]] = msgspec.field(default_factory=Counter)
    """Those that have no part yet, by stratum and bucket."""
    placed: Counter[tuple[int, int]] = msgspec.field(default_factory=Counter)
    """The examples of the others, by their group's class and their part."""
    last_with: dict[int, LastGroup] = {}

    def update(self, other: "GroupCounts") -> None:
        self.free.update(other.free)
        self.placed.update(other.placed)
        for label, group in other.last_with.items():
            self.last_with[label] = max(self.last_with.get(label, group), group)

    def by_stratum(self) -> Counter[Stratum]:
        """Count the free groups of all buckets."""
        totals = Counter[Stratum]()
        for (stratum, _), groups in self.free.items():
            totals[stratum] += groups
        return +totals


class Shares(NamedTuple):
    """How many of each stratum's free groups go to each part, and where each bucket's start."""

    sizes: dict[Stratum, Sequence[int]]
    starts: dict[tuple[Stratum, int], int]
    reserved: Mapping[int, int] = {}
    """The part of any group that is not dealt, by its draw."""

    @classmethod
    def of(
        cls,
        sizes: dict[Stratum, Sequence[int]],
        counts: GroupCounts,
        reserved: Mapping[int, int] = {},
    ) -> "Shares":
        """Return the shares of some counted groups."""
        starts, so_far = {}, Counter[Stratum]()
        for (stratum, bucket), groups in sorted(counts.free.items()):
            starts[stratum, bucket] = so_far[stratum]
            so_far[stratum] += groups
        return cls(sizes, starts, reserved)

    def parts(self, stratum: Stratum, bucket: int, count: int) -> Positions:
        """Return the parts for a bucket's groups of one stratum, in order."""
        ends, start = np.cumsum(self.sizes[stratum]), self.starts[stratum, bucket]
        # Laid end to end, the parts would give the first buckets all of val. A step that has no
        # factor in common with the total reaches every place once, and one near the golden ratio
        # of it spreads any run of steps evenly.
        total = int(ends[-1])
        step = next(n for n in itertools.count(int(total * _GOLDEN)) if math.gcd(n, total) == 1)
        return np.sort(ends.searchsorted(np.arange(start, start + count) * step % total, "right"))


def find_groups(index: Index, chosen: Mask, purpose: str, context: BuildContext) -> Groups:
    """Return the groups among some rows."""
    rows, counts = np.flatnonzero(chosen), context.totals.classes
    if len(tied(hashes := index["joined"][rows])):
        firsts, of_row, _ = Distinct.by(hashes)
    else:
        firsts = of_row = np.arange(len(rows))
    is_kept = ~index["dropped"][rows]
    column, holders = index.column("class_ids").take(rows[is_kept]), of_row[is_kept]
    sizes = np.bincount(holders, minlength=len(firsts))
    holders = np.repeat(holders, lengths(column)) if is_list(column) else holders
    classes = np.asarray(items(column), np.int64)
    by_rarity = np.array(
        [*sorted(range(len(context.schema.classes)), key=counts.__getitem__), NO_CLASS]
    )
    rarity = np.empty_like(by_rarity)
    rarity[by_rarity] = np.arange(len(by_rarity))
    rarest = np.full(len(firsts), rarity[NO_CLASS])
    np.minimum.at(rarest, holders, rarity[classes])
    drawn = draws(context.recipe.seed, purpose, hashes[firsts])
    return Groups(rows, of_row, drawn, sizes, by_rarity[rarest], holders, classes)


def earlier_parts(
    index: Index, chosen: Mask, own: NDArray[Any], *offers: NDArray[Any], context: BuildContext
) -> NDArray[np.int16]:
    """Return the part that each of the chosen rows keeps, or -1.

    That is its own, or else the one that a stored example of its group has, or else the first that
    any example of its group offers. Where links have joined groups of several parts, an example
    goes with those that share its first link, or else to the last of the parts.
    """
    parts = np.where(chosen, own, -1).astype(np.int16)
    groups = [index["joined"]]
    if len(context.links) > 1 and not context.recipe.allow_leaks:
        groups.insert(0, np.where(firsts := first_links(index, context), firsts, groups[0]))
    for offered in np.where(index["dropped"] | ~chosen, -1, own), *offers:
        givers = np.flatnonzero(offered >= 0)
        givers = givers[np.argsort(-offered[givers], kind="stable")]
        for hashes in groups if len(givers) else ():
            if len(takers := np.flatnonzero(chosen & (parts < 0))):
                places = places_among(hashes[takers], hashes[givers])
                parts[takers] = np.where(places < 0, -1, offered[givers][places])
    return parts


def count_groups(index: Index, groups: Groups, parts: NDArray[Any]) -> GroupCounts:
    """Count a bucket's groups, given the parts that its rows have so far."""
    counts, own, is_kept = GroupCounts(), parts[groups.rows], ~index["dropped"][groups.rows]
    is_placed = is_kept & (own >= 0)
    labels, placed = groups.labels[groups.of_row[is_placed]], own[is_placed]
    distinct = Distinct.by(labels, placed)
    pairs = zip(labels[distinct.firsts].tolist(), placed[distinct.firsts].tolist(), strict=True)
    counts.placed.update(dict(zip(pairs, distinct.counts, strict=True)))
    is_free = np.bincount(groups.of_row[is_kept & (own < 0)], minlength=len(groups.sizes)) > 0
    strata, distinct = groups.strata(np.flatnonzero(is_free))
    counts.free.update(
        {(it, index.bucket): n for it, n in zip(strata, distinct.counts, strict=True)}
    )
    # Only a class that shares a group with a rarer one can end up with no stratum of its own.
    shared = np.flatnonzero(
        is_free[groups.holders] & (groups.classes != groups.labels[groups.holders])
    )
    shared = shared[np.argsort(groups.draws[groups.holders[shared]])[::-1]]
    for last in shared[Distinct.by(groups.classes[shared]).firsts]:
        group = groups.holders[last]
        stratum = Stratum(int(groups.labels[group]), int(groups.sizes[group]))
        counts.last_with[int(groups.classes[last])] = LastGroup(
            int(groups.draws[group]), stratum, index.bucket
        )
    return counts


def deal(index: Index, groups: Groups, parts: NDArray[Any], shares: Shares) -> NDArray[Any]:
    """Return `parts` with one for each of some free groups. The lowest draws get the first part."""
    dealt = np.full(len(groups.sizes), -1)
    for drawn, part in shares.reserved.items():
        dealt[groups.draws == np.uint64(drawn)] = part
    free = np.flatnonzero((groups.sizes > 0) & (dealt < 0))
    free = free[np.argsort(groups.draws[free])]
    strata, distinct = groups.strata(free)
    found = [
        shares.parts(it, index.bucket, count)
        for it, count in zip(strata, distinct.counts, strict=True)
    ]
    # NumPy sorts narrow integers by radix, in a tenth of the time.
    by_stratum = np.argsort(distinct.of_row.astype(np.min_scalar_type(len(strata))), kind="stable")
    dealt[free[by_stratum]] = np.concatenate(found) if found else []
    parts = parts.copy()
    parts[groups.rows] = dealt[groups.of_row]
    return parts


def warn_of_torn(
    topic: str, index: Index, chosen: Mask, hashes: Hashes, parts: NDArray[Any]
) -> Iterator[CountedWarning]:
    """Warn of the groups among some rows that are in more than one part."""
    rows = np.flatnonzero(chosen)
    distinct = rows[Distinct.by(hashes[rows], parts[rows]).firsts]
    torn = distinct[tied(hashes[distinct])]
    torn = torn[Distinct.by(hashes[torn]).firsts]
    # A group's name is private.
    return counted_warnings(
        topic, [f"that of {index.key(row)}" for row in torn[:LISTED]], len(torn)
    )

"""The records of a split, or of any selection from a version: by position, in order or shuffled."""

import bisect
import copy
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recordmill.formats.checksums import crc32c
from recordmill.formats.members import INDEX_ROW
from recordmill.formats.ranges import Positions, joined_ranges
from recordmill.storage.files import concurrently
from recordmill.store.shard_reader import RECENT_MEMBERS, ShardReader
from recordmill.store.versions import Version

_MIXED_MEMBERS = RECENT_MEMBERS
_MEMBERS_AT_ONCE = 32
_BYTES_AT_ONCE = 4 * 2**20
_MOST_RUNS = 16
_THREADS = 16


class Records(NamedTuple):
    """Serialized records, their positions, and what names a position in a message."""

    data: Sequence[bytes]
    positions: Positions
    describe: Callable[[int], str]


class Stretch(NamedTuple):
    """Consecutive records of one shard."""

    shard: ShardReader
    numbers: range


class SplitReader:
    """One split, or a selection of records. It can be pickled, or used after a fork.

    Its methods take positions among its own records. `_stored` has their positions in the version,
    counted through the shards of all splits.
    """

    def __init__(self, version: Version, name: str) -> None:
        version.split(name)
        self.version = version  # While it lives, pruning spares an OpenVersion in use.
        self.where, self._folder = f"{version.path}: {name}", version.path
        self._split_of = [split for split, _ in version.shards]
        self._all = [ShardReader(version, info) for _, info in version.shards]
        self._starts = [0, *itertools.accumulate(shard.info.records for shard in self._all)]
        own = [n for n, split in enumerate(self._split_of) if split == name] or [-1]
        self._stored: range | Positions = range(self._starts[own[0]], self._starts[own[-1] + 1])
        self.shards = self._all[own[0] : own[-1] + 1]
        """The split's shards, or those that hold any record of a selection."""
        self.splits = {name}
        """The stored splits that its records were chosen from."""
        self.is_selection = False
        self.is_scattered = False
        """Whether its records are so far from consecutive that `stretches` would be tiny."""
        self._measure()

    def __len__(self) -> int:
        return len(self._stored)

    def select(self, positions: slice | Positions, name: str) -> "SplitReader":
        """Return a reader of some of these records."""
        if not isinstance(positions, slice):
            return self._with(self._in_version(positions), name)
        stored = self._stored[positions]
        return self._with(_as_array(stored) if getattr(stored, "step", 1) != 1 else stored, name)

    def of_shard(self, shard: ShardReader) -> "SplitReader":
        """Return a reader of all records in one of its shards."""
        index = self._all.index(shard)
        return self._with(range(*self._starts[index : index + 2]), shard.info.name)

    def joined(self, others: Sequence["SplitReader"], name: str) -> "SplitReader":
        """Return a reader of these records, followed by others of the same version."""
        reader = self._with(np.concatenate([_as_array(it._stored) for it in (self, *others)]), name)
        reader.splits = self.splits.union(*(other.splits for other in others))
        return reader

    def check_ends(self) -> None:
        """Raise for whatever the sizes and ends of the shards can show."""
        with ThreadPoolExecutor(_THREADS) as pool:
            list(pool.map(ShardReader.check_ends, self.shards))

    def fingerprint(self) -> str:
        """Return what only a reader of the same records, in the same order, shares."""
        stored = self._stored
        chosen = repr(stored).encode() if isinstance(stored, range) else stored.tobytes()
        shards = "".join(shard.info.checksum for shard in self.shards).encode()
        return f"{crc32c(chosen, crc32c(shards)):08x}"

    def identity(self) -> tuple[str, str]:
        """Like `fingerprint`, but not shared with a copy of the dataset."""
        return self._folder, self.fingerprint()

    def place(self, position: int) -> tuple[str, int]:
        """Return the split that a record is stored in, and its position there."""
        split = self._split_of[self._locate(position)[0]]
        return split, int(self._stored[position]) - self._starts[self._split_of.index(split)]

    @property
    def numbers(self) -> Positions:
        """Where each record is in its shard."""
        stored = _as_array(self._stored)
        return stored - np.array(self._starts, np.int64).take(self._shards_of(stored))

    @property
    def ids(self) -> Positions:
        """Where each record is in its split or, if they are of several splits, in the version."""
        first = self._split_of.index(min(self.splits)) if len(self.splits) == 1 else 0
        return _as_array(self._stored) - self._starts[first]

    def by_shard(self) -> Iterator[tuple[Positions, "SplitReader"]]:
        """Yield the positions of the records of each shard, as it has them, and their reader."""
        stored = _as_array(self._stored)
        order = np.argsort(stored, kind="stable")
        for places in filter(len, _cut(order, np.diff(self._shards_of(stored[order])) != 0)):
            yield places, self._with(stored[places], "a shard")

    def among(self, other: "SplitReader", name: str) -> "SplitReader":
        """Return a reader of those of these records that another has too."""
        stored = _as_array(self._stored)
        reader = self._with(stored[np.isin(stored, _as_array(other._stored))], name)
        reader.splits = self.splits & other.splits
        return reader

    def positions_of(self, other: "SplitReader", positions: Positions) -> Positions:
        """Return where among these records some of another reader's are, or else -1."""
        own = np.full(self._starts[-1], -1)
        own[_as_array(self._stored)] = np.arange(len(self))
        found = np.full(len(positions), -1)
        found[positions < len(other)] = own[other._in_version(positions[positions < len(other)])]
        return found

    def describe(self, position: int) -> str:
        """Name a record for a message."""
        index, number = self._locate(position)
        return self._all[index].where(number)

    def blocks(self, positions: range | None = None) -> Iterator[Records]:
        """Yield consecutive records, or all, a few megabytes at a time."""
        positions, size = range(len(self)) if positions is None else positions, self._block_size
        starts = range(0, len(positions), size)
        return (self.take(_as_array(positions[at : at + size])) for at in starts)

    def read(self, windows: Iterable[Positions]) -> Iterator[Records]:
        """Like `blocks`, for any positions. It holds no more than one window of them."""
        size = self._block_size
        for window in windows:
            whole = self.take(window).data if self._has_small_records else None
            for at in range(0, len(window), size):
                part = window[at : at + size]
                yield (
                    Records(whole[at : at + size], part, self.describe)
                    if whole
                    else self.take(part)
                )

    def take(self, positions: Sequence[int] | Positions, again: bool = False) -> Records:
        """Return the records at some positions, reading each member that holds any of them once.

        With `again`, the next calls are likely to want others from the same members.
        """
        positions = np.asarray(positions, np.int64)
        stored = self._in_version(positions)
        in_order = (stored[1:] > stored[:-1]).all()
        wanted, places = (stored, None) if in_order else np.unique(stored, return_inverse=True)
        parts: Iterable[list[bytes]]
        if again and self._has_small_records:
            parts = itertools.starmap(ShardReader.take_again, self._by_shard(wanted))
        else:
            runs = ((it, run) for it, numbers in self._by_shard(wanted) for run in it.runs(numbers))
            parts = concurrently(lambda it: ShardReader.take(*it), runs, self._folder)
        found = list(itertools.chain.from_iterable(parts))
        found = found if places is None else [found[place] for place in places.tolist()]
        return Records(found, positions, self.describe)

    def stretches(self, positions: range) -> list[Stretch]:
        """Return the parts of shards that hold these positions, in order."""
        stored = self._stored[positions.start : positions.stop]
        runs: list[Any] = (
            [stored] if isinstance(stored, range) else _cut(stored, np.diff(stored) != 1)
        )
        stretches = (
            Stretch(shard, range(max(run[0] - start, 0), min(run[-1] + 1, end) - start))
            for run in filter(len, runs)
            for shard, (start, end) in zip(self._all, itertools.pairwise(self._starts), strict=True)
        )
        return [stretch for stretch in stretches if stretch.numbers]

    def shuffled(self, positions: range, random: np.random.Generator) -> Iterator[Positions]:
        """Yield positions in a random order, in windows for `read`. It reads no record.

        Members are drawn from all shards, and the records of many at a time are mixed.
        """
        bounds = self._member_bounds(positions)
        drawn = random.permutation(len(bounds) - 1)
        for some in (
            drawn[at : at + _MIXED_MEMBERS] for at in range(0, len(drawn), _MIXED_MEMBERS)
        ):
            window = joined_ranges(bounds[some], bounds[some + 1] - bounds[some])
            yield window[random.permutation(len(window))]

    def _measure(self) -> None:
        """Choose how to read, from what the members of its shards hold on average."""
        infos = [shard.info for shard in self.shards]
        members = max(sum(it.members.size for it in infos) // INDEX_ROW.itemsize, 1)
        records = max(sum(it.records for it in infos) // members, 1)
        at_once = _BYTES_AT_ONCE * members // (sum(it.size for it in infos) + 1) + 1
        self._block_size = min(at_once, _MEMBERS_AT_ONCE) * records
        self._has_small_records = records >= 4  # Large ones gain nothing from being read together.

    def _with(self, stored: range | Positions, name: str) -> "SplitReader":
        reader = copy.copy(self)
        reader._stored, reader.where, reader.is_selection = stored, f"{self._folder}: {name}", True
        if isinstance(stored, range):
            reader.shards = [shard for shard, _ in reader.stretches(range(len(stored)))]
        else:
            reader.shards = [self._all[n] for n in np.unique(self._shards_of(stored)).tolist()]
            reader.is_scattered = bool(np.count_nonzero(np.diff(stored) != 1) > _MOST_RUNS)
        reader._measure()
        return reader

    def _in_version(self, positions: Positions) -> Positions:
        stored = self._stored
        return positions + stored.start if isinstance(stored, range) else stored[positions]

    def _locate(self, position: int) -> tuple[int, int]:
        index = bisect.bisect_right(self._starts, stored := int(self._stored[position])) - 1
        return index, stored - self._starts[index]

    def _shards_of(self, stored: Positions) -> Positions:
        return np.searchsorted(self._starts, stored, "right") - 1

    def _by_shard(self, stored: Positions) -> Iterator[tuple[ShardReader, Positions]]:
        """Yield each run of positions that are in one shard, as the numbers of its records."""
        for run in filter(len, _cut(stored, np.diff(self._shards_of(stored)) != 0)):
            index = bisect.bisect_right(self._starts, run[0]) - 1
            yield self._all[index], run - self._starts[index]

    def _member_bounds(self, positions: range) -> Positions:
        """Return where positions start, pass to another member or go back in one, and end."""
        if isinstance(self._stored, range):
            sizes = [
                np.diff(it.member_bounds(numbers)) for it, numbers in self.stretches(positions)
            ]
        else:
            sizes = []
            for shard, numbers in self._by_shard(self._stored[positions.start : positions.stop]):
                ends = (np.diff(shard.members_of(numbers)) != 0) | (np.diff(numbers) <= 0)
                sizes.append(np.diff(np.flatnonzero(np.r_[True, ends, True])))
        return np.cumsum(np.concatenate([[positions.start], *sizes]))


def _as_array(positions: range | Positions) -> Positions:
    if isinstance(positions, range):
        return np.arange(positions.start, positions.stop, positions.step)
    return positions


def _cut(values: Positions, after: NDArray[np.bool_]) -> list[Positions]:
    return np.split(values, np.flatnonzero(after) + 1)

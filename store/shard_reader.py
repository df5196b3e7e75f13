"""Reading the records of one shard, checked as they are read."""

import bisect
import contextlib
import functools
import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from recordmill.errors import CorruptDataError
from recordmill.formats.checksums import crc32c
from recordmill.formats.members import INDEX_ROW, Index, inflate_member
from recordmill.formats.ranges import Positions
from recordmill.formats.record_files import read_records
from recordmill.formats.tfrecord import records_in, unframe
from recordmill.schemas.manifest import FileInfo, ShardInfo
from recordmill.storage.base import UNREADABLE
from recordmill.storage.files import concurrently, read_file
from recordmill.store.versions import RESTORE, Version, check_checksum, check_size, read_checked

RECENT_MEMBERS = 1024
_END_BYTES = 4096
_READ_BYTES = 4 * 2**20


def fingerprint(path: str, size: int) -> int:
    """Return the CRC of a file's first and last few kilobytes."""
    head = read_file(path, 0, _END_BYTES)
    return crc32c(read_file(path, max(size - _END_BYTES, 0), _END_BYTES), crc32c(head))


def check_whole(version: str, file: FileInfo) -> None:
    """Raise unless every byte of one of a version's files is as it was written."""
    path, crc = check_size(version, file), 0
    for start in range(0, file.size, _READ_BYTES):
        crc = crc32c(read_file(path, start, _READ_BYTES), crc)
    check_checksum(path, crc, file.checksum)


def check_files(version: Version, files: Iterable[FileInfo]) -> None:
    """Raise unless every byte of some of a version's files is as it was written."""
    list(concurrently(functools.partial(check_whole, version.path), files, version.path))


def is_sound(version: Version, shard: ShardInfo | None = None) -> bool:
    """Whether every byte of a shard and its index, or else of all files, is as it was written."""
    try:
        check_files(version, [shard, *shard.index_files] if shard else version.manifest.all_files())
    except CorruptDataError:
        return False
    return True


def looks_sound(version: Version) -> bool:
    """Like `is_sound`, but quick: it checks only the sizes of files, and the ends of shards."""

    def check(shard: ShardInfo) -> None:
        ShardReader(version, shard).check_ends()
        for file in shard.index_files:
            check_size(version.path, file)

    try:
        list(concurrently(check, [shard for _, shard in version.shards], version.path))
    except CorruptDataError:
        return False
    return True


def intact_records(path: str) -> Iterator[bytes]:
    """Yield a shard's records up to any damage, without the help of its index or the manifest."""
    with contextlib.suppress(*UNREADABLE, ValueError):
        yield from read_records(path, "gzip" if path.endswith(".gz") else "none")


class Member(NamedTuple):
    """A part of a shard, as it is stored, and the numbers of its records."""

    path: str
    numbers: range
    data: bytes
    crc: int

    @contextlib.contextmanager
    def checked(self) -> Iterator[None]:
        """Turn a ValueError in the block into an error that names these records."""
        try:
            yield
        except ValueError as error:
            first, last = self.numbers.start, self.numbers.stop - 1
            where = f"records {first} to {last}" if last > first else f"record {first}"
            raise CorruptDataError(f"{self.path}, {where}: {error}. {RESTORE}") from None


class ShardReader:
    """One shard. It holds no open file, so it can be pickled or used after a fork."""

    def __init__(self, version: Version, info: ShardInfo) -> None:
        self.info = info
        self.path = f"{version.path}/{info.name}"
        self.compressed = version.manifest.compression == "gzip"
        self.checks_records = False
        """Whether to check each record's own checksums, besides its member's."""
        self._folder = version.path
        self._rows: Index | None = None
        self._counts: Positions | None = None

    def where(self, number: int) -> str:
        """Name a record for a message."""
        return f"{self.path}, record {number}"

    def check_ends(self) -> None:
        """Raise for whatever sizes and the ends of the files can show."""
        info = self.info
        check_size(self._folder, info)
        check_checksum(self.path, fingerprint(self.path, info.size), info.fingerprint)
        start = max(info.members.size - INDEX_ROW.itemsize, 0)
        last = read_file(check_size(self._folder, info.members), start).ljust(INDEX_ROW.itemsize)
        self._check_last(np.frombuffer(last, INDEX_ROW))

    def _check_last(self, rows: Index) -> Index:
        size, records, _ = rows[-1].item()
        if (size, records) != (self.info.size, self.info.records):
            raise CorruptDataError(
                f"{self.path}: its index has {records:,} records in {size:,} bytes, but the "
                f"manifest has {self.info.records:,} in {self.info.size:,}. {RESTORE}"
            )
        return rows

    def record(self, number: int) -> bytes:
        """Return one record, reading only the member that holds it."""
        return self.take(np.array([number]))[0]

    def take(self, numbers: Positions) -> list[bytes]:
        """Return records that lie close together, given their numbers in order."""
        members = list(self.members(range(numbers[0], numbers[-1] + 1)))
        records = list(itertools.chain.from_iterable(map(self.unpack, members)))
        places = numbers - members[0].numbers.start
        return records if len(places) == len(records) else [records[n] for n in places.tolist()]

    def take_again(self, numbers: Positions) -> list[bytes]:
        """Return any records, and keep their members in memory for the calls that follow."""
        members = self.members_of(numbers).tolist()
        wanted = dict.fromkeys(members)
        read = concurrently(functools.partial(_recent_member, self), wanted, self.path)
        found = dict(zip(wanted, read, strict=True))
        return [found[it][number] for it, number in zip(members, numbers.tolist(), strict=True)]

    def runs(self, numbers: Positions) -> list[Positions]:
        """Cut numbers that are in order into runs for `take`. No member is in two of them."""
        members = self.members_of(numbers)
        parts = self._index["end"][members] // _READ_BYTES
        cuts = np.flatnonzero((np.diff(members) > 1) | (np.diff(parts) > 0)) + 1
        return np.split(numbers, cuts) if len(numbers) else []

    def unpack(self, member: Member) -> list[bytes]:
        """Return the records in a member."""
        with member.checked():
            framed = inflate_member(member.data, member.crc, self.compressed)
            records = list(unframe(framed)) if self.checks_records else records_in(framed)
            if len(records) != len(member.numbers):
                raise ValueError(f"found {len(records)} records in that part of the shard")
        return records

    def members(self, numbers: range) -> Iterator[Member]:
        """Yield the members that hold some consecutive records."""
        found = self._members(numbers)
        return self._read_members(found.start, found.stop)

    def member_bounds(self, numbers: range) -> Positions:
        """Return where these records start, pass from one member to the next, and end."""
        inner = self._index["records"][self._members(numbers)[:-1]].astype(np.int64)
        return np.concatenate([[numbers.start], inner, [numbers.stop]])

    def members_of(self, numbers: Positions) -> Positions:
        """Return which member holds each of some records."""
        if self._counts is None:  # NumPy would copy this column of the index for each search.
            self._counts = self._index["records"].astype(np.int64)
        return self._counts.searchsorted(numbers, "right")

    @property
    def _index(self) -> Index:
        # Not `cached_property`, whose lock a fork can leave held.
        if self._rows is None:
            data = read_checked(self._folder, self.info.members)
            self._rows = self._check_last(np.frombuffer(data, INDEX_ROW))
        return self._rows

    def _members(self, numbers: range) -> range:
        counts = self._index["records"]
        first = bisect.bisect_right(counts, numbers.start)
        return range(
            first, bisect.bisect_left(counts, numbers.stop, first) + 1 if numbers else first
        )

    def _start(self, member: int) -> tuple[int, int]:
        offset, records, _ = self._index[member - 1].item() if member else (0, 0, 0)
        return offset, records

    def _read_members(self, first: int, stop: int) -> Iterator[Member]:
        rows = self._index[first:stop].tolist()
        base, number = self._start(first)
        try:
            data, start = read_file(self.path, base, rows[-1][0] - base), base
        except FileNotFoundError:
            raise CorruptDataError(f"{self.path} vanished while it was being read.") from None
        for end, total, crc in rows:
            yield Member(self.path, range(number, total), data[start - base : end - base], crc)
            start, number = end, total


@functools.lru_cache(RECENT_MEMBERS)
def _recent_member(shard: ShardReader, number: int) -> dict[int, bytes]:
    (member,) = shard._read_members(number, number + 1)
    return dict(zip(member.numbers, shard.unpack(member), strict=True))

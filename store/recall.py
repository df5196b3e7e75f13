"""Finding each image in the previous version: by its key or, if it was renamed, by its bytes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from posixpath import splitext
from typing import NamedTuple

from msgspec.structs import replace

from recordmill.errors import CorruptDataError
from recordmill.formats.example_parser import parse_example
from recordmill.schemas.manifest import ShardInfo, SourceRecord
from recordmill.store.chunks import natural_order
from recordmill.store.inputs import MAX_FILE_BYTES, Input, Label, Seat
from recordmill.store.layout import SOURCES
from recordmill.store.notes import Absentee, Note, Reject, Sighting
from recordmill.store.parts import (
    file_digest,
    for_each_file,
    parse_sources,
    source_part,
    source_record,
)
from recordmill.store.shard_reader import ShardReader, is_sound
from recordmill.store.versions import Version, open_version, read_checked

DAMAGED = "Damaged shards of the previous version, whose files were read again"


class Listed(NamedTuple):
    """One of a version's lists of sources: a shard's, or else that of the rejected files."""

    version: str
    shard: int | None = None
    info: ShardInfo | None = None


class Known(NamedTuple):
    """What the previous version made of one file."""

    key: str
    split: str | None
    size: int
    revision: int
    digest: str | None
    label: Label
    reason: str | None
    shard: int | None
    number: int


class Stranger(NamedTuple):
    """An input whose key is new, or has other bytes now."""

    item: Input

    @property
    def digest(self) -> str | None:
        """The digest of its file."""
        return self.item.digest


def list_sources(version: str) -> Iterator[Listed]:
    """Yield every list of sources in a version."""
    opened = open_version(version)
    yield from (Listed(version, n, s) for n, (_, s) in enumerate(opened.shards) if s.sources)
    yield from [Listed(version)] * opened.has(SOURCES)


def read_known(listed: Listed, reuse: bool) -> Iterator[Known | Note]:
    """Yield the files of one list. Unless they may be `reuse`d, only their splits count."""
    version, shard, info = open_version(listed.version), listed.shard, listed.info
    if info and not is_sound(version, info, whole_index=True):
        reuse = False
        yield Sighting(DAMAGED, info.name)
    try:
        file = info and info.sources
        sources = parse_sources(read_checked(version.path, file) if file else version.read(SOURCES))
    except CorruptDataError:
        sources = [] if shard is None else list(_sources_in_records(version, shard))
    for number, s in enumerate(sources):
        kept = (s.revision, s.digest, s.label, s.reason, shard)
        yield Known(
            s.key, s.split, s.size, *(kept if reuse else (-1, s.digest, None, None, None)), number
        )


def match_keys(bucket: list[Input | Known]) -> Iterator[Input | Stranger | Known]:
    """Yield the inputs that are as they were, and then what is left over on either side.

    A file is read only if its size or revision is new.
    """
    known = {each.key: each for each in bucket if isinstance(each, Known)}
    inputs = [each for each in bucket if isinstance(each, Input)]
    touched = [item for item in inputs if not _is_untouched(item, known.get(item.key))]
    touched = [item for item in touched if 0 < item.size <= MAX_FILE_BYTES]
    digests = dict(zip((i.key for i in touched), for_each_file(file_digest, touched), strict=True))
    for item in inputs:
        old, digest = known.get(item.key), digests.get(item.key)
        if old and (_is_untouched(item, old) or (digest and digest == old.digest)):
            yield _recalled(item, known.pop(item.key))
        else:
            yield Stranger(
                replace(item, digest=digest, previous=old.split if old else None, replaced=True)
            )
    yield from (each for each in known.values() if each.digest)


def match_bytes(bucket: Iterable[Stranger | Known]) -> Iterator[Input | Note]:
    """Yield each stranger as the example that had its bytes, if one did and is gone."""
    strangers, gone = [], defaultdict(list)
    for each in bucket:
        gone[each.digest].append(each) if isinstance(each, Known) else strangers.append(each.item)
    for files in gone.values():
        files.sort(key=lambda old: natural_order(old.key), reverse=True)
    for digest in gone.keys() - {item.digest for item in strangers}:
        for old in gone[digest]:
            yield source_part(_bare(old.key, old.split, digest), Absentee)
    for item in sorted(strangers, key=lambda item: natural_order(item.key)):
        files = gone[item.digest]
        yield _recalled(item, files.pop() if files[1:] else files[0]) if files else item


def reject_again(item: Input) -> Iterator[Input | Note]:
    """Pass an input on, unless its bytes were rejected before."""
    if item.rejected is None:
        yield item
    else:
        yield Reject(item.key, item.rejected, fault=False)
        yield source_part(source_record(item, split=item.previous, reason=item.rejected))


def _is_untouched(item: Input, old: Known | None) -> bool:
    return old is not None and (old.size, old.revision) == (item.size, item.revision)


def _recalled(item: Input, old: Known) -> Input:
    fits = (old.key, old.label) == (item.key, item.label)
    seat = None if old.shard is None else Seat(old.shard, old.number, fits)
    # Some files are rejected for their suffix.
    reason = old.reason if splitext(old.key)[1] == splitext(item.key)[1] else None
    return replace(
        item, previous=old.split, digest=old.digest, seat=seat, rejected=reason, replaced=False
    )


def _bare(key: str, split: str | None, digest: str | None) -> SourceRecord:
    """Return a line that keeps only a file's split."""
    return SourceRecord(key=key, split=split, size=0, revision=-1, digest=digest)


def _sources_in_records(version: Version, shard: int) -> Iterator[SourceRecord]:
    split, info = version.shards[shard]
    for record in ShardReader(version, info).records():
        if key := parse_example(record).get(version.schema.key or ""):
            yield _bare(key.items[0].decode(), split, None)

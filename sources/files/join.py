"""The one join, in which each row of a table, caption, annotation and mask finds its file."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from recordmill.formats.scratch import Blob, stage_bytes
from recordmill.schemas.source_file import SourceFile
from recordmill.sources.files.names import FileIndex, bucket_for
from recordmill.sources.grouping import KV

_HELD_BYTES = 2**22


class Mention(msgspec.Struct, gc=False, array_like=True):
    """Something that is said of a file, which it knows only by a name."""

    name: str

    def find(self, index: FileIndex) -> list[SourceFile]:
        """Return the files that it is for. Raises DataError if that is in doubt."""
        raise NotImplementedError


class Staged(NamedTuple):
    """Files, or mentions of one type, that wait in a scratch file for their bucket's join."""

    number: int
    kind: type
    blob: Blob


class Joined(NamedTuple):
    """The files of a bucket, and what is said of them."""

    files: FileIndex
    found: Mapping[type, Mapping[str | None, list[Any]]]
    """Mentions by type, and by the key of their file or else None, in the order of reading."""


def into_buckets(items: Iterable[Any], scratch: str) -> Iterator[Any]:
    """Stage files and mentions by their buckets, so that Beam has only references to shuffle.

    Anything else is passed on.
    """
    held, size, numbers = (
        defaultdict[tuple[str, type], list[msgspec.Raw]](list),
        0,
        itertools.count(),
    )
    encode = msgspec.msgpack.Encoder().encode

    def flush() -> list[KV]:
        blobs, number = stage_bytes(list(map(encode, held.values())), scratch), next(numbers)
        places = zip(held, blobs, strict=True)
        return [(bucket, Staged(number, kind, blob)) for (bucket, kind), blob in places]

    for item in items:
        if not isinstance(item, (SourceFile, Mention)):
            yield item
            continue
        name, data = item.key if isinstance(item, SourceFile) else item.name, encode(item)
        held[bucket_for(name), type(item)].append(msgspec.Raw(data))
        if (size := size + len(data)) > _HELD_BYTES:
            yield from flush()
            held.clear()
            size = 0
    yield from flush()


def load_bucket(staged: Iterable[Staged]) -> defaultdict[type, list[Any]]:
    """Return what `into_buckets` has staged, by its type."""
    items = defaultdict[type, list[Any]](list)
    for _, kind, blob in sorted(staged, key=lambda it: it.number):
        items[kind] += msgspec.msgpack.decode(blob.read(), type=list[kind])  # type: ignore[valid-type]
    return items


def join_files(staged: Iterable[Staged], kinds: Sequence[type[Mention]]) -> Joined:
    """Find the file of each mention in a bucket.

    An annotation may hold its own image, which the later `kinds` can then find too.
    """
    items = load_bucket(staged)
    index, found = FileIndex(items[SourceFile]), dict[type, Any]()
    for kind in kinds:
        by_file, new = defaultdict[str | None, list[Any]](list), []
        for mention in items[kind]:
            if not (matches := mention.find(index)):
                by_file[None].append(mention)
            for file in matches:
                by_file[file.key].append(mention)
                if file.key not in index.by_key:
                    new.append(file)
        index, found[kind] = FileIndex([*index.by_key.values(), *new]) if new else index, by_file
    return Joined(index, found)

"""Finding where in a version the examples are that its other files name."""

import itertools
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from recordmill.formats.example_decoder import decode_examples
from recordmill.formats.images.fingerprints import image_hash
from recordmill.readers.cells import plain_value
from recordmill.readers.columns import read_class_ids, read_keys
from recordmill.readers.values import ExampleColumns
from recordmill.store.index import ListedFile, listed_files
from recordmill.store.split_reader import Records, SplitReader
from recordmill.store.versions import Version

_SCANNED_NAMES = 2_000_000
_SCANNED_RECORDS = 200_000
_BY_POSITION = re.compile(r"(\w+)\[(\d{1,18})\]")


class Position(NamedTuple):
    """A record's split, and its number there."""

    split: str
    number: int


def find_positions(version: Version, names: Collection[str]) -> dict[str, Position]:
    """Return where some examples are, as far as they are quick to find.

    A name is a key, a place such as `train[17]`, or the `image_hash` of an array's image.
    """
    found, splits = {}, version.manifest.splits
    for match in filter(None, map(_BY_POSITION.fullmatch, names)):
        if match[1] in splits and int(match[2]) < splits[match[1]].records:
            found[match[0]] = Position(match[1], int(match[2]))
    left = set(names) - found.keys()
    for name, position in _named(version) if left else ():
        if name in left:
            found[name] = position
            left.remove(name)
            if not left:
                break
    return found


def labelled_keys(version: Version) -> Iterator[tuple[str, Position, int]]:
    """Yield every example that has a class: its key or else its place, its position, and the id."""
    for name in (name for name, split in version.manifest.splits.items() if split.labelled):
        split = SplitReader(version, name), version.schema
        found = zip(read_keys(*split), read_class_ids(*split), strict=True)
        yield from ((key, Position(name, n), ids[0]) for n, (key, ids) in enumerate(found))


def listed_sources(version: Version, split: str) -> Iterator[tuple[int, ListedFile]]:
    """Yield the first photos of a split, if there is such a one, with their positions."""
    shards = (shard for name, shard in version.shards if name == split)
    sources = (each for shard in shards for each in listed_files(version, shard))
    return enumerate(itertools.islice(sources, _SCANNED_NAMES))


def _named(version: Version) -> Iterator[tuple[str, Position]]:
    schema, image = version.schema, next(iter(version.schema.images), None)
    for name, info in version.manifest.splits.items():
        if version.lists_files:
            yield from ((it.key, Position(name, n)) for n, it in listed_sources(version, name))
            continue
        scanned = range(min(info.records, _SCANNED_RECORDS) if schema.key or image else 0)
        for data, positions, describe in SplitReader(version, name).blocks(scanned):
            places = [Position(name, it) for it in positions.tolist()]
            if key := schema.key:
                keys = ExampleColumns(Records(data, positions, describe), schema, [key]).values[key]
                yield from zip(
                    (str(plain_value(it, schema[key])) for it in keys), places, strict=True
                )
            for found in decode_examples(data, [image]).values() if image else ():
                for row, file in zip(found.rows, found.items, strict=True):
                    yield f"{image_hash(file):016x}", places[row]

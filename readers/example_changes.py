"""Which examples were added, changed and removed from one version to another."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from recordmill.formats.example_parser import parse_example
from recordmill.formats.hashing import repeats
from recordmill.reporting.rejects import Reject
from recordmill.schemas.changes import Changes, ExampleChange, shared_features, stores_alike
from recordmill.schemas.manifest import ShardInfo, label_text
from recordmill.schemas.schema import Schema
from recordmill.store.index import ListedFile, listed_files
from recordmill.store.parts import read_rejects
from recordmill.store.shard_reader import ShardReader
from recordmill.store.versions import Version
from recordmill.text import natural_order

MOST_FILES, MOST_ROWS = 1_000_000, 200_000
"""A build's summary compares no more of either version, not counting the shards that they share."""

_LISTED = 10

Records = Callable[[], Iterator[tuple[str, int | str, bytes]]]
"""Gives each record, after its split and its place there or its name."""


class Example(NamedTuple):
    """What is compared of an example."""

    key: str
    split: str
    content: Hashable
    label: Hashable
    annotations: Hashable
    label_text: str | None


class Compared(NamedTuple):
    """The examples that differ."""

    added: list[ExampleChange]
    changed: list[ExampleChange]
    removed: list[ExampleChange]

    def in_short(self) -> Changes:
        """Return their counts, and the first of each."""
        firsts = {kind: each[:_LISTED] for kind, each in self._asdict().items()}
        return Changes(len(self.added), len(self.changed), len(self.removed), firsts)


class _Shard(NamedTuple):
    split: str
    start: int
    info: ShardInfo


def compare_versions(old: Version, new: Version) -> Compared:
    """Compare two versions, without reading the shards that they share."""
    before, after = _unshared(old, new)
    if lists_files(old) and lists_files(new):
        return compare_files(files_in(old, before), files_in(new, after), read_rejects(new))
    records = stored_records(old, before), stored_records(new, after)
    return compare_records((old.schema, new.schema), records, read_rejects(new))


def changes_in_short(old: Version, new: Version) -> Changes | None:
    """Return what a build says of its changes, unless comparing would take long."""
    most = MOST_FILES if lists_files(old) and lists_files(new) else MOST_ROWS
    sizes = (sum(shard.info.records for shard in each) for each in _unshared(old, new))
    return compare_versions(old, new).in_short() if max(sizes) <= most else None


def lists_files(version: Version) -> bool:
    """Whether a version's lists of files say all that its records would."""
    return version.lists_files and not version.schema.transformed


def file_example(source: ListedFile, split: str) -> Example:
    """Return a line of a list of files as an example."""
    text = label_text(source.label) or None
    label = None if source.annotations else source.label  # It would only repeat them.
    content = source.digest, source.cells
    return Example(source.key, split, content, label, source.annotations, text)


def files_in(version: Version, shards: Iterable[_Shard] | None = None) -> Iterator[Example]:
    """Yield the files in some shards of a version, or in all."""
    for split, _, info in _shards(version) if shards is None else shards:
        yield from (file_example(it, split) for it in listed_files(version, info))


def stored_records(version: Version, shards: Sequence[_Shard] | None = None) -> Records:
    """Return the records in some shards of a version, or in all."""
    return lambda: (
        (split, position, record)
        for split, start, info in (_shards(version) if shards is None else shards)
        for position, record in enumerate(ShardReader(version, info).records(), start)
    )


def compare_files(
    before: Iterable[Example], after: Iterable[Example], rejects: Iterable[Reject]
) -> Compared:
    """Compare files, which are known by their keys or, if they were renamed, by their bytes."""
    ways = [_by_key_and_content, _by_all_but_key, _by_content, _by_key]
    return _compare(before, after, ways, rejects, "deleted")


def compare_records(
    schemas: tuple[Schema, Schema], records: tuple[Records, Records], rejects: Iterable[Reject]
) -> Compared:
    """Compare records by the features that both sides have. Only those that differ are parsed."""
    (old, new), shared = schemas, shared_features(*schemas)
    differs: list[Any] = [None, None]
    if stores_alike(old, new):
        ours, theirs = (np.fromiter((hash((s, r)) for s, _, r in it()), np.int64) for it in records)
        differs = [_surplus(ours, theirs), _surplus(theirs, ours)]
    before, after = (
        [
            _parsed(*each, schema, shared)
            for n, each in enumerate(found())
            if mask is None or mask[n]
        ]
        for schema, found, mask in zip(schemas, records, differs, strict=True)
    )
    keyed = old.key and old.key == new.key
    ways = [_by_key_and_content, _by_key] if keyed else [_by_all_but_key, _by_content]
    return _compare(before, after, ways, rejects, None)


def _by_key_and_content(example: Example) -> Hashable:
    return example.key, example.content


def _by_all_but_key(example: Example) -> Hashable:
    return example.content, example.label, example.split


def _by_content(example: Example) -> Hashable:
    return example.content


def _by_key(example: Example) -> Hashable:
    return example.key


def _compare(
    before: Iterable[Example],
    after: Iterable[Example],
    ways: Sequence[Callable[[Example], Hashable]],
    rejects: Iterable[Reject],
    unless_rejected: str | None,
) -> Compared:
    """Pair examples by ever less of what they share. The rest were added or removed."""
    keyed, changed = _by_key in ways, []
    names = ("content", "label", "annotations", "key", "split") if keyed else ("label", "split")
    for way in ways:
        pairs, before, after = _pair(before, after, way)
        for then, now in (pair for pair in pairs if pair[0] != pair[1]):
            if how := tuple(n for n in names if getattr(then, n) != getattr(now, n)):
                old_key = then.key if "key" in how else None
                changed.append(
                    ExampleChange(now.key, now.split, how, old_key, now.label_text, then.label_text)
                )
    added = [ExampleChange(it.key, it.split, label=it.label_text) for it in after]
    why = {reject.key: (reject.cause, reject.reason) for reject in rejects}
    removed = [
        ExampleChange(
            it.key,
            it.split,
            (),
            None,
            None,
            it.label_text,
            *why.get(it.key, (unless_rejected, None)),
        )
        for it in before
    ]
    return Compared(
        *(sorted(it, key=lambda e: natural_order(e.key)) for it in (added, changed, removed))
    )


def _pair(
    before: Iterable[Example], after: Iterable[Example], by: Callable[[Example], Hashable]
) -> tuple[list[tuple[Example, Example]], list[Example], list[Example]]:
    waiting, pairs, alone = defaultdict(list), [], []
    for example in before:
        waiting[by(example)].append(example)
    for example in after:
        matches = waiting.get(by(example))
        if matches:
            pairs.append((matches.pop(), example))
        else:
            alone.append(example)
    return pairs, [example for each in waiting.values() for example in each], alone


def _shards(version: Version) -> Iterator[_Shard]:
    starts = Counter[str]()
    for split, info in version.shards:
        yield _Shard(split, starts[split], info)
        starts[split] += info.records


def _unshared(old: Version, new: Version) -> list[list[_Shard]]:
    """Return the shards of each version that the other does not have as they are."""

    def identity(shard: _Shard) -> Hashable:
        split, _, info = shard
        listing = (info.index or info.sources) if old.lists_files else None
        return split, info.size, info.checksum, listing and listing.checksum

    sides = [list(_shards(each)) for each in (old, new)]
    if not stores_alike(old.schema, new.schema):
        return sides
    found = []
    for ours, theirs in sides, sides[::-1]:
        spare, own = Counter(map(identity, theirs)), []
        for shard in ours:
            spare[identity(shard)] -= 1
            own += [shard] if spare[identity(shard)] < 0 else []
        found.append(own)
    return found


def _surplus(ours: Any, theirs: Any) -> Any:
    """Return which of our hashes are left when each of theirs cancels an equal one."""
    theirs = np.sort(theirs)
    return repeats(ours) >= theirs.searchsorted(ours, "right") - theirs.searchsorted(ours)


def _parsed(
    split: str, place: int | str, record: bytes, schema: Schema, names: list[str]
) -> Example:
    values = {name: list(each.items) for name, each in parse_example(record).items()}
    key = next(
        iter(values.get(schema.key or "", [])),
        f"{split}[{place}]" if isinstance(place, int) else place,
    )
    label = values.get(schema.label or "", [])
    is_plain = schema.label and not schema[schema.label].packed
    if label and is_plain and (classes := schema[str(schema.label)].class_names):
        label = [classes[id_] for id_ in label]
    content = [(values.get(n), values.get(f"{n}/shape")) for n in names if n != schema.label]
    digest = hashlib.blake2b(repr(content or values).encode(), digest_size=16).digest()
    key = key.decode(errors="backslashreplace") if isinstance(key, bytes) else str(key)
    shown = [f"{it:g}" if isinstance(it, float) else str(it) for it in label[:_LISTED] if is_plain]
    compared = repr(label) if schema.label in names else None
    return Example(key, split, digest, compared, None, ", ".join(shown) or None)

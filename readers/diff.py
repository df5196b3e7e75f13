"""The difference between two versions of a dataset."""

import hashlib
import os
import posixpath
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, NamedTuple

import msgspec
import numpy as np

from recordmill.errors import DataError
from recordmill.formats.example_parser import parse_example
from recordmill.formats.hashing import repeats
from recordmill.readers.drift import ClassDrift, FeatureDrift, class_drift, feature_drift
from recordmill.schemas.changes import SchemaChange, schema_changes, shared_features, stores_alike
from recordmill.schemas.schema import Schema
from recordmill.store.layout import version_name
from recordmill.store.parts import parse_sources
from recordmill.store.shard_reader import ShardReader
from recordmill.store.versions import Version, is_version, open_version, read_checked
from recordmill.text import natural_order


class ExampleChange(msgspec.Struct, frozen=True):
    """One example that differs, by its key or else by its place, such as `train[17]`."""

    key: str
    split: str
    how: tuple[str, ...] = ()
    """For one that both versions have: any of `content`, `label`, `annotations`, `key`, `split`."""
    old_key: str | None = None

    def __str__(self) -> str:
        how = [f"was {self.old_key}" if each == "key" else f"new {each}" for each in self.how]
        said = how if self.key.startswith(f"{self.split}[") else [self.split, *how]
        return f"{self.key} ({', '.join(said)})" if said else self.key


class Difference(msgspec.Struct, frozen=True, kw_only=True):
    """What changed from the version in the folder `old` to that in `new`."""

    old: str
    new: str
    added: list[ExampleChange]
    changed: list[ExampleChange]
    removed: list[ExampleChange]
    schema_changes: list[SchemaChange]
    class_drift: list[ClassDrift]
    feature_drift: list[FeatureDrift]


class _Example(NamedTuple):
    key: str
    split: str
    content: Hashable
    label: Hashable
    annotations: Hashable = None


def diff(
    dataset: str | os.PathLike[str], newer: str | os.PathLike[str] | None = None
) -> Difference:
    """Compare a version with a `newer` one or, without that, with the one before it."""
    first = open_version(dataset)
    old, new = (first, open_version(newer)) if newer else (version_before(first), first)
    added, changed, removed = _compare(old, new)
    return Difference(
        old=old.path,
        new=new.path,
        added=added,
        changed=changed,
        removed=removed,
        schema_changes=list(schema_changes(old.schema, new.schema)),
        class_drift=class_drift(old, new),
        feature_drift=feature_drift(old, new),
    )


def version_before(version: Version) -> Version:
    """Open the version that another was built on. Raises DataError if it is not beside it."""
    if version.manifest.parent is None:
        raise DataError(f"{version.path} is a first version. Name two versions to compare.")
    folder = f"{posixpath.dirname(version.path)}/{version_name(version.manifest.parent)}"
    if not is_version(folder):
        raise DataError(f"{folder}, the version before, is gone. Name two versions to compare.")
    return open_version(folder)


def _compare(old: Version, new: Version) -> list[list[ExampleChange]]:
    """Pair examples by ever less of what they share. The rest were added or removed."""
    by_files = all(s.sources or not s.records for v in (old, new) for _, s in v.shards)
    by_files &= not (old.schema.transformed or new.schema.transformed)
    before, after = map(_files, (old, new)) if by_files else _records(old, new)
    keyed = by_files or (old.schema.key and old.schema.key == new.schema.key)
    ways: list[Callable[[_Example], Hashable]] = [lambda e: (e.key, e.content)] if keyed else []
    if by_files or not keyed:
        ways += [lambda e: (e.content, e.label, e.split), lambda e: e.content]
    ways += [lambda e: e.key] if keyed else []
    changed = []
    for way in ways:
        pairs, before, after = _pair(before, after, way)
        for then, now in pairs:
            names = (
                ("content", "label", "annotations", "key", "split") if keyed else ("label", "split")
            )
            if how := tuple(n for n in names if getattr(then, n) != getattr(now, n)):
                old_key = then.key if "key" in how else None
                changed.append(ExampleChange(now.key, now.split, how, old_key))
    added, removed = ([ExampleChange(e.key, e.split) for e in each] for each in (after, before))
    return [sorted(each, key=lambda e: natural_order(e.key)) for each in (added, changed, removed)]


def _pair(
    before: Iterable[_Example], after: Iterable[_Example], by: Callable[[_Example], Hashable]
) -> tuple[list[tuple[_Example, _Example]], list[_Example], list[_Example]]:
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


def _files(version: Version) -> Iterable[_Example]:
    is_annotated = bool(version.schema.annotations)
    for split, shard in version.shards:
        lines = read_checked(version.path, shard.sources) if shard.sources else b""
        for it in parse_sources(lines):
            if is_annotated:  # Its cells are a digest of its annotations, which its label repeats.
                yield _Example(it.key, split, (it.digest, None), None, it.cells)
            else:
                yield _Example(it.key, split, (it.digest, it.cells), it.label)


def _records(old: Version, new: Version) -> list[Iterable[_Example]]:
    """Return each version's records, parsing only those that the other lacks as they are."""
    shared = shared_features(old.schema, new.schema)
    if not stores_alike(old.schema, new.schema):
        return [[_parsed(*each, v.schema, shared) for each in _stored(v)] for v in (old, new)]
    linked = Counter((s, info.size, info.checksum) for s, info in old.shards)
    linked &= Counter((s, info.size, info.checksum) for s, info in new.shards)
    hashes = [
        np.fromiter((hash((split, r)) for split, _, r in _stored(v, linked)), np.int64)
        for v in (old, new)
    ]
    return [
        [
            _parsed(*each, version.schema, shared)
            for each, differs in zip(_stored(version, linked), _surplus(*pair), strict=True)
            if differs
        ]
        for version, pair in ((old, hashes), (new, hashes[::-1]))
    ]


def _surplus(ours: Any, theirs: Any) -> Any:
    """Return which of our hashes are left when each of theirs cancels an equal one."""
    theirs = np.sort(theirs)
    return repeats(ours) >= theirs.searchsorted(ours, "right") - theirs.searchsorted(ours)


def _stored(version: Version, skip: Counter[Any] | None = None) -> Iterator[tuple[str, int, bytes]]:
    skip, starts = Counter(skip), Counter[str]()
    for split, info in version.shards:
        skip[split, info.size, info.checksum] -= 1
        if skip[split, info.size, info.checksum] < 0:
            records = enumerate(ShardReader(version, info).records(), starts[split])
            yield from ((split, position, record) for position, record in records)
        starts[split] += info.records


def _parsed(split: str, position: int, record: bytes, schema: Schema, names: list[str]) -> _Example:
    values = {name: list(each.items) for name, each in parse_example(record).items()}
    key = next(iter(values.get(schema.key or "", [])), f"{split}[{position}]")
    label = values.get(schema.label or "", []) if schema.label in names else []
    if label and (classes := schema.classes) and not schema[str(schema.label)].packed:
        label = [classes[id_] for id_ in label]
    content = [(values.get(n), values.get(f"{n}/shape")) for n in names if n != schema.label]
    digest = hashlib.blake2b(repr(content or values).encode(), digest_size=16).digest()
    key = key.decode(errors="backslashreplace") if isinstance(key, bytes) else str(key)
    return _Example(key, split, digest, repr(label))

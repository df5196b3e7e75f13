"""Which examples were added, changed and removed from one version to another: a join of indexes."""

import functools
import itertools
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from recordmill.formats.draws import Hashes, draw_each
from recordmill.formats.example_parser import Values, parse_example
from recordmill.formats.hashing import hash_rows, pair_rows
from recordmill.formats.lists import concat_batches, repeated, with_columns
from recordmill.formats.ranges import Positions
from recordmill.reporting.rejects import Reject
from recordmill.schemas.changes import Changes, ExampleChange, shared_features, stores_alike
from recordmill.schemas.manifest import ShardInfo, label_text
from recordmill.schemas.schema import Schema
from recordmill.store.index import files_of, shard_index
from recordmill.store.parts import read_rejects
from recordmill.store.shard_reader import ShardReader
from recordmill.store.versions import Version
from recordmill.text import natural_order

LISTED = 10
MOST_EXAMPLES, MOST_PARSED = 1_000_000, 200_000
"""A summary compares no more of either version, not counting the shards that they share."""

_COLUMNS = ("key", "digest", "cells", "label", "annotations", "id", "inputs_hash", "label_hash")
# What two examples must share to be the same one. Those that share most are paired first.
_BY_KEY = [("key", "content"), ("key",)]
_BY_CONTENT = [("content", "label", "split"), ("content",)]
_BY_EITHER = [_BY_KEY[0], *_BY_CONTENT, _BY_KEY[1]]  # A file may have been renamed.


class Examples(NamedTuple):
    """One side of a comparison."""

    schema: Schema
    rows: pa.RecordBatch
    """Their index, or at least their `split` and their `place`, which names one without a key."""
    records: Callable[[Positions], Iterable[bytes]]
    """Gives the records of some of `rows`, in order."""

    @property
    def are_files(self) -> bool:
        """Whether the index says all that the records would."""
        return "key" in self.rows.schema.names and not self.schema.transformed


Details = Callable[[Examples, Positions, Examples, Positions], Iterable[dict[str, Any]]]
"""From the old and the new rows of some examples to more fields of their ExampleChanges."""


def compare_versions(
    old: Version, new: Version, listed: int | None = None, details: Details | None = None
) -> Changes | None:
    """Compare two versions, without reading the shards that they share. See `compare`."""
    unshared = _unshared(old, new), _unshared(new, old)
    if listed and any(sum(it.records for it in each) > MOST_EXAMPLES for each in unshared):
        return None
    before, after = map(examples_of, (old, new), unshared)
    return compare(before, after, read_rejects(new), listed, details)


def examples_of(version: Version, shards: Sequence[ShardInfo]) -> Examples:
    """Return the examples in some shards of a version."""
    tables, readers, starts = [], [], Counter[str]()
    for split, shard in version.shards:
        if shard.records and shard in shards:
            index = shard_index(version, shard, _COLUMNS) or pa.record_batch({})
            numbers = pa.array(np.arange(shard.records) + starts[split]).cast(pa.string())
            places = pc.binary_join_element_wise(f"{split}[", numbers, "]", "")
            tables.append(with_columns(index, split=repeated(split, shard.records), place=places))
            readers.append(ShardReader(version, shard))
        starts[split] += shard.records
    rows = concat_batches(tables) if tables else pa.record_batch({"split": [], "place": []})
    return Examples(version.schema, rows, functools.partial(_read, readers))


def compare(
    old: Examples,
    new: Examples,
    rejects: Iterable[Reject],
    listed: int | None = None,
    details: Details | None = None,
) -> Changes | None:
    """Count the examples that differ, and list them all or only the first.

    With `listed`, it gives None where comparing would take long.
    """
    sides = [it for it in (old, new) if len(it.rows)]
    are_files, is_keyed = all(it.are_files for it in sides), old.schema.key == new.schema.key
    is_keyed = are_files or (is_keyed and bool(old.schema.key))
    if are_files:
        before, after = map(_hashes_of_files, (old, new))
    elif stores_alike(old.schema, new.schema) and all(map(_has_row_hashes, sides)):
        before, after = map(_hashes_of_rows, (old, new))
    elif listed and any(len(it.rows) > MOST_PARSED for it in sides):
        return None
    else:
        shared = shared_features(old.schema, new.schema)
        before, after = (_hashes_of_records(it, shared) for it in (old, new))
    rules = _BY_EITHER if are_files else _BY_KEY if is_keyed else _BY_CONTENT
    places = pair_rows(
        (np.sum([after[it] for it in rule], 0), np.sum([before[it] for it in rule], 0))
        for rule in rules
    )
    names = ("content", "label", "annotations", "key", "split") if is_keyed else ("label", "split")
    paired = np.flatnonzero(places >= 0)
    differs = {it: after[it][paired] != before[it][places[paired]] for it in names if it in after}
    changed = np.flatnonzero(np.any(list(differs.values()), axis=0))
    added, removed = np.flatnonzero(places < 0), np.setdiff1d(np.arange(len(old.rows)), places)
    counts = len(added), len(changed), len(removed)
    if not are_files:  # Naming a row takes reading its record.
        added, changed, removed = added[:listed], changed[:listed], removed[:listed]
    why = {reject.key: (reject.cause, reject.reason) for reject in rejects}
    unless_rejected = "deleted" if are_files else None, None

    def why_removed(key: str) -> tuple[Any, Any]:
        """A file that is rejected takes all its clips or frames with it."""
        return why.get(key) or why.get(key.rpartition("#")[0], unless_rejected)

    hows = (tuple(name for name, it in differs.items() if it[row]) for row in changed)
    pairs = _named(old, places[paired[changed]]), _named(new, paired[changed])
    found = {
        "added": [ExampleChange(key, split, label=it) for key, split, it in _named(new, added)],
        "changed": [
            ExampleChange(key, split, how, old_key if "key" in how else None, label, old_label)
            for how, (old_key, _, old_label), (key, split, label) in zip(hows, *pairs, strict=True)
        ],
        "removed": [
            ExampleChange(key, split, (), None, None, label, *why_removed(key))
            for key, split, label in _named(old, removed)
        ],
    }
    edited = [n for n, it in enumerate(found["changed"]) if {"content", "annotations"} & {*it.how}]
    if details and edited:
        rows = paired[changed[edited]]
        for n, more in zip(edited, details(old, places[rows], new, rows), strict=True):
            found["changed"][n] = replace(found["changed"][n], **more)
    firsts = {
        kind: sorted(each, key=lambda it: natural_order(it.key))[:listed]
        for kind, each in found.items()
    }
    return Changes(*counts, firsts)


def _unshared(ours: Version, theirs: Version) -> list[ShardInfo]:
    """Return the shards of one version that the other does not have as they are."""

    def identity(split: str, shard: ShardInfo) -> Hashable:
        listing = (shard.index or shard.sources) if ours.lists_files else None
        return split, shard.size, shard.checksum, listing and listing.checksum

    is_alike = stores_alike(ours.schema, theirs.schema) or stores_alike(theirs.schema, ours.schema)
    spare, own = Counter(identity(*it) for it in theirs.shards if is_alike), []
    for split, shard in ours.shards:
        spare[identity(split, shard)] -= 1
        if spare[identity(split, shard)] < 0:
            own.append(shard)
    return own


def _read(readers: Sequence[ShardReader], rows: Positions) -> Iterator[bytes]:
    starts = np.cumsum([0, *(it.info.records for it in readers)])
    for reader, (start, end) in zip(readers, itertools.pairwise(starts), strict=True):
        for run in reader.runs(rows[(rows >= start) & (rows < end)] - start):
            yield from reader.take(run)


def _hash(examples: Examples, *names: str) -> Hashes:
    rows = examples.rows
    columns = [(name, rows[name]) for name in names if name in rows.schema.names]
    return np.asarray(hash_rows(columns, len(rows), 1)[0])


def _hashes_of_files(examples: Examples) -> dict[str, Hashes]:
    hashes = {it: _hash(examples, it) for it in ("key", "split", "label", "annotations")}
    hashes["label"][hashes["annotations"] != 0] = 0  # It would only repeat them.
    return hashes | {"content": _hash(examples, "digest", "cells")}


def _has_row_hashes(examples: Examples) -> bool:
    return "inputs_hash" in examples.rows.schema.names and not examples.schema.transformed


def _hashes_of_rows(examples: Examples) -> dict[str, Hashes]:
    columns = {"key": "id", "content": "inputs_hash", "label": "label_hash"}
    rows = examples.rows if len(examples.rows) else dict.fromkeys(columns.values(), ())
    hashes = {name: np.asarray(rows[column], np.uint64) for name, column in columns.items()}
    return hashes | {"split": _hash(examples, "split")}


def _hashes_of_records(examples: Examples, shared: list[str]) -> dict[str, Hashes]:
    """Hash the features that both sides have, where their indexes cannot be compared."""
    schema, rows = examples.schema, np.arange(len(examples.rows))
    inputs = [name for it in shared if it != schema.label for name in (it, f"{it}/shape")]
    texts = []
    for features in map(parse_example, examples.records(rows)):
        content = [(it, list(features[it].items)) for it in inputs or features if it in features]
        label = _label(features, schema) if schema.label in shared else None
        texts.append((_key(features, schema), repr(content), repr(label)))
    hashes = {
        name: draw_each(0, name, (it[place] for it in texts))
        for place, name in enumerate(("key", "content", "label"))
    }
    return hashes | {"split": _hash(examples, "split")}


def _named(examples: Examples, rows: Positions) -> list[tuple[str, str, str | None]]:
    """Return the key or place, the split and the label of some examples."""
    chosen, schema = examples.rows.take(rows), examples.schema
    splits = chosen["split"].to_pylist()
    if examples.are_files:
        files = zip(files_of(chosen), splits, strict=True)
        return [(it.key, split, label_text(it.label) or None) for it, split in files]
    named, is_plain = [], schema.label and not schema[schema.label].packed
    for record, split, place in zip(
        _records(examples, rows), splits, chosen["place"].to_pylist(), strict=True
    ):
        features = parse_example(record)
        label = _label(features, schema)[:LISTED] if is_plain else []
        shown = ", ".join(f"{it:g}" if isinstance(it, float) else str(it) for it in label)
        named.append((_key(features, schema) or place, split, shown or None))
    return named


def _records(examples: Examples, rows: Positions) -> list[bytes]:
    in_order = np.sort(rows)
    records = dict(zip(in_order.tolist(), examples.records(in_order), strict=True))
    return [records[row] for row in rows.tolist()]


def _key(features: dict[str, Values], schema: Schema) -> str:
    key = next(iter(features[schema.key].items), "") if schema.key in features else ""
    return key.decode(errors="backslashreplace") if isinstance(key, bytes) else str(key)


def _label(features: dict[str, Values], schema: Schema) -> list[object]:
    if schema.label not in features:
        return []
    values, feature = features[schema.label].items, schema[schema.label]
    classes = not feature.packed and feature.class_names
    return [classes[it] for it in values] if classes else list(values)

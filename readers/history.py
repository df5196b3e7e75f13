"""Following an example through the versions of a dataset, by its key or by its bytes."""

import os
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recordmill.formats.draws import Hashes, draw
from recordmill.formats.lists import Mask, columns_of, mask_of
from recordmill.readers.cells import class_ids, label_and_key
from recordmill.readers.columns import (
    INDEXED,
    SOURCE_KEYS,
    indexed_columns,
    read_columns,
    source_keys,
)
from recordmill.readers.split import Split
from recordmill.readers.values import read_examples
from recordmill.schemas.manifest import FileInfo, label_text
from recordmill.schemas.source_file import SourceFile
from recordmill.sources.files.table import file_keys
from recordmill.storage.files import absolute, storage_for
from recordmill.store.erased import read_erased
from recordmill.store.index import read_table, shard_index
from recordmill.store.layout import LEFT_OUT, REMOVED
from recordmill.store.links import SEGMENTS
from recordmill.store.parts import file_digest, joint_digest, read_rejects
from recordmill.store.recorded import recorded_settings
from recordmill.store.split_reader import SplitReader
from recordmill.store.tags import read_tags
from recordmill.store.versions import Version, all_versions, output_of

_LINKS = "group", "inputs_hash"
_COLUMNS = (
    *INDEXED,
    "id",
    "content",
    "key_hash",
    "name_hash",
    "split",
    *SOURCE_KEYS,
    *_LINKS,
    SEGMENTS,
)


class Listing(NamedTuple):
    """The examples of one shard, or of a table of those that are left out or removed."""

    file: FileInfo
    size: int
    columns: dict[str, pa.Array]
    """Those of its index, if it has one."""
    features: dict[str, pa.Array]
    """Those that the index has, and at least the key of a shard's records."""
    reader: SplitReader | None

    @property
    def ids(self) -> Hashes:
        """What later builds know each example by, or 0."""
        return np.asarray(self._hashes("id") + self._hashes("content"))

    @property
    def names(self) -> list[pa.Array]:
        """Each example's key as text, and the source's, which a function may have changed."""
        found = self.features.get("key") or self.columns.get("key")
        keys = [found.cast(pa.string())] if found else []
        keys += [source_keys(it, self.columns) for it in keys if "part" in self.columns]
        return [*keys, self.cut_files] if self.cut_files else keys

    @property
    def cut_files(self) -> pa.Array | None:
        """The key of the file that each clip or frame is one of several of, if any is."""
        is_cut = (self._hashes(SEGMENTS) > 0) & ("key" in self.columns)
        return pc.if_else(is_cut, file_keys(self.columns["key"]), None) if is_cut.any() else None

    @property
    def links(self) -> Hashes:
        """A row for each hash that can make one example a leak of another."""
        return np.stack([self._hashes(name) for name in _LINKS])

    def has(self, ids: Collection[int], names: Collection[str]) -> Mask:
        """Tell which examples have one of some ids or names."""
        known = np.fromiter(ids, np.uint64)
        found: Mask = (np.isin(self.ids, known) | np.isin(self._hashes("id"), known)) & (
            self.ids != 0
        )
        for column in self.names:
            found |= mask_of(pc.is_in(column, pa.array(names, pa.string())))
        if not self.names:
            hashes = np.fromiter((draw(0, "key", it) for it in names), np.uint64)
            found |= np.isin(self._hashes("key_hash") + self._hashes("name_hash"), hashes)
            # A first clip or frame has the hash of its file's key.
            files = np.fromiter((draw(0, "key", it.removesuffix("#1")) for it in names), np.uint64)
            found |= np.isin(self._hashes("key_hash"), files) & (self._hashes(SEGMENTS) > 0)
        return found

    def _hashes(self, name: str) -> Hashes:
        column = self.columns.get(name)
        return np.zeros(self.size, np.uint64) if column is None else column.fill_null(0).to_numpy()


def listings(version: Version) -> Iterator[Listing]:
    """Yield all that a version knows of: its shards, and then the other tables of its index."""
    schema = version.schema
    for split in version.manifest.splits:
        for _, reader in SplitReader(version, split).by_shard():
            info = reader.shards[0].info
            index = shard_index(version, info, _COLUMNS) or pa.record_batch({})
            keys = pa.concat_arrays([it["key"] for it in read_columns(reader, ["key"], index)])
            yield Listing(info, len(reader), columns_of(index), {"key": keys}, reader)
    for file in version.tables(LEFT_OUT, REMOVED):
        if index := read_table(version, file, _COLUMNS):
            found = indexed_columns(index, schema.as_read)
            roles = {it: getattr(schema.as_read, it) for it in ("key", "label")}
            found |= {role: found[name] for role, name in roles.items() if name in found}
            yield Listing(file, len(index), columns_of(index), found, None)


def has_lasting_keys(version: Version) -> bool:
    """Whether a key names the same example in every version. A line's number does not."""
    settings = recorded_settings(version)
    if version.lists_files:
        return bool(settings["kind"] != "table" or settings.get("key"))
    return bool(version.schema.key)


class Appearance(msgspec.Struct, frozen=True):
    """An example in one version. Without a `split`, that version has no record of it."""

    version: int
    split: str | None = None
    label: str | None = None
    key: str | None = None
    note: str = ""
    """Why it has none."""
    tags: tuple[str, ...] = ()


class History(msgspec.Struct, frozen=True):
    """Where an example has been, as `history` returns it.

    Attributes:
        versions: For each kept version, oldest first, its `version` and `tags`, and the example's
            `split`, `label` and `key` there. If the version lacks it, those are None, and a `note`
            may say why. Each copy of the example has an entry of its own.
        removed: Whether the newest version remembers it as removed from the source.
        removed_from: The split that it was then in, and would return to.
        erased: Whether `erase` has taken it out of all versions.
    """

    versions: list[Appearance]
    removed: bool
    removed_from: str | None
    erased: bool


def history(dataset: str | os.PathLike[str], key: str | os.PathLike[str]) -> History:
    """Return an example's split and label in every kept version.

    Args:
        dataset: A dataset's folder.
        key: An example's key, a row such as `"people.csv:12"`, or the path of a file, which is
            matched by its content.
    """
    versions, name = (
        all_versions(output := output_of(dataset)),
        os.fspath(key) if isinstance(key, os.PathLike) else str(key),
    )
    source = recorded_settings(versions[0])["path"]
    names, ids = {name, absolute(name).removeprefix(f"{source}/")}, _ids_of_file(absolute(name))
    return follow(output, versions, names, ids)


def follow(
    output: str,
    versions: Sequence[Version],
    names: set[str],
    ids: set[int],
    of: Version | None = None,
) -> History:
    """The same for the example with some ids, or with names in the newest version or in `of`."""
    named_in = [of] if of else versions
    found = (it.ids[it.has((), names)] for version in named_in for it in listings(version))
    ids |= set(next(filter(np.any, found), np.zeros(0, np.uint64)).tolist())
    names = names if has_lasting_keys(versions[0]) else set()
    tags, entries, removed_from = read_tags(output), [], None
    for version in reversed(versions):
        seen, removed_from = _look_up(version, ids, names)
        own = tuple(tag for tag, it in tags.items() if version.path.endswith(f"/{it}"))
        entries += [msgspec.structs.replace(it, tags=own) for it in seen]
    erased, hashes = read_erased(output), {draw(0, "key", it) for it in names}
    is_erased = bool(ids & set(erased.ids) or hashes & set(erased.keys))
    return History(entries, bool(removed_from), removed_from, is_erased)


def _ids_of_file(path: str) -> set[int]:
    entry = (
        storage_for(path).stat(path)
        if "://" not in path or path.startswith(("s3:", "gs:"))
        else None
    )
    if not (entry and entry.kind == "file"):
        return set()
    found = file_digest(SourceFile(path, path, path, size=entry.size, revision=0))
    return {draw(0, "digest", it) for it in (found, joint_digest([found])) if it}


def _look_up(
    version: Version, ids: set[int], names: set[str]
) -> tuple[list[Appearance], str | None]:
    """Return what a version has of an example, and any split that it remembers it in."""
    number, seen, removed_from, left_out = version.manifest.version, [], None, set(names)
    for listing in listings(version):
        rows = np.flatnonzero(listing.has(ids, names))
        if reader := listing.reader:
            split = Split(version, min(reader.splits), reader.select(rows, "history"))
            examples = read_examples(split.reader.blocks(), split.schema, fill=False, lazily=True)
            for example, key in zip(examples, listing.names[0].take(rows).to_pylist(), strict=True):
                seen.append(Appearance(number, split.name, _label(example, split), key))
        elif listing.names:
            left_out.update(listing.names[0].take(rows).to_pylist())
        elif len(rows):
            removed_from = listing.columns["split"][rows[0]].as_py()
    if seen:
        return sorted(seen, key=lambda it: it.key not in names), None
    reasons = (it.reason for it in read_rejects(version) if it.key in left_out)
    note = next(reasons, f"removed from {removed_from}" if removed_from else "")
    return [Appearance(number, note=note)], removed_from


def _label(example: dict[str, object], split: Split) -> str | None:
    schema = split.schema
    if not schema.classes:
        return label_and_key(example, schema)[0] or None
    return label_text(tuple(str(schema.classes[id_]) for id_ in class_ids(example, schema)))

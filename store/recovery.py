"""Going on from a damaged version, with the splits and class ids that are left in it.

The damaged version is never changed. What can be saved of it is written to a folder of its own,
which then stands in for it as the previous version of one build.
"""

import contextlib
import io
import posixpath
import tomllib
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial

import msgspec
import numpy as np
import tomli_w
from msgspec.structs import replace

from recordmill.errors import RecordmillError
from recordmill.features.class_ids import number_classes
from recordmill.formats.checksums import checksum, crc32c, digest
from recordmill.formats.members import INDEX_ROW
from recordmill.schemas.base_feature import ClassName
from recordmill.schemas.documents import FORMAT_VERSION, to_json
from recordmill.schemas.manifest import (
    FileInfo,
    Manifest,
    ShardInfo,
    SplitInfo,
    class_names,
)
from recordmill.schemas.profile import Profile
from recordmill.schemas.recipe import Recipe
from recordmill.schemas.recipe_file import to_toml
from recordmill.schemas.schema import Schema
from recordmill.schemas.settings import setting_of
from recordmill.storage.base import UNREADABLE
from recordmill.storage.files import read_file, storage_for, write_file
from recordmill.store import layout, upgrade
from recordmill.store.codes import LISTS_FILES, RESPLIT, SPLIT_BY_NAME, codes_of
from recordmill.store.corrections import from_csv, parse_corrected
from recordmill.store.damage import read_manifest
from recordmill.store.index import HASHES, listed_files, read_table, shard_index, write_table
from recordmill.store.parts import parse_sources, write_small_file
from recordmill.store.recorded import ClassLists, class_lists
from recordmill.store.shard_reader import intact_records
from recordmill.store.versions import Version, claimed_numbers, open_version
from recordmill.text import some

_PARSERS: dict[str, Callable[[bytes], object]] = {
    layout.RECIPE: lambda data: tomllib.loads(data.decode())["source"]["kind"],
    layout.CLASSES: msgspec.json.Decoder(ClassLists).decode,
    layout.CORRECTIONS: from_csv,
    layout.CORRECTED: parse_corrected,
    layout.IDENTITY: msgspec.json.decode,
    layout.SOURCES: parse_sources,
    layout.REMOVED: lambda data: np.frombuffer(data, upgrade.REMOVED_FILE),
    upgrade.SHARES: msgspec.json.decode,
    upgrade.OVERRIDES: lambda data: np.frombuffer(data, upgrade.ENTRY),
    upgrade.FOLDS: lambda data: np.frombuffer(data, upgrade.ENTRY),
}
"""The files that later builds depend on, each with a function that raises if it is malformed."""
_NO_SCHEMA = Schema(features={})
_DAMAGE = (*UNREADABLE, RecordmillError, msgspec.DecodeError, ValueError, KeyError, TypeError)


class Recovery:
    """Gathers what is left of the version in `path`."""

    def __init__(self, path: str, recipe: Recipe) -> None:
        self._path, self._recipe = path, recipe
        self._manifest = read_manifest(path)
        listed = self._manifest.all_files() if self._manifest else ()
        self._checksums = {file.name: file.checksum for file in listed}
        self._older = next(_older_versions(path), None)
        self._files = {name: data for name in _PARSERS if (data := self._intact(name)) is not None}
        self._warnings = [
            f"{path} is damaged, so this build recovered what it could of its splits and class "
            "ids. Delete that folder once you no longer need it."
        ]

    def write(self, folder: str) -> None:
        """Write a version with the splits and class ids of the damaged one."""
        storage_for(folder).remove(folder)
        files, schema, splits = self._files, self._schema(), self._splits(folder)
        # The rule of formats 1 to 3 means nothing without the seed and the columns that it hashed.
        if not files.keys() >= {layout.RECIPE, layout.IDENTITY, upgrade.SHARES, upgrade.OVERRIDES}:
            files.pop(upgrade.SHARES, None)
        if layout.RECIPE not in files:
            files.pop(layout.IDENTITY, None)
            files[layout.RECIPE] = to_toml(self._assumed_recipe())
            self._warnings.append(
                "Its recipe.toml is lost, so the settings that it had guessed were guessed again."
            )
        names = []
        with contextlib.suppress(*UNREADABLE):
            names = [
                f"index/{it.name}" for it in storage_for(self._path).list(f"{self._path}/index")
            ]
        for name in names:
            if name.rpartition("-")[0] in (layout.LEFT_OUT, layout.REMOVED) and (
                data := self._intact(name)
            ):
                files[name] = data
        is_current = any(name.endswith(".parquet") for name in names)
        manifest = Manifest(
            format_version=self._manifest.format_version
            if self._manifest
            else FORMAT_VERSION
            if is_current
            else 3,
            version=layout.version_number(posixpath.basename(folder)) or 0,
            parent=None,
            run="",
            created="",
            created_by="",
            schema_digest=digest(to_json(schema or _NO_SCHEMA)),
            compression="gzip"
            if any(s.name.endswith(".gz") for it in splits.values() for s in it.shards)
            else "none",
            splits=splits,
            files=tuple(write_small_file(folder, name, data) for name, data in files.items()),
            codes=(LISTS_FILES,) if self._recipe.source.file_features else (),
        )
        version = Version(folder, manifest, schema or _NO_SCHEMA)
        classes = write_small_file(
            folder, layout.CLASSES, msgspec.json.encode(self._classes(schema, version))
        )
        listed = [it for it in manifest.files if it.name != layout.CLASSES]
        listed += classes, *self._older_examples(version)
        warnings = () if self._recipe.resplit else tuple(self._warnings)
        write_file(f"{folder}/{layout.SCHEMA}", to_json(version.schema))
        write_file(
            f"{folder}/{layout.MANIFEST}",
            to_json(replace(manifest, files=tuple(listed), warnings=warnings)),
        )

    def _intact(self, name: str) -> bytes | None:
        """Return a file as it was written. Without a manifest, being well-formed has to do."""
        path = f"{self._path}/{name}"
        readers: list[Callable[[], bytes]] = [partial(read_file, path)]
        if self._manifest and name == layout.RECIPE:
            readers.append(partial(_without_comments, path))
        if self._manifest and self._older:  # Many files are the same in every version.
            readers.append(partial(self._older.read, name))
        for read in readers:
            with contextlib.suppress(*_DAMAGE):
                _PARSERS.get(name, _parse_index)(data := read())
                if not self._manifest or checksum(crc32c(data)) == self._checksums.get(name):
                    return data
        return None

    def _assumed_recipe(self) -> Recipe:
        """Return this run's recipe, which is the best guess at a lost one."""
        if self._recipe.split_by_name is not None:
            return self._recipe
        by_name = not self._manifest or SPLIT_BY_NAME in codes_of(self._manifest)
        return self._recipe.with_settings({"split_by_name": by_name})

    def _schema(self) -> Schema | None:
        with contextlib.suppress(*_DAMAGE):
            schema = msgspec.json.decode(read_file(f"{self._path}/{layout.SCHEMA}"), type=Schema)
            if not self._manifest or digest(to_json(schema)) == self._manifest.schema_digest:
                return schema
        return None

    def _splits(self, folder: str) -> dict[str, SplitInfo]:
        """Copy the shards that are there, since the manifest may be what is damaged."""

        def kept(name: str) -> FileInfo | None:
            return write_small_file(folder, name, data) if (data := self._intact(name)) else None

        shards = defaultdict(list)
        for entry in sorted(storage_for(self._path).list(self._path)):
            if names := layout.parse_shard_name(entry.name):
                info = ShardInfo(
                    name=entry.name,
                    size=entry.size,
                    checksum="",
                    records=self._count_records(names, entry.size),
                    fingerprint="",
                    members=FileInfo(name=names.members, size=0, checksum=""),
                    index=kept(names.index),
                    sources=kept(names.index.replace(".parquet", ".sources.jsonl")),
                )
                _copy(f"{self._path}/{entry.name}", f"{folder}/{entry.name}")
                shards[entry.name.partition("-")[0]].append(info)
        return {
            name: SplitInfo(records=sum(s.records for s in own), labelled=False, shards=tuple(own))
            for name, own in shards.items()
        }

    def _count_records(self, names: layout.ShardNames, size: int) -> int:
        with contextlib.suppress(*_DAMAGE, IndexError):
            last = np.frombuffer(read_file(f"{self._path}/{names.members}"), INDEX_ROW)[-1]
            if last["end"] == size:
                return int(last["records"])
        return sum(1 for _ in intact_records(f"{self._path}/{names.shard}"))

    def _older_examples(self, version: Version) -> list[FileInfo]:
        """Warn of lost splits, and add the examples of the version before as removed ones."""
        known = sum(
            it.records
            if it.index or it.sources
            else sum(1 for _ in intact_records(f"{version.path}/{it.name}"))
            for _, it in version.shards
        )
        splits = (self._manifest or version.manifest).splits.values()
        if (lost := sum(split.records for split in splits) - known) > 0:
            self._warnings.append(
                f"It no longer shows the split of {lost:,} of its examples. Any of those that are "
                "not in an older version were split as if they were new."
            )
        with contextlib.suppress(*_DAMAGE):
            if older := self._older:
                found = [shard_index(older, shard, HASHES) for _, shard in older.shards]
                found += [read_table(older, file) for file in older.tables(layout.REMOVED)]
                batches = [it for it in found if it]
                return [write_table(version.path, f"{layout.REMOVED}-older.parquet", batches)]
        return []

    def _classes(self, schema: Schema | None, version: Version) -> ClassLists:
        """Return the classes of each label, from the first place that still has them."""
        if layout.CLASSES in self._files:
            return msgspec.json.decode(self._files[layout.CLASSES], type=ClassLists)
        lists: ClassLists = {}
        with contextlib.suppress(*_DAMAGE):
            lists = class_lists(self._older) if self._older else {}
        if schema:
            return lists  # `class_lists` adds the schema's own.
        # Ids are given in a known order: those of the version before, and then the new, sorted.
        label = setting_of(self._recipe.source, "label") or "label"
        earlier = list(lists.get(label, ()))
        with contextlib.suppress(*_DAMAGE):
            profile = msgspec.json.decode(read_file(f"{self._path}/{layout.PROFILE}"), type=Profile)
            earlier = list(profile.previous.classes) if profile.previous else []
        if self._manifest and RESPLIT in codes_of(self._manifest):
            earlier = []
        listed = (file for _, shard in version.shards for file in listed_files(version, shard))
        found: set[ClassName] = {name for file in listed for name in class_names(file.label)}
        classes = number_classes(found, None, earlier)
        with contextlib.suppress(*_DAMAGE):
            asked = tomllib.loads(self._files[layout.RECIPE].decode())["source"]["classes"]
            classes = tuple(asked)
        self._warnings.append(
            "Its schema.json is lost, so the features were not compared with it, and only these "
            f"classes are known to keep their ids: {some(classes) or 'none'}."
        )
        return lists | {label: classes}


def _older_versions(path: str) -> Iterator[Version]:
    output = posixpath.dirname(path)
    for number in claimed_numbers(output):
        if (folder := f"{output}/{layout.version_name(number)}") != path:
            with contextlib.suppress(*_DAMAGE):
                yield open_version(folder)


def _parse_index(data: bytes) -> object:
    import pyarrow.parquet as pq

    return pq.read_metadata(io.BytesIO(data)) if data.startswith(b"PAR1") else parse_sources(data)


def _without_comments(recipe: str) -> bytes:
    return tomli_w.dumps(tomllib.loads(read_file(recipe).decode("utf-8-sig"))).encode()


def _copy(source: str, target: str) -> None:
    """Link a file or, for a dry run of a dataset in a bucket, download it."""
    if storage_for(source) is storage_for(target):
        storage_for(target).link(source, target)
    else:
        write_file(target, read_file(source))

"""Going on from a damaged version, with the splits and class ids that are left in it.

The damaged version is never changed. What can be saved of it is written to a folder of its own,
which then stands in for it as the previous version of one build.
"""

import contextlib
import itertools
import posixpath
import tomllib
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial

import msgspec
import numpy as np
import tomli_w

from recordmill.errors import CorruptDataError, RecordmillError, SchemaError
from recordmill.features.class_ids import number_classes
from recordmill.formats.checksums import checksum, crc32c, digest
from recordmill.formats.members import INDEX_ROW
from recordmill.planning.history.sample import SPLIT_ENTRY
from recordmill.schemas.base_feature import ClassName
from recordmill.schemas.documents import from_json, to_json
from recordmill.schemas.manifest import FileInfo, Manifest, ShardInfo, SourceRecord, SplitInfo
from recordmill.schemas.profile import Profile
from recordmill.schemas.recipe import Recipe
from recordmill.schemas.recipe_file import to_toml
from recordmill.schemas.schema import Schema
from recordmill.storage.base import UNREADABLE
from recordmill.storage.files import read_file, storage_for, write_file
from recordmill.store import layout
from recordmill.store.codes import RESPLIT, SPLIT_BY_NAME, codes_of
from recordmill.store.corrections import from_csv, parse_corrected
from recordmill.store.parts import parse_sources, write_small_file
from recordmill.store.recorded import ClassLists, class_lists
from recordmill.store.removed import ROW, read_removed, removed_rows
from recordmill.store.shard_reader import intact_records, keys_in_records
from recordmill.store.staging import Staging
from recordmill.store.versions import Version, claimed_numbers, open_version, read_checked
from recordmill.text import some

_PARSERS: dict[str, Callable[[bytes], object]] = {
    layout.RECIPE: lambda data: tomllib.loads(data.decode())["source"]["kind"],
    layout.CLASSES: msgspec.json.Decoder(ClassLists).decode,
    layout.CORRECTIONS: from_csv,
    layout.CORRECTED: parse_corrected,
    layout.SOURCES: parse_sources,
    layout.REMOVED: lambda data: np.frombuffer(data, ROW),
    layout.IDENTITY: msgspec.json.decode,
    layout.SHARES: msgspec.json.decode,
    layout.OVERRIDES: lambda data: np.frombuffer(data, SPLIT_ENTRY),
    layout.FOLDS: lambda data: np.frombuffer(data, SPLIT_ENTRY),
    layout.SAMPLE: lambda data: np.frombuffer(data, SPLIT_ENTRY),
}
"""The files that later builds depend on, each with a function that raises if it is malformed."""
_ROW_SPLITS = (layout.IDENTITY, layout.SHARES, layout.OVERRIDES)
_DAMAGE = (*UNREADABLE, RecordmillError, msgspec.DecodeError, ValueError, KeyError, TypeError)


def with_sound_parent(recipe: Recipe, staging: Staging, scratch: str | None = None) -> Staging:
    """Return `staging` or, if its parent is damaged, one whose parent is what is left of that.

    Raises unless the recipe says `rebuild` or `resplit`. `scratch` is for runs that may not write
    to OUTPUT.
    """
    if staging.parent is None:
        return staging
    recovers = recipe.rebuild or recipe.resplit
    if (damage := _find_damage(staging.parent, recovers)) is None:
        return staging
    if not recovers:
        raise damage
    folder = f"{scratch or staging.output}/{layout.RECOVERED}/{posixpath.basename(staging.parent)}"
    _Recovery(staging.parent, recipe).write(folder)
    return staging._replace(parent=folder)


def _find_damage(path: str, with_shard_lists: bool) -> CorruptDataError | SchemaError | None:
    """A build mends a shard's damaged list by itself, unless the shard is damaged too."""
    _read_manifest(path)  # It raises for a newer format, which is no damage.
    try:
        version = open_version(path)
        for name in layout.RECIPE, *filter(version.has, _PARSERS):
            version.read(name)
        for _, shard in version.shards:
            if with_shard_lists and shard.sources:
                read_checked(path, shard.sources)
    except (CorruptDataError, SchemaError) as error:
        return error
    return None


def _read_manifest(path: str) -> Manifest | None:
    where = f"{path}/{layout.MANIFEST}"
    with contextlib.suppress(*UNREADABLE, CorruptDataError):
        return from_json(read_file(where), Manifest, where, CorruptDataError)
    return None


class _Recovery:
    """Gathers what is left of the version in `path`."""

    def __init__(self, path: str, recipe: Recipe) -> None:
        self._path, self._recipe = path, recipe
        self._manifest = _read_manifest(path)
        listed = self._manifest.all_files() if self._manifest else ()
        self._checksums = {file.name: file.checksum for file in listed}
        self._older = next(_older_versions(path), None)
        self._files = {name: data for name in _PARSERS if (data := self._intact(name)) is not None}
        self._warnings = [
            f"{path} is damaged, so this build recovered what it could of its splits and class "
            "ids. Delete that folder once you no longer need it."
        ]

    def write(self, folder: str) -> None:
        """Write a version with the splits and class ids of the damaged one, and maybe no shards."""
        storage, files = storage_for(folder), self._files
        storage.remove(folder)
        schema, splits = self._schema(), self._splits()
        shards = [(name, shard) for name, split in splits.items() for shard in split.shards]
        # A row's hash means nothing without the seed and the columns that it was made with.
        if not files.keys() >= {layout.RECIPE, *_ROW_SPLITS}:
            for name in *_ROW_SPLITS, layout.SAMPLE:
                files.pop(name, None)
        if layout.RECIPE not in files:
            files[layout.RECIPE] = to_toml(self._assumed_recipe())
            self._warnings.append(
                "Its recipe.toml is lost, so the settings that it had guessed were guessed again."
            )
        sources: list[SourceRecord] = []
        if self._recipe.source.file_is_example:
            sources = [s for split, shard in shards for s in self._sources(split, shard, schema)]
            self._keep_sources(sources, sum(split.records for split in splits.values()))
        elif (
            layout.OVERRIDES not in files and not self._recipe.resplit
        ):  # Rows are matched to records.
            for _, shard in shards:
                _copy(f"{self._path}/{shard.name}", f"{folder}/{shard.name}")
        files[layout.CLASSES] = msgspec.json.encode(self._classes(schema, sources))
        schema = schema or Schema(features={})
        write_file(f"{folder}/{layout.SCHEMA}", to_json(schema))
        manifest = Manifest(
            version=layout.version_number(posixpath.basename(folder)) or 0,
            parent=None,
            run="",
            created="",
            created_by="",
            schema_digest=digest(to_json(schema)),
            compression="gzip" if any(s.name.endswith(".gz") for _, s in shards) else "none",
            splits=splits,
            files=tuple(write_small_file(folder, name, data) for name, data in files.items()),
            warnings=() if self._recipe.resplit else tuple(self._warnings),
        )
        write_file(f"{folder}/{layout.MANIFEST}", to_json(manifest))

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
                _PARSERS.get(name, parse_sources)(data := read())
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

    def _splits(self) -> dict[str, SplitInfo]:
        """Return the shards that are in the folder, since the manifest may be what is damaged."""
        shards = defaultdict(list)
        for entry in sorted(storage_for(self._path).list(self._path)):
            if names := layout.parse_shard_name(entry.name):
                unread = FileInfo(name=names.members, size=0, checksum="")
                shards[entry.name.partition("-")[0]].append(
                    ShardInfo(
                        name=entry.name,
                        size=entry.size,
                        checksum="",
                        records=self._count_records(names, entry.size),
                        fingerprint="",
                        members=unread,
                    )
                )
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

    def _sources(self, split: str, shard: ShardInfo, schema: Schema | None) -> list[SourceRecord]:
        """Return a shard's list of photos or, if that is lost, the keys in its records."""
        if data := self._intact(shard.members.name.replace(".members", ".sources.jsonl")):
            return parse_sources(data)
        key = schema.key if schema else self._recipe.stored_name("key")
        return keys_in_records(f"{self._path}/{shard.name}", split, key or "")

    def _keep_sources(self, sources: list[SourceRecord], records: int) -> None:
        files = self._files
        listed = msgspec.json.Encoder().encode_lines(sources)
        files[layout.SOURCES] = files.get(layout.SOURCES, b"") + listed
        if self._older:  # Its photos count as removed ones, so all that is newer overrules them.
            with contextlib.suppress(*_DAMAGE):
                lists = [shard.sources for _, shard in self._older.shards if shard.sources]
                older = (s for f in lists for s in parse_sources(read_checked(self._older.path, f)))
                earlier = read_removed(self._older) + removed_rows(older)
                files[layout.REMOVED] = earlier + files.get(layout.REMOVED, b"")
        if self._manifest:
            records = sum(split.records for split in self._manifest.splits.values())
        if records > len(sources):
            self._warnings.append(
                f"It no longer shows the split of {records - len(sources):,} of its examples. Any "
                "of those that are not in an older version were split as if they were new."
            )

    def _classes(self, schema: Schema | None, sources: list[SourceRecord]) -> ClassLists:
        """Return the classes of each label, from the first place that still has them."""
        if layout.CLASSES in self._files:
            return msgspec.json.decode(self._files[layout.CLASSES], type=ClassLists)
        lists: ClassLists = {}
        with contextlib.suppress(*_DAMAGE):
            lists = class_lists(self._older) if self._older else {}
        if schema:
            return lists  # `class_lists` adds the schema's own.
        # Ids are given in a known order: those of the version before, and then the new, sorted.
        label = getattr(self._recipe.source, "label", None) or "label"
        earlier = list(lists.get(label, ()))
        with contextlib.suppress(*_DAMAGE):
            profile = msgspec.json.decode(read_file(f"{self._path}/{layout.PROFILE}"), type=Profile)
            earlier = list(profile.previous.classes) if profile.previous else []
        if self._manifest and RESPLIT in codes_of(self._manifest):
            earlier = []
        found: set[ClassName] = set(itertools.chain.from_iterable(s.classes for s in sources))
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


def _without_comments(recipe: str) -> bytes:
    return tomli_w.dumps(tomllib.loads(read_file(recipe).decode("utf-8-sig"))).encode()


def _copy(source: str, target: str) -> None:
    """Link a file or, for a dry run of a dataset in a bucket, download it."""
    if storage_for(source) is storage_for(target):
        storage_for(target).link(source, target)
    else:
        write_file(target, read_file(source))

"""Taking records out of a published version, so that it is whole at every moment.

The altered version is first written to the folder `erasing` inside it. Its manifest then sends
readers there, while its own files are replaced.
"""

import functools
from collections.abc import Callable, Mapping
from typing import TypeVar

import numpy as np
from msgspec.structs import replace

from recordmill.errors import CorruptDataError
from recordmill.formats.lists import Mask
from recordmill.schemas.documents import from_json, to_json
from recordmill.schemas.manifest import FileInfo, Manifest, ShardInfo
from recordmill.storage.files import concurrently, read_file, storage_for, write_file
from recordmill.store.index import read_table, write_table
from recordmill.store.layout import ERASING, MANIFEST, SCHEMA, parse_shard_name
from recordmill.store.parts import write_small_file
from recordmill.store.shard_reader import ShardReader
from recordmill.store.versions import Version, read_checked
from recordmill.store.writer import packing_of, rewrite_members, write_members

F = TypeVar("F", bound=FileInfo)


class Alteration:
    """The files of one version as they are to be.

    `shared` has the shards that were rewritten for other versions, which then stay shared.
    """

    def __init__(self, version: Version, shared: dict[object, tuple[str, ShardInfo]]) -> None:
        self._version, self._shared, self.folder = version, shared, f"{version.path}/{ERASING}"
        self._written: set[str] = set()

    def shard(self, info: ShardInfo, gone: Mask) -> ShardInfo:
        """Write a shard and its index without some records."""
        version, names = self._version, parse_shard_name(info.name)
        assert names
        if (key := (info.size, info.checksum, gone.tobytes())) not in self._shared:
            reader = ShardReader(version, info)
            packing = packing_of(version.schema, version.manifest.compression)
            runs = (
                rewrite_members(reader, it, {}, packing)
                for it in reader.runs(np.flatnonzero(~gone))
            )
            members = ((b"".join(it.data), it.rows) for it in runs)
            self._shared[key] = self.folder, write_members(members, self.folder, names)
        folder, new = self._shared[key]
        link = functools.partial(self._link, folder)
        new = replace(
            link(new, names.shard),
            members=link(new.members, names.members),
            offsets=new.offsets and link(new.offsets, names.offsets),
            index=info.index and self.table(info.index, gone),
        )
        return replace(new, sources=info.sources and self.edit(info.sources, _without_lines(gone)))

    def table(self, file: FileInfo, gone: Mask) -> FileInfo:
        """Write one of the index's tables without some rows."""
        self._written.add(file.name)
        return write_table(self.folder, file.name, [read_table(self._version, file).filter(~gone)])

    def edit(self, file: FileInfo, change: Callable[[bytes], bytes]) -> FileInfo:
        """Write a small file as a function makes it, unless that changes nothing."""
        if (new := change(old := read_checked(self._version.path, file))) == old:
            return file
        self._written.add(file.name)
        return write_small_file(self.folder, file.name, new)

    def complete(self, manifest: Manifest, schema: bytes) -> None:
        """Add the files that stay as they are, the schema and at last the manifest."""
        same = (it for it in manifest.all_files() if it.name not in self._written)
        list(
            concurrently(lambda it: self._link(self._version.path, it, it.name), same, self.folder)
        )
        write_file(f"{self.folder}/{SCHEMA}", schema)
        write_file(f"{self.folder}/{MANIFEST}", to_json(manifest))

    def _link(self, folder: str, file: F, name: str) -> F:
        if (source := f"{folder}/{file.name}") != (target := f"{self.folder}/{name}"):
            storage_for(target).link(source, target)
        self._written.add(name)
        return replace(file, name=name)


def finish_altering(version: str) -> None:
    """Give a version the files in its folder `erasing`. If this is cut short, call it again."""
    storage, staged = storage_for(version), f"{version}/{ERASING}"
    if storage.stat(f"{staged}/{MANIFEST}") and storage.stat(f"{version}/{MANIFEST}"):
        old, new = (_read_manifest(f"{folder}/{MANIFEST}") for folder in (version, staged))
        if old != new:
            write_file(f"{version}/{MANIFEST}", to_json(replace(old, is_erasing=True)))
            before, after = map(_files, (old, new))
            names = [SCHEMA, *(name for name in after if after[name] != before.get(name))]
            list(
                concurrently(
                    lambda it: storage.link(f"{staged}/{it}", f"{version}/{it}"), names, version
                )
            )
            storage.remove_files([f"{version}/{name}" for name in before.keys() - after.keys()])
            write_file(f"{version}/{MANIFEST}", to_json(new))
    storage.remove(staged)


def _files(manifest: Manifest) -> Mapping[str, object]:
    return {it.name: (it.size, it.checksum) for it in manifest.all_files()}


def _read_manifest(path: str) -> Manifest:
    return from_json(read_file(path), Manifest, path, CorruptDataError)


def _without_lines(gone: Mask) -> Callable[[bytes], bytes]:
    return lambda data: b"".join(np.array(data.splitlines(keepends=True), object)[~gone])

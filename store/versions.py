"""Finding a published version and opening its metadata."""

import os
import posixpath
import re
from typing import NamedTuple

from recordmill.errors import (
    CorruptDataError,
    DataError,
    RecordmillError,
    SchemaError,
    UnknownSplitError,
    UsageError,
)
from recordmill.formats.checksums import checksum, crc32c, digest
from recordmill.schemas.documents import T, from_json
from recordmill.schemas.manifest import FileInfo, Manifest, ShardInfo, SplitInfo
from recordmill.schemas.schema import Schema
from recordmill.storage.files import absolute, read_file, storage_for
from recordmill.store.codes import LISTS_FILES, codes_of
from recordmill.store.layout import (
    EMBEDDINGS,
    ERASING,
    LATEST,
    MANIFEST,
    RECIPE,
    RECOVERED,
    SCHEMA,
    SCRATCH,
    TAG_NAME,
    TAGS,
    is_version_name,
    parse_shard_name,
    version_name,
    version_number,
)
from recordmill.text import printable, suggest

RESTORE = "Restore it from a copy, or build again with --rebuild, which keeps splits and class ids."


class Version(NamedTuple):
    """One version of a dataset, whose schema and manifest agree."""

    path: str
    manifest: Manifest
    schema: Schema

    def split(self, name: str) -> SplitInfo:
        """Return a split's entry in the manifest."""
        splits = self.manifest.splits
        if name not in splits:
            raise UnknownSplitError(f"{self.path} has no split {name!r}. {suggest(name, splits)}")
        return splits[name]

    @property
    def shards(self) -> list[tuple[str, ShardInfo]]:
        """The shards of all splits, each after its split's name."""
        return [(name, s) for name, split in self.manifest.splits.items() for s in split.shards]

    @property
    def is_recovered(self) -> bool:
        """Whether it only stands in for a damaged version, during the build that replaces that."""
        return self.path.rpartition("/")[0].endswith(RECOVERED)

    @property
    def lists_files(self) -> bool:
        """Whether each example is a file, or a row with files, so that the index has its key."""
        return LISTS_FILES in codes_of(self.manifest) or any(s.sources for _, s in self.shards)

    def tables(self, *names: str) -> list[FileInfo]:
        """Return the files that some of the index's tables are divided into."""
        return [file for file in self.manifest.files if file.name.rpartition("-")[0] in names]

    @property
    def embeddings(self) -> dict[str, FileInfo]:
        """The files that `--embed` wrote, by name."""
        return {it.name: it for it in self.manifest.files if it.name.startswith(EMBEDDINGS)}

    def has(self, name: str) -> bool:
        """Whether the manifest lists a small file."""
        return any(file.name == name for file in self.manifest.files)

    def read(self, name: str) -> bytes:
        """Return one of the small files that the manifest lists, checked against it."""
        for file in self.manifest.files:
            if file.name == name:
                return read_checked(self.path, file)
        raise CorruptDataError(f"{self.path}/{MANIFEST} does not list {name}. {RESTORE}")


class OpenVersion(Version):
    """A version that a program has opened."""

    _mark: object = None

    def mark_in_use(self) -> None:
        """Have pruning spare it for as long as this object exists."""
        self._mark = self._mark or storage_for(self.path).mark_in_use(f"{self.path}/{MANIFEST}")


def check_size(version: str, file: FileInfo) -> str:
    """Return the path of a version's file, once it is known to be there at its full size."""
    path = f"{version}/{file.name}"
    entry = storage_for(path).stat(path)
    if entry is None or entry.kind != "file":
        raise CorruptDataError(f"{path} is missing, but the manifest lists it. {RESTORE}")
    if entry.size != file.size:
        raise CorruptDataError(
            f"{path}: found {entry.size:,} bytes, expected {file.size:,}. {RESTORE}"
        )
    return path


def read_checked(version: str, file: FileInfo) -> bytes:
    """Return the bytes of a version's small file, checked against the manifest."""
    path = check_size(version, file)
    data = read_file(path)
    check_checksum(path, crc32c(data), file.checksum)
    return data


def check_checksum(path: str, crc: int, expected: str) -> None:
    """Raise unless a file's CRC is the expected one."""
    if checksum(crc) != expected:
        raise CorruptDataError(
            f"{path}: found the checksum {checksum(crc)}, expected {printable(expected)}. "
            f"It was damaged, or swapped for another file. {RESTORE}"
        )


def claimed_numbers(output: str) -> list[int]:
    """Return the numbers that names in `output` claim, complete or not, highest first."""
    storage = storage_for(output)
    found = storage.stat(output)
    entries = storage.list(output) if found and found.kind == "folder" else ()
    numbers = (version_number(entry.name) for entry in entries)
    return sorted((number for number in numbers if number is not None), reverse=True)


def newest_version(output: str) -> str | None:
    """Return the highest-numbered folder of `output` that holds a manifest."""
    folders = (f"{output}/{version_name(number)}" for number in claimed_numbers(output))
    return next(filter(is_version, folders), None)


def newest_published(output: str) -> str | None:
    """Like `newest_version`, but a version that has lost its manifest counts too."""
    folders = (f"{output}/{version_name(number)}" for number in claimed_numbers(output))
    return next((each for each in folders if is_version(each) or _lost_manifest(each)), None)


def is_version(folder: str) -> bool:
    """Whether `folder` is a published version."""
    return storage_for(folder).stat(f"{folder}/{MANIFEST}") is not None


def is_dataset(path: str | os.PathLike[str]) -> bool:
    """Whether Recordmill wrote a folder, even if that has since lost its manifest."""
    path = without_tag(absolute(path))
    own = (f"{path}/{name}" for name in (MANIFEST, RECIPE, SCRATCH))
    return any(map(storage_for(path).stat, own)) or bool(claimed_numbers(path))


def all_versions(output: str) -> list[Version]:
    """Open the versions in a dataset's folder, the newest first."""
    folders = (f"{output}/{version_name(number)}" for number in claimed_numbers(output))
    return list(map(open_version, filter(is_version, folders)))


def output_of(dataset: str | os.PathLike[str]) -> str:
    """Return the full path of a dataset's folder. Raises if it is anything else."""
    if not newest_version(output := absolute(dataset)):
        path = open_version(dataset).path
        raise UsageError(f"{printable(path)} is one version. Expected the folder above it.")
    return storage_for(output).resolve(output)


def without_tag(path: str) -> str:
    """Return the version's folder that `OUTPUT@NAME` means. A folder of that name comes first."""
    output, _, name = path.rpartition("@")
    output = output.rstrip("/")
    if not (output and re.fullmatch(TAG_NAME, name)) or storage_for(path).stat(path):
        return path
    if is_version_name(name) or not claimed_numbers(output):
        return output if name == LATEST else f"{output}/{name}" if is_version_name(name) else path
    version, run = read_tag(output, name)
    folder = f"{output}/{version}"
    if (
        not (is_version_name(version) and is_version(folder))
        or open_version(folder).manifest.run != run
    ):
        raise DataError(f"The tag {name!r} names {printable(folder)}, which has been deleted.")
    return folder


def read_tag(output: str, name: str) -> tuple[str, str]:
    """Return the name of a tag's version, and the run that published that."""
    try:
        version, _, run = (
            read_file(f"{output}/{TAGS}/{name}", 0, 100).decode(errors="replace").partition(" ")
        )
    except FileNotFoundError:
        raise DataError(
            f"{printable(output)} has no tag {name!r}. `recordmill info` lists them."
        ) from None
    return version, run.strip()


def open_version(dataset: str | os.PathLike[str]) -> Version:
    """Open a version's folder, or the newest version in an output folder."""
    given = without_tag(absolute(dataset))
    storage = storage_for(given)
    found = newest_version(given) or (given if is_version(given) else None)
    if found is None:
        if lost := newest_published(given) or (given if _lost_manifest(given) else None):
            raise CorruptDataError(f"{printable(lost)}/{MANIFEST} is missing. {RESTORE}")
        what = f"holds no {MANIFEST} and no version" if storage.stat(given) else "does not exist"
        raise DataError(f"{printable(given)} {what}. Expected the OUTPUT of a finished build.")
    path = storage.resolve(found)  # A reader must not follow `latest` to another version.
    where = f"{path}/{MANIFEST}"
    manifest = _parse(read_file(where), Manifest, where, CorruptDataError)
    if manifest.is_erasing and not path.endswith(f"/{ERASING}"):
        return open_version(f"{path}/{ERASING}")
    version = Version(path, manifest, _read_schema(f"{path}/{SCHEMA}", manifest))
    for name, split in manifest.splits.items():
        total = sum(shard.records for shard in split.shards)
        if total != split.records:
            raise CorruptDataError(
                f"{where}: the shards of {name!r} add up to {total:,} records, "
                f"expected {split.records:,}. {RESTORE}"
            )
    return version


def read_schema_file(path: str, argument: str) -> Schema:
    """Read a schema.json that the user gave as `argument`, apart from any dataset."""
    try:
        return from_json(read_file(path), Schema, path, SchemaError)
    except OSError as error:
        raise UsageError(f"{argument}: {path}: {error.strerror}. Expected a schema.json.") from None


def _lost_manifest(folder: str) -> bool:
    """Whether a folder holds a version's files, and is neither being published nor pruned."""
    storage, (output, name) = storage_for(folder), posixpath.split(folder)
    if (found := storage.stat(folder)) is None or found.kind != "folder":
        return False
    staged = storage.claimant(folder)
    if (staged and storage.stat(staged)) or storage.stat(
        f"{output}/{SCRATCH}/removing-{name}.json"
    ):
        return False
    names = {entry.name for entry in storage.list(folder)}
    return bool(names & {RECIPE, SCHEMA}) and any(map(parse_shard_name, names))


def _parse(data: bytes, kind: type[T], where: str, damaged: type[RecordmillError]) -> T:
    return from_json(data, kind, where, lambda problem: damaged(f"{problem} {RESTORE}"))


def _read_schema(path: str, manifest: Manifest) -> Schema:
    try:
        data = read_file(path)
    except FileNotFoundError:
        raise CorruptDataError(f"{path} is missing. {RESTORE}") from None
    schema = _parse(data, Schema, path, SchemaError)
    if digest(data) != manifest.schema_digest:
        raise SchemaError(
            f"{path} was edited after the build: found the digest {digest(data)[:19]}, "
            f"expected {printable(manifest.schema_digest[:19])}. {RESTORE}"
        )
    return schema

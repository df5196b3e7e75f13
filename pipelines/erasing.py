"""Erasing examples from every version of a dataset, and keeping them out of later ones."""

import contextlib
import datetime
import functools
import os
import posixpath
import re
from collections import Counter
from collections.abc import Iterator

import msgspec
import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from recordmill.errors import DataError, RunError, UsageError
from recordmill.features.kinds import codec_for
from recordmill.formats.checksums import digest
from recordmill.formats.draws import draw_each
from recordmill.formats.lists import Mask, mask_of
from recordmill.readers.columns import column_names, matching
from recordmill.readers.conditions import Condition, UnknownColumnError
from recordmill.readers.history import Listing, has_lasting_keys, listings
from recordmill.readers.split import Split
from recordmill.readers.values import ExampleColumns
from recordmill.schemas.documents import FORMAT_VERSION, to_json
from recordmill.schemas.manifest import Erasure, FileInfo, Manifest, ShardInfo, SplitInfo
from recordmill.storage.files import read_file, storage_for, write_file
from recordmill.store import layout, runs
from recordmill.store.altering import Alteration, finish_altering
from recordmill.store.erased import Erased, read_erased
from recordmill.store.other_tools import tfds
from recordmill.store.parts import read_rejects
from recordmill.store.redaction import Redactor, without_words
from recordmill.store.staging import Staging, finish_publishing
from recordmill.store.versions import Version, all_versions, newest_version, output_of
from recordmill.text import natural_order, printable

_NAMING = (
    *(layout.REJECTS, layout.NEAR_DUPLICATES, layout.SUSPECTS, layout.ANNOTATIONS),
    *(layout.CORRECTIONS, layout.CORRECTED, layout.PROFILE, layout.SOURCES),
)
_CACHES = layout.NOTES, layout.FILE_SETS, layout.MASKS
"""They hold names and values too, and the next build makes them again."""


class ErasedExamples(msgspec.Struct, frozen=True):
    """What `erase` has done, or would do.

    Attributes:
        keys: The examples' keys, with those of their copies and of any that were only rejected.
        versions: By the folder of each version, how many records it loses.
    """

    keys: list[str]
    versions: dict[str, int]


def erase(dataset: str | os.PathLike[str], where: str, *, yes: bool = False) -> ErasedExamples:
    """Remove examples from every version, and keep them out of later builds. It cannot be undone.

    Args:
        dataset: A dataset's folder.
        where: A condition such as `"patient = 'p07'"`. An example that meets it in any version is
            erased from all.
        yes: Without it, nothing is changed, and the result says what would be.
    """
    output, condition = output_of(dataset), Condition(where)
    if not yes:
        return _Eraser(all_versions(output), condition).result()
    with _alone(output):
        _finish(output)
        eraser = _Eraser(versions := all_versions(output), condition)
        if eraser.keys:
            _commit(output, eraser, versions[0])
        _finish(output)
    return eraser.result()


class _Eraser:
    """The examples that meet a condition in any version, and where each version has them."""

    def __init__(self, versions: list[Version], condition: Condition) -> None:
        self.ids, self.keys, self.lasting_keys = set[int](), set[str](), set[str]()
        self._versions, self._links = versions, set[int]()
        self._met: dict[str, dict[str, Mask]] = {it.path: {} for it in versions}
        for version in _knowing(versions, condition):
            # A line's number means one row: that of the newest version which has it.
            if not self.ids or has_lasting_keys(version) or not _names_a_line(condition, version):
                self._find(version, condition)
        known = None
        while known != (known := (len(self.ids), len(self.lasting_keys))):  # Copies, other names.
            self._gone = {it.path: dict(self._follow(it)) for it in versions}

    def result(self) -> ErasedExamples:
        counts = {
            path: sum(int(gone.sum()) for listing, gone in found.values() if listing.reader)
            for path, found in reversed(self._gone.items())
        }
        return ErasedExamples(sorted(self.keys, key=natural_order), counts)

    def stage(self) -> Iterator[str]:
        """Write each version as it is to be, and yield the names of those that change."""
        shared: dict[object, tuple[str, ShardInfo]] = {}
        counted = {it.path: self._counted(it) for it in self._versions}
        words = dict.fromkeys((it for _, lost in counted.values() for it in lost), 0)
        counts = self.result().versions
        now = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
        for version in self._versions:
            splits, lost = counted[version.path]
            alteration = Alteration(version, shared)
            if altered := self._altered(version, alteration, splits, words | lost):
                (manifest, schema), old = altered, version.manifest
                erasures = (*(old.erasures or ()), Erasure(now, counts[version.path], old.digest))
                alteration.complete(replace(manifest, erasures=erasures), schema)
                yield posixpath.basename(version.path)

    def _altered(
        self,
        version: Version,
        alteration: Alteration,
        splits: dict[str, SplitInfo],
        words: dict[tuple[str, str], int],
    ) -> tuple[Manifest, bytes] | None:
        """Write the files of a version that change, and return its manifest and its schema."""
        (path, old, schema), redactor = version, Redactor(self._names_in(version))
        edit = functools.partial(self._edited, version, alteration, redactor)
        splits = {n: replace(it, shards=tuple(map(edit, it.shards))) for n, it in splits.items()}
        old = replace(old, files=tuple(it for it in old.files if it.name not in _CACHES))
        for_tfds = tfds.dataset_info_json(posixpath.dirname(path), old.version, splits)
        files = (
            alteration.edit(it, lambda _: for_tfds)
            if it.name == layout.TFDS_INFO and splits != old.splits
            else edit(it)
            for it in old.files
        )
        plain = without_words(schema, words)
        data = read_file(f"{path}/{layout.SCHEMA}") if plain == schema else to_json(plain)
        new = replace(
            old,
            splits=splits,
            files=tuple(files),
            schema_digest=digest(data),
            guesses=tuple(map(redactor.text, old.guesses)),
            warnings=tuple(map(redactor.text, old.warnings)),
        )
        return None if new == old else (new, data)

    def _find(self, version: Version, condition: Condition) -> None:
        """Note which examples of each shard or table meet the condition."""
        for listing in listings(version):
            try:
                met = _meeting(listing, condition, version)
            except UnknownColumnError:  # Its values are not kept. It goes with what it leaked to.
                links = np.fromiter(self._links, np.uint64)
                met = np.asarray(np.isin(listing.links, links).any(axis=0))
            self._links.update(filter(None, listing.links[:, met].ravel().tolist()))
            self._met[version.path][listing.file.name] = met
            self._note(version, listing, met)
        if version.lists_files and (keys := [it.key for it in read_rejects(version)]):
            with contextlib.suppress(UnknownColumnError):
                column = pa.array(keys)
                rejected = column.filter(condition.test({"key": column}, len(keys))).to_pylist()
                self.keys.update(rejected)
                self.lasting_keys.update(rejected if has_lasting_keys(version) else ())

    def _follow(self, version: Version) -> Iterator[tuple[str, tuple[Listing, Mask]]]:
        for listing in listings(version):
            met = self._met[version.path].get(listing.file.name, False)
            if (gone := listing.has(self.ids, self.lasting_keys) | met).any():
                self._note(version, listing, gone)
                yield listing.file.name, (listing, gone)

    def _note(self, version: Version, listing: Listing, chosen: Mask) -> None:
        if has_lasting_keys(version):
            self.lasting_keys |= _names(listing, chosen)
        else:  # A row that has moved is named once.
            self.keys |= _names(listing, chosen & ~listing.has(self.ids, ()))
        self.keys |= self.lasting_keys
        self.ids.update(filter(None, listing.ids[chosen].tolist()))

    def _names_in(self, version: Version) -> set[str]:
        """Return what a version calls the examples, and the files that lose all of their rows."""
        found, names = self._gone[version.path], set(self.lasting_keys)
        files = set[str]()
        for listing, gone in found.values():
            names |= _names(listing, gone)
            files.update(_files(listing, gone))
        for listing in listings(version) if files else ():
            _, gone = found.get(listing.file.name, (None, np.full(listing.size, False)))
            files.difference_update(_files(listing, ~gone))
        return names | files

    def _counted(self, version: Version) -> tuple[dict[str, SplitInfo], Counter[tuple[str, str]]]:
        """Return the splits with their new counts, and how often train loses each word."""
        splits, words = dict(version.manifest.splits), Counter[tuple[str, str]]()
        texts = [name for name, it in version.schema.statistics.items() if it.vocabulary]
        for listing, gone in self._gone[version.path].values():
            if reader := listing.reader:
                name = min(reader.splits)
                split = Split(version, name, reader.select(np.flatnonzero(gone), name))
                for records in split.reader.blocks():
                    columns = ExampleColumns(records, split.schema)
                    splits[name] = _less(splits[name], columns)
                    for text in columns.values.keys() & texts:
                        for word in np.hstack(
                            list(columns.values[text][columns.has(text)]) or [[]]
                        ):
                            words[text, str(word)] += name == "train"
        return splits, words

    def _edited(
        self, version: Version, alteration: Alteration, redactor: Redactor, file: FileInfo
    ) -> FileInfo:
        if found := self._gone[version.path].get(file.name):
            is_shard = isinstance(file, ShardInfo)
            return (alteration.shard if is_shard else alteration.table)(file, found[1])  # type: ignore[arg-type]
        for shard, (listing, gone) in self._gone[version.path].items():
            if listing.reader and file.name == layout.embeddings_name(shard):
                return alteration.table(file, gone)
        if file.name in _NAMING:
            return alteration.edit(file, functools.partial(redactor.file, file.name))
        return file


def _knowing(versions: list[Version], condition: Condition) -> list[Version]:
    """Return the versions that have the condition's columns. Raises if none has."""
    if versions[0].manifest.format_version < FORMAT_VERSION:
        raise DataError(
            f"{versions[0].path} has an older format, without the hashes that keep erased examples "
            "out of later builds. Build the dataset once more first."
        )
    knowing = []
    for version in versions:
        with contextlib.suppress(UnknownColumnError):
            condition.columns_among(column_names(version.schema))
            knowing.append(version)
    if not knowing:
        condition.columns_among(column_names(versions[0].schema))
    return knowing


def _names_a_line(condition: Condition, version: Version) -> bool:
    is_on_key = "key" in condition.columns_among(column_names(version.schema)).values()
    return is_on_key and bool(re.search(r":\d", condition.text))


def _meeting(listing: Listing, condition: Condition, version: Version) -> Mask:
    """A function's result, a clip or a frame also meets a condition on the key of its source."""
    met = []
    for names in listing.names if version.schema.transformed else ():
        with contextlib.suppress(UsageError):
            keys = dict.fromkeys(("key", version.schema.key or "key"), names)
            met.append(condition.test(keys, listing.size))
    if met:
        return np.asarray(np.any(met, axis=0))
    if listing.reader:
        found = matching(listing.reader, condition)
    else:
        found = condition.test(listing.features, listing.size)
    with contextlib.suppress(UsageError):
        if files := listing.cut_files:
            found = found | (
                condition.test({"key": files}, listing.size) & mask_of(files.is_valid())
            )
    return found


def _names(listing: Listing, chosen: Mask) -> set[str]:
    return {name for it in listing.names for name in it.filter(chosen).drop_null().to_pylist()}


def _files(listing: Listing, chosen: Mask) -> list[str]:
    column = listing.columns.get("file", pa.nulls(listing.size, pa.string()))
    return list(column.filter(chosen).cast(pa.string()).unique().drop_null().to_pylist())


def _less(split: SplitInfo, gone: ExampleColumns) -> SplitInfo:
    """Return a split's entry without some of its records."""
    schema, label = gone.schema, str(gone.schema.label)
    labels = gone.examples(media=schema[label].is_file) if split.class_counts else ()
    ids = Counter(id_ for it in labels for id_ in codec_for(schema[label]).class_ids(it[label]))
    missing = {
        name: count - (int((~gone.has(name)).sum()) if name in gone.values else len(gone))
        for name, count in split.missing.items()
    }
    return replace(
        split,
        records=split.records - len(gone),
        class_counts=tuple(count - ids[id_] for id_, count in enumerate(split.class_counts)),
        missing={name: count for name, count in missing.items() if count > 0},
    )


def _commit(output: str, eraser: _Eraser, newest: Version) -> None:
    """Stage every version, and then record the erasure. From then on, it can only be finished."""
    if eraser.result().versions[newest.path] == sum(
        it.records for it in newest.manifest.splits.values()
    ):
        raise UsageError(
            f"Every example of {printable(newest.path)} meets that condition. To erase them all, "
            "delete the dataset's folder."
        )
    unfinished, before = list(eraser.stage()), read_erased(output)
    ids, keys = (
        {*before.ids, *eraser.ids},
        {*before.keys, *draw_each(0, "key", eraser.lasting_keys).tolist()},
    )
    Erased(before.erasures + 1, sorted(ids), sorted(keys), unfinished).write(output)
    with contextlib.suppress(FileNotFoundError, ValueError):  # The file of `view`, as it wrote it.
        data = read_file(path := f"{output}/{layout.CORRECTIONS}")
        write_file(path, Redactor(eraser.keys).file(layout.CORRECTIONS, data))
    if newest_version(output) != newest.path:
        raise RunError(f"A build has just added a version to {printable(output)}. Erase again.")


def _finish(output: str) -> None:
    """Complete any erasure that was recorded, and discard what was staged for one that was not."""
    storage, erased = storage_for(output), read_erased(output)
    for name in erased.unfinished:
        finish_altering(f"{output}/{name}")
    for version in all_versions(output):
        storage.remove(f"{version.path}/{layout.ERASING}")
    if erased.unfinished:
        # Other builds' temporary files hold examples too, and none of those builds can publish.
        for path in (f"{layout.SCRATCH}/{layout.REJECTS}", layout.RECOVERED):
            storage.remove(f"{output}/{path}")
        for run in [it for it in runs.list_runs(output) if not it.held]:
            storage.remove(run.folder)
        replace(erased, unfinished=[]).write(output)


@contextlib.contextmanager
def _alone(output: str) -> Iterator[None]:
    """Count as a running build, unless there is one."""
    finish_publishing(output)
    staging = Staging(output, os.urandom(8).hex(), 0, None)
    try:
        with runs.hold(staging, None):
            if any(it.held and it.folder != staging.folder for it in runs.list_runs(output)):
                raise RunError(
                    f"A build is running in {printable(output)}. Erase when it has ended."
                )
            yield
    finally:
        storage_for(output).remove(staging.folder)

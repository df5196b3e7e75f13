"""Finding each file in the previous version: by its key or, if it was renamed, by its bytes."""

import functools
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator, Sequence
from posixpath import splitext
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from recordmill.errors import CorruptDataError
from recordmill.formats.pieces import load
from recordmill.formats.scratch import Piece
from recordmill.planning.context import BuildContext
from recordmill.planning.file_table import (
    FileTable,
    columns_from,
    decode_labels,
    encode_labels,
    mask_of,
    read_digests,
    to_inputs,
    to_table,
    values_of,
    with_columns,
)
from recordmill.reporting.findings import CountedWarning, Finding, Guess, Part
from recordmill.reporting.rejects import Reject
from recordmill.schemas.inputs import NO_REVISION, Input
from recordmill.schemas.manifest import Label, ShardInfo, SourceRecord
from recordmill.store.decoders import DECODED_AGAIN, outdated_test
from recordmill.store.layout import REMOVED, SOURCES
from recordmill.store.parts import (
    cells_digest,
    group_hash,
    parse_sources,
    source_part,
    source_record,
)
from recordmill.store.recorded import recorded_settings
from recordmill.store.removed import RemovedFiles, read_removed, removed_rows
from recordmill.store.shard_reader import ShardReader, is_sound, keys_in_records
from recordmill.store.versions import Version, open_version
from recordmill.text import natural_order
from recordmill.version import VERSION

_DAMAGED = "Damaged shards of the previous version, whose files were read again"
_LISTED = {
    **dict.fromkeys(("key", "split", "group", "digest", "reason", "cells", "order"), pa.string()),
    **dict.fromkeys(("size", "revision"), pa.int64()),
    "fingerprint": pa.binary(),
}


class PreviousFile(NamedTuple):
    """What the previous version made of one file."""

    key: str
    split: str | None
    group: str | None
    size: int
    revision: int
    digest: str | None
    label: Label
    reason: str | None
    cells: str | None
    order: str | None
    fingerprint: bytes | None
    shard: int | None
    number: int


class PreviousSlice(NamedTuple):
    """A staged table with the columns of PreviousFile."""

    piece: Piece


class Unmatched(NamedTuple):
    """An input whose key is new, or has other bytes now."""

    item: Input

    @property
    def digest(self) -> str | None:
        """The digest of its file."""
        return self.item.digest


class SourceList(NamedTuple):
    """One of a version's lists of files: a shard's, or else that of the rejected ones."""

    shard: int | None

    def read(self, context: BuildContext) -> Generator[Finding, None, pa.RecordBatch]:
        """Return its files. Unless their records can be reused, only their splits count."""
        version, reuses = context.version, context.reuses_records
        if self.shard is None:
            # This release may read a file that another one rejected.
            reuses &= version.manifest.created_by == f"recordmill {VERSION}"
            reuses &= recorded_settings(version).get("min_size") == context.recipe.min_size
            sources = parse_sources(version.read(SOURCES))
        else:
            split, _, info = context.old_shards[self.shard]
            if reuses and not is_sound(version, info):
                reuses = False
                yield CountedWarning(_DAMAGED, info.name)
            sources = _sources_of(version, split, info)
        is_outdated = outdated_test(version)
        keeps = [reuses and not is_outdated(source) for source in sources]
        if reuses and not all(keeps):
            yield Guess({}, DECODED_AGAIN)
        forgotten = dict.fromkeys(("label", "reason", "fingerprint"))
        sources = [
            source if is_kept else replace(source, revision=NO_REVISION, **forgotten)
            for source, is_kept in zip(sources, keeps, strict=True)
        ]
        shards = [self.shard if is_kept else None for is_kept in keeps]
        return _table(sources, shards, np.arange(len(sources)))


def list_lists(context: BuildContext) -> Iterator[SourceList]:
    """Yield every list of files in the previous version, if there is one."""
    if context.previous:
        yield from (SourceList(n) for n, (*_, s) in enumerate(context.old_shards) if s.sources)
        if context.version.has(SOURCES):
            yield SourceList(None)


def match_keys(
    files: FileTable, slices: list[PreviousSlice]
) -> tuple[FileTable, list[Unmatched | PreviousFile]]:
    """Return the files that are as they were, and what is left over on either side.

    A file is read only if its size or revision is new.
    """
    known = load(*(each.piece for each in slices)) if slices else _table([], [], [])
    places = pc.index_in(files["key"], known["key"])
    old = known.take(places)
    same = mask_of(pc.and_(*(pc.equal(files[name], old[name]) for name in ("size", "revision"))))
    digests = read_digests(files, ~same)
    same |= mask_of(pc.equal(digests, old["digest"]))
    changed = with_columns(files, digest=digests, previous=old["split"], replaced=~same)
    gone = known.take(np.delete(np.arange(known.num_rows), places.filter(same).to_numpy()))
    columns = {name: values_of(gone[name]) for name in PreviousFile._fields}
    columns["label"] = decode_labels(gone["label"])
    left: list[Any] = [
        *map(Unmatched, to_inputs(changed.filter(~same))),
        *map(PreviousFile, *columns.values()),
    ]
    return _matched(files, old).filter(same), left


def match_bytes(
    bucket: Iterable[Unmatched | PreviousFile], context: BuildContext
) -> Iterator[Input | Finding]:
    """Yield each unmatched input as the example that had its bytes, if one did and is gone."""
    unmatched, gone = [], defaultdict(list)
    for each in bucket:
        if isinstance(each, PreviousFile):
            gone[each.digest].append(each)
        else:
            unmatched.append(each.item)
    for files in gone.values():
        files.sort(key=lambda old: natural_order(old.key), reverse=True)
    renamed, removed = [], _removed_files(str(context.previous), context.staging.run)
    for item in sorted(unmatched, key=lambda item: natural_order(item.key)):
        if item.digest and (files := gone[item.digest]):
            renamed.append((item, files.pop() if files[1:] else files[0]))
        else:
            yield removed.with_earlier_split(item)
    yield from _renamed(renamed) if renamed else ()
    found = {old for _, old in renamed}
    if left := [old for files in gone.values() for old in files if old not in found]:
        yield Part(REMOVED, "", removed_rows(sorted(left, key=lambda old: old.key)))


def reject_again(item: Input) -> Iterator[Finding]:
    """Yield the findings for an input whose bytes the previous version rejected."""
    if item.rejected is not None:
        yield Reject(item.key, item.rejected, fault=False)
        yield source_part(source_record(item, split=item.previous, reason=item.rejected))


def _table(
    files: Sequence[SourceRecord | PreviousFile], shards: Any, numbers: Any
) -> pa.RecordBatch:
    places = {"shard": pa.array(shards, pa.int64()), "number": pa.array(numbers, pa.int64())}
    labels = encode_labels(each.label for each in files)
    return pa.record_batch({**columns_from(files, _LISTED), **places, "label": labels})


def _matched(files: FileTable, old: pa.RecordBatch) -> FileTable:
    """Return files with what the previous version made of their bytes: `old`, row by row."""
    return with_columns(
        files,
        previous=old["split"],
        rejected=old["reason"],
        replaced=np.zeros(files.num_rows, bool),
        fits=_fits(files, old),
        **{name: old[name] for name in ("digest", "shard", "number", "fingerprint")},
    )


def _fits(files: FileTable, old: pa.RecordBatch) -> pa.Array:
    """Tell which files have the key, label and so on that their old records were written with."""
    cells = pa.array([it and cells_digest(it) for it in values_of(files["cells"])], pa.string())
    groups = pa.array([it and group_hash(it) for it in values_of(files["group"])], pa.string())
    texts = {"cells": cells, "group": groups, "order": files["order"]}
    same = [pc.equal(files[name], old[name]) for name in ("key", "label")]
    same += [pc.equal(it.fill_null(""), old[name].fill_null("")) for name, it in texts.items()]
    return functools.reduce(pc.and_, same)


def _renamed(pairs: list[tuple[Input, PreviousFile]]) -> list[Input]:
    # Some files are rejected for their suffix.
    olds = [
        old if splitext(old.key)[1] == splitext(item.key)[1] else old._replace(reason=None)
        for item, old in pairs
    ]
    table = _table(olds, [old.shard for old in olds], [old.number for old in olds])
    return to_inputs(_matched(to_table([item for item, _ in pairs]), table))


@functools.lru_cache(1)
def _removed_files(version: str, run: str) -> RemovedFiles:
    return RemovedFiles(read_removed(open_version(version)))


def _sources_of(version: Version, split: str, info: ShardInfo) -> list[SourceRecord]:
    """Return a shard's list of files or, if that is damaged, the keys in its records."""
    try:
        return ShardReader(version, info).sources()
    except CorruptDataError:
        sources = keys_in_records(f"{version.path}/{info.name}", split, version.schema.key or "")
        if len(sources) < info.records:
            raise
        return sources

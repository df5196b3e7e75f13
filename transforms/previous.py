"""Reading the previous version's index, whatever its format and whatever is left of it."""

from collections.abc import Collection, Generator, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from recordmill.errors import CorruptDataError
from recordmill.formats.draws import Hashes, draw_each
from recordmill.formats.example_parser import parse_example
from recordmill.formats.lists import columns_of, repeated
from recordmill.formats.scratch import Blob
from recordmill.reporting.findings import CountedWarning, Finding
from recordmill.schemas.changes import shared_features
from recordmill.schemas.manifest import FileInfo
from recordmill.schemas.schema import FOLD
from recordmill.store import upgrade
from recordmill.store.builds import BuildContext
from recordmill.store.index import COLUMNS, read_table, shard_index
from recordmill.store.layout import LEFT_OUT, REMOVED, SOURCES
from recordmill.store.recorded import is_predefined, recorded_settings
from recordmill.store.shard_reader import intact_records
from recordmill.store.versions import RESTORE
from recordmill.transforms.index import split_numbers

_LOST = "Examples whose split is lost with a damaged shard, and that were split as if they were new"


class PreviousSlice(NamedTuple):
    """Staged rows of the previous index. Sorted, removed examples come last."""

    table: int
    blob: Blob


def list_previous(context: BuildContext) -> Iterator[tuple[int, None]]:
    """Yield a number for each table of the previous index: the shards' first, then the others."""
    return (
        (number, None) for number in range(len(context.old_shards) + len(_other_tables(context)))
    )


def read_previous(
    number: int, context: BuildContext, columns: Collection[str] = COLUMNS
) -> Generator[Finding, None, pa.RecordBatch | None]:
    """Return one of those tables, with its decisions as `previous_split` and `previous_fold`.

    An example's `old_shard` is set only if that record can be read.
    """
    version, shards = context.version, context.old_shards
    if number >= len(shards):
        file = _other_tables(context)[number - len(shards)]
        if file.name == SOURCES:
            rows = upgrade.converted_list(version, file)
        else:
            rows = (
                upgrade.converted_removed(version)
                if file.name == REMOVED
                else read_table(version, file, columns)
            )
        is_removed = file.name.startswith(REMOVED)
        more = {
            "was_removed": np.full(len(rows), is_removed),
        }
    elif (rows := (yield from _shard_rows(number, context, columns))) is None:
        return None
    else:
        is_sound = number not in context.damaged and bool(shards[number].info.checksum)
        more = {
            "old_shard": np.full(len(rows), number if is_sound else -1, np.int32),
            "was_stored": np.full(len(rows), True),
            "old_record": np.arange(len(rows), dtype=np.int32),
        }
    found = columns_of(rows) | more
    found["previous_split"] = split_numbers(found.pop("split"), context)
    if "fold" in found:
        found["previous_fold"] = found.pop("fold")
    return pa.record_batch(found) if len(rows) else None


def matches_records(context: BuildContext) -> bool:
    """Whether rows must be matched by their records, as their ids have changed or are lost."""
    if not context.previous or context.recipe.source.file_features:
        return False
    version = context.version
    has_rule = version.manifest.format_version < 4 and version.has(upgrade.SHARES)
    if not (has_rule or all(shard.info.index for shard in context.old_shards)):
        return True
    return context.plan.new_ids and not context.recipe.group_by  # A group alone keeps a split.


def keeps_old_rule(context: BuildContext) -> bool:
    """Whether what formats 1 to 3 remembered by hashes still holds, if the dataset began in one."""
    return bool(context.previous) and not matches_records(context)


def record_hashes(records: Iterable[bytes], context: BuildContext) -> Hashes:
    """Return a hash of each record's features that both this version and the previous have."""
    old, new = context.version.schema, context.schema
    names = shared_features(old if old.features else new, new)
    names = [new.key] if new.key in names else names
    features = map(parse_example, records)
    texts = (
        repr([list(it[name].items) if name in it else None for name in names]) for it in features
    )
    return draw_each(0, "record", texts)


def _other_tables(context: BuildContext) -> list[FileInfo]:
    if not context.previous:
        return []
    version = context.version
    tables = version.tables(LEFT_OUT) + version.tables(REMOVED)
    if version.manifest.format_version < 4 and context.recipe.source.file_features:
        tables[:0] = [
            file
            for name in (SOURCES, REMOVED)
            for file in version.manifest.files
            if file.name == name
        ]
    return tables


def _shard_rows(
    number: int, context: BuildContext, columns: Collection[str]
) -> Generator[Finding, None, pa.RecordBatch | None]:
    version, (split, _, info) = context.version, context.old_shards[number]
    has_keys = bool(context.recipe.source.file_features)
    if not matches_records(context):
        try:
            rows = shard_index(version, info, columns)
            if rows is not None or not has_keys:
                return rows
        except CorruptDataError:
            if not has_keys:
                raise
    records = list(intact_records(f"{version.path}/{info.name}"))
    if lost := info.records - len(records):
        if has_keys and not version.is_recovered:
            raise CorruptDataError(
                f"{version.path}/{info.name} and its index are both damaged. {RESTORE}"
            )
        yield CountedWarning(_LOST, info.name, lost)
    features = list(map(parse_example, records))
    if has_keys:
        key = version.schema.key or context.recipe.stored_name("key")
        hashes = {
            "key_hash": draw_each(
                0, "key", (it[key].items[0].decode() if key in it else "" for it in features)
            )
        }
    else:
        hashes = {"match": record_hashes(records, context)}
    had_folds = context.recipe.folds or version.schema.folds  # Or else `fold` was an input.
    folds = pa.array(
        [it[FOLD].items[0] if FOLD in it and had_folds else None for it in features],
        pa.int16(),
    )
    was_predefined = is_predefined(split, recorded_settings(version), context.recipe)
    return pa.record_batch(
        {
            **hashes,
            "split": repeated(split, len(records)),
            "fold": folds,
            "was_predefined": np.full(len(records), was_predefined),
        }
    )

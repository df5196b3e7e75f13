"""Taking what the index has decided back to the values of the examples."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from apache_beam.pvalue import AsSingleton, PCollection

from recordmill.formats.arrow_blobs import load, stage
from recordmill.formats.draws import Hashes
from recordmill.formats.hashing import hash_texts, places_among
from recordmill.formats.lists import Distinct, Mask, columns_of, mask_of, only_columns, with_columns
from recordmill.formats.scratch import Blob
from recordmill.reporting.findings import PROCESSED, Finding, Increment
from recordmill.reporting.stats import Merged
from recordmill.schemas.schema import FOLD
from recordmill.sources.rows import FileSet
from recordmill.store.builds import BuildContext
from recordmill.transforms.batches import Batch, SourceExamples
from recordmill.transforms.index import Index, IndexSlice, slices_by_key
from recordmill.transforms.order import shuffle_keys
from recordmill.transforms.rows import read_file_set
from recordmill.transforms.shard_plan import WritePlan, can_stay, has_valid_record
from recordmill.transforms.stages import AllFindings, Stage, flat_map, flatten
from recordmill.transforms.unchanged import SkippedFileSet

_ASSIGNED = ("row", "split", "fold", "shuffle_key", "kept_shard", "old_record", "needs_record")


class AssignedBatch:
    """A batch, and the rows of the index for those of its examples that are stored."""

    def __init__(self, batch: Batch, assignments: list[Blob]) -> None:
        self.batch, self._assignments = batch, assignments
        self._loaded: tuple[Index, pa.RecordBatch] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return AssignedBatch, (self.batch, self._assignments)

    def load(self) -> tuple[Index, pa.RecordBatch]:
        """Return the index of the batch, in which the others are `dropped`, and its values.

        Steps that a runner fuses read them once.
        """
        if self._loaded is None:
            index, assigned = Index.of(load(self.batch.index)), load(*self._assignments)
            places = np.full(len(index), -1)
            places[assigned["row"].to_numpy()] = np.arange(len(assigned))
            found = columns_of(assigned.take(pa.array(places, mask=places < 0)))
            index, values = (
                index.with_columns(**found, dropped=places < 0),
                self.batch.load_values(),
            )
            if FOLD in found:
                values = with_columns(values, **{FOLD: index["fold"].astype(np.int64)})
            self._loaded = index, values
        return self._loaded


class Assigned(NamedTuple):
    """The batches that have examples to store, and the stats of the file sets that stay skipped."""

    batches: PCollection[AssignedBatch]
    stats: PCollection[Merged]
    findings: AllFindings


class AttachSplits(Stage):
    """Buckets of the index to AssignedBatches. A stale file set is read now."""

    def __init__(self, examples: SourceExamples, plan: PCollection[WritePlan]) -> None:
        super().__init__(examples.context)
        self._examples, self._plan = examples, AsSingleton(plan)

    def expand(self, buckets: PCollection[Index]) -> Assigned:
        rows = buckets | flat_map(slice_by_batch, self.context, self._plan)
        named = self._examples.batches | flat_map(key_by_name)
        items = flatten("Items", rows.main, named.main, *self._examples.skipped)
        joined = items | beam.GroupByKey() | flat_map(attach_assignments, self.context, self._plan)
        return Assigned(joined.main, joined.stats, (joined.findings,))


def key_by_name(batch: Batch) -> Iterator[tuple[str, Batch]]:
    """Yield a batch under its name."""
    yield batch.name, batch


def slice_by_batch(
    index: Index, context: BuildContext, plan: WritePlan
) -> Iterator[tuple[str, IndexSlice]]:
    """Stage what was decided for a bucket's stored examples, by batch or stale file set."""
    is_read = np.asarray(index.column("batch").is_valid())
    is_stale = ~is_read & mask_of(
        pc.is_in(index.column("file_set"), pa.array(plan.stale, pa.string()))
    )
    for by, chosen, more in ("batch", is_read, ()), ("file_set", is_stale, ("file", "line")):
        if (chosen := chosen & ~index["dropped"]).any():
            rows = with_places(index, chosen, plan, context)
            rows, names = rows.with_columns(needs_record=~has_valid_record(rows)), rows.column(by)
            distinct = Distinct.by(names)
            for number, blob in slices_by_key(
                "", rows.select((*_ASSIGNED, *more)), distinct.of_row, context.scratch
            ):
                yield str(names[distinct.firsts[number]]), blob


def with_places(index: Index, chosen: Mask, plan: WritePlan, context: BuildContext) -> Index:
    """Return some rows with their shuffle keys, and any `kept_shard` in which they stay."""
    rows = index if chosen.all() else index.take(chosen)
    keeps = np.array([*map(plan.keeps, context.old_shards), False])[rows["old_shard"]]
    kept_shard = np.where(can_stay(rows) & keeps, rows["old_shard"], np.int32(-1))
    return rows.with_columns(shuffle_key=shuffle_keys(rows, context), kept_shard=kept_shard)


def attach_assignments(
    group: tuple[str, Iterable[Any]], context: BuildContext, plan: WritePlan
) -> Iterator[Any]:
    """Join a batch or a skipped file set with what the buckets have sent back to it."""
    items = list(group[1])
    blobs = [it.blob for it in items if isinstance(it, IndexSlice)]
    for item in items:
        if isinstance(item, Batch) and blobs:
            yield AssignedBatch(item, blobs)
        elif isinstance(item, SkippedFileSet) and item.file_set.name not in plan.stale:
            yield from item.replay("described")
        elif isinstance(item, SkippedFileSet) and blobs:
            yield from _read_late(item.file_set, load(*blobs), context)


def _read_late(
    file_set: FileSet, assigned: pa.RecordBatch, context: BuildContext
) -> Iterator[AssignedBatch | Finding]:
    def places_in(rows: pa.RecordBatch) -> Hashes:
        return hash_texts(rows["file"]) + rows["line"].to_numpy().astype(np.uint64)

    places = places_in(assigned)
    for batch in (it for it in read_file_set(file_set, context) if isinstance(it, Batch)):
        rows = places_among(places, places_in(load(batch.index)))
        if (rows >= 0).any():
            own = only_columns(with_columns(assigned, row=rows).filter(rows >= 0), _ASSIGNED)
            yield AssignedBatch(batch, stage([own], context.scratch))
    yield Increment(PROCESSED, len(file_set.files))

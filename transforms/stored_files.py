"""Finding each file in the previous version, by its key or its bytes, to spare decoding it."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from apache_beam.pvalue import PCollection, TaggedOutput

from recordmill.formats.arrow_blobs import load, scatter
from recordmill.formats.draws import Hashes, draw_each
from recordmill.formats.hashing import hash_texts, places_among
from recordmill.formats.lists import columns_of, mask_of, only_columns, values_of, with_columns
from recordmill.formats.ranges import Positions
from recordmill.reporting.findings import Guess
from recordmill.reporting.stats import Merged
from recordmill.sources.files.table import FileSlice, FileTable, read_digests
from recordmill.sources.kinds import file_reader
from recordmill.store.builds import BuildContext
from recordmill.store.decoders import DECODED_AGAIN, outdated
from recordmill.transforms.index import Index
from recordmill.transforms.order import range_of, shuffled
from recordmill.transforms.previous import PreviousSlice, list_previous, read_previous
from recordmill.transforms.stages import AllFindings, Stage, flat_map, flatten, once
from recordmill.version import VERSION

_FILES_A_BUCKET = 1024
_BYTES_A_BUCKET = 2**24
_BATCH_BYTES, _LEAST_SIZE = 8_000_000, 16_000
"""However small its files are, a batch holds no more to decode than it would of the least size."""
_OF_BYTES = pa.schema(
    {
        **dict.fromkeys(("facts", "reason", "old_key"), pa.string()),
        **dict.fromkeys(("old_shard", "old_record"), pa.int32()),
        "fingerprint": pa.binary(),
        "record_hash": pa.uint64(),
    }
)
"""What the previous version knows of a file's bytes."""
_READ = (
    *("id", "key_hash", "split", "was_predefined", "fold"),
    *("key", "size", "revision", "digest", *_OF_BYTES.names),
)


class Found(NamedTuple):
    """Batches of labelled files, each with what the previous version knows of it."""

    files: PCollection[tuple[str, FileSlice]]
    stats: tuple[PCollection[Merged], ...]
    findings: AllFindings


class FindStoredFiles(Stage):
    """Joins files with the previous index. One is read only if its size or revision is new.

    It also gives each file the split of its key, which holds if MatchPrevious does not know its
    bytes.
    """

    def expand(self, files: PCollection[tuple[int, FileSlice]]) -> Found:
        tables = (
            once(files.pipeline, list_previous, self.context).main | "Spread" >> beam.GroupByKey()
        )
        previous = tables | flat_map(slice_previous_files, self.context)
        by_key = (files, previous.main) | "Keys" >> beam.Flatten() | "ByKey" >> beam.GroupByKey()
        first = by_key | flat_map(find_by_key, self.context)
        by_digest = (
            (first["changed"], previous["by_digest"])
            | "Digests" >> beam.Flatten()
            | "ByDigest" >> beam.GroupByKey()
        )
        second = by_digest | flat_map(find_by_digest, self.context)
        return Found(
            flatten("Files", first.main, second.main),
            (first.stats, second.stats),
            (previous.findings,),
        )


def file_buckets(hashes: Hashes, context: BuildContext) -> Positions:
    """Return the bucket of each file: a range of the shuffled order, so a shard reads few batches.

    Each bucket gets a slice of every other. So past a point, their number grows only with the
    square root of the files.
    """
    files = context.plan.file_count
    by_count = min(files // _FILES_A_BUCKET, math.isqrt(files // 256))
    return range_of(
        shuffled(hashes, context),
        max(by_count, context.plan.annotation_bytes // _BYTES_A_BUCKET) + 1,
    )


def slice_previous_files(group: tuple[int, object], context: BuildContext) -> Iterator[Any]:
    """Stage one table of the previous index both by its files' keys and by their digests."""
    if (rows := (yield from read_previous(group[0], context, _READ))) is None:
        return
    index = Index.of(rows)
    # This release may read a file that another one rejected.
    is_same_release = context.version.manifest.created_by == f"recordmill {VERSION}"
    is_outdated = outdated(context.version, values_of(index.column("facts")))
    if context.reuses_files and any(is_outdated):
        yield Guess({}, DECODED_AGAIN)
    holds = (
        ~np.array(is_outdated)
        & context.reuses_files
        & (~index["was_stored"] | (index["old_shard"] >= 0))
    )
    holds &= is_same_release | np.asarray(index.column("reason").is_null())
    index = index.with_columns(old_key=index.column("key"))
    kept = pa.array(np.arange(len(index)), mask=~holds)
    known = {it.name: index.column(it.name).cast(it.type).take(kept) for it in _OF_BYTES}
    rows = index.with_columns(
        **known, id=index["id"], revision=index.column("revision").cast(pa.int64())
    ).select()
    for bucket, blob in scatter(rows, file_buckets(index["key_hash"], context), context.scratch):
        yield bucket, PreviousSlice(group[0], blob)
    by_digest = np.where(holds, file_buckets(index["id"], context), -1)
    for bucket, blob in scatter(only_columns(rows, ["id", *known]), by_digest, context.scratch):
        yield TaggedOutput("by_digest", (bucket, PreviousSlice(group[0], blob)))


def find_by_key(
    group: tuple[int, Iterable[FileSlice | PreviousSlice]], context: BuildContext
) -> Iterator[Any]:
    """Yield the files that are as they were, and tag the others, with their digests."""
    files, previous = _gather(group[1])
    if files is None or previous is None:
        yield from (
            _changed(files, context) if files and context.previous else _in_batches(files, context)
        )
        return
    places = places_among(files["key_hash"].to_numpy(), previous["key_hash"].to_numpy())
    old = Index.of(previous.take(pa.array(places, mask=places < 0)))
    files = with_columns(
        files,
        was_predefined=old["was_predefined"],
        **{
            f"previous_{it}": np.where(old["was_removed"], -1, old[f"previous_{it}"])
            for it in ("split", "fold")
        },
        **{f"fallback_{it}": old[f"previous_{it}"] for it in ("split", "fold")},
    )
    is_same = mask_of(
        pc.and_(
            pc.equal(files["size"], pa.array(old["size"])),
            pc.equal(files["revision"], old.column("revision")),
        )
    )
    is_same &= np.asarray(old.column("digest").is_valid())
    same = with_columns(
        files, digest=old.column("digest"), **columns_of(old.select(_OF_BYTES.names))
    )
    yield from _in_batches(same.filter(is_same), context)
    yield from _changed(files.filter(~is_same), context)


def find_by_digest(
    group: tuple[int, Iterable[FileSlice | PreviousSlice]], context: BuildContext
) -> Iterator[Any]:
    """Yield files that are new, renamed or only touched, with what is known of their bytes."""
    files, previous = _gather(group[1])
    if files and previous:
        # Among copies, a file that was only touched finds itself, and any other a stored one.
        previous = previous.take(np.argsort(previous["old_record"].is_null(), kind="stable"))
        ids, known = file_ids(files), previous["id"].to_numpy()
        own = places_among(ids + hash_texts(files["key"]), known + hash_texts(previous["old_key"]))
        places = np.where(own < 0, places_among(ids, known), own)
        old = previous.take(pa.array(places, mask=places < 0))
        files = with_columns(files, **columns_of(old.select(_OF_BYTES.names)))
    yield from _in_batches(files, context)


def file_ids(files: FileTable) -> Hashes:
    """Return the id of each file: a hash of its bytes or, if those cannot be read, of its key."""
    return draw_each(0, "digest", values_of(pc.coalesce(files["digest"], files["key"])))


def _gather(
    slices: Iterable[FileSlice | PreviousSlice],
) -> tuple[FileTable | None, pa.RecordBatch | None]:
    slices = list(slices)
    files = [it.blob for it in slices if isinstance(it, FileSlice)]
    previous = [it.blob for it in sorted(it for it in slices if isinstance(it, PreviousSlice))]
    return load(*files) if files else None, load(*previous) if files and previous else None


def _changed(files: FileTable, context: BuildContext) -> Iterator[TaggedOutput]:
    files = with_columns(files, digest=read_digests(files, np.full(len(files), True)))
    for bucket, blob in scatter(files, file_buckets(file_ids(files), context), context.scratch):
        yield TaggedOutput("changed", (bucket, FileSlice(blob)))


def _in_batches(files: FileTable | None, context: BuildContext) -> Iterator[Any]:
    """Survey files, and stage them in their shuffled order, a batch at a time."""
    if not files:
        return
    files = files.take(np.argsort(shuffled(files["key_hash"].to_numpy(), context)))
    is_decoded = np.asarray(Index.of(files).column("facts").is_valid())
    yield from file_reader(context).survey(files, is_decoded)
    sizes = np.where(is_decoded, _LEAST_SIZE // 8, files["size"].to_numpy().clip(_LEAST_SIZE, None))
    sizes = np.where(files["segment"].is_valid(), sizes.clip(max=_BATCH_BYTES // 16), sizes)
    count = math.ceil(sizes.sum() / _BATCH_BYTES)
    batches = (np.cumsum(sizes) - sizes) * count // sizes.sum()
    for batch, blob in scatter(files, batches, context.scratch):
        yield str(files["key"][int(batches.searchsorted(batch))]), FileSlice(blob)
    yield Counter(("split", split or "train") for split in values_of(files["split"]))

"""Joining the examples with the previous version's index."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from apache_beam.pvalue import AsList, AsSingleton
from numpy.typing import NDArray

from recordmill.errors import DataError
from recordmill.features.contents import stored_columns
from recordmill.formats.arrow_blobs import load, load_each, scatter
from recordmill.formats.draws import Hashes, draw_each, mix
from recordmill.formats.example_encoder import encode_examples
from recordmill.formats.hashing import hash_texts, pair_rows, places_among, tied
from recordmill.formats.lists import (
    Distinct,
    Mask,
    columns_of,
    concat_batches,
    mask_of,
    repeated,
    values_of,
)
from recordmill.formats.ranges import Positions
from recordmill.reporting.findings import (
    CARRIED,
    CountedWarning,
    DatasetWarning,
    Finding,
    Increment,
)
from recordmill.store.builds import BuildContext
from recordmill.store.index import HASHES, OF_IMAGES, VALUE
from recordmill.store.links import KINDS
from recordmill.transforms.batches import Batch, SourceExamples
from recordmill.transforms.index import (
    SORTS_LAST,
    Index,
    IndexSlice,
    buckets_of,
    slices_by_key,
    split_numbers,
)
from recordmill.transforms.previous import (
    PreviousSlice,
    list_previous,
    matches_records,
    read_previous,
    record_hashes,
)
from recordmill.transforms.stages import Composite, Result, flat_map, flatten, once
from recordmill.transforms.unchanged import SkippedFileSet

_UNSURE = "Rows that may have traded splits with one another"
_UNMATCHED = (
    "Many earlier examples match no row now. A row that changed is treated as new, so it may be in "
    "another split."
)
_MOSTLY = 0.9
_JOINT = {
    "place": ("file", "line", "key_hash"),
    "record": ("record_hash", "content", "inputs_hash", "label_hash", "fold_name", "result_hash"),
}
_RULES = (
    ("match", "record", "predefined", "place"),
    ("match", "record", "predefined"),
    ("match", "content", "key_hash", "predefined"),
    ("match", "key_hash"),
    ("match", "group", "predefined"),
    ("match",),
)
"""What an example can share with its earlier self. Among copies, the one that shares most is it."""
_HISTORY = ("previous_split", "previous_fold", "was_predefined")


class MatchPrevious(Composite):
    """Examples to the buckets of one index, in which each has what earlier versions decided for it.

    Examples are joined by their ids. A file whose bytes are new has been found by its key already.
    The rows of skipped files come from the previous index. So do the examples that are gone, whose
    splits must be remembered. In a first build there is nothing to join.
    """

    def expand(self, examples: SourceExamples) -> Result[Index]:
        context = AsSingleton(examples.context)
        skipped = [AsList((it | flat_map(name_of_file_set)).main) for it in examples.skipped]
        tables = once(examples.batches.pipeline, list_previous, context).main
        previous = (
            tables | "Spread" >> beam.GroupByKey() | flat_map(slice_previous, context, *skipped)
        )
        current = examples.batches | flat_map(slice_batch, context)
        buckets = flatten("Slices", current.main, previous.main) | beam.GroupByKey()
        matched = buckets | flat_map(match_bucket, context)
        return Result(matched.main, (previous.findings, matched.findings))


def name_of_file_set(skipped: tuple[str, SkippedFileSet]) -> Iterator[str]:
    """Yield the name of a skipped file set."""
    yield skipped[0]


def slice_batch(batch: Batch, context: BuildContext) -> Iterator[tuple[int, IndexSlice]]:
    """Stage a batch's index by bucket."""
    index = Index.of(load(batch.index))
    index = index.with_columns(
        batch=repeated(batch.name, len(index)),
        row=np.arange(len(index), dtype=np.int32),
        predefined=split_numbers(index.column("predefined"), context),
    )
    if matches_records(context) and batch.values:
        records = encode_examples(stored_columns(columns_of(batch.load_values()), context.schema))
        index = index.with_columns(match=record_hashes(records.to_pylist(), context))
    return slices_by_key(
        batch.name, index.select(), buckets_of(_hashes(index, ["match"]), context), context.scratch
    )


def slice_previous(
    group: tuple[int, object], context: BuildContext, skipped: Sequence[str] = ()
) -> Iterator[Any]:
    """Stage one table of the previous index by bucket, with the rows of skipped file sets apart."""
    if (rows := (yield from read_previous(group[0], context))) is None:
        return
    index = Index.of(rows)
    index = index.with_columns(
        predefined=np.where(index["was_predefined"], index["previous_split"], np.int16(-1))
    )
    buckets = buckets_of(_hashes(index, ["match"]), context)
    is_skipped = mask_of(pc.is_in(index.column("file_set"), pa.array(skipped, pa.string())))
    for bucket, blob in scatter(index.select(), np.where(is_skipped, -1, buckets), context.scratch):
        yield bucket, PreviousSlice(group[0], blob)
    if is_skipped.any():
        index = index.with_columns(
            **dict.fromkeys(("same_record", "same_place", "same_index"), is_skipped)
        )
        yield from slices_by_key(
            f"{SORTS_LAST}{group[0]:09d}",
            index.select(),
            np.where(is_skipped, buckets, -1),
            context.scratch,
        )
        yield Increment(CARRIED, int(is_skipped.sum()))


def match_bucket(
    group: tuple[int, Iterable[IndexSlice | PreviousSlice]], context: BuildContext
) -> Iterator[Index | Finding]:
    """Yield one bucket of the index."""
    slices = list(group[1])
    current = sorted(it for it in slices if isinstance(it, IndexSlice))
    parts = load_each([it.blob for it in current]) if current else []
    if earlier := sorted(it for it in slices if isinstance(it, PreviousSlice)):
        old = Index.of(load(*(it.blob for it in earlier)))
        read = [it for it in parts if "batch" in it.schema.names]
        parts = [
            it for it in parts if "batch" not in it.schema.names
        ]  # Those of skipped file sets.
        is_left = np.full(len(old), True)
        if read:
            new = Index.of(concat_batches(read))
            places = pair_rows((_hashes(new, rule), _hashes(old, rule)) for rule in _RULES)
            if "match" in new and "match" in old:
                yield from _check_records_match(new, old, places)
            is_left[places[places >= 0]] = False
            parts.insert(0, _with_history(new, old, places, context).select())
        if not context.recipe.forget_removed:
            gone = old.take(
                is_left & (old["previous_split"] >= 0) & (old["id"] != 0) & (old["part"] == 0),
                (*HASHES, *OF_IMAGES, *_HISTORY, "was_stored", f"{VALUE}key"),
            )
            gone = _with_name_hashes(gone)
            in_train = gone["previous_split"] == context.splits.index("train")
            rows = pa.array(np.arange(len(gone)), mask=in_train)
            images = {it: gone.column(it).take(rows) for it in gone.names(OF_IMAGES)}
            parts.append(gone.with_columns(**images, gone=np.full(len(gone), True)).select())
    if any(map(len, parts)):
        index = Index.of(concat_batches(parts), group[0])
        yield index.with_columns(dropped=index["rejected"] | index["gone"]).staged(context.scratch)


def _with_name_hashes(gone: Index) -> Index:
    """Return rows with a hash of any key in its place."""
    if (name := f"{VALUE}key") not in gone:
        return gone
    keys = gone.column(name).cast(pa.string())
    hashes = draw_each(0, "key", values_of(keys.fill_null("")))
    hashes = np.where(keys.is_valid(), hashes, gone["name_hash"])
    return Index.of(
        gone.with_columns(name_hash=hashes).select({*gone.names(), "name_hash"} - {name})
    )


def _with_history(new: Index, old: Index, places: Positions, context: BuildContext) -> Index:
    is_known = places >= 0

    def is_same(*names: str) -> Mask:
        return np.asarray(is_known & (_hashes(new, names) == _hashes(old, names)[places]))

    # A file whose bytes are new keeps what was found by its key.
    has_split = is_known & (old["previous_split"][places] >= 0)
    # So does a damaged one, as files that have nothing in common are often damaged alike.
    has_split &= ~(new["rejected"] & (new["previous_split"] >= 0))
    history = {name: np.where(has_split, old[name][places], new[name]) for name in _HISTORY}
    if (is_unplaced := is_known & ~has_split & ~new["rejected"]).any():
        history |= _of_originals(new, old, is_unplaced)
    same_record, same_place = is_same("record") & context.keeps_records, is_same("place")
    return new.with_columns(
        **history,
        was_moved=is_known
        & (~is_same("key_hash") if new.lists_files else is_same("line") & ~is_same("file")),
        was_stored=is_known & old["was_stored"][places],
        old_shard=np.where(
            is_known & context.keeps_records, old["old_shard"][places], np.int32(-1)
        ),
        old_record=old["old_record"][places],
        same_record=same_record,
        same_place=same_place,
        same_index=same_record
        & same_place
        & is_same("file_set", "revision", "group", "predefined", "input", *KINDS),
    )


def _of_originals(new: Index, old: Index, chosen: Mask) -> dict[str, NDArray[Any]]:
    """A copy that was dropped, and whose group has no split, falls back on its original's."""
    is_placed = (old["previous_split"] >= 0) & ~old["was_predefined"]
    places = places_among(new["id"], np.where(is_placed, old["id"], 0))
    return {
        f"fallback_{it}": np.where(
            chosen & (places >= 0), old[f"previous_{it}"][places], new[f"fallback_{it}"]
        )
        for it in ("split", "fold")
    }


def _hashes(index: Index, names: Sequence[str]) -> Hashes:
    """Return a hash of some columns, or of those that a name in `_JOINT` stands for.

    `match` is the example's id or, where ids have changed, a hash of its record, with its `part`.
    """
    total = np.zeros(len(index), np.uint64)
    for name in names:
        if name == "match":
            total += index["match" if "match" in index else "id"] + _hashes(index, ["part"])
        elif name in _JOINT:
            total += _hashes(index, _JOINT[name])
        elif name in ("file", "file_set", "fold_name"):
            total += hash_texts(index.column(name))
        else:  # A column of zeros is like none.
            total += sum(mix(index[it].astype(np.uint64)) for it in index.names([name]))
    return total


def _check_records_match(new: Index, old: Index, places: Positions) -> Iterator[Finding]:
    """Rows that differ only in features that a version lacks cannot tell whose split is whose."""
    was_stored = old["was_stored"]
    doubtful = np.intersect1d(
        _with_several(old["match"][was_stored], old["previous_split"][was_stored]),
        _with_several(new["match"], _hashes(new, ["record"])),
    )
    if (unsure := int(np.isin(new["match"], doubtful).sum())) > (1 - _MOSTLY) * len(new):
        raise DataError(
            "The features that the previous version shares with this build do not tell rows apart, "
            "so they cannot keep their splits. Give columns their old names and types with "
            "--rename and --type, or pass --resplit."
        )
    if unsure:
        yield CountedWarning(
            _UNSURE, "they are equal in the features that both versions have", unsure
        )
    if np.count_nonzero(places >= 0) < _MOSTLY * was_stored.sum():
        yield DatasetWarning(_UNMATCHED)


def _with_several(hashes: Hashes, values: NDArray[Any]) -> Hashes:
    """Return the hashes that come with more than one value."""
    distinct = hashes[Distinct.by(hashes, values).firsts]
    return distinct[tied(distinct)]

"""The index while a build plans: all that is known of each example but its values.

It has the columns of store/index.py, and those below. A split is its place in
`BuildContext.splits`. A column that no step has added yet reads as its default.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import apache_beam as beam
import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from apache_beam.pvalue import PCollection
from numpy.typing import NDArray

from recordmill.formats.arrow_blobs import load, part_count, scatter, stage
from recordmill.formats.draws import Hashes
from recordmill.formats.hashing import hash_rows
from recordmill.formats.lists import Distinct, Mask, columns_of
from recordmill.formats.ranges import Positions
from recordmill.formats.scratch import Blob
from recordmill.schemas.manifest import Label, label_text
from recordmill.store.builds import BuildContext
from recordmill.store.index import COLUMNS, VALUE
from recordmill.store.layout import REMOVED
from recordmill.store.links import KINDS, is_among
from recordmill.transforms.stages import Result, Stage, flat_map

_NO, _NONE, _ZERO = np.False_, np.int16(-1), np.uint64(0)
_DEFAULTS: dict[str, Any] = {
    # Stored columns that some sources lack.
    **dict.fromkeys(("id", "content", "group", "record_hash", "key_hash"), _ZERO),
    **dict.fromkeys(("name_hash", "input", "result_hash", "parent"), _ZERO),
    **dict.fromkeys(("inputs_hash", "label_hash", "details", *KINDS), _ZERO),
    **dict.fromkeys(("line", "size", "part"), np.int32(0)),
    "is_blank": _NO,
    # From the source. `batch` and `row` also say where its values are, unless its file was skipped.
    "predefined": _NONE,  # Its predefined split, other than train.
    "rejected": _NO,  # Its files are invalid.
    # From MatchPrevious.
    "previous_split": _NONE,
    "previous_fold": _NONE,
    "fallback_split": _NONE,  # That of a removed file of its name. Its group overrules it.
    "fallback_fold": _NONE,
    "was_predefined": _NO,
    "was_moved": _NO,  # Its file has another path now.
    "was_stored": _NO,  # The previous version has a record of it.
    "was_removed": _NO,  # The previous version only remembers it.
    "old_shard": np.int32(-1),  # Where a reusable record of it is, counted over all splits.
    "old_record": np.int32(0),
    "same_record": _NO,  # Its values are as they were.
    "same_place": _NO,  # So is its place in the source.
    "same_index": _NO,  # So are all of its stored columns.
    "gone": _NO,  # It has left the source.
    "dropped": _NO,  # It gets no record, for whatever reason.
    # From FindCopies.
    "occurrence": _ZERO,  # How many examples with its id come before it.
    # From FindNearDuplicates. LinkExamples then adds `joined`: the group that it is split with.
    "near": _ZERO,  # What it shares with all that it is linked to by looking alike.
    # From AssignSplits and AssignFolds. SplitByTime may add `by_time` first.
    "split": _NONE,
    "fold": _NONE,
    # From AttachSplits, with `shuffle_key`.
    "needs_record": _NO,
    "kept_shard": np.int32(-1),  # The old shard in which it keeps its place.
}
SORTS_LAST = "\U0010ffff"
"""What starts the name of something that must come after all that is named for a file."""
_ROW_BYTES = 64
_REMOVED_BYTES = 16
"""The least that a removed example takes in its table."""


class IndexSlice(NamedTuple):
    """Staged rows on their way to another step, which sorts them by `order`."""

    order: str
    blob: Blob


class Index:
    """Some rows of the index. Once it is staged, a step reads only the columns that it uses."""

    def __init__(
        self,
        size: int,
        columns: Mapping[str, pa.Array] = {},
        blobs: Mapping[str, Blob] = {},
        bucket: int = 0,
    ) -> None:
        self.bucket, self._size, self._columns, self._blobs = bucket, size, dict(columns), blobs

    @classmethod
    def of(cls, batch: pa.RecordBatch, bucket: int = 0) -> "Index":
        """Return the rows of an Arrow batch."""
        return cls(batch.num_rows, columns_of(batch), bucket=bucket)

    @classmethod
    def gather(cls, slices: Iterable[IndexSlice], bucket: int = 0) -> "Index":
        """Return the rows of some slices."""
        return cls.of(load(*(it.blob for it in sorted(slices))), bucket)

    def __reduce__(self) -> tuple[Any, ...]:
        unstaged = {name: it for name, it in self._columns.items() if name not in self._blobs}
        return Index, (self._size, unstaged, self._blobs, self.bucket)

    def __len__(self) -> int:
        return self._size

    def __contains__(self, name: str) -> bool:
        return name in self._columns or name in self._blobs

    def __getitem__(self, name: str) -> NDArray[Any]:
        """Return a column as NumPy has it, with its default where it has no value."""
        if name not in self:
            return np.full(self._size, _DEFAULTS[name[: name.find(":") + 1] or name])
        column, default = self.column(name), _DEFAULTS.get(name)
        column = (
            column.fill_null(0 if default is None else default.item())
            if column.null_count
            else column
        )
        return np.asarray(column)

    def get(self, name: str, default: NDArray[Any]) -> NDArray[Any]:
        """Return a column, or other values if the index lacks it."""
        if name in self:
            return self[name]
        return default

    def column(self, name: str) -> pa.Array:
        """Return a column as Arrow has it."""
        if name not in self:
            return pa.nulls(self._size, pa.string())
        if name not in self._columns:
            self._columns[name] = load(self._blobs[name])[name]
        return self._columns[name]

    def select(self, names: Collection[str] | None = None) -> pa.RecordBatch:
        """Return those of some columns that it has, or all."""
        return pa.record_batch({it: self.column(it) for it in self.names(names)})

    def names(self, among: Collection[str] | None = None) -> list[str]:
        """Return the names of those of some columns that it has, or of all."""
        own = sorted({*self._columns, *self._blobs})
        return [it for it in own if among is None or is_among(it, among)]

    def take(self, rows: Positions | Mask, names: Collection[str] | None = None) -> "Index":
        """Return some of its rows."""
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        return Index.of(self.select(names).take(rows), self.bucket)

    def with_columns(self, **columns: Any) -> "Index":
        """Return this index with some columns added or replaced."""
        added = {
            name: it if isinstance(it, pa.Array) else pa.array(it) for name, it in columns.items()
        }
        blobs = {name: blob for name, blob in self._blobs.items() if name not in added}
        return Index(self._size, self._columns | added, blobs, self.bucket)

    def staged(self, scratch: str) -> "Index":
        """Return this index with its columns in scratch, so that Beam moves only references."""
        new = {name: it for name, it in self._columns.items() if name not in self._blobs}
        blobs = stage((pa.record_batch({name: it}) for name, it in new.items()), scratch)
        return Index(
            self._size,
            self._columns,
            {**self._blobs, **dict(zip(new, blobs, strict=True))},
            self.bucket,
        )

    @property
    def lists_files(self) -> bool:
        """Whether its examples are files, or rows with files, and so have keys."""
        return "key" in self

    @property
    def contents(self) -> Hashes:
        """A hash that an example shares with its copies, besides its id."""
        if not self.lists_files:
            return self.get("content", self["inputs_hash"] + self["label_hash"])
        said = [(name, self.column(name)) for name in ("cells", "annotations")]
        return np.asarray(self["label_hash"] + hash_rows(said, len(self), 1)[0])

    @property
    def own_hashes(self) -> Hashes:
        """A hash that tells each example from all others, even from its copies."""
        return np.asarray(self["id"] + self["occurrence"])

    def key(self, row: int) -> str:
        """Return what to call an example."""
        if self.lists_files:
            return str(self.column("key")[row])
        return f"{self.column('file')[row]}:{self.column('line')[row]}"

    def name(self, row: int) -> str:
        """Like `key`, but a row of a table that has a key is called by that."""
        return str(self.column(f"{VALUE}key")[row]) if f"{VALUE}key" in self else self.key(row)

    def label_texts(self, classes: Sequence[object]) -> pa.Array:
        """Return each example's label as people read it, or an empty text."""
        if "label" not in self:
            ids = self.column("class_ids").fill_null(-1).to_numpy()
            return pa.array([*map(str, classes), ""]).take(ids % (len(classes) + 1))
        distinct = Distinct.by(labels := self.column("label").fill_null("null"))
        found = map(msgspec.json.Decoder(Label).decode, labels.take(distinct.firsts).to_pylist())
        return pa.array(map(label_text, found), pa.string()).take(distinct.of_row)


def split_numbers(names: pa.Array, context: BuildContext) -> NDArray[np.int16]:
    """Return splits as the index has them while a build plans."""
    if names.null_count == len(names):
        return np.full(len(names), -1, np.int16)
    return np.asarray(pc.index_in(names, pa.array(context.splits)).fill_null(-1), np.int16)


def split_names(numbers: NDArray[Any], context: BuildContext) -> pa.Array:
    """The inverse of `split_numbers`."""
    return pa.DictionaryArray.from_arrays(
        pa.array(numbers, pa.int32(), mask=numbers < 0), context.splits
    )


def as_stored(index: Index, context: BuildContext) -> pa.RecordBatch:
    """Return rows of the index as a version keeps them."""
    splits, was_predefined = split_names(index["split"], context), index["predefined"] >= 0
    return index.with_columns(split=splits, was_predefined=was_predefined).select(COLUMNS)


def buckets_of(hashes: Hashes, context: BuildContext) -> Positions:
    """Return the bucket of each hash."""
    return (hashes % _bucket_count(context)).astype(np.int64)


def _bucket_count(context: BuildContext) -> int:
    """A small dataset has one."""
    rows = context.totals.rows
    if context.previous:  # Those that have left may be far more, as they are in a rolling window.
        rows = max(rows, sum(it.records for it in context.version.manifest.splits.values()))
        rows += sum(it.size for it in context.version.tables(REMOVED)) // _REMOVED_BYTES
    return part_count(rows * _ROW_BYTES)


def slices_by_key(
    order: str, rows: pa.RecordBatch, keys: Positions, scratch: str
) -> Iterator[tuple[int, IndexSlice]]:
    """Stage rows by their keys, for a GroupByKey. Those with the key -1 are left out."""
    return ((key, IndexSlice(order, blob)) for key, blob in scatter(rows, keys, scratch))


class Regroup(Stage):
    """Buckets to other buckets, in which the examples that share a hash meet."""

    def __init__(self, context: PCollection[BuildContext], by: Callable[[Index], Hashes]) -> None:
        super().__init__(context)
        self._by = by

    def expand(self, buckets: PCollection[Index]) -> Result[Index]:
        slices = (buckets | flat_map(slice_bucket, self.context, self._by)).main
        return Result((slices | beam.GroupByKey() | flat_map(gather_bucket, self.context)).main, ())


def slice_bucket(
    index: Index, context: BuildContext, by: Callable[[Index], Hashes]
) -> Iterator[tuple[int, IndexSlice | Index]]:
    """Stage a bucket's rows by their next buckets. The only bucket goes on as it is."""
    if _bucket_count(context) == 1:
        return iter([(0, index.staged(context.scratch))])
    return slices_by_key(
        f"{index.bucket:09d}", index.select(), buckets_of(by(index), context), context.scratch
    )


def gather_bucket(group: tuple[int, Iterable[Any]], context: BuildContext) -> Iterator[Index]:
    """Join the slices of one bucket."""
    if _bucket_count(context) == 1:
        yield from group[1]
    else:
        yield Index.gather(group[1], group[0]).staged(context.scratch)

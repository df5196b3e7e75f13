"""All examples of a dataset, to search, filter, count and sort. An id is a place among them."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recordmill.errors import UsageError
from recordmill.formats.lists import Mask, columns_of, is_list, lengths, mask_of
from recordmill.formats.ranges import Positions, running_total
from recordmill.readers.columns import (
    INDEXED,
    SOURCE_KEYS,
    matching,
    read_class_ids,
    read_columns,
    source_keys,
)
from recordmill.readers.dataset import Dataset
from recordmill.readers.embeddings import read_embeddings, similarities
from recordmill.readers.report.flags import Flag
from recordmill.readers.values import ExampleColumns
from recordmill.schemas.features import Bytes
from recordmill.store.index import shard_index
from recordmill.store.split_reader import SplitReader

CORRECTED = "corrected"
"""The flag of the examples that the corrections file names."""

_MOST_ALIKE = 200


class Query(msgspec.Struct, frozen=True):
    """A filter and an order, as the page's address holds them."""

    search: str = ""
    where: str = ""
    split: str = ""
    class_: str = msgspec.field(default="", name="class")
    flag: str = ""
    sort: str = ""
    """`key`, a feature, or a flag that has scores, after a `-` for the other way round."""
    like: int | None = None
    """Shows the examples that are most like the one with this id."""


class Catalog:
    """It holds each example's key and classes. All else is read when it is asked for."""

    def __init__(self, data: Dataset) -> None:
        self.data, self.schema, self.splits = data, data.schema, list(data.values())
        self.starts = running_total(np.array([len(it) for it in self.splits]))
        self.reader = data["+".join(data)].reader
        parts = [(places, *self._listed(part)) for places, part in self.reader.by_shard()]
        order = np.argsort(np.concatenate([np.zeros(0, int), *(it[0] for it in parts)]))
        self.keys, self.source_keys, self.classes = (
            pa.concat_arrays([pa.array([], kind), *(it[n] for it in parts)]).take(order)
            for n, kind in enumerate((pa.string(), pa.string(), pa.list_(pa.int32())), 1)
        )
        if self.source_keys.equals(self.keys):
            self.source_keys = self.keys
        self.flags: dict[int, list[Flag]] = {}
        self.flagged: dict[str, Positions] = {}
        """The ids that have each flag, the highest score first."""
        self._class_ids = self.classes.flatten().to_numpy()
        self._owners = np.repeat(np.arange(len(self), dtype=np.int32), lengths(self.classes))
        # Caches of its own methods would keep the version in use until the next garbage collection.
        self._matching = functools.lru_cache(2)(
            functools.partial(_matching, self.reader, self.keys)
        )
        self._sorted = functools.lru_cache(2)(functools.partial(_sorted, self.reader))

    def __len__(self) -> int:
        return len(self.reader)

    @property
    def columns(self) -> list[str]:
        """The features that examples can be sorted by."""
        features = self.schema.features.items()
        return [name for name, it in features if not (it.shape or isinstance(it, Bytes))]

    def ids_of(self, keys: Collection[str]) -> Positions:
        """Return the id of each key, or of each place such as `train[17]`, or else -1."""
        wanted = pa.array(keys, pa.string())
        ids = np.full(len(wanted), -1)
        for own in (self.source_keys, self.keys) if keys else ():
            named = np.append(np.flatnonzero(mask_of(pc.is_in(own, wanted))), -1)
            found = named[np.asarray(pc.index_in(wanted, own.take(named[:-1])).fill_null(-1))]
            ids = np.where(found >= 0, found, ids)
        places = pc.extract_regex(wanted, r"^(?P<split>\w+)\[(?P<number>\d{1,15})\]$")
        for name in self.reader.version.manifest.splits if places.null_count < len(ids) else ():
            rows = np.flatnonzero(
                mask_of(pc.equal(pc.struct_field(places, "split"), name)) & (ids < 0)
            )
            numbers = pc.struct_field(places, "number").take(rows).cast(pa.int64()).to_numpy()
            ids[rows] = self.reader.positions_of(SplitReader(self.reader.version, name), numbers)
        return ids

    def add_flags(self, flags: Iterable[Flag]) -> None:
        """Take in more flags. Those of other examples are ignored."""
        flags = sorted(flags, key=lambda it: -(it.score or 0))
        ids, others = (
            self.ids_of([getattr(it, name) for it in flags]).tolist() for name in ("key", "other")
        )
        by_id, by_name = dict(self.flags), defaultdict[str, dict[int, None]](dict)
        for flag, id_, other in zip(flags, ids, others, strict=True):
            if id_ >= 0:
                by_id[id_] = [*by_id.get(id_, ()), msgspec.structs.replace(flag, other_id=other)]
                by_name[flag.name][id_] = None
        self.flags = by_id
        self.flagged = self.flagged | {
            name: np.fromiter(it, np.int64) for name, it in by_name.items()
        }

    def find(self, query: Query, corrected: Collection[str] = ()) -> Positions:
        """Return the ids that pass a filter, in order."""
        passes = np.logical_and.reduce(list(self._filters(query, corrected).values()))
        flag = query.flag if query.flag in self.flagged else ""
        order = self._order(query.sort or flag, query.like)
        found = np.flatnonzero(passes) if order is None else order[passes[order]]
        return found if query.like is None else found[:_MOST_ALIKE]

    def counts(self, query: Query, corrected: Collection[str] = ()) -> dict[str, dict[str, int]]:
        """Count what each split, class and flag would show, with the other filters."""
        masks = self._filters(query, corrected)
        split, class_, flag = (
            np.logical_and.reduce([mask for name, mask in masks.items() if name != but])
            for but in ("split", "class", "flag")
        )
        bounds = zip(self.splits, itertools.pairwise(self.starts), strict=True)
        by_class = np.bincount(self._class_ids[class_[self._owners]]).tolist()
        flagged = self.flagged | {CORRECTED: np.flatnonzero(self._named(corrected))}
        return {
            "split": {it.name: int(split[start:end].sum()) for it, (start, end) in bounds},
            "class": {
                str(name): n for name, n in zip(self.schema.classes, by_class, strict=False) if n
            },
            "flag": {name: int(flag[ids].sum()) for name, ids in flagged.items()},
        }

    def read(
        self, ids: Positions, only: Collection[str] | None = None
    ) -> Iterator[tuple[Positions, ExampleColumns]]:
        """Yield some examples' ids and records, in the order in which they are stored."""
        for split, (start, end) in zip(self.splits, itertools.pairwise(self.starts), strict=True):
            names = [it for it in split.features if only is None or it in only]
            for records in split.reader.read([np.sort(ids[(ids >= start) & (ids < end)]) - start]):
                yield records.positions + start, ExampleColumns(records, split.schema, names)

    def split_of(self, id_: int) -> str:
        """Return the name of an example's split."""
        return self.splits[int(self.starts.searchsorted(id_, "right")) - 1].name

    def _filters(self, query: Query, corrected: Collection[str]) -> dict[str, Mask]:
        chosen: dict[str, Any] = {}
        if query.split:
            bounds = dict(zip(self.data, itertools.pairwise(self.starts), strict=True))
            chosen["split"] = slice(*bounds.get(query.split, (0, 0)))
        if query.class_:
            ids = [n for n, it in enumerate(self.schema.classes) if str(it) == query.class_]
            chosen["class"] = self._owners[np.isin(self._class_ids, ids)]
        if query.flag:
            is_own = query.flag == CORRECTED
            chosen["flag"] = self._named(corrected) if is_own else self.flagged.get(query.flag, [])
        masks = {name: np.full(len(self), False) for name in chosen}
        for name, ids in chosen.items():
            masks[name][ids] = True
        return masks | {"": self._matching(query.search, query.where)}

    def _named(self, keys: Collection[str]) -> Mask:
        return (
            mask_of(pc.is_in(self.source_keys, pa.array(keys, pa.string())))
            if keys
            else np.full(len(self), False)
        )

    def _order(self, sort: str, like: int | None) -> Positions | None:
        name = sort if sort in self.columns else sort.removeprefix("-")
        if like is not None:
            (own,) = read_embeddings(self.reader.select(np.array([like]), "an example"))
            return np.argsort(-similarities(self.reader, own), kind="stable")
        if name in self.flagged:
            first = self.flagged[name][:: -1 if name != sort else 1]
            return np.append(first, np.delete(np.arange(len(self)), first))
        if name not in ("", "key", *self.columns):
            raise UsageError(f"There is no column {name!r} to sort by.")
        return self._sorted(name, name != sort) if name and len(self) else None

    def _listed(self, part: SplitReader) -> tuple[pa.Array, pa.Array, pa.Array]:
        """Return the keys, the keys in the source and the class ids of records of one shard."""
        schema, version = self.schema, part.version
        index = shard_index(version, part.shards[0].info, (*INDEXED, *SOURCE_KEYS))
        known = columns_of(index.take(part.numbers)) if index else {}
        keys = pa.concat_arrays([it["key"] for it in read_columns(part, ["key"], index)]).cast(
            pa.string()
        )
        if keys.null_count:  # Older formats do not list the lines of rows.
            keys = pa.array("{}[{}]".format(*part.place(it)) for it in range(len(part)))
        ids, label = known.get("class_ids"), schema.features.get(str(schema.label))
        if not (label and schema.classes and version.split(part.place(0)[0]).labelled):
            ids = pa.ListArray.from_arrays(
                np.zeros(len(part) + 1, np.int32), pa.array([], pa.int32())
            )
        elif (
            ids is None or schema.transformed or label.is_file or (label.shape and not is_list(ids))
        ):
            ids = pa.array(
                list(map(sorted, map(set, read_class_ids(part, schema)))), pa.list_(pa.int32())
            )
        elif not is_list(ids):
            ids = pa.ListArray.from_arrays(np.arange(len(part) + 1, dtype=np.int32), ids)
        return keys, source_keys(keys, known), ids.cast(pa.list_(pa.int32()))


def _matching(reader: SplitReader, keys: pa.Array, search: str, where: str) -> Mask:
    found = np.full(len(reader), True)
    if search:
        found &= mask_of(pc.match_substring(keys, search, ignore_case=True))
    if where:
        from recordmill.readers.conditions import Condition

        found &= matching(reader, Condition(where))
    return found


def _sorted(reader: SplitReader, name: str, descends: bool) -> Positions:
    ids, parts = zip(*reader.by_shard(), strict=True)
    column = pa.chunked_array([it[name] for part in parts for it in read_columns(part, [name])])
    order = pc.array_sort_indices(column, "descending" if descends else "ascending")
    return np.asarray(np.concatenate(ids).take(order))

"""A few columns of every example: from the index if it has them, and otherwise from the records."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from recordmill.features.kinds import codec_for
from recordmill.readers.values import read_examples
from recordmill.schemas.schema import FOLD, Schema
from recordmill.store.index import VALUE, shard_index
from recordmill.store.split_reader import SplitReader

if TYPE_CHECKING:
    import pyarrow as pa

    from recordmill.formats.lists import Mask
    from recordmill.readers.conditions import Condition

INDEXED = ("key", "file", "line", "class_ids", "fold", VALUE)
"""The columns of the index that `indexed_columns` reads."""
SOURCE_KEYS = ("key", "given_key", "part")
"""Those that `source_keys` reads."""


def column_names(schema: Schema) -> dict[str, str]:
    """Return what each name in a condition stands for. A feature's own name comes first."""
    roles = {"split": "split", "key": schema.key or "key", "label": schema.label}
    return {name: it for name, it in roles.items() if it} | {it: it for it in schema.features}


def read_columns(
    reader: SplitReader, names: Collection[str], index: pa.RecordBatch | None = None
) -> Iterator[dict[str, pa.Array]]:
    """Yield some of `column_names` for a reader of one shard, and `split`. A class is its name.

    `index` is the shard's, if it has been read.
    """
    import pyarrow as pa

    from recordmill.formats.lists import columns_of, repeated
    from recordmill.readers.arrow import arrow_batches

    version, (split, _) = reader.version, reader.place(0)
    schema, meant = version.schema, column_names(version.schema)
    index = index or shard_index(version, reader.shards[0].info, INDEXED)
    known = {"key": pa.nulls(len(reader), pa.string())} if "key" not in schema.features else {}
    known |= indexed_columns(index.take(reader.numbers), schema) if index else {}
    known |= {} if "split" in schema.features else {"split": repeated(split, len(reader))}
    own = schema if version.split(split).labelled else schema.without_label()
    for name in schema.features.keys() - own.features.keys():
        known[name] = _named(
            pa.nulls(len(reader), codec_for(schema[name]).parquet_type()), name, schema
        )
    wanted, start = {meant[name] for name in (*names, "split")}, 0
    unknown = wanted - known.keys()
    for batch in arrow_batches(reader, own, unknown) if unknown else [None]:
        count = len(reader) if batch is None else len(batch)
        found = {name: it.slice(start, count) for name, it in known.items()}
        found |= {n: _named(it, n, schema) for n, it in columns_of(batch).items()} if batch else {}
        yield {name: found[it] for name, it in meant.items() if it in wanted}
        start += count


def indexed_columns(index: pa.RecordBatch, schema: Schema) -> dict[str, pa.Array]:
    """Return those features that some rows of an index have, and `key` if no feature is that."""
    import pyarrow as pa
    import pyarrow.compute as pc

    from recordmill.formats.lists import columns_of, is_list

    stored, found, label = columns_of(index), {}, schema.label
    if "key" in stored and not (schema.key and schema.transformed):
        found[schema.key or "key"] = stored["key"]
    elif "line" in stored and not schema.key:
        texts = (stored[name].cast(pa.string()) for name in ("file", "line"))
        found["key"] = pc.binary_join_element_wise(*texts, ":")
    for role in "key", "label":
        if (name := getattr(schema, role)) and VALUE + role in stored:
            found[name] = stored[VALUE + role]
    # A resize can crop objects away, and a row's several classes are not listed.
    is_listed = not (schema.annotations or schema.transformed)
    if label and schema.classes and is_listed and (ids := stored.get("class_ids")):
        if is_list(ids) and not schema[label].shape:
            ids = pc.list_element(pc.list_slice(ids, 0, 1, return_fixed_size_list=True), 0)
        if is_list(ids) == bool(schema[label].shape):
            ids = ids if is_list(ids) else pc.if_else(pc.less(ids, 0), None, ids)
            found[label] = _named(ids, label, schema)
    if schema.folds and "fold" in stored:
        found[FOLD] = stored["fold"]
    return {
        name: it
        for name, it in found.items()
        if not it.null_count and (name != schema.key or _is_typed(it, name, schema))
    }


def source_keys(keys: pa.Array, index: Mapping[str, pa.Array]) -> pa.Array:
    """Return the keys that some examples had before any function, which corrections name."""
    import pyarrow.compute as pc

    if found := index.get("key") or index.get("given_key"):
        return found
    return pc.replace_substring_regex(keys, r"#\d+$", "") if "part" in index else keys  # Of dates.


def matching(reader: SplitReader, condition: Condition) -> Mask:
    """Tell which of a reader's examples meet a condition."""
    names = condition.columns_among(column_names(reader.version.schema)).values()
    meets = np.full(len(reader), False)
    for places, part in reader.by_shard():
        batches = read_columns(part, names)
        meets[places] = np.concatenate([condition.test(it, len(it["split"])) for it in batches])
    return meets


def read_values(reader: SplitReader, name: str) -> list[Any]:
    """Return one of `column_names` for every example, as Python's values."""
    found = np.empty(len(reader), object)
    for places, part in reader.by_shard():
        batches = (it[name].to_pylist() for it in read_columns(part, [name]))
        found[places] = np.fromiter((value for it in batches for value in it), object)
    return list(found)


def read_keys(reader: SplitReader, schema: Schema) -> list[str]:
    """Return each example's key or, if it has none, its place, such as `val[17]`."""
    if not (schema.key or (reader.version.lists_files and not schema.transformed)):
        return ["{}[{}]".format(*reader.place(position)) for position in range(len(reader))]
    if not schema.key or schema[schema.key].dtype == "string" or reader.version.lists_files:
        return list(map(str, read_values(reader, schema.key or "key")))
    codec = codec_for(schema[schema.key])
    return [str(codec.plain_value(key)) for key in _scan(reader, schema, schema.key)]


def read_class_ids(reader: SplitReader, schema: Schema) -> list[list[int]]:
    """Return the classes in each example's label."""
    label, ids = str(schema.label), {name: id_ for id_, name in enumerate(schema.classes)}
    if schema[label].is_file:
        return list(map(codec_for(schema[label]).class_ids, _scan(reader, schema, label)))
    labels = read_values(reader, label)
    return [[ids[name] for name in (it if schema[label].shape else [it])] for it in labels]


def read_folds(reader: SplitReader) -> NDArray[np.int64]:
    """Return each example's fold, which is -1 if it is in none."""
    return np.array(read_values(reader, FOLD), np.int64)


def _named(ids: pa.Array, name: str, schema: Schema) -> pa.Array:
    """Return a feature's column with the names of any classes in place of their ids."""
    import pyarrow as pa

    from recordmill.formats.lists import items, with_items

    if schema[name].is_file or not (classes := schema[name].class_names):
        return ids
    return with_items(ids, pa.array(classes).take(items(ids)))


def _is_typed(column: pa.Array, name: str, schema: Schema) -> bool:
    """The index of a table with files has its keys as text, even if they are numbers."""
    return bool(column.type == codec_for(schema[name]).parquet_type())


def _scan(reader: SplitReader, schema: Schema, name: str) -> Iterator[Any]:
    return (example[name] for example in read_examples(reader.blocks(), schema, [name]))

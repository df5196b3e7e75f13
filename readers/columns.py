"""The key, the classes or the fold of every example, without decoding anything else.

A dataset of files lists these beside each shard. Any other's records are read for them.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recordmill.features.kinds import codec_for
from recordmill.readers.values import ExampleColumns
from recordmill.schemas.manifest import class_names
from recordmill.schemas.schema import FOLD, Schema
from recordmill.store.index import ListedFile
from recordmill.store.split_reader import SplitReader


def read_keys(reader: SplitReader, schema: Schema) -> list[str]:
    """Return each example's key or, if it has none, its place, such as `val[17]`."""
    if sources := _listed(reader, schema):
        return [source.key for source in sources]
    if not schema.key:
        return ["{}[{}]".format(*reader.place(position)) for position in range(len(reader))]
    codec = codec_for(schema[schema.key])
    return [str(codec.plain_value(key)) for key in _scan(reader, schema, schema.key)]


def read_class_ids(reader: SplitReader, schema: Schema) -> list[list[int]]:
    """Return the classes in each example's label."""
    label, ids = str(schema.label), {str(name): n for n, name in enumerate(schema.classes)}
    # A resize can crop objects away, which only the record shows.
    if not schema.annotations and (sources := _listed(reader, schema)):
        return [[ids[name] for name in class_names(source.label)] for source in sources]
    return list(map(codec_for(schema[label]).class_ids, _scan(reader, schema, label)))


def read_folds(reader: SplitReader, schema: Schema) -> NDArray[np.int64]:
    """Return each example's fold, which is -1 if it is in none."""
    sources = _listed(reader, schema)
    return np.fromiter((it.fold for it in sources) if sources else _scan(reader, schema, FOLD), int)


def _listed(reader: SplitReader, schema: Schema) -> list[ListedFile] | None:
    return None if schema.transformed else reader.sources()


def _scan(reader: SplitReader, schema: Schema, name: str) -> Iterator[Any]:
    for records in reader.blocks():
        columns = ExampleColumns(records, schema, [name])
        yield from (
            map(columns.decoder(name), range(len(columns)))
            if schema[name].shape
            else columns.values[name]
        )

"""Columns of features as a record stores them, and counts of what they hold."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import msgspec
import pyarrow as pa

from recordmill.features.kinds import codec_for
from recordmill.features.tokens import token_columns
from recordmill.schemas.base_feature import ClassName
from recordmill.schemas.manifest import SplitInfo
from recordmill.schemas.schema import INPUT_IDS, Schema

Contents = Counter[str | tuple[ClassName] | tuple[str, int]]
"""Counts over some examples, by:

- a feature's name: the examples that lack it
- (a class,): how often it occurs
- (an image feature's name, n): the sum of its nth moment
"""

Columns = Mapping[str, pa.Array]


def stored_columns(columns: Columns, schema: Schema) -> dict[str, pa.Array]:
    """Return the features in the types of an Example, with classes as their ids."""
    stored: dict[str, pa.Array] = {}
    if schema.tokenizer and INPUT_IDS not in columns:
        columns = {**columns, **token_columns(columns, schema.tokenizer)}
    for name, feature in schema.features.items():
        stored |= codec_for(feature).stored_columns(name, columns)
    return stored


def count_contents(columns: Columns, schema: Schema) -> Contents:
    """Count the classes and missing values of some rows. Classes are still names."""
    counts: Contents = Counter(
        {name: columns[name].null_count for name in columns.keys() & schema.features}
    )
    for name, feature in schema.features.items():
        counts.update(codec_for(feature).count(name, columns, name == schema.label))
    return Counter({key: count for key, count in counts.items() if count})


def describe_split(records: int, contents: Contents, schema: Schema) -> SplitInfo:
    """Return a split's entry for the manifest, but for its shards."""
    labelled = schema.label is not None and not contents[schema.label]
    return SplitInfo(
        records=records,
        labelled=labelled,
        class_counts=tuple(contents[(name,)] for name in schema.classes) if labelled else (),
        missing={name: contents[name] for name in schema.features if contents[name]},
    )


def with_pixel_statistics(schema: Schema, train: Mapping[Any, int]) -> Schema:
    """Return `schema` with the statistics of its images, from train's contents."""
    statistics = dict(schema.statistics)
    for name, feature in schema.features.items():
        if found := codec_for(feature).statistics_from_counts(name, train):
            statistics[name] = found
    return msgspec.structs.replace(schema, statistics=statistics)

"""The statistics of one fold's train, which no schema holds. They are measured when first used."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from recordmill.features.value_stats import ValueStats, number_stats
from recordmill.readers.values import ExampleColumns
from recordmill.schemas.schema import Schema, Statistics
from recordmill.store.split_reader import SplitReader

_measured: dict[tuple[str, str], Statistics] = {}
"""By records and feature, so that a fold's train, val and test take one pass between them."""


def with_statistics_of(train: SplitReader, schema: Schema, names: Sequence[str]) -> Schema:
    """Return a schema in which the numbers and pixels among `names` are described by `train`.

    Vocabularies stay, so that a word has the same id and column in every fold.
    """
    stored = {name: schema.statistics[name] for name in names if name in schema.statistics}
    names = [name for name, it in stored.items() if it.mean is not None or it.channel_means]
    records = train.fingerprint()
    if new := [name for name in names if (records, name) not in _measured]:
        for name, columns in _column_stats(train, schema, new).items():
            _measured[records, name] = _like(stored[name], columns)
    found = {name: _measured[records, name] for name in names}
    return replace(schema, statistics=schema.statistics | found)


def _column_stats(
    train: SplitReader, schema: Schema, names: list[str]
) -> dict[str, list[ValueStats]]:
    """Return the stats of each channel or element of these features, or else of all values."""
    totals = {}
    for name in names:
        stored = schema.statistics[name]
        totals[name] = [ValueStats() for _ in stored.channel_means or stored.elements or [stored]]
    for records in train.blocks():
        found = ExampleColumns(records, schema, names)
        for name, columns in totals.items():
            parts: Any = [found.values[name][has := found.has(name)]]
            if parts[0].dtype == object:  # Files are decoded one at a time, as they may be large.
                parts = map(found.decoder(name), np.flatnonzero(has).tolist())
            for part in parts:
                for total, column in zip(columns, part.reshape(-1, len(columns)).T, strict=True):
                    total.update(number_stats(np.ascontiguousarray(column)))
    return totals


def _like(stored: Statistics, columns: list[ValueStats]) -> Statistics:
    found = tuple(column.statistics() for column in columns)
    if stored.channel_means:
        means, stds = zip(*((it.mean or 0.0, it.std or 0.0) for it in found), strict=True)
        return Statistics(count=found[0].count, channel_means=means, channel_stds=stds)
    return replace(stored, elements=found) if stored.elements else found[0]

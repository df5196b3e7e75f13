"""What the examples turn out to hold, once they have their splits."""

from collections import Counter
from collections.abc import Generator, Iterator
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from recordmill.features.contents import Columns, count_contents, describe_split
from recordmill.features.statistics import column_stats, warn_of_values
from recordmill.features.value_stats import ValueStats
from recordmill.formats.pieces import load
from recordmill.formats.scratch import Piece
from recordmill.planning.blocks import Block
from recordmill.planning.cleaning.suspect_columns import merge_samples, sample_rows
from recordmill.planning.context import BuildContext
from recordmill.planning.index import Assignments
from recordmill.planning.results import Stats
from recordmill.reporting.findings import Finding
from recordmill.schemas.features import Feature
from recordmill.schemas.manifest import SplitInfo
from recordmill.schemas.schema import Schema
from recordmill.store.writer import columns_of


class Description(Stats):
    """Any number of examples: counts for every split, and statistics for train."""

    rows: Counter[str] = msgspec.field(default_factory=Counter)
    contents: dict[str, Counter[Any]] = {}
    train: dict[str, ValueStats] = {}
    samples: dict[str, Piece] = {}
    """Some rows of each split, if they are from a table."""

    def update(self, other: "Description") -> None:
        self.rows.update(other.rows)
        for split, contents in other.contents.items():
            self.contents.setdefault(split, Counter()).update(contents)
        for name, stats in other.train.items():
            self.train.setdefault(name, ValueStats()).update(stats)
        for split, rows in other.samples.items():
            self.samples[split] = (
                merge_samples(self.samples[split], rows) if split in self.samples else rows
            )

    def splits(self, schema: Schema) -> dict[str, SplitInfo]:
        """Return the splits as they would be written."""
        return {s: describe_split(rows, self.contents[s], schema) for s, rows in self.rows.items()}


def describe_block(block: Block, context: BuildContext) -> Iterator[Description]:
    """Describe a block whose rows have their splits."""
    columns, schema = columns_of(load(block.cells)), context.plan.schema
    splits, shuffle_keys = Assignments.of(block)
    for number in np.flatnonzero(np.bincount(splits + 1)[1:]).tolist():
        split, chosen = context.totals.splits[number], splits == number
        yield describe_rows(columns, split, pa.array(chosen), schema)
        if schema.columns:
            yield Description(samples={split: sample_rows(columns, chosen, shuffle_keys, schema)})


def describe_rows(
    columns: Columns, split: str, chosen: pa.Array | None, schema: Schema
) -> Description:
    """Describe the rows of one split: those that a mask chooses, or all."""
    chosen = pa.repeat(True, len(next(iter(columns.values())))) if chosen is None else chosen
    counted_columns = {
        name: column.filter(chosen)
        for name, column in columns.items()
        if column.null_count or name == schema.label or name.endswith(("/moments", "/ids"))
    }
    train = {
        name: stats
        for name, feature in schema.features.items()
        if split == "train"
        and name != schema.key
        and (stats := column_stats(columns[name], chosen, feature))
    }
    contents = count_contents(counted_columns, schema)
    return Description(Counter({split: chosen.true_count}), {split: contents}, train)


def complete_schema(description: Description, draft: Schema) -> Generator[Finding, None, Schema]:
    """Return `draft` with its statistics, and with each feature optional that any row lacks."""
    lacking = {key for each in description.contents.values() for key in +each}
    features: dict[str, Feature] = {
        name: replace(feature, optional=name in lacking) for name, feature in draft.features.items()
    }
    statistics = {name: stats.statistics() for name, stats in description.train.items()}
    schema = replace(draft, features=features, statistics=statistics)
    schema.check_names()
    yield from warn_of_values(description.train, schema)
    return schema

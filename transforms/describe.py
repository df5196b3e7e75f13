"""What the examples turn out to hold, once they have their splits."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
from apache_beam.pvalue import AsSingleton, PCollection
from msgspec.structs import replace

from recordmill.features.contents import (
    count_contents,
    describe_split,
    with_pixel_statistics,
)
from recordmill.features.statistics import column_stats, warn_of_values
from recordmill.features.value_stats import ValueStats
from recordmill.formats.lists import columns_of
from recordmill.formats.scratch import Blob
from recordmill.reporting.findings import Finding, Guess
from recordmill.reporting.stats import Merged, Stats
from recordmill.schemas.documents import FORMAT_VERSION
from recordmill.schemas.features import Feature
from recordmill.schemas.manifest import SplitInfo
from recordmill.schemas.schema import INPUT_IDS, Schema
from recordmill.sources.files.decoding import FILES
from recordmill.sources.kinds import reader_for
from recordmill.store.builds import BuildContext
from recordmill.store.vocabularies import with_word_ids
from recordmill.transforms.attach import AssignedBatch
from recordmill.transforms.index import Index, split_names
from recordmill.transforms.shard_plan import WritePlan
from recordmill.transforms.stages import Result, Stage, flat_map, once, summed
from recordmill.transforms.suspect_columns import flag_columns, sample_rows
from recordmill.transforms.unchanged import noting


class Description(Stats):
    """Any number of examples: counts for every split, and statistics for train."""

    rows: Counter[str] = msgspec.field(default_factory=Counter)
    contents: dict[str, Counter[Any]] = {}
    train: dict[str, ValueStats] = {}
    samples: dict[str, list[Blob]] = {}
    """Some rows of each split, if they are from a table."""

    def update(self, other: "Description") -> None:
        self.rows.update(other.rows)
        for split, contents in other.contents.items():
            self.contents.setdefault(split, Counter()).update(contents)
        for name, stats in other.train.items():
            self.train.setdefault(name, ValueStats()).update(stats)
        for split, blobs in other.samples.items():
            self.samples.setdefault(split, []).extend(blobs)


class Described(NamedTuple):
    """A version's schema, and its splits but for their shards."""

    schema: Schema
    splits: Mapping[str, SplitInfo]


class DescribeExamples(Stage):
    """Adds up what the stored examples hold, for the schema's statistics and the manifest."""

    def __init__(
        self,
        context: PCollection[BuildContext],
        plan: PCollection[WritePlan],
        skipped: PCollection[Merged],
    ) -> None:
        super().__init__(context)
        self._plan, self._skipped = AsSingleton(plan), skipped

    def expand(self, batches: PCollection[AssignedBatch]) -> Result[Described]:
        described = batches | flat_map(describe_batch, self.context, self._plan)
        total = summed("Descriptions", described.stats, self._skipped)
        completed = once(batches.pipeline, complete_schema, self.context, total)
        return Result(completed.main, (described.findings, completed.findings))


def describe_batch(
    assigned: AssignedBatch, context: BuildContext, plan: WritePlan
) -> Iterator[Any]:
    """Describe the stored examples of a batch."""
    index, values = assigned.load()
    yield from noting(
        _descriptions(index, values, context, plan), assigned.batch.file_set, "described", context
    )
    if FILES in values.schema.names:
        chosen = ~index["dropped"] & (index["part"] == 0)
        splits = split_names(index["split"][chosen], context).to_pylist()
        yield from reader_for(context).review(values.select([FILES]).filter(chosen), splits)


def _descriptions(
    index: Index, values: pa.RecordBatch, context: BuildContext, plan: WritePlan
) -> Iterator[Description]:
    columns, schema, splits = columns_of(values), context.schema, index["split"]
    # Beside a file, its size and its label from a folder are no columns to scale or to look up.
    are_files = context.recipe.source.file_features and not schema.transformed
    measured = [
        name
        for name in schema.features
        if name != schema.key
        and (not are_files or (name in schema.columns and name not in schema.files))
    ]
    for number in np.flatnonzero(np.bincount(splits + 1)[1:]).tolist():
        split, chosen = context.splits[number], pa.array(splits == number)
        counted = {
            name: column.filter(chosen)
            for name, column in columns.items()
            if column.null_count or name == schema.label or name.endswith(("/moments", "/ids"))
        }
        found = Description(
            Counter({split: chosen.true_count}), {split: count_contents(counted, schema)}
        )
        if split == "train":
            found.train = {
                name: stats
                for name in measured
                if (stats := column_stats(columns[name], chosen, schema[name]))
            }
        if schema.columns and not schema.transformed:
            found.samples[split] = sample_rows(
                columns, splits == number, index["shuffle_key"], plan.sizes[split], context
            )
        yield found


def complete_schema(context: BuildContext, stats: Merged) -> Iterator[Described | Finding]:
    """Yield the schema with its statistics, and each feature optional that any example lacks."""
    description, recipe, draft = stats[Description], context.recipe, context.schema
    if not description.rows:
        yield Described(Schema(features={}), {})
        return
    lacking = {key for each in description.contents.values() for key in +each}
    if context.dry_run and recipe.source.file_features:  # It has not made every column.
        lacking |= {name for name, feature in draft.features.items() if feature.optional}
    features: dict[str, Feature] = {
        name: replace(it, optional=name in lacking) for name, it in draft.features.items()
    }
    statistics = {name: it.statistics() for name, it in description.train.items()}
    schema = replace(draft, features=features, statistics=statistics, format_version=FORMAT_VERSION)
    schema.check_names()
    yield from warn_of_values(description.train, schema)
    yield from flag_columns(description.samples, schema, recipe.group_by)
    yield from reader_for(context).conclude(schema, stats)
    schema = yield from with_word_ids(schema, recipe, context.previous)
    schema = context.with_derived(
        with_pixel_statistics(schema, description.contents.get("train", {}))
    )
    if (tokenizer := schema.tokenizer) and tokenizer.max_tokens and recipe.max_tokens is None:
        text = f"{INPUT_IDS!r} is cut at {tokenizer.max_tokens:,} tokens (see --max-tokens)."
        yield Guess({}, text)
    splits = {
        it: describe_split(rows, description.contents[it], schema)
        for it, rows in description.rows.items()
    }
    yield Described(schema, splits)

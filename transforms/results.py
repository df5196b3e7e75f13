"""What a function has returned, now or in an earlier build, on its way to batches of examples."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from apache_beam.pvalue import AsSingleton, PCollection
from msgspec.structs import replace

from recordmill.errors import DataError
from recordmill.features.contents import Columns, stored_columns
from recordmill.features.kinds import codec_for
from recordmill.formats.arrow_blobs import load, stage
from recordmill.formats.hashing import hash_rows
from recordmill.formats.lists import columns_of, mask_of
from recordmill.formats.scratch import Blob
from recordmill.reporting.rejects import Reject
from recordmill.reporting.stats import Merged
from recordmill.schemas.schema import Schema, SourceColumn
from recordmill.sources.examples.converting import feature_columns, flatten
from recordmill.sources.examples.plan import ExamplePlan, infer_features
from recordmill.sources.examples.stats import (
    ExampleStats,
    Kind,
    Loaded,
    Roles,
    Spooled,
    stats_of_block,
)
from recordmill.sources.files.decoding import FILES
from recordmill.sources.origin import Origin
from recordmill.store.builds import BuildContext, Totals
from recordmill.store.index import BESIDE, VALUE
from recordmill.store.parts import stage_rejects
from recordmill.text import quoted
from recordmill.transforms.batches import Batch, stage_examples
from recordmill.transforms.index import SORTS_LAST, Index
from recordmill.transforms.stages import Stage, flat_map, once, summed

FILTERED = "the function returned None"
_OF_THE_INPUT = {"batch", "row", "stored_size", FILES}


class Results(NamedTuple):
    """Some results. Each has a row of the index: that of its example, with a `part`."""

    name: str
    index: Blob  # type: ignore[assignment]
    values: Spooled
    kept: Blob
    """The columns of any files that stay as they are stored. `values` lacks those."""


class ConvertResults(Stage):
    """Results to Batches, and to the context with the schema that their stats decide."""

    def __init__(
        self, context: PCollection[BuildContext], stats: Sequence[PCollection[Merged]]
    ) -> None:
        super().__init__(context)
        self._stats = stats

    def expand(
        self, results: PCollection[Results | Batch]
    ) -> tuple[PCollection[Batch], PCollection[BuildContext]]:
        pipeline, context = results.pipeline, self.context
        plan = AsSingleton(
            once(pipeline, plan_results, context, summed("Kinds", *self._stats)).main
        )
        converted = results | flat_map(convert_results, context, plan)
        ended = once(pipeline, end_mapping, context, plan, summed("Totals", converted.stats))
        return converted.main, ended.main


def stage_results(
    name: str, index: Index, block: Loaded, kept: Columns, schema: Schema, context: BuildContext
) -> Iterator[Results | ExampleStats]:
    """Stage results, and yield their stats. `kept` has columns of the features of `schema`."""
    origin, values = Origin("the function's results", 0), dict(block.values)
    for file in kept.keys() & schema.features:
        is_kept = mask_of(kept[file].is_valid())
        values[file] = [None if it else values[file][row] for row, it in enumerate(is_kept)]
    block = block._replace(values=values, roles=Roles(widens=True))
    stats = stats_of_block(origin, block, None)
    for place, file in enumerate(values):
        if file in kept and kept[file].null_count < len(index):
            stats.add(
                file,
                Kind(schema[file].dtype, schema[file].shape, (origin.order, place), origin.file),
            )
    rows, columns = stage([index.select(), pa.record_batch(dict(kept))], context.scratch)
    yield from (Results(name, rows, Spooled.of(origin, block, context.scratch), columns), stats)


def columns_of_file(name: str, columns: Columns, schema: Schema) -> list[str]:
    """Return the name of a file's column, and of those that go with it, such as its moments."""
    others = (it for it in columns if it.rpartition("/")[0] == name and it not in schema.features)
    return [name, *others]


def refused(name: str, index: Index, context: BuildContext) -> Iterator[Any]:
    """Yield the examples that have a `refusal` in place of results, and a reject for each."""
    rejects = [
        Reject(index.name(row), it, False, "filtered")
        if it == FILTERED
        else Reject(index.name(row), it)
        for row, it in enumerate(index.column("refusal").to_pylist())
    ]
    yield from stage_rejects(rejects, f"{SORTS_LAST}{name}", context.scratch)
    index = index.with_columns(rejected=np.full(len(index), True))
    yield Batch(
        name, stage([index.select(set(index.names()) - _OF_THE_INPUT)], context.scratch)[0], None
    )


def plan_results(context: BuildContext, stats: Merged) -> Iterator[ExamplePlan]:
    """Yield the plan for the results. Classes, times and files stay so while they can."""
    kinds, before = stats[ExampleStats].ordered_kinds(), context.schema
    if context.previous and context.version.schema.transformed:  # Their order must not drift.
        kinds = {it: kinds[it] for it in context.version.schema.features if it in kinds} | kinds
    features = infer_features(kinds) if kinds else dict(before.features)
    for name in kinds.keys() & before.features.keys():
        kept = codec_for(before[name]).after_pipeline(kinds[name].dtype, kinds[name].shape)
        features[name] = kept or features[name]
    roles = {role: getattr(before, role) for role in ("label", "key")}
    roles = {role: name for role, name in roles.items() if name in features}
    # Beside files, only what `columns` lists is an input. So is all that the function adds.
    beside = before.features.keys() - before.columns.keys() - before.files.keys()
    listed = [name for name in features if name not in beside and before.files and before.columns]
    columns = {name: SourceColumn(name=name, type=features[name].dtype) for name in listed}
    source = before.with_optional(
        before.columns.keys() & before.features.keys() - before.files.keys()
    )
    schema = Schema(features=features, columns=columns, transformed=True, source=source, **roles)
    ids = {n: f.class_names for n, f in features.items() if f.class_names is not None}
    yield ExamplePlan(schema, list(features), ids)


def convert_results(
    results: Results | Batch, context: BuildContext, plan: ExamplePlan
) -> Iterator[Any]:
    """Yield results as a Batch."""
    index, schema = Index.of(load(results.index)), plan.schema
    if isinstance(results, Batch):
        rows = _with_keys_as_in(schema, index).select()
        yield results._replace(index=stage([rows], context.scratch)[0])
        return
    values = feature_columns(flatten(results.values.load(), plan), plan)
    for name, kept in columns_of(load(results.kept)).items():
        if name in schema.features and not schema[name].is_file:
            raise DataError(
                f"The function leaves some values of {quoted(name)} as they are, but gives others "
                "another number of channels. Convert all of them."
            )
        if name in values:
            values[name] = pc.coalesce(kept.cast(values[name].type), values[name])
    files = (name for name, feature in schema.features.items() if feature.is_file)
    beside = {
        BESIDE + it: values[it]
        for name in files
        for it in columns_of_file(name, values, schema)[1:]
    }
    hashes = hash_rows(stored_columns(values, schema).items(), len(index), 1)[0]
    values |= columns_of(index.select([FILES]))
    rows = index.take(
        np.arange(len(index)),
        {it for it in index.names() if not it.startswith(BESIDE)} - _OF_THE_INPUT,
    )
    if f"{VALUE}key" in index:
        beside["given_key"] = index.column(f"{VALUE}key").cast(pa.string())
    rows = rows.with_columns(result_hash=hashes, **beside).select()
    context = context._replace(schema=schema)
    yield (
        yield from stage_examples(
            results.name, rows, pa.record_batch(values), context, context.scratch
        )
    )


def _with_keys_as_in(schema: Schema, index: Index) -> Index:
    """Return examples without results, with no column whose type the results may have changed."""
    key, own = f"{VALUE}key", schema.key and codec_for(schema[schema.key]).parquet_type()
    rows = index.take(np.arange(len(index)), set(index.names()) - set(index.names([VALUE])))
    if key in index and own in (index.column(key).type, pa.string()):
        return rows.with_columns(**{key: index.column(key).cast(own)})
    return rows


def end_mapping(context: BuildContext, plan: ExamplePlan, stats: Merged) -> Iterator[BuildContext]:
    """Yield the context with the schema and the totals of the results."""
    totals = replace(stats[Totals], folds=context.totals.folds)
    yield context._replace(schema=plan.schema, totals=totals)

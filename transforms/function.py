"""A user's function on each example, after it is decoded and before it is split."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from apache_beam.pvalue import AsSingleton
from msgspec.structs import replace

from recordmill.errors import BadInputError, RunError
from recordmill.features.contents import stored_columns
from recordmill.features.kinds import codec_for
from recordmill.formats.arrow_blobs import load
from recordmill.formats.example_encoder import encode_examples
from recordmill.formats.lists import columns_of, only_columns
from recordmill.readers.values import ExampleColumns
from recordmill.reporting.findings import Finding
from recordmill.reporting.rejects import Reject
from recordmill.reporting.stats import Merged
from recordmill.schemas.schema import Schema, SourceColumn
from recordmill.sources.examples.converting import feature_columns, flatten
from recordmill.sources.examples.elements import Element, checked_result, into_blocks
from recordmill.sources.examples.plan import ExamplePlan, infer_features
from recordmill.sources.examples.stats import (
    ExampleStats,
    Roles,
    Spooled,
    rows_in_a_block,
    stats_of_block,
)
from recordmill.sources.files.decoding import FILES
from recordmill.sources.origin import Origin
from recordmill.store.builds import BuildContext, Function, Totals
from recordmill.store.parts import stage_rejects
from recordmill.store.split_reader import Records
from recordmill.text import printable
from recordmill.transforms.batches import Batch, SourceExamples, stage_batch
from recordmill.transforms.encode import with_files
from recordmill.transforms.index import SORTS_LAST, Index
from recordmill.transforms.stages import Composite, flat_map, once, summed


class _Mapped(NamedTuple):
    """What the function made of a batch, and the rows of that which it kept."""

    batch: Batch
    results: Spooled


class MapExamples(Composite):
    """Examples to what `function` makes of each, with the schema of those."""

    def __init__(self, function: Function) -> None:
        super().__init__()
        self._function = function

    def expand(self, examples: SourceExamples) -> SourceExamples:
        context, pipeline = AsSingleton(examples.context), examples.batches.pipeline
        mapped = examples.batches | flat_map(map_batch, context, self._function)
        plan = AsSingleton(
            once(pipeline, plan_results, context, summed("Results", mapped.stats)).main
        )
        converted = mapped.main | flat_map(convert_results, context, plan)
        ended = once(pipeline, end_mapping, context, plan, summed("Totals", converted.stats))
        return SourceExamples(converted.main, ended.main, (*examples.findings, mapped.findings))


def examples_of(batch: Batch, context: BuildContext) -> Iterator[ExampleColumns]:
    """Yield a batch's examples as readers would have them, in runs with or without the label."""
    values, features = batch.load_values(), context.schema.features
    features = {
        name: replace(it, optional=not context.schema.is_target(name))
        for name, it in features.items()
    }
    labelled = replace(context.schema, features=features)
    unlabelled, label = labelled.without_label(), labelled.label
    describe = Index.of(load(batch.index)).key
    step = rows_in_a_block(context.totals.size // context.totals.rows)
    for start in range(0, len(values), step):
        columns = with_files(values.slice(start, step), context)
        records = encode_examples(stored_columns(columns, labelled)).to_pylist()
        has_label = np.asarray(columns[label].is_valid()) if label else np.full(len(records), True)
        for rows in np.split(np.arange(len(records)), np.flatnonzero(np.diff(has_label)) + 1):
            run = Records(records[rows[0] : rows[-1] + 1], rows + start, describe)
            yield ExampleColumns(run, labelled if has_label[rows[0]] else unlabelled)


def map_batch(
    batch: Batch, context: BuildContext, function: Function
) -> Iterator[Batch | _Mapped | ExampleStats | Finding]:
    """Yield the function's results, and a reject for each example that it leaves out or spoils."""
    if batch.values is None:
        yield batch
        return
    index, rejects = Index.of(load(batch.index)), []

    def results() -> Iterator[tuple[int, Element]]:
        runs = examples_of(batch, context)
        found = ((it.schema, example) for it in runs for example in it.examples(fill=False))
        for row, (schema, example) in enumerate(found):
            name = str(example.get(schema.key or "", index.key(row)))
            try:
                result = function(example)
            except Exception as error:
                cause = f"{type(error).__name__}: {error}"
                raise RunError(f"The function failed on {printable(name)} with {cause}") from error
            try:
                if result is None:
                    rejects.append(Reject(name, "the function returned None", False, "filtered"))
                else:
                    yield row, _checked(result, schema, context.schema.label)
            except BadInputError as error:
                rejects.append(Reject(name, f"from the function: {error}"))

    for block in into_blocks(results()):
        origin = Origin("the function's results", block.first_line)
        yield _Mapped(batch, Spooled.of(origin, block, context.scratch))
        yield stats_of_block(origin, block._replace(roles=Roles(widens=True)), None)
    yield from stage_rejects(rejects, f"{SORTS_LAST}{batch.name}", context.scratch)


def plan_results(context: BuildContext, stats: Merged) -> Iterator[ExamplePlan]:
    """Yield the plan for the results. Classes, times and images stay so while they can."""
    kinds, before = stats[ExampleStats].ordered_kinds(), context.schema
    features = infer_features(kinds) if kinds else dict(before.features)
    for name in kinds.keys() & before.features.keys():
        kept = codec_for(before[name]).after_function(kinds[name].dtype, kinds[name].shape)
        features[name] = kept or features[name]
    roles = {role: getattr(before, role) for role in ("label", "key")}
    roles = {role: name for role, name in roles.items() if name in features}
    # Beside files, only what `columns` lists is an input. So is all that the function adds.
    beside = before.features.keys() - before.columns.keys() - before.files.keys()
    listed = [name for name in features if name not in beside and before.files and before.columns]
    columns = {name: SourceColumn(name=name, type=features[name].dtype) for name in listed}
    schema = Schema(features=features, columns=columns, transformed=True, **roles)
    ids = {n: f.class_names for n, f in features.items() if f.class_names is not None}
    yield ExamplePlan(schema, list(features), ids)


def convert_results(
    mapped: Batch | _Mapped, context: BuildContext, plan: ExamplePlan
) -> Iterator[Any]:
    """Yield results as a Batch."""
    if isinstance(mapped, Batch):
        yield mapped
        return
    batch, results = mapped.batch, mapped.results.load()
    index = load(batch.index).take(results.lines)
    index = only_columns(index, set(index.schema.names) - {"stored_size"})
    sources = only_columns(batch.load_values(), [FILES])
    values = feature_columns(flatten(results, plan), plan)
    values |= columns_of(sources.take(results.lines)) if sources.num_columns else {}
    name = f"{batch.name}\0{results.first_line:09d}"
    yield (yield from stage_batch(name, index, pa.record_batch(values), context, context.scratch))


def end_mapping(context: BuildContext, plan: ExamplePlan, stats: Merged) -> Iterator[BuildContext]:
    """Yield the context with the schema and the totals of the results."""
    yield context._replace(schema=plan.schema, totals=stats[Totals])


def _checked(result: Any, schema: Schema, label: str | None) -> Element:
    """An example keeps its label, and gets none if its `schema` has none."""
    element = checked_result(result, schema.features)
    if schema.label and label not in element:
        raise BadInputError(f"found no {label!r}, which is the label")
    return {name: it for name, it in element.items() if schema.label or name != label}

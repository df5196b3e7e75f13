"""A user's function on each example, after it has its split and before it is written."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import msgspec
import numpy as np

from recordmill.errors import BadInputError, RunError
from recordmill.features.contents import stored_columns
from recordmill.features.kinds import codec_for
from recordmill.formats.example_encoder import encode_examples
from recordmill.planning.blocks import Origin
from recordmill.readers.values import decode_record, without_missing
from recordmill.reporting.findings import Finding
from recordmill.reporting.rejects import Reject
from recordmill.schemas.manifest import SourceRecord
from recordmill.schemas.schema import FOLD, Schema, SourceColumn
from recordmill.sources.examples.converting import feature_columns, flatten
from recordmill.sources.examples.elements import Element, checked, into_blocks
from recordmill.sources.examples.plan import ExamplePlan, infer_features
from recordmill.sources.examples.stats import (
    ExampleStats,
    Loaded,
    Roles,
    Spooled,
    stats_of_block,
)
from recordmill.store.layout import Place
from recordmill.store.parts import source_part, stage_rejects
from recordmill.store.writer import Batch
from recordmill.text import printable

Function = Callable[[dict[str, Any]], Mapping[str, Any] | None]


class Mapped(NamedTuple):
    """What the function made of consecutive examples."""

    place: Place
    block: Spooled
    sources: list[SourceRecord]


def map_batch(
    batch: Batch, schema: Schema, function: Function, scratch: str
) -> Iterator[Mapped | ExampleStats | Finding]:
    """Yield the function's results, and a reject for each example that it leaves out or spoils."""
    place, rejects = batch.place, []
    records = encode_examples(stored_columns(batch.columns, schema))
    unused = schema.label if schema.label and batch.columns[schema.label].null_count else None
    schema = schema.without_label() if unused else schema

    def results() -> Iterator[tuple[int, Element]]:
        for row, record in enumerate(records):
            name = f"{place.split}[{place.position + row}]"
            example = without_missing(decode_record(record.as_py(), schema, name), schema)
            name = str(example.get(schema.key or "", name))
            try:
                result = function(example)
            except Exception as error:
                cause = f"{type(error).__name__}: {error}"
                raise RunError(f"The function failed on {printable(name)} with {cause}") from error
            try:
                if result is None:
                    rejects.append(Reject(name, "the function returned None", False, "filtered"))
                else:
                    yield row, {n: v for n, v in _checked(result, schema).items() if n != unused}
            except BadInputError as error:
                rejects.append(Reject(name, f"from the function: {error}"))

    blocks, left_out = into_blocks(results()), dict(enumerate(batch.sources))
    # Even without examples, the batch may be all that its shard has.
    for block in _at_least_one(blocks):
        rows = block.lines.tolist()
        origin = Origin(
            f"the function's {place.split} results", place.position + min(rows, default=0)
        )
        sources = [left_out.pop(row) for row in rows] if batch.sources else []
        yield Mapped(
            place._replace(position=origin.line), Spooled.of(origin, block, scratch), sources
        )
        yield stats_of_block(origin, block._replace(roles=Roles(widens=True)), None)
    yield from map(source_part, left_out.values())  # They keep their splits, should they return.
    yield from stage_rejects(rejects, f"\U0010ffff{place.split} {place.position:020d}", scratch)


def plan_mapped(stats: ExampleStats, before: Schema) -> ExamplePlan:
    """Return the plan for the results. Classes, times and images stay so while they can."""
    kinds = stats.ordered_kinds()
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
    folds = before.folds if FOLD in features else msgspec.UNSET
    schema = Schema(features=features, columns=columns, transformed=True, folds=folds, **roles)
    ids = {n: f.class_names for n, f in features.items() if f.class_names is not None}
    return ExamplePlan(schema, list(features), ids)


def to_batch(mapped: Mapped, plan: ExamplePlan) -> Batch:
    """Return results as the writer takes them."""
    columns = feature_columns(flatten(mapped.block.load(), plan), plan)
    return Batch(mapped.place, columns, mapped.sources)


def _at_least_one(blocks: Iterator[Loaded]) -> Iterator[Loaded]:
    yield next(blocks, Loaded(np.zeros(0, np.int64), {}))
    yield from blocks


def _checked(result: Any, schema: Schema) -> Element:
    element = checked(result, None)
    if schema.label and schema.label not in element:
        raise BadInputError(f"found no {schema.label!r}, which is the label")
    for name in element.keys() & schema.features.keys():
        codec_for(schema[name]).check_result(name, element[name])
    classes = {
        n: f for n, f in schema.features.items() if f.class_names is not None and n in element
    }
    return element | checked({name: element[name] for name in classes}, classes)

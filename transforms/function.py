"""A user's function on each example, after it is decoded and before it is split."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import apache_beam as beam
import numpy as np
import pyarrow as pa
from apache_beam.pvalue import AsSingleton

from recordmill.errors import BadInputError
from recordmill.features.contents import Columns, stored_columns
from recordmill.formats.checksums import digest
from recordmill.formats.example_encoder import encode_examples
from recordmill.readers.cells import plain_value
from recordmill.readers.values import Example, ExampleColumns
from recordmill.schemas.schema import Schema
from recordmill.sources.examples.elements import Element, checked_result, into_blocks
from recordmill.sources.examples.stats import rows_in_a_block
from recordmill.sources.functions import Caller, Function
from recordmill.store.builds import BuildContext
from recordmill.store.split_reader import Records
from recordmill.transforms.batches import Batch, SourceExamples
from recordmill.transforms.encode import with_files
from recordmill.transforms.index import Index, IndexSlice
from recordmill.transforms.results import (
    FILTERED,
    ConvertResults,
    columns_of_file,
    refused,
    stage_results,
)
from recordmill.transforms.resume import resumed
from recordmill.transforms.stages import Composite, flat_map, flatten
from recordmill.transforms.stored_results import FindStoredResults


class MapExamples(Composite):
    """Examples to what `function` makes of each, with the schema of those.

    It is called only for those whose results the previous version does not have.
    """

    def __init__(self, function: Function) -> None:
        super().__init__()
        self._caller = Caller(function)

    def expand(self, examples: SourceExamples) -> SourceExamples:
        found = examples.batches | FindStoredResults(examples.context)
        context = AsSingleton(examples.context)
        called = found.new | beam.GroupByKey() | flat_map(call_function, context, self._caller)
        results = flatten("Results", *found.stored, called.main)
        batches, context = results | ConvertResults(examples.context, (*found.stats, called.stats))
        findings = (*examples.findings, *found.findings, called.findings)
        return SourceExamples(batches, context, findings)


def examples_of(
    values: pa.RecordBatch, index: Index, context: BuildContext
) -> Iterator[tuple[ExampleColumns, Columns]]:
    """Yield examples as readers would have them, in runs with or without the label.

    Each run comes with its columns as they would be stored.
    """
    labelled = context.schema.with_optional(context.schema.features)
    unlabelled, label = labelled.without_label(), labelled.label
    step = rows_in_a_block(context.totals.size // context.totals.rows)
    for start in range(0, len(values), step):
        columns = with_files(values.slice(start, step), context)
        records = encode_examples(stored_columns(columns, labelled)).to_pylist()
        has_label = np.asarray(columns[label].is_valid()) if label else np.full(len(records), True)
        for rows in np.split(np.arange(len(records)), np.flatnonzero(np.diff(has_label)) + 1):
            run = Records(records[rows[0] : rows[-1] + 1], rows + start, index.key)
            own = {name: it.slice(rows[0], len(rows)) for name, it in columns.items()}
            yield ExampleColumns(run, labelled if has_label[rows[0]] else unlabelled), own


def call_function(
    group: tuple[str, Iterable[Batch | IndexSlice]], context: BuildContext, caller: Caller
) -> Iterator[Any]:
    """Yield the results for some rows of a batch. A batch of rejected files goes on as it is."""
    (batch,) = (it for it in group[1] if isinstance(it, Batch))
    if batch.values is None:
        yield batch
    elif slices := [it for it in group[1] if isinstance(it, IndexSlice)]:
        index = Index.gather(slices)
        index = index.take(np.argsort(index["row"]))
        name = "call", batch.name, batch.index.crc, digest(index["input"].tobytes())
        results = _called(
            batch.name, index, batch.load_values().take(index["row"]), context, caller
        )
        yield from resumed(context, name, results, context.scratch)


class _Result(NamedTuple):
    row: int
    part: int
    unchanged: set[str]
    """The files that are as the function got them."""


def _called(
    name: str, index: Index, values: pa.RecordBatch, context: BuildContext, caller: Caller
) -> Iterator[Any]:
    refusals: dict[int, str] = {}
    for run, columns in examples_of(values, index, context):
        results: list[_Result] = []
        elements = _elements(run, index, caller, context.schema.label, results, refusals)
        for block in into_blocks(enumerate(elements)):
            rows, parts, unchanged = zip(*(results[it] for it in block.lines), strict=True)
            kept, places = dict[str, pa.Array](), np.array(rows) - run.positions[0]
            for file in set[str]().union(*unchanged):
                chosen = pa.array(places, mask=np.array([file not in it for it in unchanged]))
                kept |= {
                    it: columns[it].take(chosen)
                    for it in columns_of_file(file, columns, run.schema)
                }
            own = index.take(np.array(rows)).with_columns(part=np.array(parts, np.int32))
            order = f"{name}\0{rows[0]:09d}.{parts[0]:09d}"
            yield from stage_results(order, own, block, kept, run.schema, context)
    if refusals:
        own = index.take(np.array(list(refusals))).with_columns(refusal=list(refusals.values()))
        yield from refused(f"{name}\0refused", own, context)


def _elements(
    run: ExampleColumns,
    index: Index,
    caller: Caller,
    label: str | None,
    results: list[_Result],
    refusals: dict[int, str],
) -> Iterator[Element]:
    """Yield what the function makes of some examples. Add to `results` and `refusals` meanwhile."""
    schema, rows = run.schema, run.positions.tolist()
    watched = [it for it, feature in schema.features.items() if feature.is_file]
    ours, theirs = itertools.tee(run.examples(fill=False))
    # It may change its example in place.
    given = (it | {name: it[name].copy() for name in watched if name in it} for it in theirs)
    returned = caller(zip(map(index.name, rows), given, strict=True))
    for row, example, result in zip(rows, ours, returned, strict=True):
        try:
            if not (elements := _checked(result, example, schema, label)):
                refusals[row] = FILTERED
        except BadInputError as error:
            elements, refusals[row] = [], f"from the function: {error}"
        for part, element in enumerate(elements):
            same = {
                it for it in watched if it in example and _is_same(element.get(it), example[it])
            }
            results.append(_Result(row, part, same))
            yield element


def _checked(result: Any, given: Example, schema: Schema, label: str | None) -> list[Element]:
    """An example keeps its label, and gets none if its `schema` has none."""
    elements, key = [], schema.key
    for part, each in enumerate(result if isinstance(result, list) else [result]):
        if each is not None:
            element = checked_result(each, schema.features)
            if schema.label and label not in element:
                raise BadInputError(f"found no {label!r}, which is the label")
            if isinstance(result, list) and key and _is_same(element.get(key), given[key]):
                element[key] = f"{plain_value(given[key], schema[key])}#{part}"
            elements.append(
                {name: it for name, it in element.items() if schema.label or name != label}
            )
    return elements


def _is_same(result: Any, given: Any) -> bool:
    is_alike = not isinstance(given, np.ndarray) or getattr(result, "dtype", None) == given.dtype
    return is_alike and np.array_equal(result, given)

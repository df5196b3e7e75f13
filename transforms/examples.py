"""Reading a source or a dataset as dicts, in a user's pipeline.

A dict cannot carry a schema through a user's steps. So each transform here leaves an `Upstream` on
its PCollection, which WriteDataset finds by going back through the graph.
"""

import dataclasses
import functools
import os
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any, NamedTuple

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from apache_beam.options.pipeline_options import GoogleCloudOptions
from apache_beam.pvalue import AsIter, AsSingleton, PBegin, PCollection, TaggedOutput
from apache_beam.transforms.window import TimestampedValue
from msgspec.structs import replace

from recordmill.errors import DataError, UsageError
from recordmill.features.contents import count_contents, describe_split
from recordmill.formats.arrow_blobs import load
from recordmill.formats.draws import draw
from recordmill.formats.lists import columns_of
from recordmill.readers.dataset import Expect, open
from recordmill.readers.split import Split
from recordmill.readers.values import Example, ExampleColumns
from recordmill.reporting.findings import Findings
from recordmill.reporting.logs import log_source
from recordmill.reporting.stats import Merged
from recordmill.schemas.recipe import AnySource, Recipe
from recordmill.schemas.schema import Schema
from recordmill.sources.examples.memory import SPLIT
from recordmill.sources.files.decoding import FILES
from recordmill.sources.kinds import reader_for
from recordmill.storage.files import absolute, cache_folder
from recordmill.store.builds import BuildContext
from recordmill.store.parts import all_rejects
from recordmill.store.reject_limits import check_boxes, judge
from recordmill.transforms.batches import Batch
from recordmill.transforms.begin import BeginBuild
from recordmill.transforms.build import ReadSource
from recordmill.transforms.describe import Description
from recordmill.transforms.function import examples_of
from recordmill.transforms.index import Index
from recordmill.transforms.stages import AllFindings, all_findings, flat_map, once, summed

_OF_READING = {
    *("splits", "split_by_name", "split_column", "map_split", "zip_encoding", "max_rejects"),
    *("min_size", "corrections", "map_class", "drop_class", "rename", "feature_names"),
}


class Read(NamedTuple):
    """What a transform has read."""

    schema: Schema
    splits: Collection[str]


class Upstream(NamedTuple):
    """The side inputs that a transform leaves for WriteDataset."""

    read: AsSingleton
    findings: AllFindings = ()


class ReadExamples(beam.PTransform):
    """A PTransform that reads a source as dicts of NumPy values. A missing feature is left out.

    `WriteDataset` keeps their types, classes and predefined splits. See docs/reference/own-code.md.

    Args:
        source: What to read, such as `Images(...)` or `Table(...)`.
        **settings: The settings of `Recipe` that concern reading: `splits`, `split_by_name`,
            `split_column`, `map_split`, `zip_encoding`, `max_rejects`, `min_size`, `corrections`,
            `map_class`, `drop_class`, `rename` and `feature_names`.
    """

    def __init__(self, source: AnySource, **settings: Any) -> None:
        super().__init__()
        for name in settings.keys() - _OF_READING:
            raise UsageError(f"ReadExamples takes no {name}. WriteDataset may.")
        # It splits nothing, so it has no leak to ask about.
        self._recipe = Recipe(source, cache_folder(), allow_leaks=True, **settings).with_paths(
            absolute
        )

    def expand(self, begin: PBegin) -> PCollection[dict[str, Any]]:
        pipeline = begin.pipeline
        scratch = pipeline.options.view_as(GoogleCloudOptions).temp_location or cache_folder()
        recipe = dataclasses.replace(self._recipe, output=absolute("examples", absolute(scratch)))
        source = begin | BeginBuild(recipe, transformed=True) | ReadSource(recipe)
        context = AsSingleton(source.context)
        reviewed = source.batches | flat_map(review_batch, context)
        findings = all_findings((*source.findings, reviewed.findings))
        judged = once(pipeline, judge_source, context, summed("Splits", reviewed.stats), findings)
        # With this side input, no example is given until the whole source has passed.
        read = AsSingleton(judged.main)
        examples = reviewed.main | flat_map(read_batch, context, read)
        once(pipeline, discard_scratch, context, AsIter(examples.findings))
        return _leaving(Upstream(read, (judged["report"],)), examples.main)


class ReadDataset(beam.PTransform):
    """A PTransform that reads a split as dicts of NumPy values. A missing feature is left out.

    It takes a dataset's folder, a split's name, and `expect` as for `open`. The dataset is checked
    when the transform is made, and each record as it is read. `WriteDataset` keeps the types, the
    classes and the split.
    """

    def __init__(
        self, dataset: str | os.PathLike[str], split: str = "train", *, expect: Expect = None
    ) -> None:
        super().__init__()
        self._split = open(dataset, expect=expect)[split]

    def expand(self, begin: PBegin) -> PCollection[dict[str, Any]]:
        split = self._split
        read = begin | "Schema" >> beam.Create([Read(split.schema, split.reader.splits)])
        examples = begin | beam.Create(range(len(split.files))) | flat_map(read_part, split)
        return _leaving(Upstream(AsSingleton(read)), examples.main)


def find_upstream(elements: PCollection[Any]) -> list[Upstream]:
    """Return what was left by the transforms whose examples lead to a PCollection."""
    found, reached = [], [elements]
    for each in reached:
        if upstream := getattr(each, "recordmill_upstream", None):
            found.append(upstream)
        elif each.producer:
            reached += [it for it in each.producer.inputs if it not in reached]
    return found


@functools.cache
def timestamp_of(split: str) -> int:
    """Return the timestamp of a split's examples. A Map that makes new dicts keeps it."""
    return draw(0, "timestamp", split) % 2**32


def review_batch(batch: Batch, context: BuildContext) -> Iterator[Any]:
    """Pass a batch on with its counts by split, and the warnings and questions about its files."""
    if batch.values is None:
        return
    values, splits = batch.load_values(), _splits_of(batch)
    for split in splits.unique().to_pylist():
        own = values.filter(pc.equal(splits, split))
        contents = count_contents(columns_of(own), context.schema)
        yield Description(Counter({split: len(own)}), {split: contents})
    if FILES in values.schema.names:
        yield from reader_for(context).review(values.select([FILES]), splits.to_pylist())
    yield batch


def judge_source(
    context: BuildContext, stats: Merged, findings: Iterable[Findings]
) -> Iterator[Read | TaggedOutput]:
    """Fail where a build would, for questions or rejects. Otherwise log what it would."""
    found, schema, counted = Merged(findings)[Findings], context.schema, stats[Description]
    splits = {it: describe_split(n, counted.contents[it], schema) for it, n in counted.rows.items()}
    if failure := judge(splits, schema, found, context.recipe):
        raise DataError(failure)
    check_boxes(found, context.recipe, None)
    # They have been judged, and must not count against the few examples that a filter leaves.
    rejects = [replace(it, fault=False) for it in all_rejects(found)]
    log_source(str(context.recipe.source.path), found.warnings(), rejects)
    yield TaggedOutput("report", Findings(rejects=rejects, texts=set(found.warnings())))
    yield Read(schema, set(splits))


def read_batch(batch: Batch, context: BuildContext, read: Read) -> Iterator[Any]:
    """Yield a batch's examples."""
    splits = _splits_of(batch).to_pylist()
    for columns, _ in examples_of(batch.load_values(), Index.of(load(batch.index)), context):
        yield from _elements(columns, splits.__getitem__, read.splits)


def read_part(part: int, split: Split) -> Iterator[Any]:
    """Yield one of as many equal parts of a split as it has shards."""
    start, stop = (n * len(split) // len(split.files) for n in (part, part + 1))
    reader = split.reader
    for records in reader.blocks(range(start, stop)):
        columns = ExampleColumns(records, split.schema)
        yield from _elements(columns, lambda it: reader.place(it)[0], reader.splits)


def discard_scratch(context: BuildContext, after: object) -> Iterator[None]:
    """Delete what reading staged."""
    context.staging.discard()
    return iter(())


def _splits_of(batch: Batch) -> pa.Array:
    return load(batch.index)["predefined"].cast(pa.string()).fill_null("train")


def _elements(
    columns: ExampleColumns, split_at: Callable[[int], str], splits: Collection[str]
) -> Iterator[TimestampedValue[Example]]:
    has_pixels = bool(columns.schema.with_pixels)
    for row, example in enumerate(columns.examples(fill=False)):
        example = columns.with_jpegs(example, row) if has_pixels else example
        split = split_at(columns.positions[row]) if len(splits) > 1 else next(iter(splits))
        if splits != {"train"}:
            example[SPLIT] = np.str_(split)
        yield TimestampedValue(example, timestamp_of(split))


def _leaving(upstream: Upstream, examples: PCollection[Any]) -> PCollection[Any]:
    examples.recordmill_upstream = upstream
    return examples

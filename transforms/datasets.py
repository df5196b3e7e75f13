"""Writing a whole dataset from inside any pipeline."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsSingleton, PCollection

from recordmill.errors import DataError, UsageError
from recordmill.reporting.findings import Finding
from recordmill.schemas.arrays import Examples
from recordmill.schemas.features import Feature, Waveform
from recordmill.schemas.recipe import Recipe
from recordmill.schemas.schema import Schema
from recordmill.schemas.settings import Task
from recordmill.schemas.specs import declared_feature
from recordmill.sources.examples.memory import SPLIT, kept_schema, rough_size, spool_elements
from recordmill.sources.examples.stats import BLOCK_BYTES, Roles
from recordmill.storage.files import absolute
from recordmill.store.builds import BuildContext
from recordmill.text import quoted, some, suggest
from recordmill.transforms.begin import BeginBuild
from recordmill.transforms.build import StoreExamples
from recordmill.transforms.examples import Read, find_upstream, timestamp_of
from recordmill.transforms.publish import TidyUp
from recordmill.transforms.rows import ParseRows, Parts, Work
from recordmill.transforms.stages import flat_map, once

_NOT_FOR_A_PCOLLECTION = ("splits", "shuffle", "workers", "beam_args", "function")


class WriteDataset(beam.PTransform):
    """A PTransform that writes a bounded PCollection of dicts as a dataset's next version.

    It gives that version's path or, if nothing has changed, the newest version's. Examples from
    `ReadExamples` or `ReadDataset` keep their types, classes, label, key and predefined splits. See
    docs/reference/own-code.md.

    Args:
        output: The dataset's folder.
        schema: The (dtype, shape) of each feature by name, or a `Schema`. An element that does not
            match it is rejected. By default it is inferred.
        label: The feature to predict.
        task: Whether a label that is a number is a class (`"classify"`) or a value (`"regress"`).
        classes: The classes, in the order of their ids.
        key: A feature that holds a unique id for each example.
        split_column: The entry of an element that names its split, such as `"test"`. Elements
            without one are split by ratio.
        **settings: Settings of `Recipe`, such as `val_ratio`, except `splits`, `shuffle`,
            `function`, `workers` and `beam_args`.
    """

    def __init__(
        self,
        output: str | os.PathLike[str],
        schema: Mapping[str, Any] | Schema | None = None,
        *,
        label: str | None = None,
        task: Task | None = None,
        classes: Sequence[str | int] | None = None,
        key: str | None = None,
        split_column: str | None = None,
        **settings: Any,
    ) -> None:
        super().__init__()
        features: Mapping[str, Feature] | None = None
        if isinstance(schema, Schema):
            features, label, key = schema.features, label or schema.label, key or schema.key
            if classes and label in features and features[label].class_names is not None:
                raise UsageError("The schema gives the label's classes, so leave out classes=.")
            if label == schema.label and label and schema[label].class_names is None:
                task = task or "regress"
        elif schema is not None:
            features = {name: declared_feature(name, each) for name, each in schema.items()}
        for name in label, key, settings.get("group_by"):
            if features is not None and name is not None and name not in features:
                raise UsageError(f"The schema has no {name!r}. {suggest(name, features)}")
        for name in settings.keys() & _NOT_FOR_A_PCOLLECTION:
            hint = "split_column= gives those" if name == "splits" else "the pipeline decides that"
            raise UsageError(f"WriteDataset takes no {name}: {hint}.")
        source = Examples("a pipeline", label=label, task=task, classes=classes, key=key)
        self._recipe = Recipe(source, output, **settings).with_paths(absolute)
        self._features, self._split_column = features, split_column

    def expand(self, elements: PCollection[Any]) -> PCollection[str]:
        recipe, pipeline, upstream = self._recipe, elements.pipeline, find_upstream(elements)
        context, findings = pipeline | BeginBuild(recipe, features=self._features, has_order=False)
        joined = once(pipeline, join_reads, AsSingleton(context), *(it.read for it in upstream))
        read = AsSingleton(joined.main)
        spooled = (
            elements
            | beam.Map(with_split, read, self._split_column)
            | beam.WindowInto(beam.window.GlobalWindows())
            | beam.BatchElements(BLOCK_BYTES, BLOCK_BYTES, element_size_fn=rough_size)
            | flat_map(stage_elements, AsSingleton(context), read, self._split_column)
        )
        findings = (*findings, spooled.findings, *(each for it in upstream for each in it.findings))
        parts = Parts(spooled.main, context, findings)
        return parts | ParseRows() | StoreExamples(recipe) | TidyUp(context)


def join_reads(context: BuildContext, *reads: Read) -> Iterator[Read]:
    """Yield the features and the splits to keep, of all that was read upstream."""
    source, features, label, key = context.recipe.source, dict[str, Feature](), None, None
    assert isinstance(source, Examples)
    for read in reads if context.features is None else ():
        kept = kept_schema(read.schema, source, context.previous)
        kept = kept or kept_schema(read.schema.without_label(), source, context.previous)
        assert kept
        label, key = label or kept.label, key or kept.key
        for name, feature in kept.features.items():
            first = features.setdefault(name, feature)
            if _meaning(first) != _meaning(feature):
                raise DataError(
                    f"{quoted(name)} was read with {_meaning(first)} and with {_meaning(feature)}. "
                    "Read every source with the same, or convert the values and pass a schema."
                )
    splits = {split for read in reads for split in read.splits}
    yield Read(Schema(features=features, label=label, key=key), splits)


def with_split(
    element: Any, read: Read, column: str | None, timestamp: Any = beam.DoFn.TimestampParam
) -> Any:
    """Return an element with the split that it was read from, if a step has dropped that entry."""
    # Beam gives the earliest time there is to the elements of other sources, such as Create.
    may_be_held_out = timestamp >= 0 and any(split != "train" for split in read.splits)
    if not (may_be_held_out and isinstance(element, Mapping)):
        return element
    if element.get(SPLIT) or (column and element.get(column)):
        return element
    for split in read.splits:
        if timestamp == timestamp_of(split) or len(read.splits) == 1:
            return {**element, SPLIT: split}
    raise DataError(
        f"Found an element without {SPLIT!r} after a step that groups, batches or timestamps "
        f"elements, so it could be of any of {some(sorted(read.splits))}. Keep that entry through "
        "the step, and set it to 'train' before the step where there is none."
    )


def stage_elements(
    elements: list[Any], context: BuildContext, read: Read, split_column: str | None
) -> Iterator[Any]:
    """Yield some elements as staged blocks, and a reject for each that does not fit."""
    kept = read.schema
    roles = Roles(kept.label, kept.key, features=kept.features, widens=context.features is None)
    for it in spool_elements(elements, context, split_column, roles):
        yield it if isinstance(it, Finding) else Work(it).keyed()


def _meaning(feature: Feature) -> str:
    """Say what the values stand for, where that cannot be told from them."""
    if isinstance(feature, Waveform):
        return f"{feature.sample_rate:,} Hz"
    return f"the classes {list(feature.class_names)}" if feature.class_names else "no classes"

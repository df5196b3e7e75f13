"""Writing a whole dataset from inside any pipeline, and reading one back."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsSingleton, PBegin, PCollection

from recordmill.errors import UsageError
from recordmill.readers.dataset import Expect, open
from recordmill.readers.split import Split
from recordmill.readers.values import decode_record, without_missing
from recordmill.reporting.findings import Finding
from recordmill.schemas.arrays import Examples
from recordmill.schemas.features import Feature
from recordmill.schemas.recipe import Recipe
from recordmill.schemas.schema import Schema
from recordmill.schemas.settings import Task
from recordmill.schemas.specs import declared_feature
from recordmill.sources.examples.memory import rough_size, spool_elements
from recordmill.sources.examples.stats import BLOCK_BYTES
from recordmill.storage.files import absolute
from recordmill.store.builds import BuildContext
from recordmill.text import suggest
from recordmill.transforms.begin import BeginBuild
from recordmill.transforms.build import StoreExamples
from recordmill.transforms.findings import flat_map
from recordmill.transforms.publish import TidyUp
from recordmill.transforms.rows import ParseRows, Work

_NOT_FOR_A_PCOLLECTION = ("splits", "shuffle", "workers", "beam_args")


class WriteDataset(beam.PTransform):
    """A PTransform that writes a bounded PCollection of dicts as a dataset's next version.

    It gives that version's path or, if nothing has changed, the newest version's. See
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
        **settings: Settings of `Recipe`, such as `val_ratio`, except `splits`, `shuffle`, `workers`
            and `beam_args`.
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
        recipe = self._recipe
        context, findings = elements.pipeline | BeginBuild(
            recipe, features=self._features, has_order=False
        )
        spooled = (
            elements
            | beam.WindowInto(beam.window.GlobalWindows())
            | beam.BatchElements(BLOCK_BYTES, BLOCK_BYTES, element_size_fn=rough_size)
            | flat_map(_stage_elements, AsSingleton(context), self._split_column)
        )
        examples = spooled.main | ParseRows(context, [*findings, spooled.findings])
        return examples.batches | StoreExamples(recipe, examples) | TidyUp(context)


class ReadDataset(beam.PTransform):
    """A PTransform that reads a split as dicts of NumPy values. A missing feature is left out.

    It takes a dataset's folder, a split's name, and `expect` as for `open`. The dataset is checked
    when the transform is made, and each record as it is read.
    """

    def __init__(
        self, dataset: str | os.PathLike[str], split: str = "train", *, expect: Expect = None
    ) -> None:
        super().__init__()
        self._split = open(dataset, expect=expect)[split]

    def expand(self, begin: PBegin) -> PCollection[dict[str, Any]]:
        shards = beam.Create(range(len(self._split.files)))
        return (begin | shards | flat_map(_read_shard, self._split)).main


def _stage_elements(
    elements: list[Any], context: BuildContext, split_column: str | None
) -> Iterator[Any]:
    for it in spool_elements(elements, context, split_column):
        yield it if isinstance(it, Finding) else Work(it).keyed()


def _read_shard(shard: int, split: Split) -> Iterator[dict[str, Any]]:
    for where, record in split.records(shard):
        yield without_missing(decode_record(record, split.schema, where), split.schema)

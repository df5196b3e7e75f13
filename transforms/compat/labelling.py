"""The transforms of release 0.1 that tell more of each image file than its listing does."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsIter, AsSingleton, PCollection

from recordmill.planning.context import BuildContext
from recordmill.planning.file_table import gather_files, to_inputs, to_table
from recordmill.planning.index import Positions
from recordmill.planning.results import Keyed, Merged, bucket_of
from recordmill.reporting.findings import Finding
from recordmill.schemas.images import Images
from recordmill.schemas.inputs import Input
from recordmill.sources.files.copies import shared_sizes, size_classes, with_digests
from recordmill.sources.files.labelled import TABLES, with_groups
from recordmill.sources.files.labels import label_files
from recordmill.sources.images.reader import ImageReader
from recordmill.transforms.compat.adapter import Adapter, Audit, context_of
from recordmill.transforms.compat.inputs import by_key
from recordmill.transforms.scan import plan_source
from recordmill.transforms.steps import FlowTransform, Method, once, per_key, step


class LabelImages(Adapter):
    """Inputs to inputs with a label, by the rule of `images`. The rest are rejected."""

    def __init__(self, images: Images, *, previous: str | None = None, audit: Audit) -> None:
        super().__init__(audit, context_of(images, previous=previous))

    def expand(self, files: PCollection[Input]) -> PCollection[Input]:
        flow = self._flow(files, previous=self._previous(files.pipeline))
        rows = flow.context | step(_read_label_file)
        named = per_key(
            [by_key(files)], Method(ImageReader, "list_files"), AsSingleton(flow.context)
        )
        survey = Method(ImageReader, "survey_names")
        surveyed = per_key([rows.keyed, named.keyed], survey, AsSingleton(flow.context))
        planned = once(flow.context, [rows.stats, surveyed.stats], plan_source, ImageReader)
        labelled = per_key([surveyed.keyed], _label, AsSingleton(planned.results))
        self._report(flow, rows, surveyed, planned, labelled)
        return labelled.results


class GroupByPattern(FlowTransform):
    """Inputs to inputs with the group that a regular expression finds in their key."""

    def __init__(self, pattern: str, *, audit: Audit) -> None:
        super().__init__()
        self._pattern, self._audit = pattern, audit

    def expand(self, inputs: PCollection[Input]) -> PCollection[Input]:
        grouped = per_key([by_key(inputs)], _find_groups, self._pattern)
        self._audit.add(grouped.findings)
        return grouped.results


class DigestEqualSizes(FlowTransform):
    """Inputs to the same inputs, with a digest on each that could be a duplicate."""

    def expand(self, inputs: PCollection[Input]) -> PCollection[Input]:
        sized = per_key([by_key(inputs)], _count_sizes)
        shared = inputs.pipeline | beam.Impulse() | step(_shared_sizes, AsIter(sized.stats))
        return per_key([sized.keyed], _digest, AsSingleton(shared.results)).results


def _read_label_file(context: BuildContext) -> Iterator[Keyed | Finding]:
    return ImageReader(context).list_files([TABLES]) if context.recipe.source.tables else iter(())


def _label(items: list[Any], context: BuildContext) -> Iterator[Input | Finding]:
    yield from to_inputs((yield from label_files(gather_files(items), *context.plan.details[:3])))


def _find_groups(files: list[Input], pattern: str) -> Iterator[Input | Finding]:
    yield from to_inputs((yield from with_groups(to_table(files), pattern)))


def _count_sizes(files: list[Input]) -> Iterator[Keyed | Counter[int]]:
    yield from (Keyed(bucket_of(item.key), item) for item in files)
    yield Counter(size_classes(to_table(files)).tolist())


def _digest(files: list[Input], sizes: Positions) -> list[Input]:
    return to_inputs(with_digests(to_table(files), sizes))


def _shared_sizes(_: bytes, counts: Iterable[Counter[int]]) -> Iterator[Positions]:
    yield shared_sizes(Merged(counts)[Counter])

"""The transforms of release 0.1 for image files that have their splits."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsSingleton, PCollection
from msgspec.structs import replace

from recordmill.planning.context import BuildContext
from recordmill.planning.file_blocks import file_cells, files_in
from recordmill.planning.ordering import Rows
from recordmill.planning.results import Keyed, Merged, bucket_of
from recordmill.reporting.findings import Finding
from recordmill.schemas.images import Images
from recordmill.schemas.inputs import Input
from recordmill.schemas.recipe import Recipe
from recordmill.schemas.schema import Schema
from recordmill.schemas.summary import Summary
from recordmill.sources.files.loading import Chunk
from recordmill.sources.files.schema import label_keys, planned_splits
from recordmill.sources.files.shards import FileShards
from recordmill.sources.images.listed import PhotoList
from recordmill.sources.images.model_garden import batch_for_model_garden, schema_for_model_garden
from recordmill.sources.images.reader import ImageReader
from recordmill.store.gates import check_gates
from recordmill.store.staging import Staging
from recordmill.store.writer import Batch, WrittenShard, columns_of
from recordmill.transforms.compat.adapter import Adapter, Audit, context_of, findings_in, run_of
from recordmill.transforms.compat.inputs import with_blocks
from recordmill.transforms.compat.splitting import match_files
from recordmill.transforms.compat.writing import Ending, schema_of
from recordmill.transforms.order import OrderIntoChunks, plan_shards
from recordmill.transforms.previews import ListPhotos, PreviewVersion
from recordmill.transforms.scan import InferSchema, Load
from recordmill.transforms.steps import Flow, FlowTransform, once, per_key, step

StoredSize = Callable[[Input], int]


def file_size(item: Input) -> int:
    """Estimate a record's bytes as those of its file."""
    return item.size


class InferImageSchema(Adapter):
    """Inputs with labels and splits to their one Schema. `previous` classes keep their ids."""

    def __init__(self, images: Images, *, previous: Sequence[str] = (), audit: Audit) -> None:
        super().__init__(audit, context_of(images)._replace(previous_classes=tuple(previous)))

    def expand(self, inputs: PCollection[Input]) -> PCollection[Schema]:
        flow = self._flow(inputs, previous=self._previous(inputs.pipeline))
        flow = with_blocks(flow, True) | InferSchema(ImageReader)
        self._report(flow)
        return schema_of(flow)


class CheckGates(Adapter):
    """Inputs with splits to their `schema` again, unless a gate would refuse them."""

    def __init__(self, recipe: Recipe, previous: str, schema: PCollection[Schema]) -> None:
        super().__init__(None, context_of(previous=previous)._replace(recipe=recipe))
        self._schema = schema

    def expand(self, inputs: PCollection[Input]) -> PCollection[Schema]:
        flow = _with_splits(self._flow(inputs, schema=self._schema))
        return (flow.context | step(_check_gates)).results


class PreviewImages(Ending):
    """Inputs with labels and splits to the Summary of a dry run. Nothing is decoded or written."""

    def expand(self, inputs: PCollection[Input]) -> PCollection[Summary]:
        return _with_splits(self._last_flow(inputs)) | PreviewVersion()


class KeepShards(Adapter):
    """Inputs from RecallImages, with splits, to three PCollections.

    These are the inputs still to be written, the WrittenShards that were linked from `version`,
    and the `layouts` for ShuffleIntoChunks, whose other options this must share. Without `link`,
    every record is written again, though from its old shard.
    """

    def __init__(
        self,
        version: str,
        staging: Staging,
        schema: PCollection[Schema],
        *,
        link: bool = True,
        shuffle: bool = True,
        shards: int | None = None,
        stored_size: StoredSize = file_size,
        audit: Audit,
    ) -> None:
        context = context_of(previous=version, shuffle=shuffle, shards=shards)
        super().__init__(audit, context._replace(reuses_records=True, links_shards=link))
        self._staging, self._schema, self._stored_size = staging, schema, stored_size

    def expand(self, inputs: PCollection[Input]) -> tuple[PCollection[Any], ...]:
        pipeline, sized = inputs.pipeline, inputs | beam.Map(_with_size, self._stored_size)
        run, previous = run_of(pipeline, self._staging).result, self._previous(pipeline)
        flow = self._flow(sized, schema=self._schema, run=run, previous=previous)
        flow, work = plan_shards(with_blocks(flow, True), ImageReader)
        kept = per_key(work, _keep, AsSingleton(flow.context))
        self._report(flow, kept)
        files = per_key([kept.keyed], iter).results
        return files, kept.results, flow.context | beam.Map(attrgetter("layouts"))


class ResumeImages(Adapter):
    """Inputs to inputs that know where a dead run of the same recipe has stored their image."""

    def __init__(self, run: str, recipe: Recipe) -> None:
        super().__init__(None, context_of()._replace(recipe=recipe, resumes=run))

    def expand(self, inputs: PCollection[Input]) -> PCollection[Input]:
        return match_files(self._flow(inputs)).elements


class ShuffleIntoChunks(Adapter):
    """Inputs with splits to Chunks, in a seeded order. `test` keeps its natural order.

    Without `shards`, a split has one for about every 100 MB that `stored_size` estimates.
    `layouts` is that of KeepShards, for the splits that keep theirs.
    """

    def __init__(
        self,
        *,
        seed: int = 0,
        shuffle: bool = True,
        shards: int | None = None,
        stored_size: StoredSize = file_size,
        layouts: PCollection[Any] | None = None,
    ) -> None:
        super().__init__(None, context_of(seed=seed, shuffle=shuffle, shards=shards))
        self._stored_size, self._layouts = stored_size, layouts

    def expand(self, inputs: PCollection[Input]) -> PCollection[Chunk]:
        flow = self._flow(inputs | beam.Map(_with_size, self._stored_size), layouts=self._layouts)
        flow = with_blocks(flow, True) | OrderIntoChunks(ImageReader)
        return flow.elements | beam.Map(_to_chunk)


class LoadImages(Adapter):
    """Chunks to Batches of decoded, resized and encoded images. Bad files are rejected."""

    def __init__(self, images: Images, *, audit: Audit) -> None:
        super().__init__(audit, context_of(images))

    def expand(self, chunks: PCollection[Chunk]) -> PCollection[Batch]:
        flow = self._flow(chunks | beam.Map(_as_batch)) | Load(ImageReader)
        self._report(flow)
        return flow.elements


class ListImages(Adapter):
    """Chunks to one PhotoList: the images of `split` that a build would keep, in its order."""

    def __init__(
        self,
        recipe: Recipe,
        schema: PCollection[Schema],
        split: str,
        *,
        with_train: bool,
        audit: Audit,
    ) -> None:
        super().__init__(audit, context_of()._replace(recipe=recipe))
        self._schema, self._list = schema, ListPhotos(split, with_train)

    def expand(self, chunks: PCollection[Chunk]) -> PCollection[PhotoList]:
        flow = self._flow(chunks | beam.Map(_as_batch), schema=self._schema)
        return flow._replace(findings=(findings_in(self._audit, chunks.pipeline),)) | self._list


class UseModelGardenNames(FlowTransform):
    """Gives Batches of images, or their Schema, the features that Model Garden reads."""

    def expand(self, elements: PCollection[Any]) -> PCollection[Any]:
        return elements | beam.Map(_for_model_garden)


def _with_splits(flow: Flow) -> Flow:
    counted = flow.elements | step(_count_labels)
    return flow._replace(context=once(flow.context, [counted.stats], _add_splits).results)


def _count_labels(item: Input) -> Iterator[Counter[Any]]:
    yield Counter(label_keys(item.split, item.label))


def _add_splits(context: BuildContext, stats: Merged) -> Iterator[BuildContext]:
    yield context._replace(splits=planned_splits(stats[Counter], context.schema))


def _check_gates(context: BuildContext) -> Iterator[Schema]:
    if records := {name: split.records for name, split in context.splits.items()}:
        check_gates(context.schema, records, context.recipe, context.version)
        yield context.schema


def _with_size(item: Input, stored_size: StoredSize) -> Input:
    return replace(item, stored_size=stored_size(item))


def _keep(items: list[Any], context: BuildContext) -> Iterator[Keyed | WrittenShard | Finding]:
    for found in itertools.chain.from_iterable(map(FileShards(context).to_write, items)):
        if isinstance(found, Rows):
            files = (item for item in files_in(columns_of(found.cells)) if item.split)
            yield from (Keyed(bucket_of(item.key), item) for item in files)
        else:
            yield found


def _as_batch(chunk: Chunk) -> Batch:
    return Batch(chunk.place, columns_of(file_cells(chunk.inputs)), [])


def _for_model_garden(element: Any) -> Any:
    # Beam 2.66 can fail on the annotation `Batch | Schema`.
    if isinstance(element, Schema):
        return schema_for_model_garden(element)
    return batch_for_model_garden(element)


def _to_chunk(batch: Batch) -> Chunk:
    return Chunk.of(batch)  # Beam 2.66 cannot check the type of that method's optional argument.

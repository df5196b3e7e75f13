"""The transforms of release 0.1 for tables, arrays and TFRecords."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import apache_beam as beam
import pyarrow as pa
from apache_beam.pvalue import AsSingleton, PCollection
from msgspec.structs import replace

from recordmill.formats.pieces import load
from recordmill.formats.scratch import Piece
from recordmill.planning.blocks import Block, Origin, Totals
from recordmill.planning.context import BuildContext
from recordmill.planning.index import Index, stage_block
from recordmill.planning.results import Merged
from recordmill.reporting.findings import Finding
from recordmill.schemas.arrays import Arrays, Records
from recordmill.schemas.features import Feature
from recordmill.schemas.inputs import Input
from recordmill.schemas.manifest import Compression
from recordmill.schemas.recipe import Recipe
from recordmill.schemas.schema import Schema
from recordmill.schemas.summary import Summary
from recordmill.schemas.tables import Table
from recordmill.sources.arrays.reader import ArrayReader
from recordmill.sources.base import SourceReader
from recordmill.sources.examples.reader import MemoryReader
from recordmill.sources.examples.stats import ExampleBlock
from recordmill.sources.records import RecordReader
from recordmill.sources.rows import FilesRead, Portion, record_digests
from recordmill.sources.split_names import warn_of_pooled
from recordmill.sources.tables.reader import TableReader
from recordmill.store.parts import record_sources
from recordmill.store.writer import Batch, encode_cells
from recordmill.transforms import duplicates as today
from recordmill.transforms.compat.adapter import Adapter, Audit, context_of
from recordmill.transforms.compat.inputs import by_key
from recordmill.transforms.compat.writing import Ending, schema_of
from recordmill.transforms.order import OrderIntoChunks
from recordmill.transforms.previews import PreviewVersion
from recordmill.transforms.previous import add_totals, by_origin
from recordmill.transforms.scan import InferSchema, ReadInputs
from recordmill.transforms.split import AssignSplits
from recordmill.transforms.steps import Flow, once, per_key, run_passes, step

RowsAndDraft = tuple[PCollection["RowBlock"], PCollection[Schema]]


class RowBlock(NamedTuple):
    """A Block under the names that release 0.1 gave its parts."""

    origin: Origin
    cells: Piece
    marks: Piece
    census: Totals
    verdicts: tuple[Piece, ...] = ()
    total_size: int = 0
    total_rows: int = 0
    renewed: bool = False

    def records(self, schema: Schema) -> pa.Array:
        """Return the rows as serialized Examples."""
        return encode_cells(load(self.cells), schema)

    @classmethod
    def stage(
        cls,
        origin: Origin,
        cells: pa.RecordBatch,
        marks: Index,
        classes: Sequence[Any],
        scratch: str,
    ) -> "RowBlock":
        """Stage rows whose index has places in `classes` for labels."""
        return cls(*stage_block(origin, cells, marks, classes.__getitem__, scratch))


class ReadTables(Adapter):
    """Inputs to a pair: RowBlocks, staged under `scratch`, and one draft of their Schema."""

    def __init__(
        self,
        table: Table,
        scratch: str,
        *,
        group_by: str | None = None,
        rename: Mapping[str, str] | None = None,
        previous: str | None = None,
        retype: bool = False,
        appends: bool = False,
        audit: Audit,
    ) -> None:
        settings = {"group_by": group_by, "rename": rename or {}, "allow_schema_change": retype}
        super().__init__(audit, context_of(table, scratch, previous, **settings))

    def expand(self, inputs: PCollection[Input]) -> RowsAndDraft:
        return _read(self, by_key(inputs), TableReader)


class ConvertExamples(Adapter):
    """Blocks to a pair: RowBlocks, staged under `scratch`, and one draft of their Schema."""

    def __init__(
        self,
        source: Arrays | Records,
        scratch: str,
        *,
        features: Mapping[str, Feature] | None = None,
        group_by: str | None = None,
        rename: Mapping[str, str] | None = None,
        previous: str | None = None,
        retype: bool = False,
        audit: Audit,
    ) -> None:
        settings = {"group_by": group_by, "rename": rename or {}, "allow_schema_change": retype}
        context = context_of(source, scratch, previous, **settings)
        super().__init__(audit, context._replace(features=features))

    def expand(self, blocks: PCollection[ExampleBlock]) -> RowsAndDraft:
        return _read(self, by_origin(blocks), MemoryReader)


class ReadArrays(Adapter):
    """Inputs to Blocks: ranges of the arrays in them. What must be unpacked goes to `scratch`."""

    def __init__(self, arrays: Arrays, scratch: str, *, audit: Audit) -> None:
        super().__init__(audit, context_of(arrays, scratch))

    def expand(self, inputs: PCollection[Input]) -> PCollection[ExampleBlock]:
        flow = self._flow(inputs)
        _, cut = run_passes(
            [by_key(inputs)], ArrayReader, ["read_headers", "cut_files"], flow.context
        )
        blocks = per_key([cut.keyed], _ranges_and_digests)
        self._report(flow, cut, blocks)
        return blocks.results


class ReadRecords(Adapter):
    """Inputs to Blocks of their records, staged under `scratch`."""

    def __init__(self, source: Records, scratch: str, *, audit: Audit) -> None:
        super().__init__(audit, context_of(source, scratch))

    def expand(self, inputs: PCollection[Input]) -> PCollection[ExampleBlock]:
        flow = self._flow(inputs)
        blocks = per_key([by_key(inputs)], _read_records, AsSingleton(flow.context))
        self._report(flow, blocks, once(flow.context, [blocks.stats], _warn_of_pooled))
        return blocks.results


class SplitRowsByRatio(Adapter):
    """RowBlocks to those whose rows have splits: exact in count, stratified, whole in groups."""

    def __init__(
        self,
        scratch: str,
        *,
        val: float | None = None,
        test: float | None = None,
        seed: int = 0,
        dedupe: bool = False,
        key: str | None = None,
        previous: str | None = None,
        renewed: PCollection[Piece] | None = None,
        forget_removed: bool = False,
        audit: Audit,
    ) -> None:
        settings = {"val_ratio": val, "test_ratio": test, "seed": seed, "dedupe": dedupe}
        # Only the blocks know of groups. With a key, assuming some makes sure that it is checked.
        more = {"forget_removed": forget_removed, "group_by": key}
        super().__init__(
            audit, context_of(Table(".", key=key), scratch, previous, **settings, **more)
        )
        self._renewed = renewed

    @classmethod
    def of(
        cls, recipe: Recipe, scratch: str, *, audit: Audit, **history: Any
    ) -> "SplitRowsByRatio":
        """Return the transform with a recipe's settings."""
        return cls(
            scratch,
            val=recipe.val_ratio,
            test=recipe.test_ratio,
            seed=recipe.seed,
            dedupe=recipe.dedupe,
            key=getattr(recipe.source, "key", None),
            forget_removed=recipe.forget_removed,
            audit=audit,
            **history,
        )

    def expand(self, blocks: PCollection[RowBlock]) -> PCollection[RowBlock]:
        overrides = self._renewed and self._renewed | beam.combiners.ToList()
        flow = _with_blocks(self._splitting_flow(blocks, new_overrides=overrides))
        flow = flow | today.DropDuplicates(self._context.recipe) | AssignSplits()
        self._report(flow)
        return flow.elements | beam.Map(_as_split_rows, AsSingleton(flow.context))


class ReportTwins(Adapter):
    """Counts the RowBlocks' tensors that recur, with any label or key, and passes all on."""

    def __init__(self, draft: PCollection[Schema], scratch: str, *, audit: Audit) -> None:
        super().__init__(audit, context_of(Table("."), scratch))

    def expand(self, blocks: PCollection[RowBlock]) -> PCollection[RowBlock]:
        flow = _with_blocks(self._flow(blocks))
        self._report(flow | today.ReportDuplicates(flow.elements))
        return blocks


class DescribeRows(Adapter):
    """RowBlocks with splits to their one Schema: `draft`, with what is optional, and statistics."""

    def __init__(self, draft: PCollection[Schema], *, audit: Audit) -> None:
        super().__init__(audit, context_of(Table(".")))
        self._draft = draft

    def expand(self, blocks: PCollection[RowBlock]) -> PCollection[Schema]:
        flow = _with_blocks(self._flow(blocks, draft=self._draft)) | InferSchema(TableReader)
        self._report(flow)
        return schema_of(flow)


class ShuffleRowsIntoBatches(Adapter):
    """RowBlocks with splits to Batches, in a seeded order.

    `test` keeps the source's order, unless `shuffle="all"`.
    """

    def __init__(
        self,
        scratch: str,
        *,
        shuffle: bool | Literal["all"] = True,
        shards: int | None = None,
        compression: Compression = "gzip",
        layouts: PCollection[Any] | None = None,
    ) -> None:
        settings = {"shuffle": bool(shuffle), "shards": shards, "compression": compression}
        context = context_of(Table("."), scratch, None, **settings)
        super().__init__(None, context._replace(has_order=shuffle != "all"))
        self._layouts = layouts

    def expand(self, blocks: PCollection[RowBlock]) -> PCollection[Batch]:
        flow = _with_blocks(self._flow(blocks, layouts=self._layouts))
        return (flow | OrderIntoChunks(TableReader)).elements


class PreviewRows(Ending):
    """RowBlocks with splits to the Summary of a dry run. No shard is written."""

    def expand(self, blocks: PCollection[RowBlock]) -> PCollection[Summary]:
        flow = _with_blocks(self._last_flow(blocks, draft=self._schema))
        described = flow | InferSchema(TableReader)
        return flow._replace(context=described.context) | PreviewVersion()


def _read(
    adapter: Adapter, keyed: PCollection[Any], reader: type[SourceReader[Any]]
) -> RowsAndDraft:
    flow = adapter._flow(keyed, previous=adapter._previous(keyed.pipeline)) | ReadInputs(
        reader, reader.passes
    )
    adapter._report(flow)
    return per_key([flow.elements], _as_rows).results, schema_of(flow)


def _with_blocks(flow: Flow) -> Flow:
    blocks = flow.elements | step(_as_block)
    context = once(flow.context, [blocks.stats], add_totals).results
    return flow._replace(elements=blocks.results, context=context)


def _as_rows(blocks: list[Block]) -> Iterator[RowBlock]:
    return (RowBlock(*block) for block in blocks)


def _as_block(rows: RowBlock) -> Iterator[Block | Totals]:
    yield Block(*rows[:5])
    yield rows.census


def _as_split_rows(block: Block, context: BuildContext) -> RowBlock:
    totals = context.totals
    # The numbers of the splits must keep their meaning, whichever blocks a user's step drops.
    block = block._replace(totals=replace(block.totals, earlier_splits=set(totals.splits)))
    return RowBlock(*block, totals.size, totals.rows)


def _ranges_and_digests(tasks: list[Any]) -> Iterator[ExampleBlock | Finding]:
    yield from record_digests(tasks)
    yield from (task.part for task in tasks if isinstance(task, Portion))


def _read_records(files: list[Input], context: BuildContext) -> Iterator[Any]:
    yield from record_sources(files)
    yield FilesRead(files)
    reader = RecordReader(context)
    yield from (block for part in reader.cut(files) for block, _ in reader.spool(part))


def _warn_of_pooled(_: BuildContext, stats: Merged) -> Iterator[Finding]:
    return warn_of_pooled([item.key for item in stats[FilesRead].files if item.split is None])

"""Reading sources that have many examples in a file."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import apache_beam as beam
import pyarrow as pa
from apache_beam.pvalue import AsSingleton, PCollection, TaggedOutput

from recordmill.formats.checksums import digest
from recordmill.formats.lists import repeated, with_columns
from recordmill.reporting.findings import PROCESSED, Finding, Increment
from recordmill.reporting.stats import Merged, Stats
from recordmill.sources.kinds import row_reader
from recordmill.sources.listing import confirm_unchanged
from recordmill.sources.row_blocks import ExampleBatch
from recordmill.sources.rows import FileSet
from recordmill.store.builds import BuildContext
from recordmill.store.parts import for_each_file
from recordmill.transforms.batches import (
    Batch,
    SourceExamples,
    are_erased,
    check_source,
    stage_batch,
)
from recordmill.transforms.listing import Listed
from recordmill.transforms.plan import PlanSource
from recordmill.transforms.resume import resumed
from recordmill.transforms.stages import (
    AllFindings,
    Composite,
    Result,
    all_findings,
    flat_map,
    flatten,
    once,
    summed,
)
from recordmill.transforms.unchanged import (
    FileToRecord,
    SkippedFileSet,
    SkipUnchanged,
    noting,
    record_files,
)


class Work(NamedTuple):
    """A part or a block of the source, and the file set that it is of. Data in memory has none."""

    item: Any
    file_set: str | None = None
    state: str = ""
    """It changes with the file set's files."""

    def keyed(self) -> tuple[str, "Work"]:
        """Return this under a key of its own."""
        return self.item.origin.order, self


class Parts(NamedTuple):
    """The parts of a source that can each be parsed alone."""

    parts: PCollection[tuple[str, Work]]
    context: PCollection[BuildContext]
    findings: AllFindings
    stats: tuple[PCollection[Merged], ...] = ()
    skipped: tuple[PCollection[tuple[str, SkippedFileSet]], ...] = ()


class ListGiven(Composite):
    """Gives the blocks of a source that was in memory, which the launcher has staged."""

    def expand(self, begun: Result[BuildContext]) -> Parts:
        blocks = once(begun.elements.pipeline, list_given, AsSingleton(begun.elements))
        return Parts(blocks.main, *begun)


class ReadRows(Composite):
    """Listed files to their rows. Only the files that have changed are read."""

    def expand(self, listed: Listed) -> SourceExamples:
        file_sets = listed.files | SkipUnchanged(listed.context)
        parts = (
            file_sets.changed
            | beam.GroupByKey()
            | flat_map(cut_file_sets, AsSingleton(listed.context))
        )
        findings = (*listed.findings, *file_sets.findings, parts.findings)
        examples: SourceExamples = (
            Parts(
                parts.main,
                listed.context,
                findings,
                (file_sets.stats, parts.stats),
                (file_sets.skipped,),
            )
            | ParseRows()
        )
        return examples


class ParseRows(Composite):
    """Parts to their rows. Each is parsed, their stats decide the types, and each is converted."""

    def expand(self, parts: Parts) -> SourceExamples:
        parsed = (
            parts.parts
            | "SpreadParts" >> beam.GroupByKey()
            | flat_map(parse_parts, AsSingleton(parts.context))
        )
        planned = (parsed.stats, *parts.stats) | PlanSource(parts.context)
        context = AsSingleton(planned.elements)
        blocks = (
            flatten("Blocks", parsed.main, *parts.skipped) | "SpreadBlocks" >> beam.GroupByKey()
        )
        converted = blocks | flat_map(convert_blocks, context)
        findings = (*parts.findings, parsed.findings, *planned.findings, converted.findings)
        totals = summed("Totals", converted.stats)
        checked = once(blocks.pipeline, check_source, context, totals, all_findings(findings))
        return SourceExamples(
            converted.main, checked.main, (*findings, checked.findings), (converted["skipped"],)
        )


def list_given(context: BuildContext) -> Iterator[tuple[str, Work]]:
    """Yield the blocks of a source that was in memory."""
    return (Work(block).keyed() for block in context.given)


def cut_file_sets(
    group: tuple[str, Iterable[FileSet | FileToRecord]], context: BuildContext
) -> Iterator[Any]:
    """Yield the parts of a file set, or record some files."""
    items = list(group[1])
    yield from record_files([it for it in items if isinstance(it, FileToRecord)])
    for file_set in (it for it in items if isinstance(it, FileSet)):
        state = digest(ascii([(file.size, file.revision) for file in file_set.files]).encode())
        for it in noting(row_reader(context).cut(file_set), file_set.name, "parsed", context):
            yield it if isinstance(it, Finding | Stats) else Work(it, file_set.name, state).keyed()


def parse_parts(group: tuple[str, Iterable[Work]], context: BuildContext) -> Iterator[Any]:
    """Yield the blocks of some parts, and their stats."""
    reader = row_reader(context)
    for work in group[1]:
        results = noting(reader.parse(work.item), work.file_set, "parsed", context)
        for it in resumed(
            context,
            ("parse", work.item.origin, work.file_set, work.state),
            results,
            context.scratch,
        ):
            yield it if isinstance(it, Finding | Stats) else work._replace(item=it).keyed()
        if reader.converts_parts:
            yield work.keyed()


def convert_blocks(
    group: tuple[str, Iterable[Work | SkippedFileSet]], context: BuildContext
) -> Iterator[Any]:
    """Yield blocks as Batches. A skipped file set stays so, unless it would now give other rows."""
    plan = context.plan
    if not plan.details:  # The source has no rows.
        return
    for work in group[1]:
        if isinstance(work, Work):
            name = (
                "convert",
                work.item.origin,
                work.file_set,
                work.state,
                plan.conversion,
                plan.schema.classes,
            )
            results = _converted(work.item, work.file_set, context)
            yield from resumed(
                context, name, noting(results, work.file_set, "converted", context), context.scratch
            )
        elif context.keeps_records and work.converts_as(plan):
            yield from work.replay("converted")
            yield TaggedOutput("skipped", (work.file_set.name, work))
        else:
            yield from noting(
                read_file_set(work.file_set, context), work.file_set.name, "converted", context
            )
            yield Increment(PROCESSED, len(work.file_set.files))


def read_file_set(file_set: FileSet, context: BuildContext) -> Iterator[Batch | Stats | Finding]:
    """Read a skipped file set after all. Its notes already have what parsing it shows."""
    reader = row_reader(context)
    for part in _without_findings(reader.cut(file_set)):
        for block in [part] if reader.converts_parts else _without_findings(reader.parse(part)):
            yield from _converted(block, file_set.name, context)
    list(for_each_file(confirm_unchanged, file_set.files))


def _converted(
    block: Any, file_set: str | None, context: BuildContext
) -> Iterator[Batch | Stats | Finding]:
    for found in row_reader(context).convert(block):
        if not isinstance(found, ExampleBatch):
            yield found
            continue
        origin, index, values = found
        if (erased := (yield from are_erased(index, context))).any():
            index, values = index.filter(~erased), values.filter(~erased)
        if not index:
            continue
        predefined = (
            repeated(str(origin.split), len(index)) if origin.held_out else pa.nulls(len(index))
        )
        index = with_columns(index, predefined=predefined)
        index = with_columns(index, file_set=repeated(file_set, len(index))) if file_set else index
        batch = yield from stage_batch(origin.order, index, values, context, context.scratch)
        yield batch._replace(file_set=file_set)


def _without_findings(results: Iterable[Any]) -> Iterator[Any]:
    return (it for it in results if not isinstance(it, Finding | Stats))

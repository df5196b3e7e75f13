"""What all sources of NumPy values share, and the source whose examples a program hands over."""

import abc
from collections.abc import Generator, Iterator
from typing import Any, NamedTuple, TypeVar

from recordmill.formats.scratch import stage_value
from recordmill.planning.append_cache import append_of, remembered
from recordmill.planning.blocks import Block, Origin
from recordmill.planning.context import SourcePlan
from recordmill.planning.results import Keyed, Merged, Stats
from recordmill.reporting import events
from recordmill.reporting.findings import Finding, result_of
from recordmill.schemas.arrays import Tensors
from recordmill.schemas.inputs import Input
from recordmill.sources.examples.converting import convert_block, survey_block
from recordmill.sources.examples.plan import ExamplePlan, plan_examples
from recordmill.sources.examples.splits import by_split
from recordmill.sources.examples.stats import ExampleBlock, ExampleStats, Loaded, Spooled
from recordmill.sources.globs import Accept
from recordmill.sources.rows import FilesRead, RowReader
from recordmill.sources.split_names import warn_of_pooled

T = TypeVar("T", bound=Tensors)


class WholeFile(NamedTuple):
    """A file that can only be read from its start to its end."""

    origin: Origin
    item: Input


class ExampleReader(RowReader[T]):
    """Takes stats of dtypes, shapes and labels in one pass, and converts in a second."""

    def parse(self, part: Any) -> Iterator[Any]:
        yield from self.survey(part.origin, part.load())

    def survey(self, origin: Origin, loaded: Loaded) -> Iterator[Stats | Finding]:
        """Yield the stats of a block, and its rejects."""
        for block in (yield from by_split(origin, loaded, self.context.recipe)):
            yield from survey_block(*block, self.source, self.context.scratch)

    def memory(self, stats: Merged) -> list[Stats]:
        """Return the stats that a later build needs of the files that it does not read."""
        return [stats[ExampleStats]]

    def plan_rows(self, stats: Merged) -> Generator[Finding, None, SourcePlan]:
        context, recipe = self.context, self.context.recipe
        if rows := stats[ExampleStats].rows:
            events.send(events.Planned(rows, "converting"))
        for earlier in remembered(context) or ():
            stats.add(earlier)
        asked = self.source, context.features, recipe.group_by, recipe.rename
        later = context.previous, recipe.allow_schema_change
        for found in plan_examples(stats[ExampleStats], *asked, *later, self.corrections):
            if isinstance(found, ExamplePlan):
                memory = (
                    stage_value(self.memory(stats), context.scratch)
                    if context.writes_cache
                    else None
                )
                return SourcePlan(found.schema, found, found.renewed, memory)
            yield found
        return SourcePlan()

    def convert_block(self, block: ExampleBlock) -> Iterator[Block | Finding]:
        context = self.context
        # The survey has yielded these findings.
        for origin, loaded in result_of(by_split(block.origin, block.load(), context.recipe)):
            yield from convert_block(
                origin, loaded, context.plan.details, self.corrections, context.scratch
            )


class WholeFileReader(ExampleReader[T]):
    """For a format whose examples can only be found one after another. A subclass gives `read`."""

    @abc.abstractmethod
    def read(self, item: Input) -> Iterator[Loaded]:
        """Yield a file's examples, numbered from 0."""

    def file_group(self, item: Input) -> str:
        return item.key

    def cut(self, files: list[Input]) -> Iterator[WholeFile]:
        return (WholeFile(Origin(item.key, 0, item.split), item) for item in files)

    def parse(self, part: WholeFile) -> Iterator[Spooled | Stats | Finding]:
        for block, loaded in self.spool(part):
            yield block
            yield from self.survey(block.origin, loaded)

    def spool(self, part: WholeFile) -> Iterator[tuple[Spooled, Loaded]]:
        """Stage a file's blocks, and yield each beside its examples."""
        for loaded in self.read(part.item):
            origin = part.origin._replace(line=loaded.first_line)
            yield Spooled.of(origin, loaded, self.context.scratch), loaded

    def plan_rows(self, stats: Merged) -> Generator[Finding, None, SourcePlan]:
        append = append_of(self.context)
        files = [*stats[FilesRead].files, *(append.unread_files if append else ())]
        yield from warn_of_pooled([each.key for each in files if each.split is None])
        return (yield from super().plan_rows(stats))


class MemoryReader(ExampleReader[Tensors]):
    """Its blocks are staged before the graph reads them, so it has nothing to list or to cut."""

    passes = ("survey_blocks",)

    def accepts(self, paths: list[str]) -> Accept:
        return bool

    def cut(self, files: list[Any]) -> Iterator[Any]:
        return iter(files)

    def start(self) -> Iterator[Keyed]:
        return (Keyed(block.origin.order, block) for block in self.context.given)

    def survey_blocks(self, blocks: list[ExampleBlock]) -> Iterator[Keyed | Stats | Finding]:
        """Take the stats of some blocks."""
        for block in blocks:
            yield Keyed(block.origin.order, block)
            yield from self.parse(block)

"""What all sources of NumPy values share, and the source whose examples a program hands over."""

import abc
from collections.abc import Generator, Iterator
from typing import Any, NamedTuple, TypeVar

from recordmill.reporting import events
from recordmill.reporting.findings import Finding, result_of
from recordmill.reporting.stats import Merged, Stats
from recordmill.schemas.arrays import Tensors
from recordmill.schemas.source_file import SourceFile
from recordmill.sources.examples.converting import convert_block, survey_block
from recordmill.sources.examples.plan import ExamplePlan, plan_examples
from recordmill.sources.examples.splits import by_split
from recordmill.sources.examples.stats import ExampleBlock, ExampleStats, Loaded, Spooled
from recordmill.sources.globs import Accept
from recordmill.sources.origin import Origin
from recordmill.sources.row_blocks import ExampleBatch
from recordmill.sources.rows import FileSet, RowReader, digest_of_plan
from recordmill.sources.split_names import check_pooled
from recordmill.store.builds import SourcePlan

T = TypeVar("T", bound=Tensors)


class WholeFile(NamedTuple):
    """A file that can only be read from its start to its end."""

    origin: Origin
    item: SourceFile


class FileSplits(Stats):
    """The predefined split of each file, if it has one."""

    splits: dict[str, str | None] = {}

    def update(self, other: "FileSplits") -> None:
        self.splits |= other.splits


class ExampleReader(RowReader[T]):
    """Takes stats of dtypes, shapes and labels in one pass, and converts in a second."""

    def parse(self, part: Any) -> Iterator[Any]:
        yield from self.survey(part.origin, part.load())

    def survey(self, origin: Origin, loaded: Loaded) -> Iterator[Stats | Finding]:
        """Yield the stats of a block, and its rejects."""
        for block in (yield from by_split(origin, loaded, self.context)):
            yield from survey_block(*block, self.source, self.context.scratch)

    def plan(self, stats: Merged) -> Generator[Finding, None, SourcePlan]:
        context, recipe = self.context, self.context.recipe
        if rows := stats[ExampleStats].rows:
            events.send(events.Planned(rows, "converting"))
        asked = self.source, context.features, recipe.group_by, recipe.rename
        later = context.previous, recipe.allow_schema_change
        for it in plan_examples(stats[ExampleStats], *asked, *later, self.corrections):
            if isinstance(it, ExamplePlan):
                steps = {name: image.steps for name, image in it.schema.images.items()}
                how = it.sources, it.ids, it.identity, it.group, sorted(map(str, it.labelled))
                return SourcePlan(it.schema, it, digest_of_plan(*how, steps), it.renewed)
            yield it
        return SourcePlan()

    def convert(self, block: ExampleBlock) -> Iterator[ExampleBatch | Stats | Finding]:
        context = self.context
        # The survey has yielded these findings.
        for origin, loaded in result_of(by_split(block.origin, block.load(), context)):
            yield from convert_block(
                origin, loaded, context.plan.details, self.corrections, context.scratch
            )


class WholeFileReader(ExampleReader[T]):
    """For a format whose examples can only be found one after another. A subclass gives `read`."""

    @abc.abstractmethod
    def read(self, item: SourceFile) -> Iterator[Loaded]:
        """Yield a file's examples, numbered from 0."""

    def cut(self, file_set: FileSet) -> Iterator[WholeFile | Stats]:
        for item in file_set.files:
            yield WholeFile(Origin(item.key, 0, item.split), item)
            yield FileSplits({item.key: item.split})

    def parse(self, part: WholeFile) -> Iterator[Spooled | Stats | Finding]:
        for loaded in self.read(part.item):
            origin = part.origin._replace(line=loaded.first_line)
            yield Spooled.of(origin, loaded, self.context.scratch)
            yield from self.survey(origin, loaded)

    def plan(self, stats: Merged) -> Generator[Finding, None, SourcePlan]:
        yield from check_pooled(stats[FileSplits].splits, self.context.recipe)
        return (yield from super().plan(stats))


class MemoryReader(ExampleReader[Tensors]):
    """Its blocks are staged before the graph reads them, so it has nothing to list or to cut."""

    converts_parts = True

    def accepts(self, paths: list[str]) -> Accept:
        return bool

    def cut(self, file_set: FileSet) -> Iterator[Any]:
        return iter(())

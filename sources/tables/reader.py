"""Tables as a source."""

import dataclasses
import functools
import re
from collections.abc import Generator, Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from recordmill.reporting.findings import (
    Code,
    CountedWarning,
    Finding,
    Guess,
    NamedWarning,
    Question,
)
from recordmill.reporting.stats import Merged, Stats
from recordmill.schemas.source_file import SourceFile
from recordmill.schemas.tables import Table
from recordmill.sources.encodings import held_encodings
from recordmill.sources.globs import Accept
from recordmill.sources.row_blocks import ExampleBatch
from recordmill.sources.rows import FileSet, RowReader, digest_of_plan
from recordmill.sources.split_names import check_pooled
from recordmill.sources.tables.converting import convert_block
from recordmill.sources.tables.extents import Extent
from recordmill.sources.tables.files import cut_file, table_filter
from recordmill.sources.tables.held_types import MISFITS
from recordmill.sources.tables.ids import StagedIds, stage_ids, with_id_key
from recordmill.sources.tables.parsed import Cells, TablePart
from recordmill.sources.tables.partitions import with_partitions
from recordmill.sources.tables.plan import TablePlan, plan_table
from recordmill.sources.tables.small_files import SMALL_BYTES, Parts, file_sets
from recordmill.sources.tables.splits import by_split
from recordmill.sources.tables.stacks import with_stacks
from recordmill.sources.tables.stats import ParsedBlock, TableStats, parse_cells
from recordmill.store.builds import SourcePlan
from recordmill.store.codes import TYPES_REJECT_ROWS, codes_of
from recordmill.store.recorded import held_table
from recordmill.text import find_column

_SPLIT_SUFFIX = re.compile(r"(?i)[^/]\.(train|val|test)$")
"""As in UCI's adult.test."""
_SHEET_CHOSEN = "sheet_chosen"
"""A recipe records a guessed sheet too, which does not keep other sheets from being read."""


class TableReader(RowReader[Table]):
    """Parses cells as text first, so that the counts of all rows can decide each column's type."""

    def accepts(self, paths: list[str]) -> Accept:
        return table_filter(paths)

    def files_of(self, parts: list[Any]) -> Iterator[Any]:
        for found in super().files_of(parts):
            yield found
            if isinstance(found, CountedWarning) and (split := _SPLIT_SUFFIX.search(found.example)):
                yield Question(
                    f"{found.example} may be a table, but has no table's extension. To read it, "
                    f"pass --split {split[1].lower()}=PATH. To leave it out, make SOURCE a file or "
                    "a glob."
                )

    def file_group(self, item: SourceFile) -> str:
        folder = item.key.rpartition("/")[0]
        return f"{folder}/\0{item.split}" if item.size <= SMALL_BYTES else item.key

    def divide(self, files: list[SourceFile], earlier: Mapping[str, str]) -> Iterator[FileSet]:
        return file_sets(files, earlier)

    def cut(self, file_set: FileSet) -> Iterator[TablePart | Finding]:
        held, encodings = self._held
        table = self.source
        if (
            table.sheet is None
            and held
            and _SHEET_CHOSEN in codes_of(self.context.version.manifest)
        ):
            table = dataclasses.replace(table, sheet=held.sheet)
        if table.sheet:
            yield from (Code(_SHEET_CHOSEN), Guess({"sheet": table.sheet}))
        parts = []
        for item in file_set.files:
            for found in cut_file(item, table, self.context.scratch, held, encodings):
                if isinstance(found, Finding) or len(file_set.files) == 1:
                    yield found
                else:
                    parts.append(found)
        if parts:
            yield Parts(parts)

    def parse(self, part: TablePart) -> Iterator[ParsedBlock | Stats | Finding]:
        for cells in part.read():
            for block in (yield from self.reshape(cells)):
                yield from self.stage(block)
                yield from stage_ids(block, self.source, self.context)

    def reshape(self, cells: Cells) -> Generator[Stats | Finding, None, list[Cells]]:
        """Return a block's rows by their splits, with their folders' columns and their stacks."""
        recipe = self.context.recipe
        cells = yield from with_partitions(cells)
        blocks = yield from by_split(cells, self.context)
        return [with_stacks(block, self.source, recipe.group_by) for block in blocks]

    def stage(self, cells: Cells) -> Iterator[ParsedBlock | TableStats | Finding]:
        """Yield a block that has been reshaped, its stats and its rejects."""
        return parse_cells(cells, self.source, self.context.scratch, self._held[0])

    def to_keep(self, stats: Stats) -> Stats:
        """No cell of a column that is left out may stay in the dataset's folder."""
        if not isinstance(stats, TableStats):
            return StagedIds() if isinstance(stats, StagedIds) else stats
        table, known = self.source, [name for name, _ in stats.profiles]
        asked = [*(table.columns or known), *table.stack, table.label or "", table.key or ""]
        stored = {find_column(name, known) for name in asked}
        stored -= {find_column(name, known) for name in table.drop or ()}
        profiles = {
            (name, style): it if name in stored else replace(it, samples={}, extent=Extent())
            for (name, style), it in stats.profiles.items()
        }
        return replace(stats, profiles=profiles)

    def plan(self, stats: Merged) -> Generator[Finding, None, SourcePlan]:
        recipe, result = self.context.recipe, SourcePlan()
        later = self.context.previous, recipe.allow_schema_change
        yield from self.check_names(stats[TableStats])
        table = yield from with_id_key(self.source, stats, self.corrections, self.context)
        asked = table, recipe.group_by, recipe.rename
        for it in plan_table(
            stats[TableStats], *asked, *later, self.corrections, recipe.fold_column
        ):
            if isinstance(it, TablePlan):
                conversion = digest_of_plan(
                    it.columns, it.identity[:3], sorted(map(str, it.labelled))
                )
                result = SourcePlan(it.schema, it, conversion, it.identity.renewed)
                continue
            yield it
            if isinstance(it, NamedWarning) and it.topic == MISFITS:
                yield Code(TYPES_REJECT_ROWS)
        return result

    def check_names(self, stats: TableStats) -> Iterator[Finding]:
        """Ask about files that are named as held out, but are no splits."""
        return check_pooled({key: it.split for key, it in stats.files.items()}, self.context.recipe)

    def convert(self, block: ParsedBlock) -> Iterator[ExampleBatch | Stats | Finding]:
        context, is_series = self.context, bool(self.context.recipe.split_by_time)
        return convert_block(
            block, context.plan.details, self.corrections, context.scratch, is_series
        )

    @property
    def _held(self) -> tuple[Table | None, list[str]]:
        return _how_it_was_read(self.context.previous, self.context.staging.run)


@functools.lru_cache(1)
def _how_it_was_read(previous: str | None, run: str) -> tuple[Table | None, list[str]]:
    """Each process opens the previous version once in a `run`, and not for each part."""
    return held_table(previous), held_encodings(previous)

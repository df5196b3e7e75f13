"""Tables as a source."""

import dataclasses
import functools
import re
from collections.abc import Generator, Iterator
from typing import Any

from recordmill.formats.scratch import INLINE, stage_value
from recordmill.planning.append_cache import remembered
from recordmill.planning.blocks import Block
from recordmill.planning.context import SourcePlan
from recordmill.planning.results import Merged
from recordmill.planning.shard_planner import ShardPlanner
from recordmill.reporting.findings import (
    Code,
    CountedWarning,
    Finding,
    Guess,
    NamedWarning,
    Question,
)
from recordmill.schemas.inputs import Input
from recordmill.schemas.tables import Table
from recordmill.sources.encodings import held_encodings, stated
from recordmill.sources.globs import Accept
from recordmill.sources.rows import RowReader
from recordmill.sources.tables.converting import convert_block
from recordmill.sources.tables.files import cut_file, table_filter
from recordmill.sources.tables.held_types import MISFITS
from recordmill.sources.tables.parsed import Cells, TablePart
from recordmill.sources.tables.partitions import with_partitions
from recordmill.sources.tables.plan import TablePlan, plan_table
from recordmill.sources.tables.shards import KeyedShards, record_digest
from recordmill.sources.tables.splits import by_split
from recordmill.sources.tables.stacks import with_stacks
from recordmill.sources.tables.stats import ParsedBlock, TableStats, parse_cells
from recordmill.store.codes import TYPES_REJECT_ROWS, codes_of
from recordmill.store.recorded import OF_CELLS, held_table, recorded_settings
from recordmill.store.writer import Batch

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

    def can_append(self) -> bool:
        # The headers that --names replaces, and the columns of a stack, must be compared.
        has_header = recorded_settings(self.context.version).get("header") is not False
        compares = self.source.stack or (self.source.names and has_header)
        return super().can_append() and not compares

    def file_group(self, item: Input) -> str:
        return item.key

    def cut(self, files: list[Input]) -> Iterator[TablePart | Finding]:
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
        for item in files:
            yield from cut_file(item, table, self.context.scratch, held, encodings)

    def parse(self, part: TablePart) -> Iterator[ParsedBlock | TableStats | Finding]:
        for cells in part.read():
            for block in (yield from self.reshape(cells)):
                yield from self.stage(block)

    def reshape(self, cells: Cells) -> Generator[Finding, None, list[Cells]]:
        """Return a block's rows by their splits, with their folders' columns and their stacks."""
        recipe = self.context.recipe
        cells = yield from with_partitions(cells)
        blocks = yield from by_split(cells, recipe)
        return [with_stacks(block, self.source, recipe.group_by) for block in blocks]

    def stage(self, cells: Cells) -> Iterator[ParsedBlock | TableStats | Finding]:
        """Yield a block that has been reshaped, its stats and its rejects."""
        return parse_cells(cells, self.source, self.context.scratch, self._held[0])

    def plan_rows(self, stats: Merged) -> Generator[Finding, None, SourcePlan]:
        context, recipe = self.context, self.context.recipe
        later = context.previous, recipe.allow_schema_change, bool(context.append)
        misfits, plan = set(remembered(context) or ()), None
        for found in plan_table(
            stats[TableStats], self.source, recipe.group_by, recipe.rename, *later, self.corrections
        ):
            if isinstance(found, TablePlan):
                plan = found
            elif isinstance(found, NamedWarning) and found.topic == MISFITS:
                misfits.add(found)
            else:
                yield found
        if misfits:
            yield from misfits
            yield Code(TYPES_REJECT_ROWS)
        if context.append:
            yield from self._of_unread_files()
        if plan is None:
            return SourcePlan()
        return SourcePlan(plan.schema, plan, plan.identity.renewed, stage_value(misfits, INLINE))

    def convert_block(self, block: ParsedBlock) -> Iterator[Block | Finding]:
        return convert_block(
            block, self.context.plan.details, self.corrections, self.context.scratch
        )

    def shard_planner(self) -> ShardPlanner:
        if self.source.key and self.context.writes_cache and not self.context.append:
            return KeyedShards(self.context)
        return super().shard_planner()

    def load(self, batch: Batch) -> Iterator[Batch | Finding]:
        return record_digest(batch)

    @property
    def _held(self) -> tuple[Table | None, list[str]]:
        return _how_it_was_read(self.context.previous, self.context.staging.run)

    def _of_unread_files(self) -> Iterator[Finding]:
        # Only a setting that the new files share with these may go into the recipe.
        recorded = recorded_settings(self.context.version)
        yield Guess({name: recorded.get(name) for name in OF_CELLS})
        for encoding in self._held[1]:
            yield from stated(encoding)


@functools.lru_cache(1)
def _how_it_was_read(previous: str | None, run: str) -> tuple[Table | None, list[str]]:
    """Each process opens the previous version once in a `run`, and not for each portion."""
    return held_table(previous), held_encodings(previous)

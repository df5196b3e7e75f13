"""A column such as `id`, which becomes the key of a first build if no two rows share a value."""

import dataclasses
import re
from collections import Counter
from collections.abc import Generator, Iterator

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from recordmill.errors import DataError
from recordmill.formats.arrow_blobs import load, scatter
from recordmill.formats.hashing import hash_texts, tied
from recordmill.formats.scratch import Blob
from recordmill.reporting.findings import Guess
from recordmill.reporting.stats import Merged, Stats
from recordmill.schemas.tables import Table
from recordmill.sources.corrections import Corrections
from recordmill.sources.tables.held_types import type_flag
from recordmill.sources.tables.inference import Inference
from recordmill.sources.tables.parsed import Cells
from recordmill.sources.tables.reading import as_text, is_among
from recordmill.sources.tables.selection import select_columns
from recordmill.sources.tables.stats import TableStats
from recordmill.sources.tables.words import LOOKED_FOR
from recordmill.store.builds import BuildContext
from recordmill.store.versions import open_version
from recordmill.text import find_column, quoted

_NAMES = re.compile(r"(?i)(row|record|example)?[ _-]?id|uuid|guid")
"""`store_id` or `PassengerId` names something else than the row, which may come again."""
_PARTS = 16
"""One worker compares a part of the hashes at a time, in about a byte for each row."""


class StagedIds(Stats):
    """The hashes of each column that is named like an id, from the blocks that it fills."""

    rows: Counter[str] = msgspec.field(default_factory=Counter)
    parts: list[tuple[str, int, Blob]] = []

    def update(self, other: "StagedIds") -> None:
        self.rows.update(other.rows)
        self.parts += other.parts

    def are_unique(self, name: str) -> bool:
        """Whether no two rows have the same value in a column."""
        parts = ([it for *of, it in self.parts if of == [name, n]] for n in range(_PARTS))
        return not any(len(tied(load(*blobs)["id"].to_numpy())) for blobs in parts if blobs)


def stage_ids(cells: Cells, table: Table, context: BuildContext) -> Iterator[StagedIds]:
    """Stage the hashes of a block's ids. A later build knows its rows as the first one did."""
    for name in () if table.key or context.previous else filter(_NAMES.fullmatch, cells.columns):
        if cells.columns[name].type not in (pa.string(), pa.int64()):
            continue
        texts = pc.utf8_trim_whitespace(as_text(cells.columns[name]))
        if not (texts.null_count or is_among(texts, {*LOOKED_FOR, *(table.na or ())}).true_count):
            hashes = hash_texts(pc.replace_substring_regex(texts, r"^\+|\.0+$", ""))  # 7.0 is 7.
            parts = scatter(
                pa.record_batch({"id": hashes}), (hashes % _PARTS).astype(int), context.scratch
            )
            yield StagedIds(Counter({name: len(texts)}), [(name, *it) for it in parts])


def with_id_key(
    table: Table, stats: Merged, corrections: Corrections, context: BuildContext
) -> Generator[Guess, None, Table]:
    """Return a table's settings with its column of ids as the key, if it has one."""
    ids, cells, recipe = stats[StagedIds], stats[TableStats], context.recipe
    known = {name for name, _ in cells.profiles}
    if context.previous and table.key and cells.rows and not find_column(table.key, known):
        raise DataError(
            f"The column {quoted(table.key)} is gone, but it is the key of {context.previous}. "
            "Bring it back, or pass --resplit."
        )
    # A correction that names a row by its line would no longer find it.
    if not (cells.rows and ids.rows) or any(":" in key for key in corrections.rows):
        return table
    chosen = select_columns(cells, table, recipe.group_by, recipe.fold_column)
    inputs = [
        name for name in chosen.stored if name != chosen.label and not cells.counters.get(name)
    ]
    used = [chosen.group or "", *table.type, *table.map, *table.default]
    if context.staging.parent and not recipe.allow_schema_change:  # Its models may need the input.
        before = open_version(context.staging.parent).schema.as_read
        used += (it.name for name, it in before.columns.items() if name != before.key)
    inference = Inference(cells.profiles, table, None, ())
    for name in inputs if inputs[1:] else ():  # A model needs some input.
        if ids.rows[name] < cells.rows or find_column(name, used):
            continue
        if (type_ := inference.infer_type(name)) in ("int64", "text") and ids.are_unique(name):
            said = f"so it is the key ({type_flag(name, type_)} makes it an input)"
            yield Guess({"key": name}, f"{quoted(name)} identifies the rows, {said}.")
            return dataclasses.replace(table, key=name)
    return table

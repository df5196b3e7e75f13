"""The rows of a source's tables: the file that each names, its label, and its other values."""

import itertools
import re
import tempfile
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from recordmill.errors import DataError, UsageError
from recordmill.reporting.findings import Finding, Guess
from recordmill.reporting.stats import Stats
from recordmill.schemas.class_changes import class_key
from recordmill.schemas.labels import LabelledFiles
from recordmill.schemas.manifest import Label
from recordmill.schemas.schema import Schema
from recordmill.schemas.source_file import SourceFile
from recordmill.sources.files.cells import group_names
from recordmill.sources.files.join import Mention
from recordmill.sources.files.kept_columns import convert_columns
from recordmill.sources.files.label_columns import Roles, choose_columns, choose_like
from recordmill.sources.files.label_kinds import parse_label_columns, parse_labels
from recordmill.sources.files.label_table import LabelTable, read_label_table
from recordmill.sources.files.labels import normalized
from recordmill.sources.files.links import encode_ids
from recordmill.sources.files.names import FileIndex, ambiguous, file_name
from recordmill.sources.links import may_group
from recordmill.sources.origin import Origin
from recordmill.sources.split_column import (
    LEFT_OUT,
    BlockColumns,
    SplitColumns,
    divide_rows,
    find_split_column,
)
from recordmill.sources.tables.words import MISSING
from recordmill.store.builds import BuildContext
from recordmill.text import find_column, quoted, some, suggest

_SUBMISSION = re.compile(r"(?i).*submission.*")


class LabelRow(Mention):
    """One row, with the name of its file as the table spells it."""

    line: int
    where: str
    """The path of its table."""
    of_split: str | None = None
    """The split whose own table that is."""
    label: Label = None
    cells: tuple[Any, ...] = ()
    split: str | None = None
    group: str | None = None
    fold: str | None = None
    ids: bytes | None = None
    fault: str | None = None

    @property
    def table(self) -> str:
        """The name of its table."""
        return self.where.rpartition("/")[2]

    def find(self, index: FileIndex) -> list[SourceFile]:
        if len(matches := index.find(self.name, self.split)) > 1:
            advice = "Write its path relative to SOURCE."
            raise ambiguous(f"{self.where}, line {self.line}", self.name, matches, advice)
        return matches


class TableDraft(Stats):
    """What the tables add to the schema. One worker reads them all."""

    schema: Schema = Schema(features={})
    group_column: str | None = None
    group_hint: str = ""
    """What to add to a reject, if `--group-by` may be a misspelled column."""
    classes: tuple[str, ...] = ()
    """The names of the label's columns, if each is a class."""

    def update(self, other: "TableDraft") -> None:
        for name in self.__struct_fields__:
            setattr(self, name, getattr(other, name))


def read_label_files(context: BuildContext) -> Iterator[LabelRow | Stats | Finding]:
    """Yield the rows of `--labels` and of each `--split-table`, and what was guessed."""
    return _LabelFiles(context).read()


class _LabelFiles:
    """The tables while they are read. Any table of `--labels` is the first."""

    def __init__(self, context: BuildContext) -> None:
        assert isinstance(context.recipe.source, LabelledFiles)
        self._context, self._source = context, context.recipe.source
        self._tables: list[LabelTable] = []
        self._roles: list[Roles] = []
        self._rows: list[list[LabelRow]] = []
        self._draft = TableDraft()
        self._split_column: str | None = None

    def read(self) -> Iterator[LabelRow | Stats | Finding]:
        context, source = self._context, self._source
        splits = [*[None] * bool(source.label_file), *source.split_tables]
        with tempfile.TemporaryDirectory() as temporary:
            for path, split in zip(source.tables, splits, strict=True):
                scratch, path = context.scratch or temporary, _unpacked(path, context)
                table = yield from read_label_table(path, source, context.previous, scratch)
                yield from self._add(table, split)
        self._check_settings()
        if source.label_file:
            yield from self._read_splits()
            yield from self._read_labels()
            self._read_groups()
            self._read_folds()
        else:
            self._read_classes()
        self._read_ids()
        kept = self._columns_to_keep()
        if kept:
            yield from self._read_cells(kept)
        if source.label_file and (left := [it for it in self._others() if it not in kept]):
            yield Guess({}, f"Left out these columns (--columns can store them): {some(left, 20)}.")
        yield self._draft
        yield from itertools.chain(*self._rows)

    def _add(self, table: LabelTable, split: str | None) -> Iterator[SplitColumns]:
        source, recipe = self._source, self._context.recipe
        if split is None:
            columns = {name: table.texts(n) for n, name in enumerate(table.header)}
            block = BlockColumns(Origin(table.where, 0), columns, pa.array)
            self._split_column = yield from find_split_column(block, self._context, "label")
            others = self._split_column, recipe.fold_column, recipe.group_by
            found = (table.find(name) for name in (*others, *(source.columns or ())) if name)
            roles = choose_columns(table, source, [n for n in found if n is not None])
        else:
            roles = choose_like(table, split, source, self._names())
        names = table.texts(roles.files)
        if "" in names:
            raise DataError(
                f"{table.place(names.index(''))}: {table.header[roles.files]!r} names no file."
            )
        rows = zip(map(file_name, names), table.rows, strict=True)
        self._rows.append(
            [LabelRow(it, row.line, table.where, split, split=split) for it, row in rows]
        )
        self._tables.append(table)
        self._roles.append(roles)

    def _names(self) -> tuple[str | None, list[str]]:
        """Return the names of the columns of files and of labels in the table of `--labels`."""
        if not self._source.label_file:
            label = self._source.label_column
            return self._source.file_column, [label] if isinstance(label, str) else []
        header, (files, labels) = self._tables[0].header, self._roles[0]
        return header[files], [header[n] for n in labels]

    def _check_settings(self) -> None:
        for flag in "columns", "type", "default", "map":
            for name in getattr(self._source, flag) or ():
                is_tag = flag == "columns" and self._source.is_tag(name)
                if not is_tag and all(table.find(name) is None for table in self._tables):
                    self._tables[0].require(name, f"--{flag}")
                if flag in ("type", "default") and find_column(name, self._names()[1]):
                    raise UsageError(
                        f"--{flag}: {quoted(name)} is the label. Use --task to say how it is read, "
                        "or --map to change its values."
                    )

    def _read_splits(self) -> Iterator[Finding]:
        recipe, table, rows = self._context.recipe, self._tables[0], self._rows[0]
        if name := self._split_column:
            values = pa.array(table.texts(table.require(name, "--split-column")))
            splits, faults = yield from divide_rows(values, name, recipe, table.place)
            for split, positions in splits.items():
                for position in positions:
                    rows[position].split = split
            for position, why in faults.items():
                rows[position].fault = why

    def _read_labels(self) -> Iterator[Finding]:
        source, (files, names), name = self._source, self._names(), self._tables[0].name
        said = f"In {name}, column {files!r} names the files"
        if not names:
            yield Guess({"file_column": files}, f"{said}.")
            return
        rows, columns = list[LabelRow](), {each: list[str]() for each in names}
        for table, roles, own in zip(self._tables, self._roles, self._rows, strict=True):
            texts = [list(map(normalized, table.texts(n))) for n in roles.labels]
            if own[0].of_split and texts and _are_made_up(table, texts):
                yield Guess(
                    {}, f"The labels in {table.name} look like placeholders, and were not read."
                )
            elif texts:
                rows += own
                for column, cells in zip(names, texts, strict=True):
                    columns[column] += self._mapped(column, cells, own)
        if self._split_column:
            # A row that is left out must neither make a class nor stop the run.
            for cells in columns.values():
                cells[:] = [
                    it * (row.split != LEFT_OUT) for it, row in zip(cells, rows, strict=True)
                ]

        def place(row: int) -> str:
            return f"{rows[row].where}, line {rows[row].line}"

        if len(names) == 1:
            parsed = yield from parse_labels(columns[names[0]], names[0], source, place)
        else:
            parsed = parse_label_columns(columns, source, self._was_list(), place)
            self._draft.classes = tuple(names)
        for row, label in zip(rows, parsed.labels, strict=True):
            row.label = label
        verb = "hold" if names[1:] else "holds"
        yield Guess(
            {
                "file_column": files,
                "label_column": source.label_column or names[0],
                **parsed.settings,
            },
            f"{said} and {some(map(repr, names))} {verb} {parsed.description}.",
        )

    def _read_classes(self) -> None:
        """Read the labels in splits' own tables, where train has its labels from its paths."""
        for table, (_, labels), rows in zip(self._tables, self._roles, self._rows, strict=True):
            for column in labels:
                if not _are_made_up(table, [texts := table.texts(column)]):
                    cells = self._mapped(table.header[column], texts, rows)
                    for row, cell in zip(rows, cells, strict=True):
                        row.label = class_key(cell) or None

    def _mapped(self, column: str, cells: list[str], rows: list[LabelRow]) -> list[str]:
        if (given := find_column(column, self._source.map)) is None:
            return cells
        pairs = {str(old): str(new) for old, new in self._source.map[given].items()}
        found = [pairs.get(it, pairs.get(it.removesuffix(".0"))) for it in cells]
        for row, cell, new in zip(rows, cells, found, strict=True):
            if new is None and cell and cell not in MISSING:
                listed = f"one of those that --map lists: {some(pairs)}"
                row.fault = f"{column}: found {quoted(cell)}, expected {listed}"
        return [it or "" for it in found]

    def _was_list(self) -> bool:
        before = self._context.version.schema.as_read if self._context.previous else None
        return bool(before and before.classes and before[str(before.label)].shape)

    def _read_groups(self) -> None:
        name = self._context.recipe.group_by
        if not name or self._tables[0].find(name) is None:
            if name and re.fullmatch(r"[\w -]+", name):
                known = suggest(name, self._tables[0].header).rstrip(".")
                self._draft.group_hint = f", which is no column of {self._tables[0].name}. {known}"
            return
        self._draft.group_column = name
        for table, rows in zip(self._tables, self._rows, strict=True):
            if (column := table.find(name)) is not None:
                groups = group_names(table.texts(column), self._source.na)
                for row, group in zip(rows, groups, strict=True):
                    row.group = group

    def _read_folds(self) -> None:
        if name := self._context.recipe.fold_column:
            self._tables[0].require(name, "--fold-column")
            for table, rows in zip(self._tables, self._rows, strict=True):
                if (column := table.find(name)) is not None:
                    for row, fold in zip(rows, table.texts(column), strict=True):
                        row.fold = fold

    def _others(self) -> list[str]:
        """Return the columns of `--labels` that are neither files, labels, splits nor folds."""
        table, (files, labels) = self._tables[0], self._roles[0]
        parts = filter(None, (self._split_column, self._context.recipe.fold_column))
        taken = {files, *labels, *table.unnamed, *map(table.find, parts)}
        return [name for n, name in enumerate(table.header) if n not in taken]

    def _columns_to_keep(self) -> list[str]:
        source = self._source
        if not source.columns:
            return self._others() if source.label_file and source.task == "none" else []
        # A label among the inputs would give the answer away.
        taken = [*self._names()[1], self._context.recipe.fold_column or ""]
        asked = (name for name in source.columns if not find_column(name, taken))
        found = (
            [t.header[n] for t in self._tables if (n := t.find(it)) is not None] for it in asked
        )
        return list(dict.fromkeys(spellings[0] for spellings in found if spellings))

    def _read_cells(self, names: list[str]) -> Iterator[Finding]:
        kept = yield from convert_columns(self._tables, names, self._context)
        self._draft.schema = kept.schema
        for rows, by_line in zip(self._rows, kept.rows, strict=True):
            for row in rows:
                if isinstance(found := by_line[row.line], str):
                    row.fault = row.fault or found
                else:
                    row.cells = found

    def _read_ids(self) -> None:
        """Keep the cells that may name a person or another group, stored or not."""
        for table, (files, labels), rows in zip(self._tables, self._roles, self._rows, strict=True):
            ids = {
                name: table.texts(n)
                for n, name in enumerate(table.header)
                if n not in (files, *labels) and may_group(name, table.rows[0].cells[n])
            }
            for row, cells in zip(rows, encode_ids(ids), strict=False):
                row.ids = cells


def _unpacked(path: str, context: BuildContext) -> str:
    """Return where a table is that was found in an archive."""
    source = str(context.recipe.source.path)
    is_packed = source in context.unpacked and path.startswith(f"{source}/")
    return context.unpacked[source] + path.removeprefix(source) if is_packed else path


def _are_made_up(table: LabelTable, columns: list[list[str]]) -> bool:
    """A competition's sample submission has a label for each row, which means nothing."""
    distinct = set(zip(*columns, strict=True))
    is_constant = len(distinct) == 1 < len(table.rows)
    return any(map(any, distinct)) and (is_constant or bool(_SUBMISSION.fullmatch(table.name)))

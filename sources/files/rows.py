"""A table whose cells name or hold files. Each row is then planned as one photo is."""

import functools
import posixpath
from collections import ChainMap, defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from recordmill.features.kinds import file_codec
from recordmill.reporting.findings import Code, Finding, Guess
from recordmill.reporting.rejects import Reject
from recordmill.reporting.stats import Merged, Stats
from recordmill.schemas.class_changes import class_key
from recordmill.schemas.source_file import SourceFile
from recordmill.schemas.tables import Table
from recordmill.sources.base import FilesRead
from recordmill.sources.corrections import Parse, label_parser
from recordmill.sources.file_search import FileSearch
from recordmill.sources.files.file_cells import RowFiles, find_among, find_at, take_files
from recordmill.sources.files.join import Staged, into_buckets, load_bucket
from recordmill.sources.files.names import FileIndex, ambiguous, bucket_for
from recordmill.sources.files.reader import FileReader
from recordmill.sources.files.row_keys import RowKeys, distinct_keys, keys_of
from recordmill.sources.files.row_table import RowPlan, rows_with_files
from recordmill.sources.files.table import FileTable
from recordmill.sources.globs import Accept
from recordmill.sources.grouping import KV, bucket_of
from recordmill.sources.images import dicom
from recordmill.sources.listing import Branch
from recordmill.sources.origin import Origin
from recordmill.sources.rows import FileSet
from recordmill.sources.split_names import Naming
from recordmill.sources.tables.parsed import Cells, TablePart
from recordmill.sources.tables.plan import plan_columns
from recordmill.sources.tables.reader import TableReader
from recordmill.sources.tables.stats import ParsedBlock, TableStats
from recordmill.storage.files import concurrently, storage_for
from recordmill.store.builds import BuildContext, SourcePlan
from recordmill.store.codes import UNLISTED_FILES
from recordmill.store.layout import DRAWN_SPLITS
from recordmill.text import folded, quoted

_BLOCK_ROWS = 1024
"""Each row costs a look at its files, so blocks are far smaller than other tables'."""
_KEY_BUCKETS = 32


class _Part(NamedTuple):
    part: TablePart
    folder: str


class _FilesIn(NamedTuple):
    """A part of `--files-in`, which is listed beside the parsing of the tables."""

    key: str
    branch: Branch


class _Parsed(NamedTuple):
    block: ParsedBlock
    folder: str
    files: RowFiles
    keys: dict[int, str]


class _Wanted(NamedTuple):
    """Some cells of a block, by line, that are to be looked for in `--files-in`."""

    origin: Origin
    column: str
    names: dict[int, str]


class _Found(NamedTuple):
    column: str
    files: dict[int, SourceFile]


class FileRowReader(FileReader[Table]):
    """Parses as TableReader does, and finds the files of each row."""

    def __init__(self, context: BuildContext) -> None:
        super().__init__(context)
        self._tables = TableReader(context)

    def accepts(self, paths: list[str]) -> Accept:
        return self._tables.accepts(paths)

    def start(self) -> Iterator[KV | Finding]:
        yield from super().start()
        scratch = f"{self.context.scratch}/files-in"
        for found in self._files_in().find_branches(scratch) if self.source.files_in else ():
            if not isinstance(found, Finding):
                yield (key := f"files {found[0]}"), _FilesIn(key, found[1])
            elif not isinstance(found, Guess | Code):  # Its folders make no splits.
                yield found

    def list_files(self, parts: list[Any]) -> Iterator[KV | Stats | Finding]:
        if isinstance(parts[0], _FilesIn):
            return ((each.key, each) for each in parts)
        return self._tables.list_files(parts)

    def cut(self, files: list[Any]) -> Iterator[KV | Stats | Finding]:
        """Hand out the parts of some tables."""
        for item in files:
            if isinstance(item, _FilesIn):
                yield (item.key, item)
                continue
            yield FilesRead([item])
            folder = storage_for(item.path).resolve(posixpath.dirname(item.path))
            for it in self._tables.cut(FileSet.of([item])):
                yield it if isinstance(it, Finding) else (it.origin.order, _Part(it, folder))

    def parse(self, parts: list[Any]) -> Iterator[KV | Stats | Finding]:
        """Parse parts of tables, or list parts of `--files-in`."""
        if branches := [each.branch for each in parts if isinstance(each, _FilesIn)]:
            found = self._files_in().list_branches(branches)
            files = (it for it in found if isinstance(it, SourceFile))
            yield from into_buckets(files, self.context.scratch)
        for part, folder in (each for each in parts if isinstance(each, _Part)):
            for whole in part.read():
                for cells in (yield from self._tables.reshape(whole)):
                    yield from self._parse(cells, folder)

    def join(self, items: list[Any]) -> Iterator[KV]:
        """Tell blocks of the files that their cells name, and of their keys that repeat."""
        yield from ((it.block.origin.order, it) for it in items if isinstance(it, _Parsed))
        repeats = distinct_keys([it for it in items if isinstance(it, RowKeys)], self.source)
        yield from ((each.origin.order, each) for each in repeats)
        index = FileIndex(load_bucket(it for it in items if isinstance(it, Staged))[SourceFile])
        for origin, column, names in (it for it in items if isinstance(it, _Wanted)):
            found: dict[int, SourceFile] = {}
            suffixes = file_codec(self.source.file_features[column]).suffixes
            for line, name in names.items():
                matches = find_among(name, index, origin, suffixes)
                if matches[1:]:
                    raise ambiguous(origin.key(line), name, matches, "Write more of its path.")
                found |= {line: matches[0]} if matches else {}
            yield (origin.order, _Found(column, found))

    def plan(self, stats: Merged) -> Generator[Finding, None, SourcePlan]:
        context, recipe, found = self.context, self.context.recipe, stats[TableStats]
        if not found.rows:
            return SourcePlan()
        later = context.previous, recipe.allow_schema_change
        yield from self._tables.check_names(found)
        plan = yield from plan_columns(
            found,
            self.source,
            recipe.group_by,
            recipe.rename,
            *later,
            self.corrections,
            recipe.fold_column,
        )
        files = plan.schema.files
        columns = {name: each for name, each in plan.columns.items() if name not in files}
        details = RowPlan(columns, plan.selection.group, plan.labelled)
        return SourcePlan(plan.schema, details, file_count=found.rows)

    def label(self, items: list[Any]) -> Generator[Finding, None, FileTable]:
        parsed = next(it for it in items if isinstance(it, _Parsed))
        keys = dict(parsed.keys)
        for each in items:
            keys |= each.keys if isinstance(each, RowKeys) else {}
        columns = []
        for column in sorted(self.source.file_types, key=folded):
            listed = [it.files for it in items if isinstance(it, _Found) and it.column == column]
            columns.append((yield from self._locate(parsed, column, ChainMap(*listed))))
        files = yield from rows_with_files(parsed.block, keys, columns, self.context)
        files, _ = yield from dicom.with_headers(files, self.context)
        return (yield from self.corrected(files, self._label_parser()))

    def _label_parser(self) -> Parse | None:
        """A `label` column has its classes as text, whatever their type in the table."""
        schema = self.context.plan.schema
        parse = label_parser(schema[schema.label]) if schema.label else None
        return (lambda text: class_key(parse(text))) if parse and schema.classes else parse

    def _files_in(self) -> FileSearch:
        recipe = self.context.recipe
        return FileSearch(
            str(self.source.files_in),
            {},
            str(recipe.output),
            bool,
            Naming(DRAWN_SPLITS),
            recipe.zip_encoding,
        )

    def _parse(self, whole: Cells, folder: str) -> Iterator[KV | Stats | Finding]:
        # Unlike a count of rejects, these can be told from the ones of the previous version.
        for line, why in whole.rejects.items():
            yield Reject(whole.origin.key(line), why, split=whole.origin.split)
        yield from whole.warnings
        rows = np.arange(len(whole.lines))
        parts = [whole.part(rows[at : at + _BLOCK_ROWS]) for at in rows[::_BLOCK_ROWS]]
        for cells in parts or [whole.take(rows)]:
            cells, files = take_files(cells, self.source, self.context.scratch)
            keys, origin = keys_of(cells, files, self.source), cells.origin
            for found in self._tables.stage(cells):
                if isinstance(found, ParsedBlock):
                    yield (f"rows {origin.order}", _Parsed(found, folder, files, keys))
                else:
                    yield found
            for bucket, some_keys in _by_bucket(keys, lambda key: bucket_of(key, _KEY_BUCKETS)):
                yield (bucket, RowKeys(origin, some_keys))
            for column, names in files.names.items() if self.source.files_in else ():
                for bucket, some_names in _by_bucket(names, bucket_for):
                    yield (bucket, _Wanted(origin, column, some_names))

    def _locate(
        self, parsed: _Parsed, column: str, listed: Mapping[int, SourceFile]
    ) -> Generator[Finding, None, dict[int, SourceFile | str]]:
        """Return the file of each of a column's cells by line, or else why there is none."""
        table, names = self.source, parsed.files.names.get(column, {})
        found: dict[int, SourceFile | str] = {**parsed.files.held.get(column, {}), **listed}
        left = {line: name for line, name in names.items() if line not in listed}
        if table.files_in and not table.allow_outside_paths:
            return found | {n: f"--files-in has no file {quoted(it)}" for n, it in left.items()}
        if left:
            yield Code(UNLISTED_FILES)
        find = functools.partial(find_at, folder=parsed.folder, table=table)
        return found | dict(
            zip(left, concurrently(find, left.values(), parsed.folder), strict=True)
        )


def _by_bucket(
    texts: Mapping[int, str], bucket: Callable[[str], str]
) -> Iterable[tuple[str, dict[int, str]]]:
    buckets = defaultdict[str, dict[int, str]](dict)
    for line, text in texts.items():
        buckets[bucket(text)][line] = text
    return buckets.items()

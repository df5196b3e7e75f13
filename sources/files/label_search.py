"""`--labels auto`: finding the tables in SOURCE that name its files."""

import dataclasses
import itertools
import posixpath
import re
import shlex
import tempfile
from collections import defaultdict
from collections.abc import Generator, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from recordmill.errors import DataError
from recordmill.features.class_ids import FEW_CLASSES
from recordmill.reporting.findings import Finding, Guess, Question, result_of
from recordmill.schemas.class_changes import class_key
from recordmill.schemas.labels import LabelledFiles
from recordmill.sources import listing
from recordmill.sources.files.column_names import LABEL_NAMES, find_named, has_suffix
from recordmill.sources.files.label_columns import find_file_column, guess_label_column
from recordmill.sources.files.label_guess import may_be_class
from recordmill.sources.files.label_table import LabelTable, read_label_table
from recordmill.sources.files.labels import prefix_of
from recordmill.sources.files.names import file_name, join_key
from recordmill.sources.split_names import split_word
from recordmill.storage.files import read_file
from recordmill.text import printable, some

L = TypeVar("L", bound=LabelledFiles)

_LABELS = r"(.*[-_/])?(labels?|ground[-_ ]?truth|gt|annotations)"
_TABLE = re.compile(
    r"(?i)(?!.*submission)"
    rf"(.+\.(csv|tsv|jsonl|parquet|xlsx)|{_LABELS}\.(txt|json)|(.*[-_])?(train|val|test)\.txt)(\.gz)?"
)
_OF_SPLITS = re.compile(r"(?i).*(split|fold|set|partition|phase|usage|train|test|valid).*")
_FOLDER_OF_TABLES = re.compile(r"(?i)meta(data)?|labels?|annotations?|csvs?")
_MOST_TABLES, _MOST_FOLDERS, _FOLDERS_A_LEVEL, _FILES_A_FOLDER = 20, 100, 8, 100
_MENTIONS_BYTES = 2**20
_PROSE = 40
"""Cells that are longer than this on average are captions, and no classes."""


class _File(NamedTuple):
    name: str
    folder: str | None
    """The one that would be its class."""


class _Seen(NamedTuple):
    """The tables in a source, and a sample of each split's files."""

    tables: list[str]
    files: dict[str, list[_File]]
    classes: set[str]
    """Those of train's folders."""

    def lacks_folders(self, split: str) -> bool:
        return not any(file.folder in self.classes for file in self.files.get(split, ()))


class _Found(NamedTuple):
    """A table that may name the files."""

    path: str
    table: LabelTable
    file_column: int
    rows: dict[str, list[str]]
    """The cells for each name of a file."""

    def share_of(self, files: Sequence[_File]) -> float:
        return sum(join_key(file.name) in self.rows for file in files) / max(len(files), 1)

    def column_of(self, classes: set[str]) -> int | None:
        """Return the column in which most cells are one of some classes, or start with one."""

        def fitting(column: int) -> int:
            cells = map(class_key, self.table.texts(column))
            return sum(it in classes or it.partition(" ")[0] in classes for it in cells)

        best = max((n for n in range(len(self.table.header)) if n != self.file_column), key=fitting)
        return best if 2 * fitting(best) > len(self.table.rows) else None

    @property
    def label_column(self) -> int | None:
        return guess_label_column(self.table, {self.file_column})

    @property
    def only_describes(self) -> bool:
        """Whether it has captions, or is Hugging Face's metadata, and has no label."""
        table, column = self.table, self.label_column
        if find_named(table.header, LABEL_NAMES) is not None:
            return False
        length = 0 if column is None else sum(map(len, table.texts(column))) / len(table.rows)
        return table.name.lower().startswith("metadata.") or length > _PROSE


_Tables = Mapping[str, list[_Found]]
"""The tables that name the files of each split."""


def look_for_tables(
    source: L, root: listing.Branch, corrections: object = None
) -> Generator[Finding, None, L]:
    """Return the settings with any tables that label the files, and say which those are."""
    guesses = source.labels == "auto" and not source.captions
    may_add = guesses or source.label_file or source.labels == "folder"
    if source.label_pattern or source.split_tables or not may_add:
        return source
    seen, top = _look(source, root), root.selection.folder
    given = top if root.selection.pattern else str(source.path)  # It may be an archive.
    names = [it for it in seen.tables if guesses or _named_split(it) not in (None, "train")]
    tables, unusable = defaultdict(list), []
    for name in names[:_MOST_TABLES] if seen.files else ():
        if (path := f"{given}/{name}") not in (corrections, source.label_file):
            found = _read(path, f"{top}/{name}", source)
            if found and (split := _split_of(found, name, seen)):
                tables[split].append(found)
            elif guesses and not seen.classes and _may_have_labels(f"{top}/{name}", found, seen):
                unusable.append(path)
    if unusable and "train" not in tables:
        problem = f"{printable(unusable[0])} may have labels, but is no table of most of the files"
        settings = yield from _ask(problem, unusable[0], " --only-listed, once it is a CSV file")
        return dataclasses.replace(source, **settings)
    if source.label_file:
        settings = _beside_label_file(tables, seen, source)
    else:
        settings = yield from (_beside_folders if seen.classes else _from_tables)(tables, seen)
    labelled = dataclasses.replace(source, **settings)
    if new := some(posixpath.basename(it) for it in labelled.tables if it not in source.tables):
        yield Guess(settings, f"Found the files' names in {new} (--labels overrides this).")
    return labelled


def _beside_label_file(tables: _Tables, seen: _Seen, source: LabelledFiles) -> dict[str, Any]:
    """Return the tables that have the labels, or the kept columns, of a split's whole folder."""
    own = {
        split: found.path
        for split, (found, *_) in tables.items()
        if found.share_of(seen.files.get(split, ())) == 1
        and (source.keeps_cells or found.label_column is not None)
    }
    return {"split_tables": own} if own else {}


def _from_tables(tables: _Tables, seen: _Seen) -> Generator[Finding, None, dict[str, Any]]:
    """Return the settings for files that have no class folders."""
    if "train" not in tables:
        return {}
    main, *others = [it for it in tables["train"] if not it.only_describes] or tables["train"]
    prefixes = {prefix_of(file.name) for file in seen.files["train"]}
    if others:
        paths = some(it.path for it in (main, *others))
        return (yield from _ask(f"Several tables name the files: {paths}", main.path))
    if main.only_describes and len(prefixes) > 1 and all(it and it.isalpha() for it in prefixes):
        problem = f"{printable(main.path)} has no label, but the files' names may be classes"
        return (yield from _ask(problem, main.path, " --task none"))
    if main.label_column is None and not main.only_describes:
        problem = f"{printable(main.path)} has the columns {some(main.table.header, 20)}"
        return (yield from _ask(problem, main.path, " with --label-column NAME or --task none"))
    settings = {"labels": main.path, "task": "none" if main.only_describes else None}
    own = {split: found[0].path for split, found in tables.items() if split != "train"}
    return {name: value for name, value in (settings | {"split_tables": own}).items() if value}


def _beside_folders(tables: _Tables, seen: _Seen) -> Generator[Finding, None, dict[str, Any]]:
    """Return the settings by which each split takes its labels from where it has them."""
    flat = list(filter(seen.lacks_folders, seen.files))
    for main in tables.get("train", ()):
        if (column := main.column_of(seen.classes)) is None:
            if _contradicts_folders(main, seen):
                problem = f"The folders and {printable(main.path)} give the files different classes"
                return (yield from _ask(problem, main.path))
        elif any(main.share_of(seen.files[it]) > 0.5 for it in flat if it not in tables):
            return {"labels": main.path, "label_column": main.table.header[column]}
    settings: dict[str, Any] = {}
    for split, found in ((name, it) for name in flat for it in tables.get(name, ())):
        if (column := found.column_of(seen.classes)) is None and not found.only_describes:
            column = found.label_column
        if column is not None:
            settings.setdefault("split_tables", {}).setdefault(split, found.path)
            settings.setdefault("label_column", found.table.header[column])
    return settings


def _contradicts_folders(found: _Found, seen: _Seen) -> bool:
    """Whether a table has a label that is more than another spelling of the folders' names."""
    if (column := found.label_column) is None or found.only_describes:
        return False
    values = set(found.table.texts(column))
    is_class = len(values) <= min(FEW_CLASSES, len(found.rows) / 2)
    is_named = column == find_named(found.table.header, LABEL_NAMES)
    if not (is_named or is_class) or _OF_SPLITS.fullmatch(found.table.header[column]):
        return False
    rows = ((file.folder, found.rows.get(join_key(file.name))) for file in seen.files["train"])
    pairs = {(folder, row[column]) for folder, row in rows if row}
    return len(pairs) > len({folder for folder, _ in pairs})


def _may_have_labels(path: str, found: _Found | None, seen: _Seen) -> bool:
    """Whether a file that is named for labels mentions any of the files."""
    files = seen.files.get("train", [])
    if not re.fullmatch(rf"(?i){_LABELS}\.\w+", path):
        return False
    if found:
        return found.share_of(files) > 0
    start = read_file(path, 0, _MENTIONS_BYTES)
    return any(file.name.encode(errors="replace") in start for file in files)


def _ask(problem: str, path: str, more: str = "") -> Generator[Question, None, dict[str, Any]]:
    yield Question(
        f"{problem}. To read the table, pass --labels {printable(shlex.quote(path))}{more}. "
        "Otherwise pass --labels folder, --labels filename or --labels none."
    )
    return {"labels": "none"}


def _split_of(found: _Found, name: str, seen: _Seen) -> str | None:
    """Return the split whose files a table names, if there is one."""
    if split := _named_split(name):
        files = seen.files.get(split) or seen.files.get("train", [])  # Splits may share a folder.
        return split if found.share_of(files) else None
    return next((it for it, files in seen.files.items() if found.share_of(files) >= 0.5), None)


def _named_split(path: str) -> str | None:
    return next(filter(None, map(split_word, reversed(path.split("/")))), None)


def _read(path: str, unpacked: str, source: LabelledFiles) -> _Found | None:
    try:
        with tempfile.TemporaryDirectory() as scratch:
            table = result_of(read_label_table(unpacked, source, None, scratch))
    except DataError:  # Any other file in SOURCE is ignored too.
        return None
    if len(table.header) < 2 or (files := find_file_column(table, source, [])) is None:
        return None
    rows = {join_key(file_name(row.cells[files])): row.cells for row in table.rows}
    return _Found(path, table, files, rows)


def _look(source: LabelledFiles, root: listing.Branch) -> _Seen:
    """List the folders in which tables are usually kept, and the start of a few others."""
    seen, waiting = _Seen([], {"train": []}, set()), [""]
    for folder in itertools.islice(waiting, _MOST_FOLDERS):
        parts = folder.split("/") if folder else []
        split = _named_split(folder) or "train"
        label = next((class_key(it) for it in parts if _is_class(it)), None)
        files, folders = _entries(root, folder, whole=label is None)
        own = [name for name in files if has_suffix(name, source)]
        sample = own[:: len(own) // _FILES_A_FOLDER + 1]
        seen.files.setdefault(split, []).extend(_File(name, label) for name in sample)
        if label is None:
            tables = filter(_TABLE.fullmatch, files)
            seen.tables.extend(posixpath.join(folder, name) for name in tables)
            seen.classes.update(
                class_key(it) for it in folders if split == "train" and _is_class(it)
            )
        chosen = sorted(folders, key=_is_class)[:_FOLDERS_A_LEVEL]
        waiting += (posixpath.join(folder, name) for name in chosen)
    if len({file.folder for file in seen.files["train"]} - {None}) < 2:
        seen.classes.clear()
    return seen._replace(files={split: sample for split, sample in seen.files.items() if sample})


def _is_class(folder: str) -> bool:
    return may_be_class(folder) and not (split_word(folder) or _FOLDER_OF_TABLES.fullmatch(folder))


def _entries(root: listing.Branch, folder: str, whole: bool) -> Iterator[list[str]]:
    """Yield the sorted names of a folder's files, and then those of its folders."""
    pages = itertools.islice(listing.open_folder(root, folder) or (), None if whole else 1)
    entries = list(itertools.chain.from_iterable(pages))
    for kind in "file", "folder":
        yield sorted(entry.name for entry in entries if entry.kind == kind)

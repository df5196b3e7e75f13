"""A first look at SOURCE: the tables in it, and which of its files those name."""

import dataclasses
import itertools
import posixpath
import re
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from recordmill.errors import DataError, UsageError
from recordmill.features.kinds import file_codec
from recordmill.formats.images.signatures import suffix
from recordmill.reporting.findings import result_of
from recordmill.schemas.class_changes import class_key
from recordmill.schemas.labels import LabelledFiles
from recordmill.sources import listing
from recordmill.sources.files.column_names import LABEL_NAMES, find_named, plain_name
from recordmill.sources.files.label_columns import find_file_column, guess_label_column
from recordmill.sources.files.label_table import LabelTable, read_label_table
from recordmill.sources.files.names import bare_name, file_name
from recordmill.sources.folder_names import may_be_class
from recordmill.sources.split_names import split_word

LABEL_FILE = r"(.*[-_/])?(labels?|ground[-_ ]?truth|gt|annotations)"
_TABLE = re.compile(
    r"(?i)(?!.*(submission|predict|preds?[-_.]|results?\.|outputs?\.))"
    r"(.+\.(csv|tsv|jsonl|parquet|xlsx)"
    rf"|{LABEL_FILE}\.(txt|json)|(.*[-_])?(train|val|test)\.txt)(\.gz)?"
)
_OF_SPLITS = re.compile(
    r"(data|is)?(split|k?fold|(sub)?set|partition|phase|usage|train|test|valid)"
)
_FOLDER_OF_TABLES = re.compile(r"(?i)meta(data)?|labels?|annotations?|csvs?")
_MOST_FOLDERS, _FOLDERS_A_LEVEL, _FILES_A_FOLDER = 100, 8, 100
_PROSE = 40
"""Cells that are longer than this on average are captions, and no classes."""


class SampledFile(NamedTuple):
    name: str
    folder: str | None
    """The one that would be its class."""


class Sample(NamedTuple):
    """The tables in a source, and a sample of each split's files."""

    tables: list[str]
    files: dict[str, list[SampledFile]]
    classes: set[str]
    """Those of train's folders."""

    def lacks_folders(self, split: str) -> bool:
        return not any(file.folder in self.classes for file in self.files.get(split, ()))


class FoundTable(NamedTuple):
    """A table that may name the files."""

    path: str
    table: LabelTable
    file_column: int
    rows: dict[str, list[list[str]]]
    """The rows for each name of a file, which may be in several folders."""

    def share_of(self, files: Sequence[SampledFile]) -> float:
        return sum(bare_name(file.name) in self.rows for file in files) / max(len(files), 1)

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
    def named_label(self) -> int | None:
        return find_named(self.table.header, LABEL_NAMES)

    @property
    def only_describes(self) -> bool:
        """Whether it has captions, or is Hugging Face's metadata, and has no label."""
        table, column = self.table, self.label_column
        if self.named_label is not None:
            return False
        length = 0 if column is None else sum(map(len, table.texts(column))) / len(table.rows)
        return table.name.lower().startswith("metadata.") or length > _PROSE


def split_of(found: FoundTable, name: str, seen: Sample) -> str | None:
    """Return the split whose files a table names, if there is one."""
    if split := named_split(name):
        files = seen.files.get(split) or seen.files.get("train", [])  # Splits may share a folder.
        return split if found.share_of(files) else None
    return next((it for it, files in seen.files.items() if found.share_of(files) >= 0.5), None)


def named_split(path: str) -> str | None:
    return next(filter(None, map(split_word, reversed(path.split("/")))), None)


def read_table(path: str, unpacked: str, source: LabelledFiles) -> FoundTable | None:
    """Return a table, unless it cannot be read, or says no more of files than their splits."""
    plain = dataclasses.replace(source, file_column=None)
    try:
        with tempfile.TemporaryDirectory() as scratch:
            table = result_of(read_label_table(unpacked, plain, None, scratch))
    except (DataError, UsageError):  # Any other file in SOURCE is ignored too.
        return None
    files = table.find(source.file_column) if source.file_column else None
    if files is None and (files := find_file_column(table, plain, [])) is None:
        return None
    others = (name for n, name in enumerate(table.header) if n != files)
    if all(_OF_SPLITS.fullmatch(plain_name(name)) for name in others):
        return None
    rows = defaultdict(list)
    for row in table.rows:
        rows[bare_name(file_name(row.cells[files]))].append(row.cells)
    return FoundTable(path, table, files, dict(rows))


def sample_source(source: LabelledFiles, root: listing.Branch) -> Sample:
    """List the folders in which tables are usually kept, and the start of a few others."""
    seen, waiting = Sample([], {"train": []}, set()), [""]
    suffixes = file_codec(source.file_features[""]).suffixes
    for folder in itertools.islice(waiting, _MOST_FOLDERS):
        parts = folder.split("/") if folder else []
        split = named_split(folder) or "train"
        label = next((class_key(it) for it in parts if _is_class(it)), None)
        files, folders = _entries(root, folder, whole=label is None)
        own = [name for name in files if suffix(name) in suffixes]
        sample = own[:: len(own) // _FILES_A_FOLDER + 1]
        seen.files.setdefault(split, []).extend(SampledFile(name, label) for name in sample)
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

"""`--labels auto`: which of the tables in SOURCE give its files their labels."""

import dataclasses
import posixpath
import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Generator, Mapping
from typing import Any, TypeVar

from recordmill.features.class_ids import FEW_CLASSES
from recordmill.reporting.findings import Finding, Guess, Question
from recordmill.schemas.class_changes import class_key
from recordmill.schemas.labels import LabelledFiles
from recordmill.schemas.recipe import Recipe
from recordmill.sources import listing
from recordmill.sources.files.labels import prefix_of
from recordmill.sources.files.names import bare_name, file_name
from recordmill.sources.files.table_search import (
    LABEL_FILE,
    FoundTable,
    Sample,
    named_split,
    read_table,
    sample_source,
    split_of,
)
from recordmill.storage.files import read_file
from recordmill.text import printable, some

L = TypeVar("L", bound=LabelledFiles)
_Tables = Mapping[str, list[FoundTable]]
"""The tables that name the files of each split."""
_Settings = Generator[Finding, None, dict[str, Any]]

_MOST_TABLES = 20
_MENTIONS_BYTES = 2**20


def look_for_tables(source: L, root: listing.Branch, recipe: Recipe) -> Generator[Finding, None, L]:
    """Return the settings with any tables that label the files, and say which those are."""
    guesses = source.labels == "auto" and not source.captions
    may_add = guesses or source.label_file or source.labels == "folder"
    if source.label_pattern or source.split_tables or not may_add:
        return source
    seen, top = sample_source(source, root), root.selection.folder
    given = top if root.selection.pattern else str(source.path)  # It may be an archive.
    names = [it for it in seen.tables if guesses or named_split(it) not in (None, "train")]
    tables, unusable = defaultdict(list), []
    for name in names[:_MOST_TABLES] if seen.files else ():
        if (path := f"{given}/{name}") not in (recipe.corrections, source.label_file):
            found = read_table(path, f"{top}/{name}", source)
            if found and (split := split_of(found, name, seen)):
                is_split = split in seen.files or split in recipe.nameable_splits
                tables[split if is_split else "train"].append(found)
            elif guesses and not seen.classes and _may_have_labels(f"{top}/{name}", found, seen):
                unusable.append(path)
    if source.label_file:
        settings = _beside_label_file(tables, seen, source)
    elif seen.classes:
        settings = yield from _beside_folders(tables, seen, guesses)
    else:
        settings = (yield from _from_tables(tables, seen, unusable)) if guesses else {}
    labelled = dataclasses.replace(source, **settings)
    if new := some(posixpath.basename(it) for it in labelled.tables if it not in source.tables):
        yield Guess(settings, f"Found the files' names in {new}.")
    return labelled


def _beside_label_file(tables: _Tables, seen: Sample, source: LabelledFiles) -> dict[str, Any]:
    """Return the tables that go on where the label file ends: with the folder of another split."""
    whole = {
        split: found
        for split, (found, *_) in tables.items()
        if split != "train" and found.share_of(seen.files.get(split, ())) == 1
    }
    path = str(source.label_file)
    if not (main := whole and read_table(path, path, source)):
        return {}
    label = None if main.label_column is None else main.table.header[main.label_column]
    wanted = [
        it for it in (source.label_column, label, *(source.columns or ())) if isinstance(it, str)
    ]
    own = {
        split: found.path
        for split, found in whole.items()
        if any(found.table.find(name) is not None for name in wanted)
        # Splits may be numbered alike, so only a table for one split leaves room for another.
        if named_split(posixpath.basename(path)) or not main.share_of(seen.files[split])
    }
    return {"split_tables": own} if own else {}


def _from_tables(tables: _Tables, seen: Sample, unusable: list[str]) -> _Settings:
    """Return the settings for files that have no class folders."""
    if "train" not in tables:
        for path in unusable:
            problem = f"{printable(path)} may have labels, but is no table of most of the files"
            return (yield from _ask(problem, path, " --only-listed, once it is a CSV file"))
        return {}
    main, *others = [it for it in tables["train"] if not it.only_describes] or tables["train"]
    name = main.table.name
    if others:
        paths = some(it.path for it in (main, *others))
        return (yield from _ask(f"Several tables name the files: {paths}", main.path))
    if main.label_column is None and not main.only_describes:
        problem = f"{printable(main.path)} has the columns {some(main.table.header, 20)}"
        return (yield from _ask(problem, main.path, " with --label-column NAME or --task none"))
    prefixes = {prefix_of(file.name) for file in seen.files["train"]}
    is_for_labels = main.named_label is not None or named_split(name) or _is_label_file(name)
    are_classes = len(prefixes) > 1 and all(it and not re.search(r"\d", it) for it in prefixes)
    if are_classes and (main.only_describes or not is_for_labels):
        problem = f"{printable(main.path)} names the files, but their names may be classes too"
        return (yield from _ask(problem, main.path, " --task none" if main.only_describes else ""))
    settings = {"labels": main.path, "task": "none" if main.only_describes else None}
    own = {split: found[0].path for split, found in tables.items() if split != "train"}
    return {name: value for name, value in (settings | {"split_tables": own}).items() if value}


def _beside_folders(tables: _Tables, seen: Sample, guesses: bool) -> _Settings:
    """Return the settings by which each split takes its labels from where it has them."""
    flat = list(filter(seen.lacks_folders, seen.files))
    for main in tables.get("train", ()) if guesses else ():
        column = main.column_of(seen.classes)
        if _contradicts_folders(main, column, seen):
            problem = f"The folders and {printable(main.path)} give the files different classes"
            return (yield from _ask(problem, main.path))
        only_there = (seen.files[split] for split in flat if split not in tables)
        if column is not None and any(main.share_of(files) > 0.5 for files in only_there):
            return {"labels": main.path, "label_column": main.table.header[column]}
    settings: dict[str, Any] = {}
    for split, found in ((name, it) for name in flat for it in tables.get(name, ())):
        if (column := found.column_of(seen.classes)) is None and guesses:
            may_be_any = split == "val" and not found.only_describes
            column = found.label_column if may_be_any else found.named_label
        if column is not None:
            settings.setdefault("split_tables", {}).setdefault(split, found.path)
            settings.setdefault("label_column", found.table.header[column])
    return settings


def _contradicts_folders(found: FoundTable, of_classes: int | None, seen: Sample) -> bool:
    """Whether a table has labels that are more than another spelling of the folders' names."""
    files = [
        (file.folder, rows)
        for file in seen.files["train"]
        if file.folder and (rows := found.rows.get(bare_name(file.name)))
    ]
    if of_classes is not None:
        by_name = Counter(bare_name(file.name) for file in seen.files["train"])
        by_path = "/" in file_name(found.table.rows[0].cells[found.file_column])
        for folder, rows in files if by_path or max(by_name.values()) == 1 else ():
            own = [it for it in rows if not by_path or folder in class_key(it[found.file_column])]
            if own and not any(class_key(row[of_classes]).startswith(folder) for row in own):
                return True
        return False
    if (column := found.label_column) is None or found.only_describes:
        return False
    values = set(found.table.texts(column))
    is_class = len(values) <= min(FEW_CLASSES, len(found.table.rows) / 2)
    pairs = {(folder, rows[0][column]) for folder, rows in files if len(rows) == 1}
    divides_folders = len(pairs) > len({folder for folder, _ in pairs})
    return divides_folders and (is_class or column == found.named_label)


def _is_label_file(path: str) -> bool:
    return bool(re.fullmatch(rf"(?i){LABEL_FILE}\.\w+", path))


def _may_have_labels(path: str, found: FoundTable | None, seen: Sample) -> bool:
    """Whether a file that is named for labels mentions any of the files, or has lost its rows."""
    files = seen.files.get("train", [])
    if found or not _is_label_file(path):
        return bool(found and _is_label_file(path) and found.share_of(files))
    start = read_file(path, 0, _MENTIONS_BYTES)
    is_empty = path.lower().endswith(".csv") and b"\n" not in start.strip()
    return is_empty or any(file.name.encode(errors="replace") in start for file in files)


def _ask(problem: str, path: str, more: str = "") -> _Settings:
    yield Question(
        f"{problem}. To read the table, pass --labels {printable(shlex.quote(path))}{more}. "
        "Otherwise pass --labels folder, --labels filename or --labels none."
    )
    return {"labels": "none"}

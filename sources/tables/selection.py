"""Which columns a table has, which of them are stored, and what each is for."""

import shlex
from collections.abc import Iterator, Mapping
from typing import NamedTuple, TypeVar

from recordmill.errors import DataError, UsageError
from recordmill.reporting.findings import DatasetWarning, Finding, NamedWarning
from recordmill.schemas.tables import Table
from recordmill.sources.tables.stats import FileColumns, TableStats
from recordmill.text import find_column, folded, natural_order, printable, quoted, some, suggest

T = TypeVar("T")

_ABSENT = (
    "Files that never have some of the other files' JSON keys (--split NAME=PATH makes a file its "
    "own split)"
)
_UNNAMED = "Columns that have data but no name (--drop leaves one out, --names names them)"


class ChosenColumns(NamedTuple):
    """Columns by their names in the source."""

    known: list[str]
    stored: list[str]
    shared: list[str]
    """Those that every file outside the predefined splits has."""
    label: str | None
    key: str | None
    group: str | None
    fold: str | None
    counters: tuple[str, ...] = ()
    """Those that only number the rows. One may be stored, as the key."""

    def by_column(self, flag: str, settings: Mapping[str, T]) -> dict[str, T]:
        """Return settings under their columns' own names."""
        return {_resolve(flag, name, self.known): value for name, value in settings.items()}


def select_columns(
    stats: TableStats, table: Table, group_by: str | None, fold_column: str | None
) -> ChosenColumns:
    """Choose the columns, and raise unless every file has them."""
    files = dict(sorted(stats.files.items(), key=lambda it: (it[1].held_out, natural_order(it[0]))))
    known = list(
        dict.fromkeys(n for f in files.values() for n in sorted(f.names, key=f.names.__getitem__))
    )
    # In JSON, an object that is null in some lines is no column beside those of its keys.
    filled = {name for (name, _), profile in stats.profiles.items() if profile.facts}
    objects = {name[:dot] for name in known for dot, mark in enumerate(name) if mark == "."}
    known = [name for name in known if name in filled or name not in objects]
    label, key, group = (
        _resolve(flag, name, known) if name else None
        for flag, name in (("label", table.label), ("key", table.key), ("group-by", group_by))
    )
    fold = _resolve("fold-column", fold_column, known) if fold_column else None
    dropped = {_resolve("drop", name, known) for name in table.drop or ()}
    for role, name in ("label", label), ("key", key):
        if name in dropped:
            raise UsageError(f"--drop: {quoted(name)} is the {role}, which is always stored.")
    if key and key == label:
        raise UsageError(f"{quoted(key)} cannot be both --key and --label.")
    asked = [_resolve("columns", name, known) for name in table.columns] if table.columns else known
    asked = [*asked, *table.stack, *(_resolve("type", name, known) for name in table.file_types)]
    asked = [name for name in asked if name != fold]
    stored = [n for n in dict.fromkeys([*asked, label, key]) if n is not None and n not in dropped]
    if dropped and not stored:
        raise UsageError("--drop leaves no column to store.")
    if not stored:
        raise DataError("Found rows, but no column.")
    _check_files(files, stored, label, group)
    main = [file for file in files.values() if file.names and not file.held_out]
    shared = [name for name in known if all(name in file.names or file.sparse for file in main)]
    return ChosenColumns(known, stored, shared, label, key, group, fold)


def warn_of_files(stats: TableStats, selection: ChosenColumns) -> Iterator[Finding]:
    """Yield warnings about the files and their headers."""
    for name in stats.unnamed & set(selection.stored) - set(selection.counters):
        yield NamedWarning(_UNNAMED, name)
    for key, file in stats.files.items():
        if file.sparse and (lacking := set(selection.stored) - {*file.names, selection.label}):
            yield NamedWarning(_ABSENT, key, some(sorted(lacking)))
    for name in selection.stored:
        if name.endswith(".bytes") and f"{(stem := name[:-6])}.path" in selection.known:
            flag = shlex.quote(f"{stem}={'audio' if 'audio' in stem.lower() else 'image'}")
            yield DatasetWarning(
                f"{quoted(stem)} holds files, which were stored without being decoded. To decode "
                f"them, pass --type {printable(flag)}."
            )


def _resolve(flag: str, name: str, known: list[str]) -> str:
    if (column := find_column(name, known)) is None:
        raise UsageError(f"--{flag}: there is no column {quoted(name)}. {suggest(name, known)}")
    return column


def _check_files(
    files: Mapping[str, FileColumns], stored: list[str], label: str | None, group: str | None
) -> None:
    headers = {tuple(map(folded, file.header)): key for key, file in files.items() if file.header}
    if len(headers) > 1:
        raise DataError(
            f"--names goes by position, but the headers of {some(list(headers.values())[:2])} "
            "differ. Match the columns by their own names, and use --rename."
        )
    for key, file in files.items():
        if file.held_out:
            needed = [name for name in stored if name != label]
        else:
            needed = [*stored, group] if group else stored
        lacking = [name for name in needed if name not in file.names]
        if file.sparse:
            lacking = [name for name in lacking if name == label]
        if lacking and file.names:
            other = next(key for key, each in files.items() if lacking[0] in each.names)
            raise DataError(
                f"The files have different columns: {printable(key)} lacks "
                f"{some(map(quoted, lacking))}, which {printable(other)} has. "
                + _advice(file, lacking, label)
            )


def _advice(file: FileColumns, lacking: list[str], label: str | None) -> str:
    if len(lacking) > 1:
        return "Choose columns with --columns or --drop. A file without a header needs --names."
    flags = [] if lacking[0] == label else [f"--label {quoted(lacking[0])}"]
    flags += [] if file.held_out else ["--split test=PATH"]
    return (
        f"If it is a test set without labels, pass {' and '.join(flags)}. Otherwise use --columns "
        "or --drop."
    )

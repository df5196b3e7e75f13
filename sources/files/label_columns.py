"""Which columns of a label file name the files, and which hold the labels."""

import csv
import dataclasses
from collections.abc import Collection
from typing import NamedTuple

from recordmill.errors import DataError
from recordmill.schemas.labels import LabelledFiles
from recordmill.schemas.settings import refuse
from recordmill.sources.files.column_names import LABEL_NAMES, file_names, find_named, has_suffix
from recordmill.sources.files.label_table import LabelTable
from recordmill.text import some


class Roles(NamedTuple):
    """Columns by their positions."""

    files: int
    labels: list[int]


def choose_columns(table: LabelTable, source: LabelledFiles, others: Collection[int]) -> Roles:
    """Return the roles in the table of `--labels`. `others` are columns that have another."""
    has_label = source.task != "none" and not source.is_annotated
    header, labels = table.header, _given_labels(table, source) if has_label else []
    files = find_file_column(table, source, labels)
    if not labels and files is not None and has_label:
        guess = guess_label_column(table, {files, *others})
        labels = [] if guess is None else [guess]
    if files is None or files in labels or (has_label and not labels):
        flag = "--file-column" if files is None else "--label-column"
        ways = "" if files is None else " Without a label, pass --task none."
        raise DataError(
            f"{table.where}: say with {flag} which column to use: {some(header, 20)}.{ways}"
        )
    for name in (header[n] for n in (files, *labels)):
        if name in table.unsupported:
            raise DataError(
                f"{table.where}: {name!r} holds {table.unsupported[name]}. Choose another column "
                "with --file-column or --label-column."
            )
    return Roles(files, labels)


def guess_label_column(table: LabelTable, taken: Collection[int]) -> int | None:
    """Return the only column that is not `taken`, or else the one that is named like a label."""
    free = [n for n in _filled(table) if n not in taken and n not in table.unnamed]
    return free[0] if len(free) == 1 else find_named(table.header, LABEL_NAMES)


def choose_like(
    table: LabelTable, split: str, source: LabelledFiles, names: tuple[str | None, list[str]]
) -> Roles:
    """Return the roles in a split's own table, given the names that `--labels` has for them."""
    files = table.find(names[0]) if names[0] else None
    if files is None:
        files = find_file_column(table, dataclasses.replace(source, file_column=None), [])
    if files is None:
        raise DataError(
            f"{table.where}: say with --file-column which column to use: {some(table.header, 20)}."
        )
    if not (source.label_file or names[1]):
        label = find_named(table.header, LABEL_NAMES)
        if split == "val":  # The only other column of a test's table need not be a label.
            kept = (table.find(name) for name in source.columns or ())
            label = guess_label_column(table, {files, *(n for n in kept if n is not None)})
        return Roles(files, [] if label is None else [label])
    labels = [n for n in map(table.find, names[1]) if n is not None]
    return Roles(files, labels if len(labels) == len(names[1]) else [])


def find_file_column(table: LabelTable, source: LabelledFiles, labels: list[int]) -> int | None:
    """Return the column of files, unless that is in doubt."""
    if source.file_column:
        return table.require(source.file_column, "--file-column")
    columns, header = _filled(table), table.header
    candidates = [n for n in columns if n not in labels]
    with_suffix = [n for n in candidates if has_suffix(table.rows[0].cells[n], source)]
    if len(with_suffix) == 1:
        return with_suffix[0]
    found = find_named([it * (n not in labels) for n, it in enumerate(header)], file_names(source))
    if found is None and candidates and len(columns) - max(len(labels), 1) <= 1:
        label_like = find_named(header, LABEL_NAMES)
        return next((n for n in candidates if n != label_like), candidates[0])
    return found


def _given_labels(table: LabelTable, source: LabelledFiles) -> list[int]:
    names = source.label_column or ()
    if isinstance(names, str):  # A name may have a comma in it.
        whole = table.find(names) is not None
        names = [names] if whole else next(csv.reader([names], skipinitialspace=True))
    labels = [table.require(name.strip(), "--label-column") for name in names]
    if len(set(labels)) < len(labels):
        refuse("label_column", source.label_column, "names, without repeats")
    return labels


def _filled(table: LabelTable) -> list[int]:
    return [n for n, cell in enumerate(table.rows[0].cells) if cell or n not in table.unnamed]

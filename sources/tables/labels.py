"""Whether a table's label is a class or a number, and what its classes are."""

from collections.abc import Generator, Iterator, Sequence
from functools import partial
from math import inf
from typing import Any, NamedTuple

from recordmill.errors import DataError
from recordmill.features.class_ids import (
    FEW_CLASSES,
    MAX_CLASSES,
    announce_new,
    ask_about_spellings,
    guess_task,
    number_classes,
    placeholder_splits,
    plain_classes,
)
from recordmill.reporting.findings import Finding, Guess, Question
from recordmill.schemas.base_feature import ClassName
from recordmill.schemas.tables import Table
from recordmill.sources.corrections import Corrections
from recordmill.sources.tables.column_warnings import COMMAS, NEARLY_NUMBERS, obstacle
from recordmill.sources.tables.columns import Column, given_values, spelled_values
from recordmill.sources.tables.held_types import type_flag
from recordmill.sources.tables.inference import Inference
from recordmill.sources.tables.reading import read_cells
from recordmill.sources.tables.stats import TableStats
from recordmill.sources.tables.tags import guess_separator, split_tags
from recordmill.text import printable, quoted

_CLASS_TYPES = ("int64", "float64", "text", "bool")


class TableLabel(NamedTuple):
    """The label's column, and its classes in id order unless it is a number to regress on."""

    column: Column
    classes: tuple[ClassName, ...] | None
    labelled: set[str | None]
    """The predefined splits that have labels."""


def plan_label(
    column: Column,
    stats: TableStats,
    table: Table,
    previous: Sequence[ClassName],
    corrections: Corrections,
) -> Generator[Finding, None, TableLabel]:
    """Return the label, and yield what was guessed. `previous` classes keep their ids."""
    name, is_number = quoted(column.name), column.type in ("int64", "float64")
    column = column._replace(is_class=True)
    found = _distinct_values(column, stats)
    labelled = {split for split, _ in stats.minus_one}
    blank = yield from placeholder_splits(
        set() if column.mapping else stats.minus_one, table.classes
    )
    if blank:
        labelled -= blank
        found = found and [value for value in found if value not in (-1, "-1")]
    is_class = table.classes or previous or table.label_separator not in (None, "none")
    task = table.task or ("classify" if is_class else None)
    if task is None:
        is_name = column.type in ("text", "bool")  # However many there are.
        task = yield from guess_task(column.name, [] if is_name else found, is_number, stats.rows)
    if task == "regress":
        if column.type in ("text", "bytes"):
            raise DataError(
                f"The label {name} holds {column.type}, but regression needs numbers. Pass --type "
                f"{printable(column.name)}=float32 to reject the rows whose label is not a number."
            )
        return TableLabel(column._replace(is_class=False), None, labelled)
    if found is None or len(found) > MAX_CLASSES:
        what = f"over {MAX_CLASSES:,} classes" if column.type in _CLASS_TYPES else column.type
        raise DataError(f"The label {name} holds {what}. Check --label, --task and --type.")
    if column.type == "text" and not (column.is_list or column.mapping):
        separator = yield from _separator(set(found), table, previous)
        if separator != "none":
            column = column._replace(separator=separator)
            found = list({tag for text in found for tag in split_tags(text, separator)})
    asked = table.classes and given_values("classes", column.name, table.classes, column.type)
    earlier = spelled_values(previous, column.type)
    if earlier.null_count:
        raise DataError(
            f"The label {name} now holds {column.type}, but the previous version's classes cannot "
            "be read as that type. Pass --resplit to number the classes afresh."
        )
    planned = corrections.planned(plain_classes(found), column.has_lists)
    previous = yield from corrections.kept_ids(plain_classes(earlier.to_pylist()), planned)
    order = asked and corrections.in_place(plain_classes(asked.to_pylist()))
    classes = number_classes(planned, order, previous)
    yield from ask_about_spellings(planned, table)
    yield from announce_new(classes, len(previous))
    return TableLabel(column, classes, labelled)


def ask_about_numbers(label: TableLabel, inference: Inference, table: Table) -> Iterator[Question]:
    """Ask about a label of text that comes close to being numbers, which would each be a class."""
    name, profile = label.column.name, inference.profile(label.column.name)
    topic = None if table.label_separator else obstacle(profile, table)
    if topic == COMMAS:
        yield Question(
            f"The label {quoted(name)} has cells like 1,5, which may be numbers or lists of "
            "classes. Pass --decimal , for numbers, or --label-separator , for lists."
        )
    elif topic in NEARLY_NUMBERS and not table.task and len(label.classes or ()) > FEW_CLASSES:
        yield Question(
            f"The label {quoted(name)} is nearly numbers, but for cells such as "
            f"{profile.samples.get('misfit')}. Pass {type_flag(name, 'float32')} to reject their "
            f"rows, or {type_flag(name, 'text')} to make each value a class."
        )


def _separator(
    texts: set[str], table: Table, previous: Sequence[ClassName]
) -> Generator[Finding, None, str]:
    if table.label_separator or set(table.classes or ()) >= texts:
        return table.label_separator or "none"
    separator = yield from guess_separator(
        texts | set(map(str, previous)), str(table.label), usual=""
    )
    if separator != "none" and previous:
        yield Question(
            f"The label's cells look like lists of classes, but each was one class in the previous "
            f"version. Pass --label-separator {separator!r} --allow-schema-change "
            "--allow-shrink for lists, or --label-separator none."
        )
    elif separator != "none":
        yield Guess(
            {"label_separator": separator},
            f"The label has classes separated by {separator!r} (--label-separator none keeps each "
            "cell whole).",
        )
    return separator


def _distinct_values(column: Column, stats: TableStats) -> list[Any] | None:
    if column.type not in _CLASS_TYPES or any(cells is None for cells in stats.labels.values()):
        return None
    column = column._replace(is_list=False)
    parts = (
        column.convert(cells, style, partial(read_cells, cells)).values
        for (style, _), cells in stats.labels.items()
    )
    return list({value for part in parts for value in part.to_pylist()} - {None, "", inf, -inf})

"""From the stats of all rows to a plan for converting them, and a draft of the schema."""

from collections.abc import Collection, Generator, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from recordmill.errors import DataError, UsageError
from recordmill.reporting import events
from recordmill.reporting.findings import Finding, Guess, NamedWarning, Part, Question
from recordmill.schemas import features
from recordmill.schemas.base_feature import ClassName, Shape
from recordmill.schemas.cells import Value
from recordmill.schemas.schema import FILE_TYPES, Schema, SourceColumn
from recordmill.schemas.tables import Table
from recordmill.sources.corrections import NO_CORRECTIONS, Corrections
from recordmill.sources.tables import column_questions, columns, dates, numbers
from recordmill.sources.tables.column_warnings import warn_of_text
from recordmill.sources.tables.columns import Column
from recordmill.sources.tables.counters import choose_key
from recordmill.sources.tables.held_types import READ_AS, chosen_types, kept_types, type_flag
from recordmill.sources.tables.identity import Identity, plan_identity
from recordmill.sources.tables.inference import Inference, Readings
from recordmill.sources.tables.labels import ask_about_numbers, plan_label
from recordmill.sources.tables.parsed import JSON, PARQUET
from recordmill.sources.tables.reading import Reading
from recordmill.sources.tables.selection import ChosenColumns, select_columns, warn_of_files
from recordmill.sources.tables.stacks import stack_order, stack_shape, stack_type, suggest_stacks
from recordmill.sources.tables.stats import TableStats
from recordmill.sources.tables.words import MISSING
from recordmill.store.layout import IDENTITY
from recordmill.store.recorded import held_table, previous_classes
from recordmill.store.versions import open_version
from recordmill.text import find_column, printable, quoted

_EMPTY = "Columns without any value"


class TablePlan(NamedTuple):
    """All that converting a block needs."""

    columns: dict[str, Column]
    """By the name of their feature."""
    schema: Schema
    """It lacks statistics, and no feature is optional yet."""
    identity: Identity
    labelled: set[str | None]
    """The predefined splits that have labels."""
    dates: dict[str, Readings]
    """How to read each column of dates that is not stored, as it still shows the rows' order."""
    fold: str | None


class ColumnPlan(NamedTuple):
    """How to convert the stored columns, and the evidence that this rests on."""

    columns: dict[str, Column]
    schema: Schema
    selection: ChosenColumns
    inference: Inference
    labelled: set[str | None]
    """The predefined splits that have labels."""


class _Overrides(NamedTuple):
    types: Mapping[str, str]
    maps: Mapping[str, Mapping[Any, Value]]
    defaults: Mapping[str, Value]


def plan_table(
    stats: TableStats,
    table: Table,
    group_by: str | None,
    rename: Mapping[str, str],
    previous: str | None,
    retype: bool = False,
    corrections: Corrections = NO_CORRECTIONS,
    fold_column: str | None = None,
) -> Iterator[TablePlan | Finding]:
    """Yield the plan, with what was guessed.

    Rows keep the identities of the `previous` version, and columns its types while most of their
    cells fit or, to `retype`, while all do.
    """
    if not stats.rows:
        return
    later = previous, retype
    plan = yield from plan_columns(stats, table, group_by, rename, *later, corrections, fold_column)
    read_as = {
        column.name: next((each.type for each in column.readings.values()), column.type)
        for column in plan.columns.values()
    }
    rules, identity = plan_identity(plan.selection, read_as, plan.inference, *later)
    yield Part(IDENTITY, "", msgspec.json.encode(rules))
    events.send(events.Planned(stats.rows, "converting"))
    inference, left_out = plan.inference, set(plan.selection.known) - set(plan.selection.stored)
    times = {
        name: inference.readings(name, kind, inference.missing_words(name, kind))
        for name in sorted(left_out)
        if "lists" not in inference.profile(name).facts
        if (kind := inference.infer_type(name)) in dates.TYPES
    }
    yield TablePlan(plan.columns, plan.schema, identity, plan.labelled, times, plan.selection.fold)


def plan_columns(
    stats: TableStats,
    table: Table,
    group_by: str | None,
    rename: Mapping[str, str],
    previous: str | None,
    retype: bool = False,
    corrections: Corrections = NO_CORRECTIONS,
    fold_column: str | None = None,
) -> Generator[Finding, None, ColumnPlan]:
    """The part of `plan_table` that is also needed where rows are not known by their values."""
    selection = select_columns(stats, table, group_by, fold_column)
    asked = _overrides(selection, table)
    held = held_table(previous)
    chosen = yield from chosen_types(asked.types, previous)
    used = {selection.label, selection.key, selection.group, *chosen, *asked.maps, *asked.defaults}
    used |= {find_column(name, selection.known) for name in table.columns or ()}
    counters = {n: each for n, each in stats.counters.items() if each and n not in used}
    if counters and len(counters) < len(selection.stored):
        # A correction that names a row by its line would no longer find it.
        has_key = selection.key or table.file_types or any(":" in key for key in corrections.rows)
        counted = {name: each for name, each in counters.items() if name in selection.stored}
        counter = yield from choose_key(counted, not has_key, previous, retype)
        selection = selection._replace(
            stored=[name for name in selection.stored if name not in counters or name == counter],
            key=selection.key or counter,
            counters=tuple(counters),
        )
    needed = selection.label, selection.key, selection.group
    inference = Inference(stats.profiles, table, held, needed)
    # With other words for a missing value, what was text may be numbers.
    types = (
        {n: t for n, t in held.type.items() if t != "text" or held.na == table.na} if held else {}
    )
    shapes, fixed, orders = {}, {}, {}
    for name, stack in table.stacks.items():
        seen = stats.stacks[name]
        orders[name] = yield from stack_order(name, seen)
        shapes[name] = stack_shape(stack, seen)
        fixed[name] = stack_type(name, seen, inference, types.pop(name, None), name in chosen)
    if table.label_separator not in (None, "none"):
        fixed[str(selection.label)] = "text"
    open_ = set(selection.stored) - {*asked.types, *asked.maps, *fixed}
    types = {name: type_ for name, type_ in types.items() if name in open_}
    as_text = {name for name in needed if name and types.get(name) == "text"}
    kept = yield from kept_types(types, chosen | as_text, inference, retype)
    before = open_version(previous).schema.as_read.columns.values() if previous else ()
    were_json = {it.name for it in before if it.type == "json"}
    candidates = sorted(open_ - {*needed, *asked.defaults})
    nested = {it: "json" for it in candidates if it in were_json or inference.is_nested(it)}
    for name in nested:
        if name not in kept and any(it.startswith(f"{name}.") for it in selection.stored):
            yield Question(
                f"{quoted(name)} holds lists in some rows, and objects in others. To keep each "
                f"whole, pass {type_flag(name, 'json')}."
            )
    if any(asked.types.get(it) == "json" for it in needed if it):
        raise UsageError("--type: the label, the key and the group cannot be json.")
    asked = asked._replace(types={**nested, **kept, **fixed, **asked.types})
    stored: dict[str, Column] = {}
    untyped = set()
    for name in selection.stored:
        words = [*asked.maps.get(name, ()), *((name == selection.label and table.classes) or ())]
        column = yield from _plan_column(name, inference, asked, [str(word) for word in words])
        stored[name] = column._replace(order=orders.get(name, ()))
        if asked.types.get(name) in FILE_TYPES:
            continue
        profile, missing = inference.profile(name), inference.missing_words(name, column.type)
        if not (profile.values or profile.words - (missing - set(words)) or name in asked.defaults):
            untyped.add(name)
            yield NamedWarning(_EMPTY, name)
        elif name not in asked.maps:
            yield from _remarks(column, name in chosen, name in asked.types, inference, table)
    texts = [name for name, column in stored.items() if column.type == "text"]
    yield from column_questions.settle_codes(texts, inference, table)
    classes, labelled = None, set[str | None]()
    if name := selection.label or "":
        earlier = previous_classes(previous, name)
        label = yield from plan_label(stored[name], stats, table, earlier, corrections)
        stored[name], classes, labelled = label
        if label.column.type == "text" and not (name in {*chosen, *asked.maps} or table.classes):
            yield from column_questions.ask_about_label(label.column, inference, table)
            yield from ask_about_numbers(label, inference, table)
    for name, column in stored.items():
        is_measure = not (column.is_class or column.is_list or column.mapping)
        if is_measure and column.type in ("int64", "float64") and name not in needed[1:]:
            yield from column_questions.ask_about_marker(column, inference, table)
    yield from column_questions.say_missing([*stored.values()], table)
    types = {
        n: asked.types.get(n) or _stored_type(c, selection, inference) for n, c in stored.items()
    }
    unrecorded = {*untyped, *selection.counters}
    guessed = {n: t for n, t in types.items() if t != "bytes" and n not in unrecorded}
    recorded = {**asked.types, **guessed}  # As a setting, json would also keep objects whole.
    yield Guess({"type": {n: t for n, t in recorded.items() if n not in nested or t != "json"}})
    yield from inference.guesses()
    yield from warn_of_files(stats, selection)
    yield from suggest_stacks(stored)
    found = {n: _feature(c, types[n], shapes.get(n), classes, table) for n, c in stored.items()}
    sources = {
        name: _source_column(column, types[name], stats, inference)
        for name, column in stored.items()
    }
    schema = Schema(features=found, label=selection.label, key=selection.key, columns=sources)
    schema = schema.renamed({find_column(old, stored) or old: new for old, new in rename.items()})
    by_feature = dict(zip(schema.features, stored.values(), strict=True))
    return ColumnPlan(by_feature, schema, selection, inference, labelled)


def _overrides(selection: ChosenColumns, table: Table) -> _Overrides:
    asked = _Overrides(
        selection.by_column("type", table.type),
        selection.by_column("map", table.map),
        selection.by_column("default", table.default),
    )
    for role, name in ("label", selection.label), ("key", selection.key):
        if name in asked.defaults:
            raise UsageError(
                f"--default: {quoted(name)} is the {role}, which cannot have a default value."
            )
    return asked


def _remarks(
    column: Column, is_chosen: bool, has_type: bool, inference: Inference, table: Table
) -> Iterator[Finding]:
    """Say where reading a column took more than its digits, or why it stays text."""
    name = column.name
    if column.type == "text" and not has_type:
        yield from warn_of_text(name, inference, table)
    if column.type not in ("int64", "float64"):
        return
    if not (is_chosen or table.decimal):
        yield from column_questions.ask_about_lists(column, inference)
    for style, reading in column.readings.items():
        fits = inference.profile(name, style).fits
        if fits[numbers.GROUPED, reading.spelling]:
            yield Guess({}, f"Read thousands separators in {quoted(name)}.")
        if fits[numbers.PADDED]:
            yield Guess({}, f"Dropped the leading zeros in {quoted(name)}, as its type asks.")


def _plan_column(
    name: str, inference: Inference, asked: _Overrides, kept: Collection[str]
) -> Generator[Question, None, Column]:
    """Plan one stored column. No word in `kept` is a missing value."""
    profile = inference.profile(name)
    if asked.types.get(name) == "json":
        return Column(name, "json", inference.readings(name, "text", ()))
    if profile.unsupported or {"lists", "singles"} <= profile.facts:
        found = printable(profile.unsupported or "both lists and single values")
        raise DataError(
            f"Column {quoted(name)} holds {found}, which only JSON can store. Pass "
            f"{type_flag(name, 'json')}, or --drop {printable(name)}."
        )
    stored, pairs = asked.types.get(name, ""), asked.maps.get(name, {})
    given, default = READ_AS.get(stored, stored), asked.defaults.get(name)
    if default is not None:
        default = pairs.get(str(default), default)
    defaults = [] if default is None else [default]
    if pairs:
        read_as = inference.certain_type(name)
        read_as = "text" if columns.spelled_values([*pairs], read_as).null_count else read_as
        type_ = given or columns.narrowest_type([*pairs.values(), *defaults])
    else:
        read_as = given or inference.infer_type(name)
        if defaults and not given and (read_as == "int64" or not profile.values):
            wanted = columns.narrowest_type(defaults)
            read_as = wanted if wanted == "float64" or not profile.values else read_as
        type_ = read_as
    missing = inference.missing_words(name, read_as) - set(kept)
    try:
        readings = inference.readings(name, read_as, missing, sure=True)
    except DataError as doubt:
        yield Question(str(doubt))
        readings = inference.readings(name, read_as, missing)
    column = Column(
        name, type_, readings, is_list="lists" in profile.facts, is_category=stored == "category"
    )
    return column.with_settings(read_as, pairs, default)


def _stored_type(column: Column, selection: ChosenColumns, inference: Inference) -> str:
    if column.type != "float64" or column.name == selection.key:  # Two keys could become one.
        return column.type
    is_exact = not column.mapping and inference.profile(column.name).extent.needs_float64
    return "float64" if is_exact else "float32"


def _feature(
    column: Column,
    type_: Any,
    stacked: Shape | None,
    classes: Sequence[ClassName] | None,
    table: Table,
) -> features.Feature:
    shape = stacked or ((None,) if column.has_lists else ())
    if column.is_class:
        return features.ClassLabel(shape=shape, classes=tuple(classes or ()))
    if type_ in FILE_TYPES:
        return table.feature_of(type_)
    if type_ in ("date", "timestamp"):
        return features.Time(shape=shape, unit="D" if type_ == "date" else "us")
    if type_ == "json":
        return features.Nested()
    if type_ == "category":
        return features.Text(shape=shape, category=True)
    if type_ in ("text", "bytes"):
        return features.Text(shape=shape) if type_ == "text" else features.Bytes(shape=shape)
    is_ragged = type_ == "uint8" and None in shape  # As bytes, each would need a shape beside it.
    return features.Number(shape=shape, dtype="int64" if is_ragged else type_)


def _source_column(
    column: Column, type_: str, stats: TableStats, inference: Inference
) -> SourceColumn:
    def plain(value: Any) -> Value:
        value = value.as_py()
        finite = isinstance(value, int | str) or (isinstance(value, float) and value - value == 0)
        return value if finite else str(value)  # JSON has no dates and no infinity.

    pairs = zip(*column.mapping, strict=True) if column.mapping else ()
    reading = next(iter(column.readings.values()), Reading(column.type))
    missing = inference.missing_words(column.name, reading.type) - {""}
    usual = missing >= MISSING
    stacked = stats.stacks[column.name].columns if column.name in stats.stacks else ()
    spellings = {each.spelling for each in column.readings.values()} - {numbers.PLAIN, "ymd"}
    return SourceColumn(
        name=column.name,
        type=type_ if type_ in FILE_TYPES else column.type,
        stacked=tuple(stacked[n] for n in column.order) or stacked,
        spelling=spellings.pop() if len(spellings) == 1 else None,
        short_years=reading.short_years and reading.type in dates.TYPES,
        trimmed=bool(column.readings.keys() - {JSON, PARQUET}),
        usual_na=usual,
        na=tuple(sorted(missing - MISSING if usual else missing)),
        mapped_from=reading.type if column.mapping else None,
        map={str(plain(old)): plain(new) for old, new in pairs} or None,
        default=None if column.default is None else plain(column.default),
    )

"""Cells that can be read in two ways: which was taken, or the question that settles it."""

import shlex
from collections.abc import Iterator

from recordmill.reporting.findings import Finding, Guess, Question
from recordmill.schemas.tables import Table
from recordmill.sources.tables import numbers
from recordmill.sources.tables.columns import Column, spelled_values
from recordmill.sources.tables.held_types import type_flag
from recordmill.sources.tables.inference import Inference
from recordmill.text import printable, quoted, some


def ask_about_lists(column: Column, inference: Inference) -> Iterator[Question]:
    """Ask about numbers that could each be a list, as `103,128,252` and `1,5` could."""
    name = column.name
    for style, reading in column.readings.items():
        profile = inference.profile(name, style)
        fractions = profile.values - profile.fits["int64", reading.spelling]
        # Between semicolons, or in several columns, commas are decimal.
        may_be_pairs = reading.spelling == "," and style != ";" and inference.with_commas(style) < 2
        if fractions and not may_be_pairs:
            continue
        if profile.fits[numbers.LIST_LIKE] >= (fractions or profile.values) > 0:
            as_numbers = type_flag(name, "float32" if fractions else "int64")
            yield Question(
                f"Column {quoted(name)}: cells such as {profile.samples['list']} may each be one "
                f"number, or a list. Pass {as_numbers} for numbers, {type_flag(name, 'text')} to "
                f"keep the text, or --stack {printable(shlex.quote(f'{name}={name}'))} for lists."
            )


def ask_about_marker(column: Column, inference: Inference, table: Table) -> Iterator[Question]:
    """Ask about a number such as -999, which may stand for a missing value."""
    extent = inference.profile(column.name).extent
    real = spelled_values(sorted(inference.real_words(column.name)), "float64").to_pylist()
    if (marker := extent.marker()) is not None and marker not in real:
        text = repr(marker).removesuffix(".0")
        missing = text.replace(".", ",") if table.decimal == "," else text
        yield Question(
            f"Column {quoted(column.name)} has {text}, far from its other numbers. If that marks a "
            f"missing value, pass {_flag('na', table, missing)}. If it is a real value, pass "
            f"{_flag('not_na', table, text)}.",
            topic=f"marker {text}",
        )


def settle_codes(names: list[str], inference: Inference, table: Table) -> Iterator[Finding]:
    """Say which of some text columns have NA as a code among DE and FR, or ask."""
    guessed = []
    for name in names:
        profile = inference.profile(name)
        is_settled = "NA" in {*inference.real_words(name), *(table.na or ())}
        if "NA" not in profile.words or not profile.is_inferred or is_settled:
            continue
        if inference.replaces_words or (profile.values and not profile.has_codes):
            continue
        if not profile.values:
            continue
        if others := inference.missing_as_na():
            yield Question(
                f"Column {quoted(name)} has NA among codes, but in {some(others)} NA is a missing "
                f"value. If it is a code here, as for Namibia or North America, pass "
                f"{_flag('not_na', table, f'{name}=NA')}. Otherwise pass "
                f"{_flag('na', table, 'NA')}."
            )
        guessed.append(name)
    if guessed:
        settings = {"not_na": [f"{name}=NA" for name in guessed]} if table.not_na is None else {}
        yield Guess(settings, f"NA is a code in {some(guessed)} (--na NA makes it missing).")


def ask_about_label(column: Column, inference: Inference, table: Table) -> Iterator[Question]:
    """Ask about a label that is text only because of a few words, whose rows would be lost."""
    if markers := sorted(inference.gaps(column.name)):
        yield Question(
            f"The label {quoted(column.name)} has {some(map(quoted, markers))} among its values. "
            f"If that means no label, pass {_flag('na', table, *markers)}, which rejects those "
            f"rows. If it is a class, pass {_flag('not_na', table, *markers)}."
        )


def say_missing(columns: list[Column], table: Table) -> Iterator[Guess]:
    """Say which words were taken for missing values, though the user did not list them."""
    found = {}
    for column in columns:
        words = {word for reading in column.readings.values() for word in reading.missing}
        if words := words - {"", *(table.na or ())}:
            found[column.name] = words
    if found:
        listed = some(map(quoted, sorted(set().union(*found.values()))))
        yield Guess({}, f"Read {listed} as missing in {some(found)} (--not-na keeps a word).")


def _flag(setting: str, table: Table, *more: str) -> str:
    """Return `--na` or `--not-na` with more words, since a new list replaces the recorded one."""
    words = [*(getattr(table, setting) or ()), *more]
    listed = ",".join(f'"{word}"' if "," in word else word for word in words)
    return f"--{setting.replace('_', '-')} {printable(shlex.quote(listed))}"

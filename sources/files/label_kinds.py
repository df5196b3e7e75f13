"""Whether a column of text holds a class, a number or several classes for each file."""

import re
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from recordmill.errors import DataError
from recordmill.features.class_ids import are_class_ids
from recordmill.reporting.findings import Finding, Guess, Question
from recordmill.schemas.class_changes import class_key
from recordmill.schemas.labels import LabelledFiles
from recordmill.schemas.manifest import Label
from recordmill.sources.files.labels import parse_number
from recordmill.sources.tables.extents import Extent
from recordmill.sources.tables.tags import guess_separator, split_tags
from recordmill.sources.tables.words import MISSING, is_code_list
from recordmill.text import quoted, some

_BITS = {
    **dict.fromkeys(("0", "0.0", "0,0", "false", "no"), False),
    **dict.fromkeys(("1", "1.0", "1,0", "true", "yes"), True),
}
_WHOLE = re.compile(r"-?[0-9]+(\.0+)?")
_DECIMAL_COMMA = re.compile(r"[+-]?\d+,\d+")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([,. '\u00a0\u202f]\d{3})+([.,]\d+)?")


Where = Callable[[int], str]
"""Says where a row is, from its position."""


class ParsedLabels(NamedTuple):
    """A label for each cell, and how they were read."""

    labels: list[Label]
    settings: dict[str, Any]
    description: str


def parse_labels(
    texts: list[str], column: str, source: LabelledFiles, where: Where
) -> Generator[Finding, None, ParsedLabels]:
    """Read a column's cells. The source's task and separator override the guesses."""

    def by_row(labels: list[Label]) -> list[Label]:
        return list(map(dict(zip(firsts, labels, strict=True)).__getitem__, texts))

    firsts = dict(zip(reversed(texts), reversed(range(len(texts))), strict=True))
    cells, missing = [(row, text) for text, row in firsts.items()], _missing_words(texts, source)
    if all(_WHOLE.fullmatch(text) or text in missing for _, text in cells):
        # pandas writes 1 as 1.0.
        cells = [(row, text if text in missing else text.partition(".")[0]) for row, text in cells]
    lines = {text: line for line, text in sorted(cells, reverse=True) if text not in missing}
    wants_classes = source.classes or source.label_separator not in (None, "none")
    task = source.task or ("classify" if wants_classes else None)
    numbers = {} if task == "classify" else _numbers(lines, task, source.decimal, where)
    if task == "regress" or (numbers and not are_class_ids(list(numbers.values()))):
        labels = by_row([numbers.get(text) for _, text in cells])
        yield from _ask_about_marker(labels, source)
        hint = "" if source.task else " (--task classify makes them classes)"
        return ParsedLabels(labels, {"task": "regress"}, f"a number to regress on{hint}")
    words = sorted(missing.intersection(texts) - {"", *(source.na or ())})
    if words and not numbers:
        yield Guess({}, f"The labels {some(map(repr, words))} mean no label (--not-na keeps them).")
    separator = source.label_separator or (yield from guess_separator(set(lines), column))
    settings = {"task": "classify", "label_separator": separator}
    if separator == "none":
        hint = " (--task regress keeps them numbers)" if numbers else ""
        labels = by_row([class_key(text) if text in lines else None for _, text in cells])
        return ParsedLabels(labels, settings, f"one class{hint}")
    labels = by_row(
        [split_tags(it, separator) if it in lines or not it else None for _, it in cells]
    )
    hint = "" if source.label_separator else " (--label-separator none keeps each cell whole)"
    return ParsedLabels(labels, settings, f"classes separated by {separator!r}{hint}")


def _ask_about_marker(labels: list[Label], source: LabelledFiles) -> Iterator[Question]:
    marker = Extent.of(np.array(labels, float)).marker()  # None becomes NaN.
    if marker is not None and marker not in map(parse_number, source.not_na or ()):
        yield Question(
            f"The label {marker:g} lies far from all others. Pass --na {marker:g} if it means no "
            f"label, or --not-na {marker:g} if it is a number."
        )


def parse_label_columns(
    columns: Mapping[str, list[str]], source: LabelledFiles, was_list: bool, where: Where
) -> ParsedLabels:
    """Read several columns: as a class each if they hold only 0 and 1, or else as a vector."""
    missing = {"", *MISSING, *(source.na or ())}
    firsts = [
        {text: row for row, text in reversed(list(enumerate(texts))) if text not in missing}
        for texts in columns.values()
    ]
    others = [(row, it) for each in firsts for it, row in each.items() if it.lower() not in _BITS]
    rows: Iterable[tuple[str, ...]] = zip(*columns.values(), strict=True)
    if others and (source.task == "classify" or source.classes):
        row, text = min(others)
        raise DataError(
            f"{where(row)}: found {quoted(text)}, expected 0 or 1 in each column of a class. "
            "--map can replace it."
        )
    if others or source.task == "regress":
        numbers = [_numbers(each, "regress", source.decimal, where) for each in firsts]
        vectors: list[Label] = [
            tuple(float(each[text]) for each, text in zip(numbers, row, strict=True))
            if missing.isdisjoint(row)
            else None
            for row in rows
        ]
        return ParsedLabels(vectors, {"task": "regress"}, "numbers to regress on")
    found = [
        None
        if missing.issuperset(row)
        else tuple(sorted(n for n, it in zip(columns, row, strict=True) if _BITS.get(it.lower())))
        for row in rows
    ]
    settings = {"task": "classify"}
    odd = next((n for n, each in enumerate(found) if each is not None and len(each) != 1), None)
    if odd is None and not was_list:
        return ParsedLabels([it[0] if it else None for it in found], settings, "one class")
    why = "" if odd is None else f" ({where(odd).rpartition('/')[2]} has {len(found[odd] or ())})"
    return ParsedLabels(list(found), settings, f"any number of classes{why}")


def _missing_words(texts: list[str], source: LabelledFiles) -> set[str]:
    """As in a table, `--na` replaces the usual words among text, and adds to them among numbers."""
    words = {"", *MISSING, *(source.na or ())}
    if source.na is not None and any(parse_number(it) is None for it in set(texts) - words):
        words = {"", *source.na}
    kept = {*(source.classes or ()), *(source.not_na or ())}
    return words - kept - ({"NA"} if is_code_list(set(texts)) and source.na is None else set())


def _numbers(
    lines: dict[str, int], task: str | None, decimal: str | None, where: Where
) -> dict[str, int | float]:
    """Return every cell's number, or nothing if the column is not one of numbers."""
    marks = str.maketrans(",.", ".,") if decimal == "," else {}
    parsed = {text: parse_number(text.translate(marks)) for text in lines}
    odd = [text for text, number in parsed.items() if number is None]
    commas = [text for text in odd if _DECIMAL_COMMA.fullmatch(text)]
    only_commas = odd == commas and not any("." in text for text in lines)
    if task and only_commas and not all(map(_GROUPED.fullmatch, commas)):  # 1,500 may be 1500.
        parsed, odd = {text: parse_number(text.replace(",", ".")) for text in lines}, []
    if not odd:
        return {text: number for text, number in parsed.items() if number is not None}
    first = min(odd, key=lines.__getitem__)
    place = f"{where(lines[first])}: found {first!r}"
    if task:
        raise DataError(f"{place}, expected a plain number such as 1234.5, for --task regress.")
    if all(_DECIMAL_COMMA.fullmatch(text) or _GROUPED.fullmatch(text) for text in odd):
        raise DataError(
            f"{place}, which may be one number or several classes. Pass --task regress for "
            "decimal commas, or --label-separator for classes, or remove thousands separators."
        )
    numbers = [number for number in parsed.values() if number is not None]
    if len(numbers) > len(odd) and not are_class_ids(numbers):
        raise DataError(f"{place} among numbers. Correct it, or pass --task classify.")
    return {}

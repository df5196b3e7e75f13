"""Cells that list several classes, such as `clear,road`."""

import re
from collections.abc import Generator

from recordmill.reporting.findings import Question
from recordmill.schemas.class_changes import class_key
from recordmill.text import quoted, some

_SEPARATORS = "|;, "
_LIST = re.compile(r"\[(.*)\]", re.DOTALL)


def guess_separator(texts: set[str], usual: str = "|; ") -> Generator[Question, None, str]:
    """Return what separates the classes in a label's distinct cells, or `none`.

    The `usual` separators need less evidence than the others.
    """
    if texts and all(map(_LIST.fullmatch, texts)):
        return ","
    for separator in _SEPARATORS:
        lists = {text: split_tags(text, separator) for text in texts if separator in text}
        several = sorted(text for text, tags in lists.items() if len(tags) > 1)
        if not several:
            continue
        listed = [tag for text in several for tag in lists[text]]
        parts = (texts - lists.keys()).union(*lists.values())
        # Names have commas and spaces too. Lists differ in using a few parts again and again.
        alone, are_fewer = texts.intersection(listed), len(parts) < len(texts)
        if separator == " ":
            are_lists = alone and are_fewer and " " in usual
            may_be_lists = are_fewer and (alone or len({len(lists[it]) for it in several}) > 1)
        else:
            are_lists = separator in usual or (alone and are_fewer)
            may_be_lists = separator != "," or alone or len(set(listed)) < len(listed)
        if are_lists or all(map(str.isdigit, parts)):
            return separator
        if may_be_lists:
            yield Question(
                f"Labels such as {some(map(quoted, several[:2]))} may be lists of classes, or "
                f"each be one class. Pass --label-separator {separator!r} for lists, or "
                "--label-separator none."
            )
            break
    return "none"


def split_tags(text: str, separator: str) -> tuple[str, ...]:
    """Return the classes in a cell, each once and sorted."""
    parts = text.split(separator)
    if separator == "," and (listed := _LIST.fullmatch(text)):  # As Python or JSON writes one.
        parts = list(map("".join, re.findall(r"""'([^']*)'|"([^"]*)"|([^,\s]+)""", listed[1])))
    return tuple(sorted(set(map(class_key, parts)) - {""}))

"""Cells that list several classes, such as `clear,road`."""

import re
from collections.abc import Generator, Iterable

from recordmill.reporting.findings import Question
from recordmill.schemas.class_changes import class_key
from recordmill.text import quoted, some

_SEPARATORS = "|;, "
_PLURAL = re.compile(r"(?i)(?<![a-z])(tags|genres|topics|keywords)$")
_ITEMS = re.compile(r"""[,'"]|^\[[\d ]*\]$""")
"""What a list in brackets has, and a name such as `[Bug Report]` lacks."""
_ITEM = re.compile(r"""'([^']*)'|"([^"]*)"|(\d+(?![^, ])|[^,\s][^,]*)""")
_LIST = re.compile(r"\[(.*)\]", re.DOTALL)


def guess_separator(
    texts: set[str], column: str, usual: str = "|; "
) -> Generator[Question, None, str]:
    """Return what separates the classes in a label's distinct cells, or `none`.

    The `usual` separators need less evidence than the others.
    """
    if texts and all(map(_LIST.fullmatch, texts)) and any(map(_ITEMS.search, texts)):
        return ","
    for separator in _SEPARATORS:
        cells = {text: split_tags(text, separator) for text in texts}
        lists = {text: tags for text, tags in sorted(cells.items()) if len(tags) > 1}
        if not lists:
            continue
        listed = [tag for tags in lists.values() for tag in tags]
        parts = set[str]().union(*cells.values())
        # Names have commas and spaces too. Lists differ in using a few parts again and again.
        are_fewer, alone = len(parts) < len(texts), texts.intersection(listed)
        if separator == " ":
            # `very good` and `dress shirt` are names, though `good` and `shirt` are classes too.
            are_long = max(map(len, lists.values())) > 2
            are_clear = alone >= set(listed) or (bool(alone) and 2 * len(parts) <= len(texts))
            are_lists = " " in usual and are_fewer and are_clear
            may_be_lists = are_fewer and are_long and len(set(map(len, cells.values()))) > 1
        else:
            are_lists = separator in usual or (bool(alone) and are_fewer)
            may_be_lists = separator != "," or bool(alone) or not _are_names(lists)
        if are_lists or all(map(str.isdigit, parts)):
            return separator
        if may_be_lists or _PLURAL.search(column):
            yield Question(
                f"Labels such as {some(map(quoted, list(lists)[:2]))} may be lists of classes, or "
                f"each be one class. Pass --label-separator {separator!r} for lists, or "
                "--label-separator none."
            )
            break
    return "none"


def _are_names(cells: Iterable[str]) -> bool:
    """Whether cells are like `Austin, TX`: no part comes both before and after a comma."""
    parts = [cell.split(", ") for cell in cells]
    firsts, others = {each[0] for each in parts}, [it for each in parts for it in each[1:]]
    are_pairs = len(others) == len(parts)
    is_spaced = all(each[1:] for each in parts)
    return (
        is_spaced and firsts.isdisjoint(others) and (are_pairs or len(set(others)) == len(others))
    )


def split_tags(text: str, separator: str) -> tuple[str, ...]:
    """Return the classes in a cell, each once and sorted."""
    parts = text.split(separator)
    if separator == "," and (listed := _LIST.fullmatch(text)):  # As Python or JSON writes one.
        parts = ["".join(groups) for groups in _ITEM.findall(listed[1])]
    return tuple(sorted(set(map(class_key, parts)) - {""}))

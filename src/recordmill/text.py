"""Helpers for messages that hold users' text."""

import difflib
import re
import unicodedata
from collections.abc import Collection, Iterable


def printable(value: object) -> str:
    """Return `value` as one line that a terminal shows and does not obey."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))


def some(values: Iterable[object], limit: int = 5) -> str:
    """List the first few of `values`, and count the rest."""
    values = list(values)
    shown = ", ".join(printable(shortened(value)) for value in values[:limit])
    return f"{shown} and {len(values) - limit:,} more" if len(values) > limit else shown


def shortened(value: object, limit: int = 300) -> str:
    """Return a user's text, cut short if it is too long for a message."""
    text = str(value)
    return text if len(text) <= limit else f"{text[:limit]}..."


def suggest(name: str, known: Iterable[str]) -> str:
    """Return a sentence with the nearest of `known`, or with the choices if none is near."""
    known = list(known)
    near = difflib.get_close_matches(name, known, n=1)
    return f"Did you mean {near[0]!r}?" if near else f"Expected one of: {some(known, 30)}."


def counted(count: int, noun: str, plural: str = "") -> str:
    """Return `1 file` or `2,000 files`."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def in_bytes(size: float) -> str:
    """Return `1.5 MB`."""
    for unit in "kB", "MB", "GB":
        if (size := size / 1000) < 1000 or unit == "GB":
            break
    return f"{size:,.1f} {unit}"


def needs_extra(subject: str, extra: str) -> str:
    """Return the sentence that says how to install what something needs."""
    return f'{subject} needs the "{extra}" extra. In the checkout, run: pip install ".[{extra}]"'


def quoted(value: object, limit: int = 60) -> str:
    """Return a user's text in quotes, cut short if it is long."""
    text = str(value)
    return repr(text) if len(text) <= limit else f"{text[:limit]!r}..."


def natural_order(key: str) -> str:
    """Return a string that sorts as people sort paths: `2.jpg` before `10.jpg`."""
    spelled = re.sub(r"0*([0-9]+)", lambda match: f"0{chr(len(match[1]))}{match[1]}", key)
    return f"{spelled.replace('/', chr(1))}\0{key}"


def search_key(pattern: str, key: str) -> str | None:
    """Return the first group, or else all, of a user's pattern as found in a key.

    A pattern without a slash is tried on the file's name before the whole key.
    """
    texts = (key,) if "/" in pattern else (key.rpartition("/")[2], key)
    for text in texts:
        if match := re.search(pattern, text):
            return next((group for group in match.groups() if group), None) or match[0] or None
    return None


def folded(name: str) -> str:
    """Return a column's name without what people do not take for a difference."""
    return unicodedata.normalize("NFC", name.strip()).casefold()


def find_column(name: str, columns: Collection[str]) -> str | None:
    """Return the column of this name or, if there is just one, that differs from it in case."""
    if name in columns:
        return name
    alike = [column for column in columns if folded(column) == folded(name)]
    return alike[0] if len(alike) == 1 else None

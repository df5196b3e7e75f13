"""What a pickle holds, as arrays by name."""

from typing import Any

import numpy as np

from recordmill.errors import BadInputError
from recordmill.sources.arrays.pickles import are_numbers
from recordmill.sources.examples.elements import as_array, as_text_if_it_is
from recordmill.sources.examples.stats import Values
from recordmill.text import quoted

PAIR = ("image", "label")
"""The names of the two arrays of a pair."""

_FEW = 6
_FORMS = "a dict of arrays, an [images, labels] pair or a list of [image, label] pairs"


def named_arrays(held: Any) -> tuple[dict[str | None, Values], list[str]]:
    """Return arrays by name, and the names of entries that have no rows. A lone array has none."""
    if isinstance(held, dict):
        entries: dict[str, Any] = {}
        for name, value in held.items():  # As in {"train": {"x": ...}}.
            inner = value.items() if isinstance(value, dict) else [("", value)]
            for key, each in inner:
                entries[_text(name) if key == "" else f"{_text(name)}_{_text(key)}"] = each
        others = [name for name, value in entries.items() if not _has_rows(value)]
        return {n: _values(n, value) for n, value in entries.items() if n not in others}, others
    if not _has_rows(held):
        raise BadInputError(f"it holds a {type(held).__name__}, expected {_FORMS}")
    if isinstance(held, np.ndarray):
        return {None: _values("", held)}, []
    if held and all(isinstance(each, dict) for each in held):
        names = dict.fromkeys(name for each in held for name in each)
        return named_arrays({name: [each.get(name) for each in held] for name in names})
    sizes = {len(each[0]) for each in held} if all(map(_is_pair_of_arrays, held)) else set()
    if len(held) in (2, 3) and len(sizes) > 1:  # Examples would be of one size.
        splits = zip(("train", "val", "test") if held[2:] else ("train", "test"), held, strict=True)
        return named_arrays({name: dict(zip(PAIR, pair, strict=True)) for name, pair in splits})
    # [[image, image], [label, label]] is a pair, whose second half is no example.
    if held and all(map(_is_example, held)):
        columns = [list(column) for column in zip(*held, strict=True)]
        label_first = any(map(_has_rows, columns[1])) and not any(map(_has_rows, columns[0]))
        return named_arrays(dict(zip(PAIR, columns[::-1] if label_first else columns, strict=True)))
    if len(held) == 2 and all(map(_has_rows, held)):
        return named_arrays(dict(zip(PAIR, held, strict=True)))
    values = _values("", held)
    if isinstance(values, list) and len(values) <= _FEW:
        raise BadInputError(
            f"it holds {len(values)} unlike arrays without names, expected {_FORMS}"
        )
    return {None: values}, []


def _has_rows(value: Any) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)


def _is_example(value: Any) -> bool:
    """Whether this is an [image, label] pair, and not a row of two numbers."""
    return isinstance(value, list | tuple) and len(value) == 2 and not are_numbers(value)


def _is_pair_of_arrays(value: Any) -> bool:
    return _is_example(value) and all(map(_has_rows, value)) and len(value[0]) == len(value[1])


def _values(name: str, rows: Any) -> Values:
    try:
        if isinstance(rows, np.ndarray):
            return as_text_if_it_is(as_array(rows))
        if are_numbers(rows):
            return as_array(rows)
        if set(map(type, rows)) == {int, float, type(None)}:
            rows = [row if row is None else float(row) for row in rows]
        arrays = [None if row is None else as_text_if_it_is(as_array(row)) for row in rows]
    except ValueError as error:
        where, expected = (quoted(name), "numbers or strings") if name else ("it", _FORMS)
        raise BadInputError(f"{where} holds {error}, expected {expected}") from None
    kinds = {None if each is None else (each.dtype, each.shape) for each in arrays}
    return np.stack(arrays) if len(kinds) == 1 and None not in kinds else arrays  # type: ignore[arg-type]


def _text(name: Any) -> str:
    return name.decode(errors="replace") if isinstance(name, bytes) else str(name)

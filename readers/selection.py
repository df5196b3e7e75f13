"""Choosing examples: by an expression such as `train[:10%]`, by their indices, or by their fold."""

import re
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

from recordmill.errors import SchemaError, SelectionError, UsageError
from recordmill.formats.ranges import Positions
from recordmill.readers.columns import read_folds
from recordmill.store.split_reader import SplitReader
from recordmill.store.versions import Version
from recordmill.text import counted, quoted

_BOUND = r"(-?\d{1,18}(?:(?:\.\d{1,18})?%)?)?"
_TERM = re.compile(rf"([^][+]+)(?:\[{_BOUND}:{_BOUND}\])?")
_EXPECTED = 'expected a split such as "train", "train[:10%]", "train[100:200]" or "train+val"'


def evaluate(expression: object, split_named: Callable[[str], SplitReader]) -> SplitReader:
    """Return the records of a split expression. Percents round to the nearest example."""
    if not isinstance(expression, str):
        raise SelectionError(f"split: found {expression!r}, {_EXPECTED}.")
    readers = []
    for term in map(_TERM.fullmatch, "".join(expression.split()).split("+")):
        if term is None:
            raise SelectionError(f"split: found {quoted(expression)}, {_EXPECTED}.")
        reader, bounds = split_named(term[1]), term.groups()[1:]
        if any(bounds):
            reader = reader.select(_slice(bounds, len(reader), term[0]), term[0])
        readers.append(reader)
    return readers[0].joined(readers[1:], expression) if readers[1:] else readers[0]


def positions_of(index: Any, count: int, name: str) -> slice | Positions:
    """Return what a slice, a list of indices or a mask chooses among `count` examples."""
    try:
        if isinstance(index, slice):
            index.indices(count)
            return index
        found = np.asarray(index)
    except (TypeError, ValueError):
        found = np.array(None)
    if found.dtype == bool and found.shape == (count,):
        return np.flatnonzero(found)
    if isinstance(index, tuple) or found.ndim != 1 or (found.size and found.dtype.kind not in "iu"):
        raise SelectionError(
            f"{name}[...]: found {quoted(index)}, expected an index, a slice, a list of indices, "
            f"a mask of {count:,} booleans, a key or a feature's name."
        )
    if len(outside := found[(found >= count) | (found < -count)]):
        raise SelectionError(
            f"{name} has {counted(count, 'example')}, so index {outside[0]} is out of range."
        )
    return found.astype(np.int64) % max(count, 1)


def divide_by_fold(version: Version, fold: int) -> dict[str, SplitReader]:
    """Return train and val for one round of cross-validation."""
    count = version.schema.folds
    if not count:
        raise SchemaError(f"{version.path} has no folds for fold={fold!r}. Build with --folds 5.")
    if not isinstance(fold, int | np.integer) or not 0 <= fold < count:
        raise UsageError(f"fold: found {fold!r}, expected 0 to {count - 1}.")
    first, *others = (
        SplitReader(version, name) for name in version.manifest.splits if name in ("train", "val")
    )
    both = first.joined(others, "train+val")
    folds = read_folds(both)
    chosen = {"train": (folds != fold) & (folds >= 0), "val": folds == fold}
    return {
        name: both.select(np.flatnonzero(mask), f"{name} of fold {fold}")
        for name, mask in chosen.items()
    }


def _slice(bounds: tuple[str | None, ...], count: int, term: str) -> slice:
    percents = [Fraction(it[:-1]) for it in bounds if it and it.endswith("%")]
    if not percents:
        return slice(*(it and int(it) for it in bounds))
    # To TFDS, [10:20%] is two percents. People may as well mean the tenth example.
    if any(it and it != "0" and "%" not in it for it in bounds) or max(map(abs, percents)) > 100:
        raise SelectionError(
            f"split: found {quoted(term)}, expected two indices, or two percents of up to 100."
        )
    return slice(*(it and _at_percent(Fraction(it.removesuffix("%")), count) for it in bounds))


def _at_percent(percent: Fraction, count: int) -> int:
    return round((percent if percent >= 0 else 100 + percent) * count / 100)

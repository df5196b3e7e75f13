"""How far a column's numbers reach: whether float32 holds them, and whether one marks a gap."""

import re
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

_NEGLIGIBLE = 1e-3
"""The share of a column's spread by which float32 may round its numbers."""
_NOISE = 1e-14
"""Numbers that differ by less, as 0.1 + 0.2 and 0.3 do, are the same."""
_SAMPLE = 256
_FEWEST = 8
_NINES = re.compile(r"-?9{2,}(\.9*|\.0)")
_FAR = 8


class Extent(msgspec.Struct):
    """Finite numbers. The order in which blocks are added makes no difference."""

    ends: dict[float, int] = {}
    """The two least and the two greatest, with how often each occurs."""
    rounding: float = 0
    """The most that float32 changes any of them."""
    is_too_fine: bool = False
    """Whether some block's numbers lie too close to each other, or to zero, for float32."""

    @classmethod
    def of(cls, values: NDArray[Any], counts: NDArray[np.int64] | None = None) -> Self:
        """Measure some numbers, each of which stands for its count of cells."""
        counts = np.ones(len(values), np.int64) if counts is None else counts
        if not (finite := np.isfinite(values)).all():
            values, counts = values[finite], counts[finite]
        if not len(values):
            return cls()
        least, most = values.min(), values.max()
        ends = {least, values[values > least].min(initial=most)}
        ends |= {most, values[values < most].max(initial=least)}
        with np.errstate(over="ignore"):
            narrow = values.astype(np.float32)
        errors = np.abs(narrow - values)
        return cls(
            {float(end): int(counts[values == end].sum()) for end in ends},
            float(errors.max()),
            _is_dense(values, errors) or bool(values[narrow == 0].any()),
        )

    def update(self, other: "Extent") -> None:
        """Take in another block's numbers."""
        order = sorted(self.ends.keys() | other.ends.keys())
        self.ends = {n: self.ends.get(n, 0) + other.ends.get(n, 0) for n in order[:2] + order[-2:]}
        self.rounding = max(self.rounding, other.rounding)
        self.is_too_fine |= other.is_too_fine

    @property
    def needs_float64(self) -> bool:
        """Whether float32's rounding is not negligible beside the numbers' spread."""
        spread = _spread(min(self.ends, default=0), max(self.ends, default=0))
        return self.is_too_fine or self.rounding > _NEGLIGIBLE * (spread or 1)

    def marker(self) -> float | None:
        """Return a number that stands apart as a mark of missing values does, such as -999."""
        if len(self.ends) < 3:
            return None
        order = sorted(self.ends)
        (least, above), (below, most) = order[:2], order[-2:]
        is_nines, repeats = _is_nines(least) and least < 0, self.ends[least] > 1
        is_only_negative = least <= -9 and above >= 0 and least != -most
        if is_only_negative and repeats and (is_nines or -4 * least > most - above):
            return least
        if is_nines and above - least > 2 * (most - above):
            return least
        # A survey has several such codes, as -999 and -998 are.
        has_twin = least <= -99 and above - least < 10 and 0 <= 2 * most < -least
        if is_nines and has_twin and self.ends[least] > 2 * self.ends[above]:
            return least
        is_far = most >= 999 and most > _FAR * below > 0 and self.ends[most] > 1
        return most if is_far and _is_nines(most) and not _is_nines(below) else None


def _is_dense(values: NDArray[Any], errors: NDArray[Any]) -> bool:
    """Judge by the middle half, since a few zeros among timestamps give them a wide spread."""
    if len(values) < _FEWEST or not errors.any():
        return False
    step = len(values) // _SAMPLE + 1
    sample = values[::step]
    middle = sample.argsort()[len(sample) // 4 : -len(sample) // 4]
    spread = _spread(sample[middle[0]], sample[middle[-1]])
    return bool(spread and errors[::step][middle].max() > _NEGLIGIBLE * spread)


def _spread(least: float, most: float) -> float:
    return most - least if most - least > _NOISE * abs(most) else 0


def _is_nines(number: float) -> bool:
    return bool(_NINES.fullmatch(repr(number)))

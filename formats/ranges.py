"""Many ranges of integers at once, with NumPy alone."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Positions = NDArray[np.int64]


def running_total(sizes: Any) -> Positions:
    """Return 0, and then the sum up to and including each size."""
    totals = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=totals[1:])
    return totals


def joined_ranges(starts: Positions, sizes: Positions, step: int = 1) -> Positions:
    """Return the numbers of some ranges, end to end."""
    totals = running_total(sizes)
    firsts: Positions = starts - step * totals[:-1]
    return firsts.repeat(sizes) + np.arange(0, step * totals[-1], step)

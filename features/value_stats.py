"""Statistics of numbers and words, which can be merged in any order."""

import math
from fractions import Fraction
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from recordmill.features.histograms import count_in_bins, merge
from recordmill.formats.images.moments import byte_sums
from recordmill.schemas.schema import Histogram, Statistics

MAX_VOCABULARY = 256


class ValueStats(msgspec.Struct):
    """One feature's values. Its sums are exact, so that the order of merging cannot show."""

    count: int = 0
    total: Fraction = Fraction(0)
    squares: Fraction = Fraction(0)
    least: float = math.inf
    most: float = -math.inf
    words: dict[str, int] | None = {}
    """How often each text occurs, or None if they are too many or too long."""
    keeps_all_words: bool = False
    histogram: Histogram | None = None
    elements: "list[ValueStats]" = []
    not_finite: int = 0

    def update(self, other: "ValueStats") -> None:
        """Take in another's values."""
        self.count += other.count
        self.not_finite += other.not_finite
        self.total += other.total
        self.squares += other.squares
        self.least, self.most = min(self.least, other.least), max(self.most, other.most)
        self.elements = self.elements or [ValueStats() for _ in other.elements]
        for mine, theirs in zip(self.elements, other.elements, strict=False):
            mine.update(theirs)
        self.histogram = merge(self.histogram, other.histogram)
        self.keeps_all_words |= other.keeps_all_words
        if self.words is None or other.words is None:
            self.words = None
            return
        for word, count in other.words.items():
            self.words[word] = self.words.get(word, 0) + count
        if len(self.words) > MAX_VOCABULARY and not self.keeps_all_words:
            self.words = None

    def statistics(self) -> Statistics:
        """Return the entry for the schema."""
        if self.words:
            vocabulary, counts = zip(*sorted(self.words.items()), strict=True)
            return Statistics(count=self.count, vocabulary=vocabulary, frequencies=counts)
        counted = Statistics(count=self.count, not_finite=self.not_finite, histogram=self.histogram)
        if not self.count or self.least > self.most:
            return counted
        mean = self.total / self.count
        scale = Fraction(max(-self.least, self.most) or 1)  # The square may be past any float.
        deviation = math.sqrt((self.squares / self.count - mean**2) / scale**2) * scale
        # Digits beyond these depend on where the source was cut into blocks.
        mean_, std = (float(f"{float(value):.12g}") for value in (mean, deviation))
        elements = tuple(each.statistics() for each in self.elements) or None
        return msgspec.structs.replace(
            counted, mean=mean_, std=std, min=self.least, max=self.most, elements=elements
        )


def number_stats(values: NDArray[Any], binned: bool = False) -> ValueStats:
    """Return the statistics of some numbers, with a histogram if they are to be `binned`."""
    whole, given = values.dtype.kind != "f", len(values)
    values = values.astype(np.float32) if values.dtype == np.float16 else values  # Far quicker.
    values = values if whole or np.isfinite(values).all() else values[np.isfinite(values)]
    stats = ValueStats(len(values), not_finite=given - len(values))
    if not len(values):
        return stats
    stats.least, stats.most = float(values.min()), float(values.max())
    if binned:
        numbers = values.astype(np.float64)
        stats.histogram = count_in_bins(numbers, stats.least, stats.most, whole)
    stats.total, stats.squares = _sums(values, max(-stats.least, stats.most))
    return stats


def _sums(values: NDArray[Any], largest: float) -> tuple[Fraction, Fraction]:
    """Return the sum of some numbers, and that of their squares."""
    if values.dtype == np.uint8:
        total, squares = byte_sums(values)
        return Fraction(total), Fraction(squares)
    scale = 2.0 ** min(math.frexp(largest)[1], 1023)
    numbers = np.divide(values, scale, dtype=np.float64)
    mean = numbers.mean()
    numbers -= mean
    spread = Fraction(np.square(numbers, out=numbers).sum()) + len(values) * Fraction(mean) ** 2
    return len(values) * Fraction(mean) * Fraction(scale), spread * Fraction(scale) ** 2

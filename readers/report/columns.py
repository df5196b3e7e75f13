"""Each feature's statistics as the bars and figures of a card."""

from fractions import Fraction
from typing import NamedTuple

import numpy as np

from recordmill.features.kinds import codec_for
from recordmill.features.value_stats import number_stats
from recordmill.readers.columns import read_values
from recordmill.schemas.features import Feature
from recordmill.schemas.schema import Histogram, Statistics
from recordmill.store.split_reader import SplitReader
from recordmill.store.versions import Version

_WORDS = 8


class Bar(NamedTuple):
    """A range of values or a word, and how often it occurs."""

    name: str
    examples: int
    height: float
    """As a share of the tallest."""


class Card(NamedTuple):
    """One feature."""

    name: str
    type: str
    role: str
    missing: int
    not_finite: int
    bars: list[Bar]
    axis: tuple[str, str] | None
    """The two ends of a histogram. Without them, the bars are words."""
    figures: list[str]


def feature_card(version: Version, name: str) -> Card:
    """Describe one feature. Its bars and figures are those of train."""
    schema, splits = version.schema, version.manifest.splits
    feature, found = schema[name], schema.statistics.get(name, Statistics(count=0))
    codec = codec_for(feature)
    role = "label" if name == schema.label else "key" if name == schema.key else ""
    if role == "label" and codec.is_plain_number and name not in schema.statistics:
        labels = read_values(SplitReader(version, "train"), name) if "train" in splits else []
        found = number_stats(np.ravel(np.array(labels, float)), binned=True).statistics()
    missing = sum(split.missing.get(name, 0) for split in splits.values())
    bars, axis, figures = list[Bar](), None, codec.describe_statistics(found)
    if found.histogram:
        bars, axis = _bins(found.histogram, found, feature)
    elif found.vocabulary and found.frequencies:
        bars = _words(dict(zip(found.vocabulary, found.frequencies, strict=True)))
    elif role == "label" and feature.class_names and "train" in splits:
        counts = zip(map(str, feature.class_names), splits["train"].class_counts, strict=False)
        bars = _words(dict(counts))
    return Card(name, feature.describe(), role, missing, found.not_finite, bars, axis, figures)


def _bins(
    histogram: Histogram, found: Statistics, feature: Feature
) -> tuple[list[Bar], tuple[str, str]]:
    width, whole = Fraction(2) ** histogram.exponent, not feature.dtype.startswith("float")
    least, most = (None if end is None else Fraction(end) for end in (found.min, found.max))
    text = codec_for(feature).number_text

    def ends(number: int) -> tuple[str, str]:
        start, end = number * width, (number + 1) * width - whole
        if least is not None and most is not None:
            start, end = max(start, least), min(end, most)
        return text(float(start), found), text(float(end), found)

    ranges = [ends(histogram.first + n) for n in range(len(histogram.counts))]
    names = [start if start == end else f"{start} to {end}" for start, end in ranges]
    return _bars(list(zip(names, histogram.counts, strict=True))), (ranges[0][0], ranges[-1][1])


def _words(counts: dict[str, int]) -> list[Bar]:
    ranked = sorted(counts.items(), key=lambda item: -item[1])
    if len(rest := ranked[_WORDS - 1 :]) > 1:
        ranked[_WORDS - 1 :] = [(f"{len(rest):,} others", sum(count for _, count in rest))]
    return _bars(ranked)


def _bars(counts: list[tuple[str, int]]) -> list[Bar]:
    tallest = max((count for _, count in counts), default=0) or 1
    return [Bar(name, count, count / tallest) for name, count in counts]

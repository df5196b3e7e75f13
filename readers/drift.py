"""How the classes and features of a dataset have moved from one version to another."""

from itertools import zip_longest
from typing import Any

import msgspec

from recordmill.schemas.base_feature import ClassName
from recordmill.schemas.schema import Statistics
from recordmill.store.profile import counts_of
from recordmill.store.versions import Version
from recordmill.text import quoted, some


class ClassDrift(msgspec.Struct, frozen=True):
    """One class, before and after: its id, its examples, and their share of the labelled ones."""

    name: ClassName
    ids: tuple[int | None, int | None]
    counts: tuple[int, int]
    shares: tuple[float, float]


class FeatureDrift(msgspec.Struct, frozen=True):
    """One feature that has moved. Its statistics are train's, and `missing` is a share of all."""

    name: str
    missing: tuple[float, float]
    means: tuple[float, float] | None = None
    shift: float | None = None
    """How far the mean has moved, in the earlier deviations."""
    stds: tuple[float, float] | None = None
    new_words: tuple[str, ...] = ()
    lost_words: tuple[str, ...] = ()

    def __str__(self) -> str:
        said = []
        if self.means and self.stds:
            shift = "" if self.shift is None else f" ({self.shift:+.2f} std)"
            said.append("mean {:.5g} -> {:.5g}".format(*self.means) + shift)
            said.append("std {:.5g} -> {:.5g}".format(*self.stds))
        if self.missing[0] != self.missing[1]:
            said.append("missing {:.1%} -> {:.1%}".format(*self.missing))
        for title, words in ("new", self.new_words), ("gone", self.lost_words):
            if words:
                said.append(f"{title}: {some(map(quoted, words))}")
        return f"{self.name}: {'; '.join(said)}"


def class_drift(old: Version, new: Version) -> list[ClassDrift]:
    """Return every class of either version."""
    then, now = _classes(old), _classes(new)
    absent = None, 0, 0.0
    return [
        ClassDrift(name, *zip(then.get(name, absent), now.get(name, absent), strict=True))
        for name in now | then
    ]


def feature_drift(old: Version, new: Version) -> list[FeatureDrift]:
    """Return the features of both versions that have moved at all, the furthest first."""
    found = []
    for name in filter(old.schema.features.__contains__, new.schema.features):
        then, now = (v.schema.statistics.get(name, Statistics(count=0)) for v in (old, new))
        missing = _missing(old, name), _missing(new, name)
        drift = still = FeatureDrift(name, missing)
        if (a := _spread(then)) and (b := _spread(now)) and a != b:
            shift = (b[0] - a[0]) / a[1] if a[1] else None
            drift = FeatureDrift(name, missing, (a[0], b[0]), shift, (a[1], b[1]))
        elif then.vocabulary and now.vocabulary:
            words = set(then.vocabulary), set(now.vocabulary)
            gained, lost = tuple(sorted(words[1] - words[0])), tuple(sorted(words[0] - words[1]))
            drift = FeatureDrift(name, missing, new_words=gained, lost_words=lost)
        if drift != still or missing[0] != missing[1]:
            found.append(drift)
    return sorted(found, key=lambda each: -abs(each.shift or 0))


def _classes(version: Version) -> dict[ClassName, tuple[Any, ...]]:
    """Return each class's id, count and share."""
    splits = version.manifest.splits.values()
    labelled = sum(split.records for split in splits if split.labelled) or 1
    counts = zip_longest(version.schema.classes, counts_of(version).class_counts, fillvalue=0)
    return {name: (id_, n, n / labelled) for id_, (name, n) in enumerate(counts)}


def _missing(version: Version, name: str) -> float:
    splits = version.manifest.splits.values()
    return sum(s.missing.get(name, 0) for s in splits) / (sum(s.records for s in splits) or 1)


def _spread(statistics: Statistics) -> tuple[float, float] | None:
    """Return a mean and a deviation. An image's are the averages of its channels'."""
    if (means := statistics.channel_means) and (stds := statistics.channel_stds):
        return sum(means) / len(means), sum(stds) / len(stds)
    return None if statistics.mean is None else (statistics.mean, statistics.std or 0.0)

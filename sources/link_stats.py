"""Which links are real, and which other leaks to ask about, judged on samples of their values."""

import math
import shlex
from collections import Counter
from collections.abc import Generator, Iterator, Mapping
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from recordmill.formats.draws import Hashes
from recordmill.formats.hashing import hash_rows
from recordmill.formats.lists import Mask
from recordmill.reporting.findings import Finding, Guess, Question
from recordmill.reporting.stats import Stats
from recordmill.sources.links import ID, PATIENT, is_bare
from recordmill.store.builds import BuildContext
from recordmill.store.links import INPUTS, PERSON, TEXT, link_text
from recordmill.text import printable, quoted

Numbers = NDArray[np.float64]

_JUDGED = PERSON, TEXT, ID
_SAMPLED = 256
_MANY, _VERY_MANY = 5, 50
"""Rows for each value."""
_LEAST_IDS, _LEAST_STEPS = 10, 30
_WITHIN_AN_ID, _BETWEEN_NEIGHBOURS = 0.1, 0.2
"""The share of the label's variance below which an id, or the row before, gives it away."""
_STEPS_A_BLOCK = 4096


class Facts(NamedTuple):
    """Each of some examples' `label_numbers`, and a hash that only its copies share."""

    labels: Numbers
    inputs: Hashes


class Sample(NamedTuple):
    """The values of a link that have the lowest hashes. No cutting into blocks changes them."""

    hashes: Hashes
    sums: Numbers
    """For each: how many rows have it, and the sums of their `Facts` and of the squares."""
    cells: NDArray[np.int32]
    """For each: the number in each of the columns that it is made of, or a hash. May be empty."""

    @classmethod
    def of(cls, hashes: Hashes, facts: Facts, cells: NDArray[Any] | None = None) -> "Sample":
        """Return the sample of some rows."""
        ordered = np.sort(hashes)
        lowest = ordered[np.diff(ordered, prepend=np.uint64(0)) > 0][:_SAMPLED]
        rows = np.flatnonzero((hashes > 0) & (hashes <= lowest.max(initial=0)))
        labels, inputs = facts.labels[rows], facts.inputs[rows] / 2.0**64
        sums = np.stack([np.ones(len(rows)), labels, labels**2, inputs, inputs**2], axis=1)
        cells = np.zeros((len(rows), 0), np.int32) if cells is None else cells[rows]
        return cls(hashes[rows], sums, cells).merged()

    def merged(self, *others: "Sample") -> "Sample":
        """Return this and other samples as one, with each value once."""
        hashes, sums, cells = map(np.concatenate, zip(self, *others, strict=True))
        hashes, firsts, of_row = np.unique(hashes, return_index=True, return_inverse=True)
        sums = np.stack([np.bincount(of_row, each) for each in sums.T], axis=1)
        return Sample(hashes[:_SAMPLED], sums[:_SAMPLED], cells[firsts[:_SAMPLED]])

    @property
    def values(self) -> float:
        """About how many values there are in all."""
        count = len(self.hashes)
        return count if count < _SAMPLED else count * 2**64 / int(self.hashes[-1])

    @property
    def rows_a_value(self) -> float:
        """How many rows have a value, on average."""
        return float(self.sums[:, 0].mean())


class LinkStats(Stats):
    """What the links of any number of examples show."""

    samples: dict[str, Sample] = {}
    steps: Counter[tuple[str, str]] = msgspec.field(default_factory=Counter)
    """For each column of times, the sums of `count_steps`."""

    @classmethod
    def of(cls, links: Mapping[str, Hashes], facts: Facts, is_pooled: Mask) -> "LinkStats":
        """Sample some examples. Only those outside predefined splits are sure to have labels."""
        found = {name: it * is_pooled for name, it in links.items() if name.startswith(_JUDGED)}
        return cls({name: Sample.of(it, facts) for name, it in found.items() if it.any()})

    def update(self, other: "LinkStats") -> None:
        for name, sample in other.samples.items():
            self.samples[name] = sample.merged(*filter(None, [self.samples.get(name)]))
        self.steps.update(other.steps)


def label_numbers(labels: pa.Array) -> Numbers:
    """Return labels as numbers that are close if the labels are alike, or equal if the same."""
    if pa.types.is_floating(labels.type) or pa.types.is_integer(labels.type):
        numbers = labels.to_numpy(zero_copy_only=False).astype(np.float64)
        return np.where(np.abs(numbers) < 1e100, numbers, 0)
    return np.asarray(hash_rows([("", labels)], len(labels), 1)[0] / 2.0**64)


def count_steps(name: str, times: pa.Array, labels: Numbers) -> Counter[tuple[str, str]]:
    """Add up how much the label changes from one time to the next, and how much it varies."""
    times = times[:_STEPS_A_BLOCK]
    labels = labels[: len(times)][np.asarray(times.is_valid())]
    ticks = times.drop_null().to_numpy(zero_copy_only=False).astype(np.float64)
    # Several series may follow one another, and sorting would mix them.
    if min((np.diff(ticks) < 0).sum(), (np.diff(ticks) > 0).sum()) > len(ticks) / 20:
        ticks, labels = np.sort(ticks), labels[np.argsort(ticks, kind="stable")]
    if not (steps := np.flatnonzero(np.diff(ticks))).size:
        return Counter()
    ends = np.stack([labels[steps], labels[steps + 1]])
    sums = len(steps), ((ends[1] - ends[0]) ** 2).sum(), ends.size * (ends - ends[0, 0]).var()
    return Counter({(name, it): n for it, n in zip(("steps", "near", "any"), sums, strict=True)})


def judge_links(stats: LinkStats, context: BuildContext) -> Generator[Finding, None, BuildContext]:
    """Say which people were found, ask about other leaks, and set the context's `ignored_links`."""
    recipe, samples = context.recipe, stats.samples
    ignored = {name for name, sample in samples.items() if _is_no_link(name, sample, context)}
    for name in samples.keys() - ignored if not recipe.allow_leaks else ():
        is_named = name.removeprefix(PERSON).lower() == (recipe.group_by or "\0").lower()
        if name.startswith(PERSON) and samples[name].rows_a_value > 1 and not is_named:
            yield Guess({}, f"Examples with {link_text(name)} are kept in one split.")
    is_answered = recipe.allow_leaks or recipe.group_by or recipe.split_by_time
    is_drawn = recipe.folds or any(context.ratios.values())
    if is_drawn and context.schema.label and not (is_answered or recipe.fold_column):
        has_people = any(name.startswith(PERSON) for name in samples.keys() - ignored)
        again = " As examples keep their splits, add --resplit to it." if context.previous else ""
        for text in () if has_people else _questions(stats, bool(context.schema.classes)):
            yield Question(f"{text}{again} To split at random, pass --allow-leaks.", "leak")
    return context._replace(ignored_links={*context.ignored_links, *ignored})


def _is_no_link(name: str, sample: Sample, context: BuildContext) -> bool:
    if name.startswith(PERSON):
        # A model that tells people apart needs each of them in train. One of scans does not.
        is_label = context.schema.classes and _spells_label(sample) and not name.endswith(PATIENT)
        least = 3 if is_bare(name.removeprefix(PERSON)) else 2
        return bool(is_label or sample.values < least or context.recipe.split_by_time)
    if name.startswith(TEXT) and context.recipe.series:  # It may describe its series.
        return True
    if name == INPUTS and sample.cells.size:
        # Pairs of such rows cost nothing to keep together, unless that takes them out of train.
        is_costly = context.totals.predefined or sample.rows_a_value > 2.5
        return _repeats_by_chance(sample) or bool(is_costly and _is_full(sample))
    return sample.rows_a_value > min(max(sample.values, _MANY), _VERY_MANY)


def _repeats_by_chance(sample: Sample) -> bool:
    """Whether rows repeat little more than they would if each column were drawn on its own."""
    pairs = max(len(sample.hashes) * (len(sample.hashes) - 1), 1)
    counts = (np.unique(column, return_counts=True)[1] for column in sample.cells.T)
    # Among distinct rows, a column that tells them all apart seems able to hold anything.
    least = 1 / min(sample.values, pairs) if sample.rows_a_value > min(_MANY, sample.values) else 0
    alike = math.prod(max((each * (each - 1)).sum() / pairs, least) for each in counts)
    expected, found = sample.values * alike / 2, 1 - 1 / sample.rows_a_value
    return bool(100 * expected > max(found, 1 / _SAMPLED))  # Real columns go together.


def _is_full(sample: Sample) -> bool:
    """Whether rows of whole numbers take up so much of their ranges that they must repeat."""
    ranges = np.ptp(sample.cells.astype(np.int64), axis=0) + 1
    return bool(10 * sample.values > math.prod(ranges.tolist()))


def _questions(stats: LinkStats, has_classes: bool) -> Iterator[str]:
    for name, sample in stats.samples.items():
        rows, *_, inputs, squares = sample.sums.T
        differ = squares * rows > inputs**2 * (1 + 1e-9)  # Copies stay together anyway.
        repeated = Sample._make(each[differ] for each in sample)
        if name.startswith(ID) and _gives_label_away(repeated):
            if has_classes and _spells_label(repeated):
                continue
            column = name.removeprefix(ID)
            yield (
                f"Examples with {link_text(name)} nearly always have the same label, so a model "
                "could score well on val by recognising them. To keep them in one split, pass "
                f"--group-by {printable(shlex.quote(column or '(.*)/'))}."
            )
    for name in {name for name, _ in stats.steps}:
        steps, near, any_ = (stats.steps[name, it] for it in ("steps", "near", "any"))
        if steps >= _LEAST_STEPS and near < _BETWEEN_NEIGHBOURS * any_:
            yield (
                f"Rows that are neighbours by {quoted(name)} have nearly the same label, so a "
                "model could score well on val by copying it from train. To test on the latest "
                f"rows, pass --split-by-time {printable(shlex.quote(name))}."
            )


def _gives_label_away(sample: Sample) -> bool:
    if len(sample.hashes) < _LEAST_IDS or _spread_within(sample) > _WITHIN_AN_ID:
        return False
    means = sample.sums[:, 1] / sample.sums[:, 0]
    return int((~np.isclose(means, np.median(means))).sum()) >= 3  # One or two may be chance.


def _spells_label(sample: Sample) -> bool:
    """Whether each value has a class of its own, as in a column `class_id`."""
    means = (sample.sums[:, 1] / sample.sums[:, 0]).astype(np.float32)
    return len(np.unique(means)) == len(means) and _spread_within(sample) < 1e-6


def _spread_within(sample: Sample) -> float:
    """Return the label's variance among the rows of one value, as a share of that among all."""
    rows, sums, squares, *_ = sample.sums.T
    within = (squares - sums**2 / rows).sum() / max(rows.sum() - len(rows), 1)
    overall = squares.sum() / rows.sum() - (sums.sum() / rows.sum()) ** 2
    return float(within / overall) if overall > 1e-12 * squares.max() / rows.max() else 1

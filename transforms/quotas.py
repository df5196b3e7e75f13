"""How many groups of each class and size go to each split."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

from recordmill.formats.draws import draw
from recordmill.reporting.findings import DatasetWarning
from recordmill.text import some


class Stratum(NamedTuple):
    """Groups that are interchangeable for a split. A lone example is a group of size 1."""

    label: int
    """The id of their rarest class, or -1."""
    size: int


class Quotas(NamedTuple):
    """The groups that each split takes, and the classes that had to hold back for train."""

    groups: dict[str, Counter[Stratum]]
    held_back: set[int]


def apportion(
    free: Mapping[Stratum, int],
    placed: Mapping[tuple[int, str], int],
    ratios: Mapping[str, Fraction],
    seed: int,
) -> Quotas:
    """Share out `free` groups, given the examples already `placed` by (label, split).

    Without groups or placed examples, each split gets ceil(n * ratio) examples, and each class
    its share rounded up or down, by largest remainder. Each class keeps a group for train.
    """
    classes: defaultdict[int, _Class] = defaultdict(_Class)
    for stratum, groups in sorted(free.items()):
        classes[stratum.label].free[stratum] = groups
    for (label, split), examples in placed.items():
        classes[label].placed[split] = examples
    for label, each in classes.items():
        each.start(draw(seed, "tie", str(label)))
    quotas = Quotas({}, set())
    for split, ratio in ratios.items():
        if ratio:
            quotas.groups[split] = _fill(split, ratio, classes, quotas.held_back)
    return quotas


def warn_of_quotas(
    quotas: Quotas, placed: Mapping[tuple[int, str], int], classes: Sequence[object]
) -> Iterator[DatasetWarning]:
    """Yield a warning wherever the ratios could not be met."""
    if names := some(sorted(str(classes[it]) for it in quotas.held_back if it >= 0)):
        yield DatasetWarning(
            f"Classes whose last example or group stays in train, despite the split ratio: {names}."
        )
    for split, taken in quotas.groups.items():
        if not taken.total() and all(where != split for _, where in placed):
            yield DatasetWarning(
                f"There is no {split} split: train needs, or already has, every example or group."
            )


class _Class:
    """One class's books while the splits are filled.

    `owed` is the examples that the current split still lacks of this class, and `carried` what
    earlier splits were left short. `spare` is the groups that train can still do without.
    """

    def __init__(self) -> None:
        self.free: Counter[Stratum] = Counter()
        self.placed: Counter[str] = Counter()
        self.taken: Counter[Stratum] = Counter()
        self.owed = self.carried = self.rate = Fraction(0)

    def start(self, tie: int) -> None:
        self.tie = tie
        self.left = self.free.copy()
        self.free_examples = sum(stratum.size * groups for stratum, groups in self.free.items())
        self.examples = self.free_examples + self.placed.total()
        self.spare = self.free.total() - (0 if self.placed["train"] else 1)

    def take_share(self, split: str, ratio: Fraction) -> int:
        """Take this class's share of every stratum, rounded down. Return the examples held."""
        # Rounding one split down makes a class first in line for the next, which steadies train.
        self.carried += self.owed
        self.owed = self.examples * ratio - self.placed[split]
        self.rate = max(self.owed, Fraction(0)) / (self.free_examples or 1)
        self.taken = Counter()
        return self.placed[split] + sum(
            self.take(stratum, math.floor(groups * self.rate))
            for stratum, groups in self.free.items()
        )

    def take(self, stratum: Stratum, groups: int) -> int:
        groups = min(groups, self.left[stratum], self.spare)
        self.left[stratum] -= groups
        self.taken[stratum] += groups
        self.spare -= groups
        self.owed -= groups * stratum.size
        return groups * stratum.size

    def next_stratum(self, below: float) -> Stratum | None:
        """The stratum furthest behind its share, among those with groups smaller than `below`."""
        return max(
            (stratum for stratum, left in self.left.items() if left and stratum.size < below),
            key=lambda s: (
                self.free[s] * self.rate - self.taken[s],
                draw(self.tie, "", str(s.size)),
            ),
            default=None,
        )

    def priority(self) -> tuple[Fraction, int]:
        return -self.owed - self.carried, self.tie


def _fill(
    split: str, ratio: Fraction, classes: Mapping[int, _Class], held_back: set[int]
) -> Counter[Stratum]:
    wanted = math.ceil(sum(each.examples for each in classes.values()) * ratio)
    short = wanted - sum(each.take_share(split, ratio) for each in classes.values())
    queue = sorted((each.priority(), label) for label, each in classes.items())
    while short > 0 and queue:
        _, label = heapq.heappop(queue)
        each = classes[label]
        # A group twice the shortfall would leave the split further off than it is.
        stratum = each.next_stratum(below=2 * short)
        if stratum is None or each.owed < 0:
            continue
        if each.spare > 0:
            short -= each.take(stratum, 1)
            heapq.heappush(queue, (each.priority(), label))
        elif each.owed > 0 and not each.placed["train"]:
            held_back.add(label)
    if short == wanted:  # Every group is too large, but an empty split would be worse.
        spare = [s for c in classes.values() if c.spare > 0 for s, left in c.left.items() if left]
        if smallest := min(spare, key=lambda s: (s.size, classes[s.label].tie), default=None):
            classes[smallest.label].take(smallest, 1)
    return Counter({s: groups for each in classes.values() for s, groups in each.taken.items()})

"""The inputs that a build leaves out, and the counts that its limits apply to."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal, Protocol

import msgspec

from recordmill.text import natural_order

Cause = Literal[
    "invalid", "unreadable", "duplicate", "near_duplicate", "leak", "excluded", "filtered"
]

_SHOWN = 5


class _File(Protocol):
    @property
    def key(self) -> str: ...
    @property
    def split(self) -> str | None: ...


class Reject(msgspec.Struct, frozen=True):
    """An input left out. One left out on request is no `fault`, and cannot fail the run."""

    key: str
    reason: str
    fault: bool = True
    cause: Cause = "invalid"
    split: str | None = None
    classes: tuple[str, ...] = ()
    """With `split`, what it would have had, where that is known. Each has a limit of its own."""

    @classmethod
    def of(
        cls, file: _File, reason: str, cause: Cause = "invalid", classes: tuple[str, ...] = ()
    ) -> "Reject":
        """Return the fault of a file."""
        return cls(file.key, reason, True, cause, file.split, classes)


class Faults(msgspec.Struct):
    """Counts of the inputs that were left out unasked, and a few of them."""

    count: int = 0
    by_split: Counter[str | None] = msgspec.field(default_factory=Counter)
    by_class: Counter[tuple[str | None, str]] = msgspec.field(default_factory=Counter)
    """By split and class."""
    examples: list[Reject] = []

    @classmethod
    def among(cls, rejects: Iterable[Reject]) -> "Faults":
        """Count the faults among some rejects."""
        faults = [reject for reject in rejects if reject.fault]
        splits = Counter(fault.split for fault in faults)
        classes = Counter((fault.split, name) for fault in faults for name in fault.classes)
        return cls(len(faults), splits, classes, _assorted(faults))

    def only(self, rejects: Sequence[Reject]) -> "Faults":
        """Return the most that these counts can be for some of the rejects, which lack classes."""
        count = len(rejects)
        splits = Counter({split: min(n, count) for split, n in self.by_split.items()})
        classes = Counter({key: min(n, count) for key, n in self.by_class.items()})
        return Faults(count, +splits, +classes, _assorted(rejects))

    def update(self, other: "Faults") -> None:
        """Add another's counts to these."""
        self.count += other.count
        self.by_split.update(other.by_split)
        self.by_class.update(other.by_class)
        self.examples = _assorted([*self.examples, *other.examples])


class RejectedRows(msgspec.Struct, frozen=True):
    """A count of rejects that are too many to pass around. A Part lists them."""

    count: int
    faults: Faults
    order: str
    """That of the Part."""


def _assorted(rejects: Sequence[Reject]) -> list[Reject]:
    """Return the first few rejects, with one of each reason before a second of any."""
    rejects = sorted(rejects, key=_place)
    distinct = {reject.reason: reject for reject in reversed(rejects)}
    firsts = sorted(distinct.values(), key=_place)[:_SHOWN]
    return list(dict.fromkeys([*firsts, *rejects[:_SHOWN]]))[:_SHOWN]


def _place(reject: Reject) -> str:
    return natural_order(reject.key)

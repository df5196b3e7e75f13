"""Sums that are added up over all workers."""

import pickle
import threading
from collections.abc import Iterable
from typing import Any, Self, TypeVar, cast

import msgspec

S = TypeVar("S")

_MOST_PICKLED = 8
_UNPICKLING = threading.Lock()


class Stats(msgspec.Struct):
    """Something to add up over all workers. The order of adding must make no difference."""

    def update(self, other: Self) -> None:
        """Add another's counts to these."""
        raise NotImplementedError


class Merged:
    """The sums of Stats, Counters or Findings, by their type.

    A runner unpickles a sum at each step of adding up, which for a wide table takes a second. So
    those that come pickled stay so, until they are asked for or are many.
    """

    def __init__(self, parts: Iterable[Any] = (), pickled: Iterable[bytes] = ()) -> None:
        self._by_type: dict[type, Any] = {}
        self._pickled = list(pickled)
        for part in parts:
            self.add(part)

    def __reduce__(self) -> tuple[Any, ...]:
        own = [pickle.dumps(list(self._by_type.values()), -1)] if self._by_type else []
        return Merged, ((), self._pickled + own)

    @property
    def by_type(self) -> dict[type, Any]:
        """Each sum."""
        with _UNPICKLING:  # A runner's threads may share a side input.
            pickled, self._pickled = self._pickled, []
            for part in (part for data in pickled for part in pickle.loads(data)):
                if (total := self._by_type.setdefault(type(part), part)) is not part:
                    total.update(part)
        return self._by_type

    def __getitem__(self, kind: type[S]) -> S:
        if kind not in self.by_type:
            self.by_type[kind] = kind()
        return cast(S, self.by_type[kind])

    def add(self, part: Any) -> None:
        """Add one more."""
        self[type(part)].update(part)

    def update(self, other: "Merged") -> None:
        """Add all of another's sums."""
        self._pickled += other._pickled
        for part in other._by_type.values():
            self._by_type.setdefault(type(part), type(part)()).update(part)
        if len(self._pickled) > _MOST_PICKLED:
            _ = self.by_type

"""Sums that are added up over all workers."""

from collections.abc import Iterable
from typing import Any, Self, TypeVar, cast

import msgspec

S = TypeVar("S")


class Stats(msgspec.Struct):
    """Something to add up over all workers. The order of adding must make no difference."""

    def update(self, other: Self) -> None:
        """Add another's counts to these."""
        raise NotImplementedError


class Merged:
    """The sums of Stats, Counters or Findings, by their type."""

    def __init__(self, parts: Iterable[Any] = ()) -> None:
        self.by_type: dict[type, Any] = {}
        for part in parts:
            self.add(part)

    def __getitem__(self, kind: type[S]) -> S:
        if kind not in self.by_type:
            self.by_type[kind] = kind()
        return cast(S, self.by_type[kind])

    def add(self, part: Any) -> None:
        """Add one more."""
        self[type(part)].update(part)

    def update(self, other: "Merged") -> None:
        """Add all of another's sums."""
        for part in other.by_type.values():
            self.add(part)

"""What planning asks of a dataset's history."""

import abc
from collections import Counter
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from recordmill.formats.draws import Hashes
from recordmill.planning.buckets import IndexBucket
from recordmill.planning.context import BuildContext
from recordmill.planning.index import Index, Positions
from recordmill.planning.results import Keyed
from recordmill.planning.units import BucketPart, LastUnit, Ranks, StratumId, Units
from recordmill.reporting.findings import Finding

UNSETTLED = -1
"""Stands for the split of an example that no earlier version has given one."""

FreeUnits = dict[BucketPart, list[int]]
"""A stratum's free units, by where they are and by the split that the ratios alone give them."""


class History(abc.ABC):
    """One way for a dataset to remember its splits, with the ranking that its first build used.

    The methods are in the order in which a build calls them.
    """

    passes: ClassVar[tuple[str, ...]]
    """The methods that match the source with `read_previous`. Each takes the items of one key, and
    yields Keyed items for the next, or finished Blocks."""

    def __init__(self, context: BuildContext) -> None:
        self.context = context

    @abc.abstractmethod
    def list_previous(self) -> Iterator[Keyed | Finding]:
        """Yield the parts of what is remembered, each of which one worker can read."""

    @abc.abstractmethod
    def read_previous(self, parts: list[Any]) -> Iterator[Keyed | Finding]:
        """Yield what some parts hold, under the keys that the source gives its own items."""

    def check_matches(self, counts: Counter[str]) -> None:  # noqa: B027
        """Raise if the Counters that `passes` yielded show that something is amiss."""

    @abc.abstractmethod
    def buckets(self, index: Index) -> Positions:
        """Return the bucket of each example, which the others of its unit share."""

    def bucket_number(self, bucket: IndexBucket) -> int:
        """Return which bucket this is."""
        return int(self.buckets(Index(bucket.index.batch[:1]))[0])

    @abc.abstractmethod
    def classes_by_rarity(self) -> list[int]:
        """Return the numbers of the classes, the rarest first."""

    @abc.abstractmethod
    def draws(self, hashes: Hashes) -> Hashes:
        """Return the seeded numbers of units."""

    def parts(self, drawn: Hashes) -> Positions:
        """Return the part of its bucket, from 0 to 255, that each unit is counted in."""
        return np.zeros(len(drawn), np.int64)

    @abc.abstractmethod
    def settled(self, bucket: IndexBucket, units: Units) -> Positions:
        """Return the split that each of `units.rows` must keep, or UNSETTLED for a whole unit."""

    def count_recognised(self, bucket: IndexBucket) -> int:
        """Return a bucket's share of the number that `begin_splitting` gets."""
        return 0

    def begin_splitting(self, recognised: int) -> Iterator[Finding]:
        """Yield what there is to say or to store once, before any bucket is split."""
        return iter(())

    @abc.abstractmethod
    def reserve_for_train(
        self, needed: set[LastUnit], free: dict[StratumId, FreeUnits]
    ) -> Counter[StratumId]:
        """Take at least the `needed` units out of `free`, and return how many were taken."""

    @abc.abstractmethod
    def ranks(self, free: FreeUnits, val: int, test: int) -> Ranks:
        """Divide one stratum's quotas among the buckets."""

    @abc.abstractmethod
    def record(self, bucket: IndexBucket, units: Units, splits: NDArray[Any]) -> Iterator[Finding]:
        """Yield what the version must store of a bucket's splits, and warn if any has moved."""

    @abc.abstractmethod
    def identities(self, index: Index) -> list[Hashes]:
        """Return the hashes by which a later build finds each example's fold, the surest first."""

    @abc.abstractmethod
    def shuffle_keys(self, bucket: IndexBucket) -> Hashes:
        """Return each example's place in the shuffled order."""

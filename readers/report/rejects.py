"""A version's rejects, by cause."""

import re
from collections import defaultdict
from typing import NamedTuple

import msgspec

from recordmill.reporting.rejects import Reject
from recordmill.store.layout import REJECTS
from recordmill.store.versions import Version

_READ = 200_000
_CAUSES, _OF_A_CAUSE = 40, 25
_PARTICULARS = re.compile(
    r"""(?<=^a duplicate of).*|(?<=found ).*(?=, expected)|[\d,]*\d""", re.DOTALL
)


class Cause(NamedTuple):
    """Rejects whose reasons differ only in particulars."""

    first: list[Reject]
    more: int

    @property
    def total(self) -> int:
        """How many there are."""
        return len(self.first) + self.more


def rejects_by_cause(version: Version) -> list[Cause]:
    """Return the commonest causes among the first rejects."""
    causes = defaultdict(list)
    for line in filter(None, version.read(REJECTS).split(b"\n", _READ)[:_READ]):
        reject = msgspec.json.decode(line, type=Reject)
        causes[_PARTICULARS.sub("", reject.reason[:500])].append(reject)
    commonest = sorted(causes.values(), key=len, reverse=True)[:_CAUSES]
    return [Cause(each[:_OF_A_CAUSE], len(each[_OF_A_CAUSE:])) for each in commonest]

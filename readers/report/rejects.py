"""A version's rejects, by cause."""

import re

from recordmill.readers.report.listed import by_cause, first_lines
from recordmill.reporting.rejects import Reject
from recordmill.store.layout import REJECTS
from recordmill.store.versions import Version

_CAUSES = 40
_PARTICULARS = re.compile(
    r"""(?<=^a duplicate of).*|(?<=found ).*(?=, expected)|[\d,]*\d""", re.DOTALL
)


def rejects_by_cause(version: Version) -> list[list[Reject]]:
    """Return the commonest sets of rejects whose reasons differ only in particulars."""
    rejects = first_lines(version, REJECTS, Reject)
    return by_cause(rejects, lambda it: _PARTICULARS.sub("", it.reason[:500]))[:_CAUSES]

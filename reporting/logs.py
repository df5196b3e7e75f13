"""What a build from Python tells the `recordmill` logger."""

import logging
from collections.abc import Sequence

from recordmill.reporting.rejects import Reject
from recordmill.schemas.summary import Summary
from recordmill.text import printable, some

_LOG = logging.getLogger("recordmill")


def log_findings(summary: Summary) -> None:
    """Log a version's warnings, and where its rejects are listed."""
    for warning in summary.warnings:
        _LOG.warning("%s", warning)
    if summary.rejected:
        _LOG.warning("Rejected %d: see %s/rejects.jsonl.", summary.rejected, summary.path)


def log_source(path: str, warnings: Sequence[str], rejects: Sequence[Reject]) -> None:
    """Log the same of a source that was read without a build."""
    for warning in warnings:
        _LOG.warning("%s", warning)
    if rejects:
        shown = some(f"{it.key} ({it.reason})" for it in rejects)
        _LOG.warning("Rejected %d in %s: %s.", len(rejects), printable(path), shown)

"""Why a column that comes close to another type is stored as text, just as it is written."""

from collections.abc import Iterator

from recordmill.reporting.findings import Finding, NamedWarning
from recordmill.schemas.tables import Table
from recordmill.sources.tables import dates, numbers
from recordmill.sources.tables.inference import NARROWEST_FIRST, Inference
from recordmill.sources.tables.profiles import EXACT, ColumnStats
from recordmill.sources.tables.words import CLEAR_MARKERS, MISSING
from recordmill.text import quoted, some

_MARKER = (
    "Columns that hold a likely marker of a missing value, and stay text (if it is one, pass it to "
    "--na)"
)
_NEARLY = (
    "Columns that stay text, because a few cells do not fit the type of the rest (mark those as "
    "missing with --na, or set --type)"
)
_DECORATED = "Columns that stay text, because their numbers have signs, units or mixed spellings"
COMMAS = "Columns that stay text, but may have decimal commas (--decimal , reads those)"
_DECLARED = (
    "Columns of numbers that stay text, because their files store them as text (--type can read "
    "them as numbers)"
)
_HUGE = "Columns that stay text, because their integers are too large for int64"
_DATES = (
    "Columns that stay text, because their dates are invalid, in mixed formats, or have two-digit "
    "years (which need --date-order)"
)
_ZONES = "Columns that stay text, because only some of their timestamps have a time zone"

NEARLY_NUMBERS = (_NEARLY, _DECORATED, COMMAS)


def warn_of_text(name: str, inference: Inference, table: Table) -> Iterator[Finding]:
    """Say why a column is text, if it comes close to being anything else."""
    total = inference.profile(name)
    if EXACT in total.facts and inference.type_but_for_markers(name) == "float64":
        yield NamedWarning(_DECLARED, name)
        return
    if not total.is_inferred:
        if total.fits["float64", numbers.PLAIN] == total.values > 0:
            yield NamedWarning(_DECLARED, name)
        return
    markers = inference.markers(name) & CLEAR_MARKERS
    if table.na and inference.replaces_words:
        markers |= total.words & MISSING - set(table.na)
    if markers := markers - inference.real_words(name):
        yield NamedWarning(_MARKER, name, some(map(quoted, sorted(markers))))
    elif total.values and (topic := obstacle(total, table)):
        misfit = total.samples.get("misfit") if topic in (_NEARLY, _DECORATED, _DATES) else None
        yield NamedWarning(topic, name, str(misfit or ""))


def obstacle(total: ColumnStats, table: Table) -> str | None:
    """Return what keeps a column from another type, if that is little."""
    fits, cells, misfit = total.fits, total.values, total.samples.get("misfit")
    most = max((n for (kind, _), n in fits.items() if kind in NARROWEST_FIRST), default=0)

    def nearly_all(count: int) -> bool:
        return count >= min(0.9 * cells, max(cells - 2, cells / 2))

    if misfit and misfit.text.isascii() and misfit.text.lstrip("+").isdigit():
        return None  # They are codes, such as 007.
    if fits[numbers.WHOLE] == cells:
        return _HUGE
    if fits["float64", ","] == cells and not table.decimal:
        return COMMAS
    if 0 < fits[dates.ZONED] < cells == most:
        return _ZONES
    if most < cells and nearly_all(most):
        return _NEARLY if misfit or fits[numbers.DECORATED] < cells else None
    if misfit and nearly_all(fits[numbers.DECORATED]):
        return _DECORATED
    return _DATES if nearly_all(fits[dates.DATE_LIKE]) else None

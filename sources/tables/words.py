"""Words that stand for a missing value."""

import re
from collections.abc import Iterable

MISSING = frozenset(
    {"NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null", "\\N"}
)
"""These are missing values, as a blank is."""

CLEAR_MARKERS = frozenset({"?", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"})
"""Among other text these are kept, with a warning."""

LIKELY_MARKERS = CLEAR_MARKERS | {
    *("-", "--", "---", "\u2013", "\u2014", ".", "..", "*", "??"),
    *("na", "Na", "N.A.", "n.a.", "n/d", "N/D", "NAN", "Nan", "-nan", "Null", "nil"),
    *("None", "none", "NONE", "missing", "Missing", "MISSING", "unknown", "Unknown", "UNKNOWN"),
}
"""These are missing values in a column that otherwise holds numbers, dates or booleans."""

LOOKED_FOR = MISSING | LIKELY_MARKERS | {""}

CODE = "^([A-Z]{2}|EMEA|APAC|APJC?|LATAM|MENA|MEA|ANZ)$"
"""Among countries NA is Namibia, and among sales regions it is North America."""

LONGEST_CODE = 5


def is_code_list(texts: Iterable[str]) -> bool:
    """Whether most texts are codes like DE and FR, among which NA is one more."""
    others = [text for text in texts if text not in LOOKED_FOR]
    return 2 * sum(bool(re.match(CODE, text)) for text in others) > len(others)

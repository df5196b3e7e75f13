"""The statistics of train's columns, and warnings of values that look like mistakes."""

import re
from collections.abc import Iterator, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from recordmill.features.class_ids import alike_names
from recordmill.features.kinds import codec_for
from recordmill.features.value_stats import ValueStats
from recordmill.reporting.findings import Finding, NamedWarning
from recordmill.schemas.features import Feature
from recordmill.schemas.schema import Schema
from recordmill.text import quoted

_NOT_FINITE = "Features with NaN or infinite values in train"
_SERIAL = (
    "Columns of numbers that may be a spreadsheet's dates (if so, format them as dates in the "
    "spreadsheet)"
)
_DATE_NAME = re.compile(r"(?i)date|(^|[\W_])day$|_at$")
_ALIKE = "Columns with values that differ only in spelling (--map can merge them)"


def warn_of_values(train: Mapping[str, ValueStats], schema: Schema) -> Iterator[Finding]:
    """Yield a warning for each feature whose values in train look like a mistake."""
    for name, stats in train.items():
        if stats.not_finite:
            yield NamedWarning(_NOT_FINITE, name, f"{stats.not_finite:,}")
        if name not in schema.columns:  # What follows is about cells that people typed.
            continue
        serial = 20_000 < stats.least <= stats.most < 60_000  # From 1954 to 2064.
        if serial and codec_for(schema[name]).is_plain_number and _DATE_NAME.search(name):
            yield NamedWarning(_SERIAL, name)
        if alike := alike_names(schema.statistics[name].vocabulary or ()):
            yield NamedWarning(_ALIKE, name, " and ".join(map(quoted, alike[0][:2])))


def column_stats(column: pa.Array, chosen: pa.Array, feature: Feature) -> ValueStats | None:
    """Return the statistics of the `chosen` values, if this kind of feature has any."""
    return codec_for(feature).value_stats(column, pc.and_(chosen, column.is_valid()))

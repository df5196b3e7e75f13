"""Dates and timestamps as people write them, a column at a time.

A spelling is the order in which to read a date like 01/02/2024. A date that starts with its year,
or names its month, reads the same in each.
"""

import contextlib
from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recordmill.sources.tables.tallies import Fits, Tallied, matches

ORDERS = ("ymd", "dmy", "mdy")
TYPES = {"date": pa.date32(), "timestamp": pa.timestamp("us")}

ZONED = "zoned", ""
"""Counts the timestamps that have an offset or a zone."""
DATE_LIKE = "date-like", ""
"""Counts the cells that look like dates, whether or not they can be read."""

_PART = r"\d{1,4}|[a-z]{3,9}"
PATTERN = (
    rf"(?i)^\s*(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    rf"(?P<first>{_PART})(?P<mark>[-/. 年]) ?(?P<second>{_PART})"
    r"(?:[-/. 月]|[,.] )(?P<third>\d{1,4})日?"
    r"(?:(?:T|,? +)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<sec>\d\d)(?:[.,](?P<part>\d{1,9}))?)?"
    r" ?(?P<half>[ap]m)? ?(?P<zone>z|utc|gmt|(?P<sign>[+-])(?P<zh>\d\d):?(?P<zm>\d\d)?)?)?\s*$"
)
_ISO = r"^\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?(Z|[+-]\d\d:\d\d)?)?$"
_MONTH_ONLY = r"^(\d{4})[-/](\d\d?)$"
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NAMES = pa.array([*_MONTHS.split(), *(m[:3] for m in _MONTHS.split()), *[""] * 8, "sept"])
_DAY = 86_400_000_000
_MONTH = np.timedelta64(1, "M")


def count_dates(tallied: Tallied, short_years: bool) -> Fits:
    """Count how many cells each (type, order) can read."""
    if (stamps := _iso(tallied.texts)) is not None:
        cells, dates = tallied.cells, tallied.where(pc.equal(pc.binary_length(tallied.texts), 10))
        counts = Counter({DATE_LIKE: cells, ZONED: cells if stamps.type.tz else 0})
        for order in ORDERS:
            counts["date", order], counts["timestamp", order] = dates.cells, cells
        return counts
    parts = _Parts(tallied.texts)
    chosen = {DATE_LIKE: parts.date_like, ZONED: parts.zoned}
    for order in ORDERS:
        valid = chosen["timestamp", order] = parts.days(order, short_years)[1]
        chosen["date", order] = valid & ~parts.timed
    of_cell = parts.of_cell.to_numpy()
    return Counter({fit: int(tallied.counts[each[of_cell]].sum()) for fit, each in chosen.items()})


def read_dates(texts: pa.Array, type_: str, order: str, short_years: bool) -> pa.Array:
    """Return cells as dates or as timestamps in UTC, with null for each that is not one."""
    # Months are read only where dates were asked for, as 2010-11 may be a season.
    if (months := matches(texts.drop_null()[:99], _MONTH_ONLY)).true_count > months.false_count:
        texts = pc.replace_substring_regex(texts, _MONTH_ONLY, r"\1-\2-01")
    if (stamps := _iso(texts)) is None:
        parts = _Parts(texts)
        days, valid = parts.days(order, short_years)
        stamps = pa.array(days * _DAY + parts.time, mask=~valid).take(parts.of_cell)
    return as_time(stamps.view(TYPES["timestamp"]), type_)


def as_time(stamps: pa.Array, type_: str) -> pa.Array:
    """Return timestamps as they are, or as dates, with null for each that is not at midnight."""
    if type_ == "timestamp":
        return stamps
    at_midnight = pc.equal(pc.floor_temporal(stamps, unit="day"), stamps)
    return pc.if_else(at_midnight, stamps, None).cast(TYPES["date"])


def _iso(texts: pa.Array) -> pa.Array | None:
    """Return the timestamps, if Arrow can read every cell by itself."""
    if matches(texts[:1], _ISO).false_count == 0 and matches(texts, _ISO).false_count == 0:
        zoned = matches(texts.drop_null()[:1], r":.*[Z+-]").true_count
        with contextlib.suppress(pa.ArrowInvalid):
            return texts.cast(pa.timestamp("us", "UTC" if zoned else None))
    return None


class _Parts:
    """The distinct cells of a column, each taken apart."""

    def __init__(self, texts: pa.Array) -> None:
        encoded = texts.dictionary_encode()
        self.of_cell = encoded.indices
        found = pc.extract_regex(pc.ascii_lower(encoded.dictionary), PATTERN)
        fields = zip(found.type, found.flatten(), strict=True)
        self._text = {field.name: values.fill_null("") for field, values in fields}
        self.timed, self.zoned = self._length("hour") > 0, self._length("zone") > 0
        hour, minute, second = map(self._number, ("hour", "minute", "sec"))
        halved = self._length("half") > 0
        self._on_the_clock = (minute < 60) & (second < 60) & (hour < np.where(halved, 13, 24))
        hour = np.where(halved, hour % 12 + 12 * self._is("half", "pm"), hour)
        offset = (60 * self._number("zh") + self._number("zm")) * np.where(
            self._is("sign", "-"), -1, 1
        )
        nanos = self._number("part") * 10 ** (9 - self._length("part"))
        self.time = ((60 * hour + minute - offset) * 60 + second) * 10**6 + nanos // 1000
        self._on_the_clock &= (nanos % 1000 == 0) & (abs(offset) < 24 * 60)
        self._named = [self._month(name) for name in ("first", "second")]
        self._long = [self._is_year(name) for name in ("first", "third")]
        named = (self._named[0] > 0) | (self._named[1] > 0)
        numeric = (self._number("first") > 0) & (self._number("second") > 0)
        # Three small numbers with dots or spaces are as likely a version, a time or a code.
        dashed = self._is("mark", "-") | self._is("mark", "/")
        ends_are_short = np.minimum(self._length("first"), self._length("third")) <= 2
        long = (self._long[0] | self._long[1]) & ends_are_short & ~self._is("mark", " ")
        self.date_like = named | (numeric & (long | (dashed & (self._length("third") == 2))))

    def days(self, order: str, short_years: bool) -> tuple[Any, Any]:
        """Return the days since 1970, and which of them are real."""
        (long_first, long_last), (month_first, month_second) = self._long, self._named
        first = month_first + self._number("first")
        second, third = month_second + self._number("second"), self._number("third")
        dotted = self._is("mark", ".") & long_last  # Nobody writes the month first with dots.
        year_first = long_first | (~long_last & (order == "ymd") & (month_first == 0))
        day_first = (month_second > 0) | ((month_first == 0) & (dotted | (order == "dmy")))
        settled = year_first | day_first | (month_first > 0) | (order == "mdy")
        year = np.where(year_first, first, third)
        month = np.where(year_first | day_first, second, first)
        day = np.where(year_first, third, np.where(day_first, first, second))
        short = ~(long_first | long_last)
        two_digits = np.where(year_first, self._length("first"), self._length("third")) == 2
        year = np.where(short, 1969 + (year - 69) % 100, year)
        months = ((year - 1970) * 12 + month - 1).astype("M8[M]")
        start, end = (each.astype("M8[D]").astype(np.int64) for each in (months, months + _MONTH))
        real = (month >= 1) & (month <= 12) & (day >= 1) & (day <= end - start)
        real &= (month_first == 0) | (month_second == 0)
        shaped = np.where(short, short_years & two_digits, self.date_like)
        return start + day - 1, real & settled & shaped & self._on_the_clock

    def _length(self, name: str) -> Any:
        return pc.binary_length(self._text[name]).to_numpy().astype(np.int64)

    def _is(self, name: str, text: str) -> Any:
        return pc.equal(self._text[name], text).to_numpy(zero_copy_only=False)

    def _is_year(self, name: str) -> Any:
        return (self._length(name) == 4) & (self._number(name) >= (1 if name == "first" else 1000))

    def _number(self, name: str) -> Any:
        text = self._text[name]
        return pc.if_else(pc.ascii_is_decimal(text), text, "0").cast(pa.int64()).to_numpy()

    def _month(self, name: str) -> Any:
        index = pc.index_in(self._text[name], _MONTH_NAMES).fill_null(-1).to_numpy()
        return np.where((index < 0) | (self._length(name) == 0), 0, index % 12 + 1)

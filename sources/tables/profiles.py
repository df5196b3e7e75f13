"""What one column's cells could be read as. Profiles of blocks add up to that of the table."""

import itertools
import re
from collections import Counter
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recordmill.formats.lists import items, rows_of
from recordmill.schemas.tables import Table
from recordmill.sources.tables import dates, numbers
from recordmill.sources.tables.extents import Extent
from recordmill.sources.tables.parsed import JSON, Cells
from recordmill.sources.tables.reading import Reading, is_among, read_cells, type_of
from recordmill.sources.tables.tallies import Fits, Tallied, matches
from recordmill.sources.tables.words import CODE, LONGEST_CODE, LOOKED_FOR
from recordmill.text import printable, quoted

EXACT = "text in a workbook that would change if read as a number"
LONG = "a whole number that float32 may not hold"

_LONG = 10**7
_SAMPLE = 48
_MEASURED = 2048
_DATE = re.compile(dates.PATTERN)
_NUMBER = re.compile(r"\W*(\d|inf)", re.IGNORECASE)
_INTEGRAL = r"^-?\d{1,18}([.,]00?)?$"
_BOOLEAN = re.compile("(?i)^(true|false)$")
_TYPED_FITS = {"int64": ["int64", "float64"], "date": ["date", "timestamp"]}


class SampleCell(NamedTuple):
    """One cell, to show in a message. The earliest in the source sorts first."""

    order: str
    where: str
    text: str

    def __str__(self) -> str:
        return f"{quoted(self.text)} at {printable(self.where)}"


class ColumnStats(msgspec.Struct):
    """One column of the files of one style. A list's items count as cells."""

    values: int = 0
    """The cells that are neither blank nor one of `words`."""
    fits: Fits = msgspec.field(default_factory=Counter)
    """How many of those each (type, spelling) can read."""
    words: set[str] = set()
    """The cells that are, or may be, missing values."""
    samples: dict[str, SampleCell] = {}
    """A `misfit`, which the others' type cannot read, a `doubt`, which spellings read apart, and
    a `list`, which reads as a number too."""
    facts: set[str] = set()
    """What it has met: lists, singles, declared text, undeclared text, EXACT and LONG."""
    declared: set[str] = set()
    """The types other than text that its files declare."""
    unsupported: str = ""
    extent: Extent = msgspec.field(default_factory=Extent)
    codes: int = 0
    """How many of the `values` are like DE and FR."""

    @property
    def has_codes(self) -> bool:
        """Whether most cells are codes, among which NA is one more."""
        return 2 * self.codes > self.values

    @property
    def is_inferred(self) -> bool:
        """Whether its type is open, and not text because its files declare it to be."""
        return "undeclared text" in self.facts or bool(self.declared)

    def update(self, other: "ColumnStats") -> None:
        """Take in another block's cells."""
        self.values += other.values
        self.codes += other.codes
        self.fits.update(other.fits)
        self.words.update(other.words)
        for name, sample in other.samples.items():
            self.samples[name] = min(self.samples.get(name, sample), sample)
        self.facts |= other.facts
        self.declared |= other.declared
        self.unsupported = max(self.unsupported, other.unsupported)
        self.extent.update(other.extent)


def profile_column(cells: Cells, name: str, asked: str | None, table: Table) -> ColumnStats:
    """Profile one block's column. `asked` is the type that the user gave it, if any."""
    column = cells.columns[name]
    profile = ColumnStats(unsupported=cells.unsupported.get(name, ""))
    if pa.types.is_list(column.type) or column.null_count < len(column):
        profile.facts.add("lists" if pa.types.is_list(column.type) else "singles")
    values = items(column).drop_null()
    if (kind := type_of(values)) is None or (not len(values) and name in cells.loose):
        return profile
    if kind != "text":
        profile.values = len(values)
        spellings = dates.ORDERS if kind in dates.TYPES else (numbers.PLAIN, *numbers.SPELLINGS)
        for fit in itertools.product(_TYPED_FITS.get(kind, [kind]), spellings):
            profile.fits[fit] = len(values)
        profile.fits[numbers.WHOLE] = len(values) if kind == "int64" else 0
        profile.declared.add(kind)
        if kind in ("int64", "float64"):
            _count_integral(values.to_numpy(), profile)
            profile.extent = _extent(values, Reading("float64", ".", tuple(table.na or ())))
        return profile
    profile.facts.add("undeclared text" if name in cells.loose else "declared text")
    tallied = _without_words(Tallied.of(values), table, profile.words)
    profile.values = tallied.cells
    if name in cells.exact:
        profile.facts.add(EXACT)
    if tallied.cells and (asked or name in cells.loose or cells.style == JSON):
        short_years = table.date_order is not None
        profile.fits = _count_fits(tallied, asked, short_years)
        if not asked and (digits := _integral_digits(tallied, profile.fits)) is not None:
            profile.fits[numbers.INTEGRAL] = tallied.cells
            if digits >= len(str(_LONG)):
                profile.facts.add(LONG)
        for topic, text in _telling_cells(tallied, profile.fits, short_years).items():
            profile.samples[topic] = _locate(cells, column, text)
        profile.extent = _extent_of_texts(tallied, profile.fits, table)
    if tallied.cells and not profile.extent.ends:
        short = tallied.where(pc.less_equal(pc.binary_length(tallied.texts), LONGEST_CODE))
        profile.codes = short.matching(CODE).cells if short.cells else 0
    return profile


def _extent_of_texts(tallied: Tallied, fits: Fits, table: Table) -> Extent:
    spellings = [table.decimal] if table.decimal else numbers.SPELLINGS
    spelling = max(spellings, key=lambda each: fits["float64", each])
    if not fits["float64", spelling]:
        return Extent()
    texts, counts = tallied
    if spelling == "." and fits["float64", numbers.PLAIN] == tallied.cells:
        spelling = numbers.PLAIN
    elif (step := len(texts) // _MEASURED + 1) > 1:  # Other spellings are slow to read.
        texts, counts = texts[::step], counts[::step]
    return _extent(texts, Reading("float64", spelling, tuple(table.na or ())), counts)


def _extent(cells: pa.Array, reading: Reading, counts: NDArray[np.int64] | None = None) -> Extent:
    return Extent.of(read_cells(cells, reading).values.to_numpy(zero_copy_only=False), counts)


def _count_integral(values: NDArray[Any], profile: ColumnStats) -> None:
    largest = max(abs(values.min(initial=0).item()), abs(values.max(initial=0).item()))
    # A float past 2**53 is whole only because it has been rounded.
    if values.dtype.kind == "i" or (largest <= 2**53 and (np.rint(values) == values).all()):
        profile.fits[numbers.INTEGRAL] = len(values)
        if largest >= _LONG:
            profile.facts.add(LONG)


def _integral_digits(tallied: Tallied, fits: Fits) -> int | None:
    """Return the length of the longest cell before its `.0`, if all are like `12` or `12.0`."""
    texts = tallied.texts
    if fits["int64", numbers.PLAIN] < tallied.cells:
        if not any(fits["float64", spelling] == tallied.cells for spelling in numbers.SPELLINGS):
            return None
        # Most columns fail at once, and so spare Arrow compiling the pattern.
        start = (re.match(_INTEGRAL, text) for text in texts[:4].to_pylist())
        if not all(start) or matches(texts, _INTEGRAL).false_count:
            return None
        texts = pc.replace_substring_regex(texts, "[.,]0+$", "")
    return int(pc.max(pc.binary_length(pc.ascii_ltrim(texts, "-"))).as_py())


def _without_words(tallied: Tallied, table: Table, words: set[str]) -> Tallied:
    data, starts, ends = tallied.spans()
    if not table.na and ((data[ends - 1] - np.uint8(ord("0")) <= 9) & (ends > starts)).all():
        return tallied  # No word ends in a digit.
    is_word = is_among(tallied.texts, LOOKED_FOR.union(table.na) if table.na else LOOKED_FOR)
    if not is_word.true_count:
        return tallied
    words.update(tallied.texts.filter(is_word).unique().to_pylist())
    return tallied.unless(is_word)


def _count_fits(tallied: Tallied, asked: str | None, short_years: bool) -> Fits:
    """Count only the kinds that a sample makes likely, since looking for the rest is slow."""
    if asked in ("int64", "float32", "float64"):
        return numbers.count_numbers(tallied, lenient=True)
    if asked in dates.TYPES:
        return dates.count_dates(tallied, short_years)
    if asked:
        return Counter()
    step = len(tallied.texts) // _SAMPLE + 1
    texts = tallied.texts[::step].to_numpy(zero_copy_only=False)
    counts = tallied.counts[::step].tolist()
    needed = sum(counts) * (0.5 if step == 1 else 0.8)

    def likely(pattern: re.Pattern[str]) -> bool:
        # Not by Arrow, which would compile the pattern again for each column.
        possible = sum(counts)
        for text, count in zip(texts, counts, strict=True):
            if len(text) >= 100 or not pattern.match(text):
                possible -= count
                if possible < needed:
                    return False
        return True

    if likely(_DATE):
        fits = dates.count_dates(tallied, short_years)
        if fits[dates.DATE_LIKE]:
            return fits
    if likely(_NUMBER):
        return numbers.count_numbers(tallied, lenient=False)
    if likely(_BOOLEAN):
        return Counter({("bool", numbers.PLAIN): tallied.matching(_BOOLEAN.pattern).cells})
    return Counter()


def _telling_cells(tallied: Tallied, fits: Fits, short_years: bool) -> dict[str, str]:
    texts, cells = tallied.texts, tallied.cells
    kinds = [kind for kind in fits if kind[0] in ("float64", "timestamp") and kind[1]]
    if not kinds or fits["int64", numbers.PLAIN] == cells:
        return {}
    best, *others = sorted(kinds, key=lambda kind: -fits[kind])
    tied = [kind for kind in others if fits[kind] == fits[best]]
    found = {}

    def read(kind: tuple[str, str]) -> pa.Array:
        return read_cells(texts, Reading(*kind, short_years=short_years)).values

    if fits[numbers.LIST_LIKE]:
        found["list"] = texts.filter(matches(texts, numbers.LIST_PATTERN))
    if fits[best] < cells:
        found["misfit"] = texts.filter(read(best).is_null())
    if tied and fits[best] and (best[0] == "float64" or fits["timestamp", "ymd"] < fits[best]):
        found["doubt"] = texts.filter(pc.not_equal(read(best), read(tied[0])))
    return {topic: each[0].as_py() for topic, each in found.items() if len(each)}


def _locate(cells: Cells, column: pa.Array, text: str) -> SampleCell:
    row = rows_of(column, pc.equal(items(column), text))[0]
    origin = cells.origin._replace(line=int(cells.lines[row]))
    return SampleCell(origin.order, origin.key(origin.line), text)

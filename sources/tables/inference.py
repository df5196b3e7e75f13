"""From the profiles of all rows to each column's type, and to how each style of file spells it."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping

from recordmill.errors import DataError
from recordmill.reporting.findings import Finding, Guess
from recordmill.schemas.tables import Table
from recordmill.sources.delimited import is_number
from recordmill.sources.tables import dates, numbers
from recordmill.sources.tables.parsed import JSON, PARQUET, SHEET
from recordmill.sources.tables.profiles import EXACT, LONG, ColumnStats
from recordmill.sources.tables.reading import Reading
from recordmill.sources.tables.words import LIKELY_MARKERS, LOOKED_FOR, MISSING
from recordmill.text import folded, printable, quoted

Readings = dict[str, Reading]
"""A column's reading for each style of file."""

NARROWEST_FIRST = ("bool", "int64", "float64", "date", "timestamp", "bytes")
_FAMILIES = {
    "int64": "float64",
    "float64": "float64",
    "date": "timestamp",
    "timestamp": "timestamp",
}
_TEXTS = {"declared text", "undeclared text"}


class Inference:
    """Decides for one column at a time, with the evidence of them all.

    A row is lost if it has no value in a `needed` column, so there `?` is not taken for missing.
    """

    def __init__(
        self,
        profiles: Mapping[tuple[str, str], ColumnStats],
        table: Table,
        held: Table | None = None,
        needed: Collection[str | None] = (),
    ) -> None:
        self._table, self._held, self._needed = table, held or table, needed
        self._profiles: defaultdict[str, dict[str, ColumnStats]] = defaultdict(dict)
        self._totals: defaultdict[str, ColumnStats] = defaultdict(ColumnStats)
        self._evidence: defaultdict[str, set[str]] = defaultdict(set)
        self._chosen: set[str] = set()
        for (name, style), profile in sorted(profiles.items()):
            self._profiles[name][style] = profile
            self._totals[name].update(profile)
            for family in "float64", "timestamp":
                best, *tied = self._best(family, style, profile)
                if not tied and profile.fits[family, best] == profile.values > 0:
                    self._evidence[style].add(best)

    def profile(self, name: str, style: str | None = None) -> ColumnStats:
        """Return a column's profile in one style of file, or over all."""
        return self._totals[name] if style is None else self._profiles[name][style]

    def is_nested(self, name: str) -> bool:
        """Whether only JSON can hold a column as it is."""
        total, own = self.profile(name), self._profiles[name].get(JSON, ColumnStats())
        is_mixed = "undeclared text" in own.facts or ("declared text" in own.facts and own.declared)
        return bool(
            total.unsupported or ("lists" in total.facts and ("singles" in total.facts or is_mixed))
        )

    def infer_type(self, name: str) -> str:
        """Return the narrowest type that reads every cell."""
        total, type_ = self.profile(name), self.type_but_for_markers(name)
        is_text = self._kept_markers(name) or (name in self._needed and self.markers(name))
        if is_text or (type_ == "float64" and EXACT in total.facts):
            return "text"
        # pandas writes ids as 123456789.0 once their column has a gap.
        are_ids = LONG in total.facts and total.fits[numbers.INTEGRAL] == total.values
        return "int64" if type_ == "float64" and are_ids else type_

    def share_that_fits(self, name: str, type_: str) -> float:
        """Return the share of a column's cells that a type reads. A real `?` counts as one."""
        total = self.profile(name)
        if type_ == "text" or not total.values:
            return float(type_ != "text" or "bytes" not in total.declared)
        fitting = self._fitting(name, type_)
        if type_ == "int64" and total.declared and total.fits[numbers.INTEGRAL] == total.values:
            fitting = total.values
        return fitting / (total.values + len(self._kept_markers(name)))

    def certain_type(self, name: str) -> str:
        """Return the narrowest type that reads every cell, and in only one way."""
        type_ = self.infer_type(name)
        doubtful = any(self._likeliest(name, type_, style)[1:] for style in self._profiles[name])
        return "text" if doubtful else type_

    def missing_words(self, name: str, type_: str) -> set[str]:
        """Return the words that are missing values in a column of this type."""
        given, total = set(self._table.na or ()), self.profile(name)
        if type_ not in ("text", "bytes"):
            return {"", *MISSING, *given, *(self.markers(name) - self.real_words(name))}
        if self.replaces_words or not total.is_inferred:
            return given
        codes = {"NA"} if "NA" in total.words and total.has_codes else set()
        return given | (MISSING - codes - self.real_words(name))

    @property
    def replaces_words(self) -> bool:
        """Whether `--na` lists all that is missing in text. Numbers only add to the usual words."""
        given = self._table.na
        return given is not None and not (given and all(map(is_number, given)))

    def real_words(self, name: str) -> set[str]:
        """Return what `--not-na` lists for all columns, or as COLUMN=WORD for this one."""
        entries = (entry.rpartition("=") for entry in self._table.not_na or ())
        words = {word for column, _, word in entries if folded(column) in ("", folded(name))}
        return words - set(self._table.na or ())

    def gaps(self, name: str) -> set[str]:
        """Return the words like `?` but for which a column holds numbers, dates or booleans."""
        total = self.profile(name)
        is_text = self._kept_markers(name) or EXACT in total.facts or not total.values
        return set() if is_text or self.type_but_for_markers(name) == "text" else self.markers(name)

    def missing_as_na(self) -> list[str]:
        """Return the columns in which NA cannot be a code."""
        totals = self._totals.items()
        return [name for name, total in totals if "NA" in total.words and not total.has_codes]

    def with_commas(self, style: str) -> int:
        """Count the columns of one style of file that are numbers only with decimal commas."""
        profiles = (each[style] for each in self._profiles.values() if style in each)
        return sum(
            it.fits["float64", "."] < it.fits["float64", ","] == it.values for it in profiles
        )

    def readings(
        self, name: str, type_: str, missing: Collection[str], sure: bool = False
    ) -> Readings:
        """Return how to read a column. If it must be `sure`, a doubt about that is an error."""
        # Looking only for words that occur saves time.
        seen = self.profile(name).words
        words = tuple(sorted(word for word in missing if word in seen or word not in LOOKED_FOR))
        short_years = self._table.date_order is not None
        return {
            style: Reading(
                type_, self._spelling(name, type_, style, words, sure), words, short_years
            )
            for style in self._profiles[name]
        }

    def could_be_spelled(self, name: str, style: str, type_: str, spelling: str) -> bool:
        """Whether no other spelling reads more of a column's cells."""
        fits, family = self._profiles[name][style].fits, _FAMILIES[type_]
        return all(n <= fits[family, spelling] for (kind, _), n in fits.items() if kind == family)

    def guesses(self) -> Iterator[Finding]:
        """Yield the spellings that the stored columns were read in."""
        said = {",": "a decimal comma", "dmy": "the day first", "mdy": "the month first"}
        kinds = ("decimal", "numbers", numbers.SPELLINGS), ("date_order", "dates", dates.ORDERS)
        for setting, what, options in kinds:
            held = getattr(self._table, setting) or getattr(self._held, setting)
            chosen = sorted(each for each in {*self._chosen, held} if each in options)
            settings = {setting: chosen[0] if len(chosen) == 1 else None}
            for spelling in chosen:
                text = f"Read {what} with {said[spelling]}." if spelling in said else ""
                yield Guess(settings, "" if spelling == held else text)

    def markers(self, name: str) -> set[str]:
        """Return a column's words that may stand for a missing value, but are not said to."""
        return self.profile(name).words & LIKELY_MARKERS - set(self._table.na or ())

    def type_but_for_markers(self, name: str) -> str:
        """Return the narrowest type that reads all other cells."""
        total = self.profile(name)
        if not total.values:
            return min(total.declared) if len(total.declared) == 1 else "text"
        # JSON has no other way to write dates than as text.
        for type_ in NARROWEST_FIRST if total.is_inferred else dates.TYPES:
            if self._fitting(name, type_) == total.values:
                huge = type_ == "float64" and total.fits[numbers.WHOLE] == total.values
                zones = 0 < total.fits[dates.ZONED] < total.values and not total.declared
                return "text" if huge or zones else type_
        return "text"

    def _kept_markers(self, name: str) -> set[str]:
        return self.markers(name) & self.real_words(name)

    def _fitting(self, name: str, type_: str) -> int:
        return sum(
            profile.fits[type_, self._likeliest(name, type_, style)[0]]
            for style, profile in self._profiles[name].items()
        )

    def _best(self, family: str, style: str, profile: ColumnStats) -> list[str]:
        """Return the spellings that read the most cells, of those that are allowed."""
        table, held = self._table, self._held
        order = table.date_order or held.date_order
        decimal = table.decimal or (held.decimal if style == held.separator else None)
        if family == "timestamp":
            options: list[str] = [order] if order else list(dates.ORDERS)
        elif style in (PARQUET, JSON) and profile.fits[family, "."] == profile.values:
            options = ["."]
        elif decimal or style in (PARQUET, JSON):
            options = [decimal or "."]
        elif style in (",", SHEET) and profile.fits[family, ","] > profile.fits[family, "."]:
            # Between commas, "1,5" is as likely a list. In a sheet it is beside real numbers.
            options = ["."]
        else:
            options = list(numbers.SPELLINGS)
        most = max(profile.fits[family, option] for option in options)
        return [option for option in options if profile.fits[family, option] == most]

    def _likeliest(self, name: str, type_: str, style: str) -> list[str]:
        """Return one spelling or, where the cells can truly be read in two ways, both."""
        if type_ not in _FAMILIES:
            return [numbers.PLAIN]
        profile, family = self._profiles[name][style], _FAMILIES[type_]
        best = self._best(family, style, profile)
        if len(best) == 1 or "doubt" not in profile.samples or "ymd" in best:
            return best[:1]
        plain = profile.fits[family, numbers.PLAIN] == profile.fits[family, "."] > 0
        if plain and style in (",", SHEET):
            return ["."]
        shown = [spelling for spelling in best if spelling in self._evidence[style]]
        # Only between semicolons are other columns' commas surely decimal, and not those of lists.
        if len(shown) == 1 and not (plain and shown == [","] and style != ";"):
            return shown
        return ["."] if plain and style != ";" and not shown else best

    def _spelling(
        self, name: str, type_: str, style: str, missing: Collection[str], sure: bool
    ) -> str:
        profile, is_numeric = self._profiles[name][style], type_ in ("int64", "float64")
        spelling, *others = self._likeliest(name, type_, style)
        if others and sure:
            flags = "--decimal . or --decimal ," if is_numeric else "--date-order dmy or mdy"
            raise DataError(
                f"Column {quoted(name)}: {profile.samples['doubt']} can be read in two ways, and "
                f"no other cell settles which. Pass {flags}, or --type {printable(name)}=text."
            )
        only_digits = profile.fits["int64", numbers.PLAIN] == profile.values
        if sure and not only_digits and spelling != "ymd" and profile.facts & _TEXTS:
            self._chosen.add(spelling)
        plain = profile.fits[type_, numbers.PLAIN] == profile.values > 0
        plain &= profile.words <= set(missing) and (spelling == "." or only_digits)
        return numbers.PLAIN if plain and is_numeric else spelling

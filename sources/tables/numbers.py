"""Numbers as people write them, a column at a time.

A spelling is the decimal mark, `.` or `,`, with thousands separated by the other mark, a space or
an apostrophe. PLAIN is the part of `.` that Arrow can cast as it stands.
"""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recordmill.sources.tables.tallies import Fits, Tallied, matches

PLAIN = ""
SPELLINGS = (".", ",")

WHOLE = "whole", ""
"""Counts the integers of any length."""
INTEGRAL = "integral", ""
"""Counts the whole numbers, however written, of blocks that hold nothing else."""
DECORATED = "decorated", ""
"""Counts the cells that look like numbers, with or without a unit or a currency."""
PADDED = "padded", ""
"""Counts the numbers with leading zeros, where those are allowed."""
LIST_LIKE = "list-like", ""
"""Counts the cells like 255,128,100 or 1,5, in which no part has a leading zero, and pairs rise."""
LIST_PATTERN = r"^\d+(([., ][1-9]\d\d){2,}|,(0|[1-9]\d?))$"
GROUPED = "grouped"
"""With a spelling, counts the numbers that have a thousands separator."""

_SPACES = " '\u00a0\u202f\u2009\u2019"
_MINUS = "\u2212"
_UNPADDED = r"(0|[1-9]\d*)"
_EXPONENT = r"([eE](-\d+|\+?0*([12]?\d?\d|30[0-8])))?"  # With more, 12E345 would be infinity.
_PLAIN_INTEGER = rf"^-?{_UNPADDED}$"
_PLAIN_FLOAT = rf"^-?({_UNPADDED}(\.\d*)?|\.\d+){_EXPONENT}$"
_DECORATED = (
    rf"^[(<>~{_MINUS}+-]?\p{{Sc}}? ?-?\p{{Nd}}[\p{{Nd}},]*([.\x{{ff0e}}]\p{{Nd}}+)?"
    r"( ?[%)\p{Sc}-]| ?°?[a-zµ/²]{1,4}| °?[A-Za-z]{1,4})?$"
)
_SAFE_DIGITS = 18


def count_numbers(tallied: Tallied, lenient: bool) -> Fits:
    """Count how many cells each (type, spelling) can read.

    Unless `lenient`, `007` is no number and `7.0` is no integer.
    """
    are_integers, have_point, are_thousands = _simple_numbers(tallied, lenient)
    integers, points, thousands = (
        int(tallied.counts @ chosen) for chosen in (are_integers, have_point, are_thousands)
    )
    counts: Fits = Counter()
    if integers + points < tallied.cells:
        rest = tallied.where(pa.array(~(are_integers | have_point)))
        # With a point that cannot separate thousands, a cell needs no more than this one look.
        point = pc.find_substring(rest.texts, ".")
        sure = pc.not_equal(pc.subtract(pc.binary_length(rest.texts), point), 4)
        sure = pc.and_(sure, pc.greater_equal(point, 0))
        sure = pc.and_not(sure, pc.ends_with(rest.texts, "0")) if lenient else sure
        rest = rest.unless(pc.and_(sure, matches(rest.texts, _PLAIN_FLOAT)))
        points = tallied.cells - integers - rest.cells
        counts = _count_slowly(rest, lenient) if rest.cells else counts
    total = Counter({WHOLE: integers, DECORATED: integers + points})
    for spelling in PLAIN, *SPELLINGS:
        total["int64", spelling] = integers + (thousands if spelling == "," else 0)
        total["float64", spelling] = integers + (thousands if spelling == "," else points)
    total[GROUPED, ","] = thousands
    total.update(counts)
    return total


def _simple_numbers(tallied: Tallied, lenient: bool) -> tuple[NDArray[np.bool_], ...]:
    """Tell which cells are like `-12`, which like `-1.5`, and which of those like `1.500`.

    This takes no regular expression, which Arrow would compile again for each column.
    """
    data, starts, ends = tallied.spans()
    starts = starts + (data[starts] == ord("-"))
    # Where the first two characters that are no digits are, from each cell's start.
    others = np.flatnonzero((data - np.uint8(ord("0"))) > 9)
    first = np.minimum(others.searchsorted(starts), len(others) - 2)
    point, beyond = np.minimum(others[first], ends), others[first + 1]
    whole, has_point, zero = point - starts, point < ends, data[starts] == ord("0")
    plain = (whole > 0) & ~(zero & (whole > 1))
    plain &= ~has_point | ((data[point] == ord(".")) & (beyond >= ends))
    floats = plain & has_point & ~(lenient & (data[ends - 1] == ord("0")))
    thousands = floats & (ends - point == 4) & (whole <= 3) & ~zero
    return plain & ~has_point & (whole <= _SAFE_DIGITS), floats, thousands


def read_numbers(texts: pa.Array, type_: str, spelling: str) -> pa.Array:
    """Return cells as int64 or float64, with null for each that is not one."""
    if spelling == PLAIN:
        return texts.cast(type_)
    texts = pc.utf8_trim_whitespace(texts)
    texts = pc.if_else(matches(texts, _pattern(type_, spelling, lenient=True)), texts, None)
    data = texts.buffers()[2].to_pybytes()
    changes = dict.fromkeys(_SPACES + "+" + ".,".replace(spelling, ""), "")
    for old, new in {**changes, _MINUS: "-", spelling: "."}.items():
        if old != new and old.encode() in data:
            texts = pc.replace_substring(texts, old, new)
    if type_ == "float64":
        return texts.cast(type_)
    if spelling.encode() in data:
        texts = pc.replace_substring_regex(texts, r"\.0*$", "")
    return pc.if_else(_fit_int64(texts), texts, None).cast(type_)


def _count_slowly(tallied: Tallied, lenient: bool) -> Fits:
    counts: Fits = Counter()
    whole = tallied.matching(_PLAIN_INTEGER)
    counts[WHOLE], counts["int64", PLAIN] = whole.cells, whole.where(_fit_int64(whole.texts)).cells
    counts["float64", PLAIN] = tallied.matching(_PLAIN_FLOAT).cells
    tallied = tallied._replace(texts=pc.utf8_trim_whitespace(tallied.texts))
    if not lenient:  # It is a telephone number, which would lose its plus.
        tallied = tallied.unless(matches(tallied.texts, r"^\+\d{7,}$"))
    for spelling in SPELLINGS:
        floats = tallied.matching(_pattern("float64", spelling, lenient))
        whole = floats.matching(_pattern("int64", spelling, lenient))
        counts["float64", spelling] = floats.cells
        counts[GROUPED, spelling] = floats.matching(
            f"[{_SPACES}{'.,'.replace(spelling, '')}]"
        ).cells
        counts["int64", spelling] = whole.where(
            read_numbers(whole.texts, "int64", spelling).is_valid()
        ).cells
    lists = tallied.matching(LIST_PATTERN)
    pairs = pc.extract_regex(lists.texts, r"^(?P<first>\d+),(?P<second>\d\d?)$").flatten()
    falls = pc.greater_equal(*(part.cast(pa.float64()) for part in pairs)).fill_null(False)
    counts[LIST_LIKE] = lists.unless(falls).cells
    counts[PADDED] = tallied.matching(r"^[+-]?0\d+$").cells if lenient else 0
    all_numbers = counts["float64", "."] == tallied.cells
    counts[DECORATED] = (tallied if all_numbers else tallied.matching(_DECORATED)).cells
    return counts


def _pattern(type_: str, mark: str, lenient: bool) -> str:
    other = ".,".replace(mark, "")
    forms = [r"\d+" if lenient else _UNPADDED, rf"[1-9]\d{{0,2}}([{other}]\d{{3}})+"]
    forms.append(rf"[1-9]\d{{0,2}}([{_SPACES}]\d{{3}})+")
    forms += [r"[1-9]\d?(,\d\d)+,\d{3}"] if mark == "." else []  # As in India.
    sign, whole = f"[+{_MINUS}-]?", f"({'|'.join(forms)})"
    if type_ == "int64":
        return f"^{sign}{whole}([{mark}]0*)?$" if lenient else f"^{sign}{whole}$"
    return rf"^{sign}(({whole}([{mark}]\d*)?|[{mark}]\d+){_EXPONENT}|(?i:inf|infinity))$"


def _fit_int64(integers: pa.Array) -> pa.Array:
    if (short := pc.less_equal(pc.binary_length(integers), _SAFE_DIGITS)).false_count == 0:
        return short
    digits = pc.utf8_lpad(pc.utf8_ltrim(integers, "-0"), 19, "0")
    limit = pc.if_else(pc.starts_with(integers, "-"), str(2**63), str(2**63 - 1))
    return pc.and_(pc.equal(pc.binary_length(digits), 19), pc.less_equal(digits, limit))

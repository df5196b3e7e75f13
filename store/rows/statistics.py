"""What the rows turn out to hold: counts for every split, and statistics for train."""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recordmill.formats.byte_rows import offsets_of
from recordmill.formats.lists import items
from recordmill.schemas.features import ClassLabel, Feature, Number, Text, Time
from recordmill.schemas.manifest import SplitInfo
from recordmill.schemas.schema import Histogram, Schema, Statistics
from recordmill.store.contents import Columns, count_contents, describe_split, is_packed
from recordmill.store.moments import byte_sums
from recordmill.store.notes import Note, Remark
from recordmill.store.rows.blocks import RowBlock
from recordmill.store.rows.histograms import count_in_bins, merge
from recordmill.store.rows.pieces import load
from recordmill.store.rows.splits import read_verdicts
from recordmill.text import quoted

MAX_VOCABULARY = MAX_ELEMENTS = 256
_MAX_WORD_BYTES = 256
_PROBE = 2048
_SLICE = 2**17
_SENTINEL = "Columns whose only negative number may mark a missing value (--na names one)"
_NOT_FINITE = "Features with NaN or infinite values in train"
_SERIAL = "Columns of numbers that may be a spreadsheet's dates (format them as dates there)"
_DATE_NAME = re.compile(r"(?i)date|(^|[\W_])day$|_at$")
_ALIKE = "Columns with values that differ only in spelling (--map can join them)"


class Digest(msgspec.Struct):
    """One feature's values. Its sums are exact, so that the order of merging cannot show."""

    count: int = 0
    total: Fraction = Fraction(0)
    squares: Fraction = Fraction(0)
    least: float = math.inf
    most: float = -math.inf
    negatives: int = 0
    most_negative: float = -math.inf
    """The negative value nearest to zero."""
    words: dict[str, int] | None = {}
    """How often each text occurs, or None if they are too many or too long."""
    histogram: Histogram | None = None
    elements: "list[Digest]" = []
    not_finite: int = 0

    def update(self, other: "Digest") -> None:
        """Take in another's values."""
        self.count += other.count
        self.not_finite += other.not_finite
        self.total += other.total
        self.squares += other.squares
        self.least, self.most = min(self.least, other.least), max(self.most, other.most)
        self.negatives += other.negatives
        self.most_negative = max(self.most_negative, other.most_negative)
        self.elements = self.elements or [Digest() for _ in other.elements]
        for mine, theirs in zip(self.elements, other.elements, strict=False):
            mine.update(theirs)
        self.histogram = merge(self.histogram, other.histogram)
        words = None
        if self.words is not None and other.words is not None:
            words = dict(Counter(self.words) + Counter(other.words)) if other.words else self.words
        self.words = words if words is None or len(words) <= MAX_VOCABULARY else None

    def statistics(self) -> Statistics:
        """Return the entry for the schema."""
        if self.words:
            vocabulary, counts = zip(*sorted(self.words.items()), strict=True)
            return Statistics(count=self.count, vocabulary=vocabulary, frequencies=counts)
        if not self.count or self.least > self.most:
            return Statistics(
                count=self.count, not_finite=self.not_finite, histogram=self.histogram
            )
        mean = self.total / self.count
        scale = Fraction(max(-self.least, self.most) or 1)  # The square may be past any float.
        deviation = math.sqrt((self.squares / self.count - mean**2) / scale**2) * scale
        # Digits beyond these depend on where the source was cut into blocks.
        mean_, std = (float(f"{float(value):.12g}") for value in (mean, deviation))
        elements = tuple(each.statistics() for each in self.elements) or None
        return Statistics(
            count=self.count,
            not_finite=self.not_finite,
            mean=mean_,
            std=std,
            min=self.least,
            max=self.most,
            histogram=self.histogram,
            elements=elements,
        )


class Description(msgspec.Struct):
    """Any number of blocks."""

    rows: Counter[str] = msgspec.field(default_factory=Counter)
    contents: dict[str, Counter[Any]] = {}
    train: dict[str, Digest] = {}

    def update(self, other: "Description") -> None:
        """Take in another's blocks."""
        self.rows.update(other.rows)
        for split, contents in other.contents.items():
            self.contents.setdefault(split, Counter()).update(contents)
        for name, digest in other.train.items():
            self.train.setdefault(name, Digest()).update(digest)

    def splits(self, schema: Schema) -> dict[str, SplitInfo]:
        """Return the splits as they would be written."""
        return {s: describe_split(rows, self.contents[s], schema) for s, rows in self.rows.items()}


def describe_block(block: RowBlock, schema: Schema) -> Description:
    """Describe a block whose rows have their splits."""
    cells, (splits, codes, _) = load(block.cells), read_verdicts(block)
    columns, description = dict(zip(cells.schema.names, cells.columns, strict=True)), Description()
    for code in np.flatnonzero(np.bincount(codes)).tolist():
        if split := splits[code]:
            description.update(describe_rows(columns, split, pa.array(codes == code), schema))
    return description


def describe_rows(
    columns: Columns, split: str, chosen: pa.Array | None, schema: Schema
) -> Description:
    """Describe the rows of one split: those that a mask chooses, or all."""
    chosen = pa.repeat(True, len(next(iter(columns.values())))) if chosen is None else chosen
    gappy = [name for name in schema.features if columns[name].null_count or name == schema.label]
    contents = count_contents({name: columns[name].filter(chosen) for name in gappy}, schema)
    digests = {
        name: _digest(columns[name], chosen, feature)
        for name, feature in schema.features.items()
        if split == "train" and isinstance(feature, Number | Text | Time) and name != schema.key
    }
    return Description(Counter({split: chosen.true_count}), {split: contents}, digests)


def complete_schema(description: Description, draft: Schema) -> Iterator[Schema | Note]:
    """Yield `draft` with its statistics, and with each feature optional that any row lacks."""
    lacking = {
        key for each in description.contents.values() for key, count in each.items() if count
    }
    features: dict[str, Feature] = {
        name: msgspec.structs.replace(feature, optional=name in lacking)
        for name, feature in draft.features.items()
    }
    statistics = {name: digest.statistics() for name, digest in description.train.items()}
    schema = msgspec.structs.replace(draft, features=features, statistics=statistics)
    schema.check_names()
    yield schema
    for name, digest in description.train.items():
        if digest.not_finite:
            yield Remark(_NOT_FINITE, name, f"{digest.not_finite:,}")
        if name not in draft.columns:  # What follows is about cells that people typed.
            continue
        if digest.negatives > 1 and digest.least == digest.most_negative <= -9 and digest.most > 0:
            yield Remark(_SENTINEL, name, f"{digest.least:g}")
        serial = 20_000 < digest.least <= digest.most < 60_000  # From 1954 to 2064.
        if serial and isinstance(features[name], Number) and _DATE_NAME.search(name):
            yield Remark(_SERIAL, name)
    for name in draft.columns:
        feature = features[name]
        classes = feature.classes if isinstance(feature, ClassLabel) else ()
        words = statistics[name].vocabulary or () if name in statistics else classes
        if alike := _alike([word for word in words if isinstance(word, str)]):
            yield Remark(_ALIKE, name, " and ".join(map(quoted, alike[:2])))


def _digest(column: pa.Array, chosen: pa.Array, feature: Feature) -> Digest:
    chosen = pc.and_(chosen, column.is_valid())
    if pa.types.is_string(column.type) and _words(column[:_PROBE].filter(chosen[:_PROBE])) is None:
        # Most free text shows itself at once, and then need not be copied or hashed.
        return _digest_text(pc.binary_length(column).filter(chosen), None)
    values = items(column.filter(chosen))
    if pa.types.is_string(values.type):
        return _digest_text(pc.binary_length(values), _words(values))
    if is_packed(values):
        ends = offsets_of(values)
        numbers = np.frombuffer(values.buffers()[2][int(ends[0]) : int(ends[-1])], feature.dtype)
    else:
        numbers = values.to_numpy(zero_copy_only=False)
    # A histogram of a large tensor would say little, and take a tenth of a build's time.
    binned = len(feature.shape) < 2 and all((n or 0) <= MAX_ELEMENTS for n in feature.shape)
    digest = Digest()
    # In slices, since as float64 a tensor of bytes is eight times itself.
    for start in range(0, len(numbers), _SLICE):
        digest.update(digest_numbers(numbers[start : start + _SLICE], binned))
    width = feature.shape[0] if len(feature.shape) == 1 else None
    if width and width <= MAX_ELEMENTS and feature.dtype != "uint8":
        elements = numbers.reshape(-1, width).T
        digest.elements = [digest_numbers(each) for each in elements]
    return digest


def _digest_text(lengths: pa.Array, words: dict[str, int] | None) -> Digest:
    sizes = lengths.to_numpy().astype(np.float64)
    histogram = count_in_bins(sizes, sizes.min(), sizes.max(), whole=True) if len(sizes) else None
    return Digest(len(sizes), words=words, histogram=histogram)


def digest_numbers(values: NDArray[Any], binned: bool = False) -> Digest:
    """Return the digest of some numbers, with a histogram if they are to be `binned`."""
    whole, given = values.dtype.kind != "f", len(values)
    values = values.astype(np.float32) if values.dtype == np.float16 else values  # Far quicker.
    values = values if whole or np.isfinite(values).all() else values[np.isfinite(values)]
    digest = Digest(len(values), not_finite=given - len(values))
    if not len(values):
        return digest
    digest.least, digest.most = float(values.min()), float(values.max())
    if binned:
        numbers = values.astype(np.float64)
        digest.histogram = count_in_bins(numbers, digest.least, digest.most, whole)
    if binned and digest.least < 0:
        negatives = values[values < 0]
        digest.negatives, digest.most_negative = len(negatives), float(negatives.max())
    digest.total, digest.squares = _sums(values, max(-digest.least, digest.most))
    return digest


def _sums(values: NDArray[Any], largest: float) -> tuple[Fraction, Fraction]:
    """Return the sum of some numbers, and that of their squares."""
    if values.dtype == np.uint8:
        total, squares = byte_sums(values)
        return Fraction(total), Fraction(squares)
    scale = 2.0 ** min(math.frexp(largest)[1], 1023)
    numbers = np.divide(values, scale, dtype=np.float64)
    mean = numbers.mean()
    numbers -= mean
    spread = Fraction(np.square(numbers, out=numbers).sum()) + len(values) * Fraction(mean) ** 2
    return len(values) * Fraction(mean) * Fraction(scale), spread * Fraction(scale) ** 2


def _words(values: pa.Array) -> dict[str, int] | None:
    distinct, counts = values.value_counts().flatten()
    if len(distinct) > MAX_VOCABULARY:
        return None
    if (pc.max(pc.binary_length(distinct)).as_py() or 0) > _MAX_WORD_BYTES:
        return None
    return dict(zip(distinct.to_pylist(), counts.to_pylist(), strict=True))


def _alike(words: list[str]) -> list[str]:
    spellings = defaultdict(list)
    for word in words:
        plain = unicodedata.normalize("NFKC", word).casefold().strip().removesuffix(".")
        spellings[plain].append(word)
    return next((each for plain, each in spellings.items() if len(each) > 1 < len(plain)), [])

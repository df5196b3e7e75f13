"""One column from its cells to its values: read, mapped and filled in."""

import unicodedata
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recordmill.errors import UsageError
from recordmill.formats.lists import lengths, with_items
from recordmill.formats.texts import map_texts
from recordmill.schemas.cells import Value
from recordmill.schemas.class_changes import class_key
from recordmill.sources.tables import dates
from recordmill.sources.tables.inference import Readings
from recordmill.sources.tables.reading import Read, Reading, as_text, read_cells
from recordmill.sources.tables.tags import split_tags
from recordmill.text import printable, quoted, some

_EXPECTED = {
    "int64": "an integer that int64 can hold",
    "float64": "a number",
    "bool": "true or false",
    "date": "a date",
    "timestamp": "a timestamp",
}


class Converted(NamedTuple):
    """A column's values, and why each row that has no value, but should, has none."""

    values: pa.Array
    faults: dict[int, str]


class Column(NamedTuple):
    """How one source column is read. `type` is that of its values, with floats still 64 bits."""

    name: str
    type: str
    readings: Readings
    is_list: bool = False
    mapping: tuple[pa.Array, pa.Array] | None = None
    """What `--map` replaces, and with what."""
    default: Any = None
    is_class: bool = False
    is_category: bool = False
    separator: str | None = None
    """What separates the classes in a cell of the label."""
    order: tuple[int, ...] = ()
    """The order in which to store a stack's numbers, if it is not the table's."""

    @property
    def has_lists(self) -> bool:
        """Whether its values are lists, as its cells are or as they are split."""
        return self.is_list or self.separator is not None

    def with_settings(
        self, read_as: str, pairs: Mapping[Any, Value], default: Value | None
    ) -> "Column":
        """Return this column with its `--map`, from the type `read_as`, and its `--default`."""
        column, name = self, self.name
        if pairs:
            old = _tidied(given_values("map", name, list(pairs), read_as))
            if len(old.unique()) < len(old):
                raise UsageError(
                    f"--map: {quoted(name)} has a value twice among {some(pairs)}. List each old "
                    "value once."
                )
            new = given_values("map", name, list(pairs.values()), self.type)
            column = self._replace(mapping=(old, new))
        if default is None:
            return column
        return column._replace(default=given_values("default", name, [default], self.type)[0])

    def convert(self, cells: pa.Array, style: str, read: Callable[[Reading], Read]) -> Converted:
        """Convert one block's cells, whose items `read` reads."""
        # Files of a style that lacks the column have only nulls, which any reading suits.
        reading = self.readings.get(style) or next(iter(self.readings.values()))
        values, found = read(reading)
        if self.is_list and not pa.types.is_list(cells.type):
            cells, values, found = pa.nulls(len(cells), pa.list_(pa.null())), values[:0], found[:0]
        expected = _EXPECTED.get(reading.type, "UTF-8 text")
        if self.mapping:
            values = self.mapping[1].take(pc.index_in(_tidied(values), self.mapping[0]))
            expected = f"one of those that --map lists: {some(self.mapping[0].to_pylist())}"
        faults = _faults(values, found, self.name, expected)
        if self.is_category:  # pandas writes 1 as 1.0 once its column has a gap.
            values = pc.replace_substring_regex(_tidied(values), r"^(-?\d+)\.0$", r"\1")
        elif separator := self.separator:  # A blank cell has no classes.
            texts = pc.if_else(cells.is_null(), "", values)
            values = map_texts(
                texts, lambda text: split_tags(text, separator), pa.list_(pa.string())
            )
        elif self.is_class and self.type == "text":
            values = map_texts(values, class_key, pa.string())
        elif self.is_class and self.type == "float64":
            values = pc.add(values, 0.0)  # -0.0 is the class 0.
        if self.default is not None:
            values = values.fill_null(self.default)
        if self.is_list:
            return self._as_lists(cells, values, faults)
        return Converted(values, faults)

    def _as_lists(self, cells: pa.Array, values: pa.Array, faults: dict[int, str]) -> Converted:
        if self.order and len(values):
            values = values.take(
                np.arange(len(values)).reshape(len(cells), -1)[:, self.order].ravel()
            )
        if self.type == "float64":
            values = values.fill_null(float("nan"))
        gaps = np.flatnonzero(values.is_null().to_numpy(zero_copy_only=False)).tolist()
        reason = f"{self.name}: a list of {self.type} cannot hold a missing value; see --default"
        faults = {**dict.fromkeys(gaps, reason), **faults}
        rows = np.repeat(np.arange(len(cells)), lengths(cells))
        by_row = {int(rows[item]): why for item, why in faults.items()}
        return Converted(with_items(cells, values), by_row)


def spelled_values(values: Sequence[Value], type_: str) -> pa.Array:
    """Return the values of a setting as `type_`, with null for each that is not one."""
    texts = pa.array([str(value) for value in values], pa.string())
    return read_cells(texts, Reading(type_, "ymd" if type_ in dates.TYPES else ".")).values


def narrowest_type(values: Sequence[Value]) -> str:
    """Return the type that the values of a setting suggest."""
    texts = [str(value) for value in values]
    if all(text.lower() in ("true", "false") for text in texts):
        return "bool"
    if any((text[:1] == "0" and text[1:2].isdigit()) or "," in text for text in texts):
        return "text"
    types = ["float64"] if any("." in text for text in texts) else ["int64", "float64"]
    return next((type_ for type_ in types if not spelled_values(values, type_).null_count), "text")


def given_values(flag: str, name: str, values: Sequence[Value], type_: str) -> pa.Array:
    """Return the values of a setting as a column's type, or raise."""
    result = spelled_values(values, type_)
    if result.null_count:
        wrong = values[pc.index(result.is_null(), True).as_py()]
        raise UsageError(
            f"--{flag}: found {quoted(wrong)} for {quoted(name)}, expected {_EXPECTED[type_]}. "
            f"To store that column as text, pass --type {printable(name)}=text."
        )
    return result


def _tidied(values: pa.Array) -> pa.Array:
    """Return names without spaces around them, and with accents spelled one way."""
    if not pa.types.is_string(values.type):
        return values
    values = pc.utf8_trim_whitespace(values)
    if not pc.string_is_ascii(values).false_count:
        return values
    return map_texts(values, lambda name: unicodedata.normalize("NFC", name), pa.string())


def _faults(values: pa.Array, cells: pa.Array, name: str, expected: str) -> dict[int, str]:
    if values.null_count == cells.null_count:
        return {}
    unfit = pc.and_(values.is_null(), cells.is_valid())
    texts = as_text(cells.filter(unfit)).fill_null("other bytes").to_pylist()
    found = zip(pc.indices_nonzero(unfit).to_pylist(), texts, strict=True)
    return {row: f"{name}: found {quoted(text)}, expected {expected}" for row, text in found}

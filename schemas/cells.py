"""How to read a table's cells, whether it is the source or describes the source's files."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Annotated, Literal

import msgspec

from recordmill.schemas.flags import COLUMNS, FILES, distinct_classes_flag, flag, switch
from recordmill.schemas.settings import Filled, Positive, SourceSettings, refuse

Value = str | int | float | bool

TYPES = ("int64", "float32", "float64", "text", "category", "bool", "date", "timestamp")
_TYPE_NAMES = {
    "int": "int64",
    "float": "float32",
    "double": "float64",
    "boolean": "bool",
    "categorical": "category",
    "str": "text",
    "string": "text",
    "datetime": "timestamp",
}
_DELIMITERS = {
    "tab": "\t",
    "\\t": "\t",
    "space": " ",
    "comma": ",",
    "semicolon": ";",
    "none": "\x1d",
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class CellSettings(SourceSettings):
    """A setting that is None is guessed. `type`, `default` and `map` go by column name."""

    columns: Sequence[Filled] | None = flag(
        COLUMNS, "A,B,...", "The columns of the label file to store as features, besides the label."
    )
    type: Mapping[str, str] = flag(
        COLUMNS,
        "COLUMN=TYPE",
        "A column's type: int64, float32, float64, text, category, bool, date or timestamp. May be "
        "repeated.",
        default={},
    )
    min_count: Positive | None = flag(
        COLUMNS,
        "N",
        "In a category column, give an id only to values that train has at least this often. 1 by "
        "default.",
    )
    default: Mapping[str, Value] = flag(
        COLUMNS,
        "COLUMN=VALUE",
        "Store this value where the column's cell is missing. May be repeated.",
        default={},
    )
    map: Mapping[str, Mapping[str | int, Value]] = flag(
        COLUMNS,
        "COLUMN=A:1,B:0",
        "Replace a column's values, here A by 1 and B by 0. May be repeated.",
        default={},
    )
    na: Sequence[str] | None = flag(
        COLUMNS, "A,B,...", "Words or numbers that stand for a missing value, such as ? or -999."
    )
    not_na: Sequence[str] | None = flag(
        COLUMNS,
        "A,B,...",
        "Words or numbers that are real values, though they look like missing ones.",
    )
    distinct_classes: bool | None = distinct_classes_flag()
    header: bool | None = switch(
        FILES, "Whether the table's first row names the columns. Guessed by default."
    )
    names: Sequence[Filled] | None = flag(
        FILES, "A,B,...", "The columns' names, in place of any in the file."
    )
    skip_rows: Annotated[int, msgspec.Meta(ge=0, le=100_000)] | None = flag(
        FILES, "N", "How many lines to skip above the table. Guessed by default."
    )
    delimiter: Filled | None = flag(
        FILES,
        "CHAR",
        "What separates cells: a character, tab, or space for any run of spaces. Guessed by "
        "default.",
    )
    quote: Filled | None = flag(FILES, "CHAR", "The character that cells are quoted with, or none.")
    multiline_cells: bool | None = switch(
        FILES, "Read quoted text as one cell, even if its lines look like rows."
    )
    decimal: Literal[".", ","] | None = flag(FILES, "CHAR", "The decimal mark: a point or a comma.")
    date_order: Literal["dmy", "mdy", "ymd"] | None = flag(
        FILES, "NAME", "The order of day, month and year in dates like 01/02/2024."
    )
    text_encoding: Filled | None = flag(
        FILES, "NAME", "The table's text encoding, such as gbk. Guessed by default."
    )
    sheet: Filled | None = flag(
        FILES,
        "NAME",
        "The sheet of an Excel workbook, or a pattern such as '*' for several. By default, the "
        "first that holds a table and all others with its header.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_encoding("text_encoding")
        for name in "columns", "names", "na", "not_na":
            self._check_names(name, may_be_empty=name in ("na", "not_na"))
        if both := set(self.na or ()) & set(self.not_na or ()):
            refuse("not_na", min(both), "a value that --na does not list")
        self._check_values()
        self._check_syntax()

    @property
    def separator(self) -> str | None:
        """The delimiter as a character."""
        return _DELIMITERS.get(self.delimiter or "", self.delimiter)

    def _types_for(self, column: str) -> Sequence[str]:
        return TYPES

    def _check_names(self, name: str, may_be_empty: bool) -> None:
        if (values := getattr(self, name)) is not None:
            if len(set(values)) < len(values) or not (values or may_be_empty):
                refuse(name, values, "names, without repeats")
            self._set(name, tuple(values))

    def _check_values(self) -> None:
        types = {c: _TYPE_NAMES.get(name.lower(), name.lower()) for c, name in self.type.items()}
        for column, name in self.type.items():
            if types[column] not in (allowed := self._types_for(column)):
                refuse("type", f"{column}={name}", f"one of {', '.join(allowed)}")
        self._set("type", types)
        for column, pairs in self.map.items():
            if not pairs or "" in pairs:
                refuse("map", pairs, f"OLD:NEW pairs for {column!r}; --default fills its blanks")
        self._set("map", {c: {str(k): v for k, v in each.items()} for c, each in self.map.items()})

    def _check_syntax(self) -> None:
        if self.quote not in (None, "none") and not _is_mark(str(self.quote), but=" \t"):
            refuse("quote", self.quote, "one ASCII character such as ', or none")
        if not all(_is_mark(mark, but=self.quote or '"') for mark in self.separator or ""):
            refuse(
                "delimiter", self.delimiter, "ASCII marks such as ; or ::, or tab, space or none"
            )


def _is_mark(text: str, but: str) -> bool:
    return len(text) == 1 and text.isascii() and not text.isalnum() and text not in f"\0\r\n{but}"

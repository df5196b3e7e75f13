"""How to read a table's cells, whether it is the source or describes the source's files."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Annotated, Literal

import msgspec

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

    columns: Sequence[Filled] | None = None
    type: Mapping[str, str] = dataclasses.field(default_factory=dict)
    min_count: Positive | None = None
    default: Mapping[str, Value] = dataclasses.field(default_factory=dict)
    map: Mapping[str, Mapping[str | int, Value]] = dataclasses.field(default_factory=dict)
    na: Sequence[str] | None = None
    not_na: Sequence[str] | None = None
    distinct_classes: bool | None = None
    header: bool | None = None
    names: Sequence[Filled] | None = None
    skip_rows: Annotated[int, msgspec.Meta(ge=0, le=100_000)] | None = None
    delimiter: Filled | None = None
    quote: Filled | None = None
    multiline_cells: bool | None = None
    decimal: Literal[".", ","] | None = None
    date_order: Literal["ymd", "dmy", "mdy"] | None = None
    text_encoding: Filled | None = None
    sheet: Filled | None = None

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

"""Conditions in SQL's syntax, such as `label = 'cat' AND age > 30`. DuckDB parses and runs them."""

import contextlib
import json
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

from recordmill.errors import UsageError
from recordmill.formats.lists import Mask
from recordmill.text import find_column, quoted, shortened, suggest

_SEALED: dict[str, Any] = {
    **dict.fromkeys(("enable_external_access", "python_enable_replacements"), False),
    **dict.fromkeys(("autoinstall_known_extensions", "autoload_known_extensions"), False),
    "lock_configuration": True,
    "threads": 1,
}
_BEYOND_THE_ROW = {"SUBQUERY", "STAR", "POSITIONAL_REFERENCE", "current_setting"}
_ROW = "__row__"


class UnknownColumnError(UsageError):
    """A condition names a column that the examples do not have."""


class Condition:
    """A test of one example at a time. It can read no file, and no other example."""

    def __init__(self, text: str) -> None:
        if not (isinstance(text, str) and text.strip()):
            raise UsageError(f'where: found {text!r}, expected a condition such as "age > 30".')
        self.text, self._connection = text, duckdb.connect(config=_SEALED)
        with self._explaining():
            self._expression = duckdb.SQLExpression(text)
            query = self._connection.execute("SELECT json_serialize_sql(?)", [f"SELECT {text}"])
        nodes: list[dict[str, Any]] = []
        json.loads(query.fetchall()[0][0], object_hook=nodes.append)
        if any({it.get("class"), it.get("function_name")} & _BEYOND_THE_ROW for it in nodes):
            raise UsageError(f"where {quoted(text)}: expected only columns, values and functions.")
        self._names = {it["column_names"][0] for it in nodes if it.get("class") == "COLUMN_REF"}

    def columns_among(self, known: Collection[str]) -> dict[str, str]:
        """Return the column that each name in the condition means. Letter case is ignored."""
        for name in sorted(self._names):
            if not find_column(name, known):
                raise UnknownColumnError(
                    f"where {quoted(self.text)}: there is no column {quoted(name)}. Text needs "
                    f"'single quotes'. {suggest(name, known)}"
                )
        return {name: str(find_column(name, known)) for name in self._names}

    def test(self, columns: Mapping[str, pa.Array], count: int) -> Mask:
        """Tell which of some rows meet the condition. One with a missing value usually does not."""
        named = {name: columns[it] for name, it in self.columns_among(columns).items()}
        meets = np.full(count, False)
        with self._explaining():
            rows = self._connection.from_arrow(pa.table({**named, _ROW: np.arange(count)}))
            if (kind := str(rows.select(self._expression).types[0])) != "BOOLEAN":
                raise UsageError(f"where {quoted(self.text)} is {kind}, expected true or false.")
            meets[rows.filter(self._expression).select(_ROW).fetchnumpy()[_ROW]] = True
        return meets

    @contextlib.contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except duckdb.Error as error:
            said = shortened(str(error).partition("\n")[0].partition("Error: ")[2]).rstrip(".")
            hint = " For a list, write 'cat' IN label." if "[]" in said else ""
            raise UsageError(f"where {quoted(self.text)}: {said}.{hint}") from None

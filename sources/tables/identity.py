"""What makes a row the same row, from one version to the next.

A row is hashed by its values and not by its bytes, so that it keeps its split when its file is
exported again. The first version records how it read each column for this. Later ones repeat that,
whatever they store.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recordmill.errors import DataError
from recordmill.formats.lists import is_list, rows_of, with_items
from recordmill.sources.tables import dates, numbers
from recordmill.sources.tables.inference import Inference, Readings
from recordmill.sources.tables.reading import Read, Reading, as_text
from recordmill.sources.tables.selection import ChosenColumns
from recordmill.store.recorded import read_identity
from recordmill.text import find_column, folded, quoted

_NEXT_TYPE = {"int64": "float64", "float64": "int64", "date": "timestamp"}
_NEUTRAL = (numbers.PLAIN, "ymd")


class Rule(msgspec.Struct, frozen=True, omit_defaults=True):
    """How one column is read for a hash: its type, its missing words, and each style's spelling."""

    type: str
    missing: tuple[str, ...]
    spellings: dict[str, str] = {}
    short_years: bool = False


class Rules(msgspec.Struct, frozen=True):
    """index/identity.json: the columns of a row's identity, and of its group."""

    identity: dict[str, Rule]
    group: dict[str, Rule]


class Trait(NamedTuple):
    """One column's part in a hash. `salt` tells it from the other columns."""

    name: str
    salt: str
    readings: Readings

    def values(
        self, cells: pa.Array, style: str, read: Callable[[Reading], Read]
    ) -> Iterator[tuple[str, pa.Array]]:
        """Yield what to hash. Each cell is in one of the arrays, in the first type to hold it."""
        reading = self.readings.get(style, Reading("text"))
        values, left = read(reading)
        parts = [values]
        is_float = reading.type == "float64"
        rounded = is_float and (pc.max(pc.abs(values)).as_py() or 0) >= 2**53
        if rounded or (reading.type in _NEXT_TYPE and not is_float and _has_unfit(values, left)):
            other = reading._replace(
                type=_NEXT_TYPE[reading.type], spelling=reading.spelling or "."
            )
            first, second = (
                (read(other).values, values) if rounded else (values, read(other).values)
            )
            parts = [first, pc.if_else(first.is_null(), second, None)]
        if _has_unfit(values, left):
            is_read = pc.or_(parts[0].is_valid(), parts[-1].is_valid())
            parts.append(as_text(pc.if_else(is_read, None, left)))
        for number, part in enumerate(parts):
            part = part.cast(pa.timestamp("us")) if pa.types.is_date(part.type) else part
            yield self.salt, _in_rows(cells, part, every_row=number == 0)


class Identity(NamedTuple):
    """The traits of a row. Those of any `key` read it as this version does."""

    stable: list[Trait]
    key: list[Trait]
    group: list[Trait]
    renewed: bool = False
    """Whether `stable` was made anew, so that no row has the identity that it had."""


def plan_identity(
    selection: ChosenColumns,
    types: Mapping[str, str],
    inference: Inference,
    previous: str | None,
    retype: bool,
) -> tuple[Rules, Identity]:
    """Return the rules to record, and the traits that follow from them.

    `types` holds those that the stored columns are read as. To `retype` renews an identity that
    has lost a column.
    """

    shared = dict.fromkeys(selection.shared)  # A list would be searched for each column.

    def fresh(names: list[str]) -> dict[str, Rule]:
        chosen = {name: types.get(name) or inference.certain_type(name) for name in names}
        return {n: Rule(t, tuple(sorted(inference.missing_words(n, t)))) for n, t in chosen.items()}

    def apply(rules: dict[str, Rule]) -> tuple[dict[str, Rule], list[Trait]]:
        distinct = len(set(map(folded, rules))) == len(rules)
        updated, traits = {}, []
        for name, rule in rules.items():
            if (column := find_column(name, shared)) is None:
                raise DataError(
                    f"The column {quoted(name)} is gone, but rows of {previous} are identified by "
                    "it. Bring it back, or pass "
                    f"{'--resplit' if retype else '--allow-schema-change'}."
                )
            updated[name], readings = _follow(rule, column, inference)
            traits.append(Trait(column, folded(name) if distinct else name, readings))
        return updated, traits

    recorded = read_identity(previous)
    earlier = msgspec.json.decode(recorded, type=Rules) if recorded else None
    # Saving a table again numbers its rows afresh, so even as the key a counter identifies none.
    # Nor does its fold, or a row whose fold was edited would pass for a new one.
    ignored = {*selection.counters, selection.fold} - set(earlier.identity if earlier else ())
    has_key = selection.key and selection.key not in selection.counters
    now = fresh([str(selection.key)] if has_key else [n for n in shared if n not in ignored])
    rules = earlier or Rules(now, fresh([selection.group] if selection.group else []))
    left = [name for name in rules.identity if find_column(name, shared)]
    lost_column = retype and 0 < len(left) < len(rules.identity)
    if renewed := lost_column or bool(previous and not recorded):
        rules = msgspec.structs.replace(rules, identity=now)
    (identity, stable), (grouping, group) = apply(rules.identity), apply(rules.group)
    key = apply(now)[1] if has_key else []
    return Rules(identity, grouping), Identity(stable, key, group, renewed)


def _follow(rule: Rule, name: str, inference: Inference) -> tuple[Rule, Readings]:
    """Read a column by its rule. A spelling changes only where the cells prove another."""
    readings = inference.readings(name, rule.type, rule.missing)
    spellings, short_years = dict(rule.spellings), rule.short_years
    for style, reading in readings.items():
        short_years |= reading.short_years and rule.type in dates.TYPES
        old = spellings.get(style, reading.spelling)
        if reading.spelling == numbers.PLAIN and old in (".", numbers.PLAIN):
            old = numbers.PLAIN  # It is the same, and quicker.
        elif old != reading.spelling and not inference.could_be_spelled(
            name, style, rule.type, old
        ):
            old = reading.spelling
        readings[style] = reading._replace(
            spelling=old, short_years=short_years or reading.short_years
        )
        spellings |= {} if old in _NEUTRAL else {style: old}
    return Rule(rule.type, rule.missing, spellings, short_years), readings


def _has_unfit(values: pa.Array, cells: pa.Array) -> bool:
    return bool(values.null_count > cells.null_count)


def _in_rows(cells: pa.Array, values: pa.Array, every_row: bool) -> pa.Array:
    """Return `values` in the cells' lists. Unless `every_row`, one with none of them is null."""
    rows = with_items(cells, values)
    if every_row or not is_list(cells):
        return rows
    chosen = np.isin(np.arange(len(cells)), rows_of(cells, values.is_valid()))
    return rows.take(pa.array(np.arange(len(cells)), mask=~chosen))

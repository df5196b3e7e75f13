"""What a column says of an example's split or fold: `--split-column` and `--fold-column`.

Without a flag, each block decides by itself whether a column holds its splits, so that no file is
read twice. `judge_columns` then stops the build unless all blocks agree.
"""

import dataclasses
import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from recordmill.errors import DataError, UsageError
from recordmill.formats.ranges import Positions
from recordmill.reporting.findings import (
    IGNORED,
    Code,
    CountedWarning,
    Finding,
    Guess,
    NamedWarning,
    Question,
)
from recordmill.reporting.stats import Stats
from recordmill.schemas.recipe import Recipe
from recordmill.schemas.settings import SPLIT_NAMES, setting_of
from recordmill.sources.origin import Origin
from recordmill.sources.tables.words import MISSING
from recordmill.store.builds import BuildContext
from recordmill.store.codes import codes_of
from recordmill.text import find_column, folded, printable, quoted, some, suggest

LEFT_OUT = "none"
_USUAL = {
    **dict.fromkeys(("train", "training", "trainset", "trainingset", "trn"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation", "validationset", "valset"), "val"),
    **dict.fromkeys(("dev", "development", "devset", "publictest"), "val"),
    **dict.fromkeys(("test", "testing", "testset", "tst", "holdout", "privatetest"), "test"),
    "discard": LEFT_OUT,
}
_SPLITS = set(_USUAL.values())
_NAMED = re.compile(r"(data(set)?)?(split|subset|partition|usage|set)(name)?")
_MAY_HAVE_CODES = re.compile(
    r"(data)?(split|subset|partition)|is(train(ing)?|val(id)?|test)(image)?"
)
_CODE = re.compile(r"-?\d|true|false|yes|no")
_OTHER = "other values"
_NAMING = (
    *("label", "key", "label_column", "file_column"),
    *("columns", "drop", "type", "map", "default", "feature"),
)
"""A column that one of these settings names has another use."""
_NOT_TAKEN = (
    "Columns that look like splits, but were not taken (--split-column NAME takes one, with "
    "--resplit in a later build)"
)
_ORDINARY = "no_split_column"


class BlockColumns(NamedTuple):
    """The columns of some rows, in any form that can be sliced."""

    origin: Origin
    columns: dict[str, Any]
    as_texts: Callable[[Any], pa.Array | None]
    """It gives None for a column of lists."""

    def take(self, flag: str, name: str | None) -> pa.Array | None:
        """Remove any column that a flag names, and return it. A held-out split may lack it."""
        column = name and find_column(name, self.columns)
        if not name or (not column and self.origin.held_out):
            return None
        if not column:
            raise UsageError(
                f"{flag}: {printable(self.origin.file)} has no column {quoted(name)}. "
                f"{suggest(name, self.columns)}"
            )
        if (texts := self.as_texts(self.columns.pop(column))) is None:
            raise UsageError(f"{flag}: {quoted(name)} holds lists, expected one value in a row.")
        return texts


class SplitColumns(Stats):
    """What the columns of any number of blocks say of splits."""

    values: dict[str, set[str]] = {}
    """The splits and the codes in each column. Any other cell is `_OTHER`, as it may be private."""
    taken: set[str | None] = set()
    """The column that each block took its splits from."""

    def update(self, other: "SplitColumns") -> None:
        for name, values in other.values.items():
            self.values.setdefault(name, set()).update(values)
        self.taken |= other.taken


class SplitRows(NamedTuple):
    """The positions of the rows of each split, and why each row that has none is rejected."""

    splits: dict[str, Positions]
    faults: dict[int, str]


def find_split_column(
    block: BlockColumns, context: BuildContext, *roles: str | None
) -> Generator[SplitColumns, None, str | None]:
    """Return the column that holds a block's splits, if any. None of `roles` can."""
    recipe = context.recipe
    if recipe.split_column or recipe.split_by_time:
        return recipe.split_column
    given = [setting_of(recipe.source, name) for name in _NAMING]
    given += *roles, recipe.group_by, recipe.fold_column, recipe.rename, context.features
    used = {folded(n) for it in given if it for n in ([it] if isinstance(it, str) else it)}
    values = {}
    for name, column in block.columns.items():
        if folded(name) not in used:
            values[name] = _meanings(block.as_texts(column[:4]))
            if _is_named(name) or values[name] & _SPLITS:  # Few columns are worth reading whole.
                values[name] = _meanings(block.as_texts(column))
    named = [name for name in values if _NAMED.fullmatch(_letters(name))]
    fitting = (name for name in named if values[name] and values[name] <= _SPLITS)
    taken = next(fitting, None) if _may_take(context) else None
    yield SplitColumns(values, {taken} if named or not block.origin.held_out else set())
    return taken


def judge_columns(found: SplitColumns, context: BuildContext) -> Iterator[Finding]:
    """Say which column gave the splits, and ask about any other that could."""
    recipe = context.recipe
    if recipe.split_column:
        return
    for name in sorted(filter(None, found.taken)):
        if len(found.taken) > 1:  # The blocks are divided already, so no answer can undo it.
            raise DataError(_question(name, found.values[name], recipe))
        yield Guess(
            {"split_column": name},
            f"Took the splits from the column {quoted(name)} (--no-split-by-name mixes them).",
        )
    # A later build holds `split_by_name` even if it was a guess, so only a code shows an answer.
    was_answered = context.previous and _ORDINARY in codes_of(context.version.manifest)
    if was_answered or (recipe.split_by_name is False and not context.previous):
        yield Code(_ORDINARY)
        return
    for name, values in () if recipe.allow_leaks else found.values.items():
        is_settled = name in found.taken and "train" in values
        if _may_be_split(name, values) and not is_settled:
            question = Question(_question(name, values, recipe))
            yield NamedWarning(_NOT_TAKEN, name) if context.previous else question


def divide_rows(
    values: pa.Array, name: str, recipe: Recipe, where: Callable[[int], str]
) -> Generator[Finding, None, SplitRows]:
    """Find each row's split from its text in a column. `where` names a row by its position."""
    column, texts = quoted(name), values.fill_null("").dictionary_encode()
    given = {_spelling(str(old)): new for old, new in recipe.map_split.items()}
    codes, kinds = texts.indices.to_numpy(), defaultdict(list)
    for code, text in enumerate(texts.dictionary.to_pylist()):
        split = given.get(_spelling(text)) or _USUAL.get(_letters(text))
        if not split and text.strip() and text not in MISSING:
            raise DataError(
                f"{printable(where(int(np.argmax(codes == code))))}: found {quoted(text)} in "
                f"{column}, expected train, val or test. Name its split with --map-split "
                f"{quoted(text + '=train')}, or leave such rows out with =none."
            )
        if split and _letters(text) not in SPLIT_NAMES and _spelling(text) not in given:
            done = "Left out" if split == LEFT_OUT else f"Took as {split}"
            yield Guess({}, f"{done} the rows whose {column} is {quoted(text.strip())}.")
        kinds[split or ""].append(code)
    splits = {split: np.flatnonzero(np.isin(codes, each)) for split, each in kinds.items()}
    faults = dict.fromkeys(map(int, splits.pop("", ())), f"it has no split in {name}")
    return SplitRows(splits, faults)


def divide_block(
    block: BlockColumns, lines: Positions, context: BuildContext, *roles: str | None
) -> Generator[SplitColumns | Finding, None, SplitRows | None]:
    """Remove a block's column of splits, and return its splits and its faults by line, if any."""
    if not len(lines):
        return None
    name = yield from find_split_column(block, context, *roles)
    if (values := block.take("--split-column", name)) is None or block.origin.held_out:
        return None

    def where(row: int) -> str:
        return block.origin.key(lines[row])

    splits, faults = yield from divide_rows(values, str(name), context.recipe, where)
    if (rows := splits.pop(LEFT_OUT, None)) is not None:
        yield CountedWarning(IGNORED, printable(where(rows[0])), len(rows))
    return SplitRows(splits, {int(lines[row]): why for row, why in faults.items()})


def _may_take(context: BuildContext) -> bool:
    """Earlier examples keep their splits, and a pipeline has its own way to give them."""
    return context.recipe.split_by_name is not False and context.has_order and not context.previous


def _meanings(texts: pa.Array | None) -> set[str]:
    if texts is None or len(distinct := texts.unique()) > 100:
        return {_OTHER}
    return {
        _USUAL.get(_letters(it)) or (_spelling(it) if _CODE.fullmatch(_spelling(it)) else _OTHER)
        for it in distinct.to_pylist()
        if it and it.strip() and it not in MISSING
    }


def _is_named(name: str) -> bool:
    return bool(_NAMED.fullmatch(_letters(name)) or _MAY_HAVE_CODES.fullmatch(_letters(name)))


def _may_be_split(name: str, values: set[str]) -> bool:
    """A `vehicle` of train or bus is plainly none, and nor is the `set` of a tennis match."""
    if values & _SPLITS:
        return _is_named(name) or {"train"} < values <= _SPLITS
    has_codes = len(values) > 1 and _OTHER not in values
    return has_codes and bool(_MAY_HAVE_CODES.fullmatch(_letters(name)))


def _question(name: str, values: set[str], recipe: Recipe) -> str:
    column, own = printable(shlex.quote(name)), dataclasses.fields(recipe.source)
    flags = (f"--{it.name}" for it in own if it.name in ("columns", "type", "feature", "drop"))
    mapping = "" if values <= _SPLITS else ", with --map-split VALUE=SPLIT for unusual values"
    folds = "" if values & _SPLITS else f" If they are folds, pass --fold-column {column}."
    return (
        f"Column {quoted(name)} holds {some(sorted(values, key=lambda it: (it == _OTHER, it)))}. "
        f"If those are splits, pass --split-column {column}{mapping}.{folds} If it is an ordinary "
        f"column, name it in {' or '.join(flags)}, or pass --no-split-by-name to take no splits "
        "from any name."
    )


def _spelling(value: str) -> str:
    return folded(value).removesuffix(".0")


def _letters(value: str) -> str:
    return re.sub(r"[\s_-]", "", value.casefold())

"""Predefined splits from the values of a column: `--split-column`."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Generator, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from recordmill.errors import DataError, UsageError
from recordmill.formats.lists import Positions, is_list
from recordmill.reporting.findings import IGNORED, CountedWarning, Finding, Guess, NamedWarning
from recordmill.schemas.recipe import Recipe
from recordmill.schemas.settings import SPLIT_NAMES
from recordmill.sources.tables.reading import as_text
from recordmill.sources.tables.words import MISSING
from recordmill.text import folded, printable, quoted

LEFT_OUT = "none"
_USUAL = {
    **dict.fromkeys(("train", "training", "trainset", "trainingset", "trn"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation", "validationset", "valset"), "val"),
    **dict.fromkeys(("dev", "development", "devset", "publictest"), "val"),
    **dict.fromkeys(("test", "testing", "testset", "tst", "holdout", "privatetest"), "test"),
    "discard": LEFT_OUT,
}
_LIKELY = "Columns that look like splits (--split-column NAME takes the splits from that column)"
_LIKELY_NAME = re.compile(r"(data)?(split|subset|partition)|is(train(ing)?|val(id)?|test)(image)?")


class SplitRows(NamedTuple):
    """The positions of the rows of each split, and why any row that has no split is rejected."""

    splits: dict[str, Positions]
    faults: dict[int, str]

    def without_left_out(self, where: Callable[[int], str]) -> Iterator[Finding]:
        """Remove the rows of the split `none`, and count them as ignored."""
        if (rows := self.splits.pop(LEFT_OUT, None)) is not None:
            yield CountedWarning(IGNORED, printable(where(int(rows[0]))), len(rows))


def divide_rows(
    values: pa.Array, recipe: Recipe, where: Callable[[int], str]
) -> Generator[Finding, None, SplitRows]:
    """Find each row's split from its value. `where` names a row by its position."""
    column = quoted(recipe.split_column)
    if is_list(values):
        raise UsageError(f"--split-column: {column} holds lists, expected one value in a row.")
    texts = as_text(values).fill_null("").dictionary_encode()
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
    faults = dict.fromkeys(
        map(int, splits.pop("", ())), f"it has no split in {recipe.split_column}"
    )
    return SplitRows(splits, faults)


def warn_if_split(name: str, values: Collection[str]) -> Iterator[Finding]:
    """Yield a warning if a column with these distinct values looks as if it held splits."""
    splits = {_USUAL.get(_letters(value)) for value in values} if len(values) < 10 else set()
    is_named = _LIKELY_NAME.fullmatch(_letters(name)) and 1 < len(values) < 10
    if is_named or (len(splits) > 1 and None not in splits):
        yield NamedWarning(_LIKELY, name)


def _spelling(value: str) -> str:
    return folded(value).removesuffix(".0")


def _letters(value: str) -> str:
    return re.sub(r"[\s_-]", "", value.casefold())

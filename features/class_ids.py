"""Giving classes their ids."""

import re
import shlex
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Generator, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from recordmill.errors import DataError, UsageError
from recordmill.reporting.findings import DatasetWarning, Guess, Question
from recordmill.schemas.arrays import Tensors
from recordmill.schemas.base_feature import ClassName
from recordmill.schemas.class_changes import class_key
from recordmill.schemas.labels import LabelledFiles
from recordmill.schemas.settings import Task
from recordmill.schemas.tables import Table
from recordmill.text import printable, quoted, some

MinusOne = set[tuple[str | None, bool]]
"""Each predefined split, or None for the rest, with whether a label in it is -1."""

FEW_CLASSES = 20
MAX_CLASSES = 100_000

Name = TypeVar("Name", bound=ClassName)


def number_classes(
    found: Collection[Name], asked: Sequence[Name] | None = None, previous: Sequence[Name] = ()
) -> tuple[Name, ...]:
    """Return the classes in id order: as asked, or else the previous ones and then the new."""
    previous = respelled(previous, [*found, *(asked or ())])
    if asked is None:
        return (*previous, *sort_classes(set(found) - set(previous)))
    if tuple(asked[: len(previous)]) != tuple(previous):
        raise UsageError(
            f"--classes is {some(asked, 20)}, but the previous version numbers its classes "
            f"{some(previous, 20)}. List the previous classes first, in that order, or pass "
            "--resplit to number them afresh."
        )
    if unknown := set(found) - set(asked):
        raise DataError(
            f"Found classes that --classes does not list: {some(sort_classes(unknown), 20)}. "
            f"Expected only {some(asked, 20)}. Add them to --classes."
        )
    return tuple(asked)


def respelled(previous: Sequence[Name], kept: Iterable[Name] = ()) -> list[Name]:
    """Return earlier classes as `class_key` spells them, but for those that are `kept` as they are.

    If that spelling has an id already, the other stays behind as a class without examples.
    """
    taken, exact, names = set(previous), set(kept), list[Any]()
    for name in previous:
        plain: Any = class_key(name) if isinstance(name, str) and name not in exact else name
        names.append(plain if plain and plain not in taken else name)
        taken.add(plain)
    return names


def sort_classes(names: Collection[Name]) -> list[Name]:
    """Sort names, as numbers if all of them are integers."""
    if all(isinstance(n, str) and re.fullmatch(r"[+-]?[0-9]{1,100}", n) for n in names):
        return sorted(names, key=lambda name: (int(name), name))
    return sorted(names)


def are_class_ids(numbers: Collection[int | float]) -> bool:
    """Whole numbers are classes if they are few, or count up from 0 or 1 without a gap."""
    distinct = set(numbers)
    if any(number % 1 for number in distinct):
        return False
    counts_up = min(distinct) in (0, 1) and max(distinct) - min(distinct) + 1 == len(distinct)
    return counts_up or len(distinct) <= FEW_CLASSES


def guess_task(
    label: str, values: Collection[Any] | None, is_number: bool, examples: int
) -> Generator[Guess, None, Task]:
    """Return a label's task, from its distinct `values`, which are None if it has too many."""
    classes = values is not None and not is_number
    if values and is_number and are_class_ids(values):
        # Whole numbers that hardly repeat, such as ten prices, are no classes however few.
        classes = 2 * len(values) <= examples or max(values) - min(values) <= FEW_CLASSES
    task: Task = "classify" if classes else "regress"
    hint = (
        "--task regress keeps it as a number"
        if classes
        else "--task classify treats its values as classes"
    )
    what = "a class" if classes else "a value to regress on"
    yield Guess({"task": task}, f"The label {quoted(label)} is {what}{f' ({hint})' * is_number}.")
    return task


def plain_classes(values: Iterable[Any]) -> list[Any]:
    """Return the values of classes, with 1.0 as 1."""
    return [int(v) if isinstance(v, float) and v % 1 == 0 and abs(v) < 2**53 else v for v in values]


def announce_new(classes: Sequence[ClassName], previous: int) -> Iterator[DatasetWarning]:
    """Yield a warning of any classes after those of the previous version."""
    if previous and (new := classes[previous:]):
        yield DatasetWarning(f"New classes, with ids starting at {previous}: {some(new)}.")


def alike_names(names: Iterable[object]) -> list[list[str]]:
    """Return the sets of texts that differ only in case, width or a final period."""
    spellings = defaultdict(list)
    for name in sorted({name for name in names if isinstance(name, str)}):
        plain = unicodedata.normalize("NFKC", name).casefold().strip().removesuffix(".")
        spellings[plain].append(name)
    # Single letters are the classes of handwriting, where a is not A.
    return [each for plain, each in spellings.items() if len(each) > 1 and len(plain) > 1]


def ask_about_spellings(
    found: Iterable[object], source: Table | Tensors | LabelledFiles
) -> Iterator[Question]:
    """Yield a question if some classes may be one, spelled in two ways."""
    listed = set(source.classes or ())
    alike = [names for names in alike_names(found) if not listed.issuperset(names)]
    if alike and not source.distinct_classes:
        merges = [f"{other}={names[0]}" for names in alike for other in names[1:]]
        flags = " ".join(f"--map-class {printable(shlex.quote(it[:200]))}" for it in merges[:5])
        yield Question(
            f"The classes {some(' and '.join(map(quoted, names[:3])) for names in alike)} differ "
            f"only in spelling. Merge them with {flags}, or keep them apart with "
            "--distinct-classes."
        )


def placeholder_splits(
    labels: MinusOne, classes: Collection[object] | None
) -> Generator[Guess, None, set[str | None]]:
    """Return the held-out splits whose label is always -1, which no other split has."""
    having = {split for split, is_minus_one in labels if is_minus_one}
    others = {split for split, is_minus_one in labels if not is_minus_one}
    if not (having and others) or having & {None, "train", *others} or "-1" in (classes or ()):
        return set()
    yield Guess({}, f"Every label in {some(sorted(map(str, having)))} is -1, which means no label.")
    return having

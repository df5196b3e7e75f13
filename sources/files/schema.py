"""The label of files, from the settings and the labels that were found."""

from collections import Counter
from collections.abc import Generator, Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from recordmill.errors import DataError
from recordmill.features.class_ids import announce_new, number_classes, warn_of_case
from recordmill.reporting.findings import DatasetWarning, Finding
from recordmill.schemas.features import ClassLabel, Feature, Number
from recordmill.schemas.labels import LabelledFiles
from recordmill.schemas.manifest import Label, SplitInfo, class_names
from recordmill.schemas.schema import Schema
from recordmill.text import counted


def label_keys(split: str | None, label: Label) -> Iterator[Hashable]:
    """Yield what to count an example under: its label's type or length, and its classes."""
    numbers = label if isinstance(label, tuple) else (label,)
    numbers = tuple(each for each in numbers if isinstance(each, int | float))
    is_vector = isinstance(label, tuple) and numbers
    yield "type", split, len(numbers) if is_vector else type(label).__name__
    for name in class_names(label):
        yield "class", split, name
    # float32 has kept a number if it prints the same digits.
    if any(float(str(np.float32(number))) != number for number in numbers):
        yield "rounded", None, None


def infer_label(
    tally: Counter[Any], source: LabelledFiles, previous: Sequence[str], columns: Sequence[str]
) -> Generator[Finding, None, Feature | None]:
    """Return the label, if there is one.

    The `previous` classes keep their ids. If each class has one of `columns`, they give the order.
    """
    types = {name for kind, _, name in tally if kind == "type"}
    optional = "NoneType" in types
    if types & {"str", "tuple"}:
        found = {name for kind, _, name in tally if kind == "class"}
        asked = [str(name) for name in source.classes or ()]
        asked = asked or list(dict.fromkeys([*previous, *columns] if columns else ()))
        classes = number_classes(found, asked or None, previous)
        yield from warn_of_case(classes)
        yield from announce_new(classes, len(previous))
        shape = (None,) if "tuple" in types else ()
        return ClassLabel(classes=classes, shape=shape, optional=optional)
    if source.classes and types:
        raise DataError("--classes was given, but no file has a class. Check --labels.")
    if not types - {"NoneType"}:
        return None
    if types <= {"int", "NoneType"}:
        return Number(dtype="int64", optional=optional)
    if rounded := tally["rounded", None, None]:
        yield DatasetWarning(
            f"float32 keeps about 7 digits, and rounds {counted(rounded, 'label')}."
        )
    lengths = tuple(each for each in types if isinstance(each, int))
    return Number(dtype="float32", shape=lengths, optional=optional)


def planned_splits(tally: Counter[Any], schema: Schema) -> dict[str, SplitInfo]:
    """Return the splits as they would be if no file were rejected."""
    records: Counter[str] = Counter()
    for (kind, split, _), count in tally.items():
        records.update({split: count} if kind == "type" else {})
    splits = {}
    for split, count in records.items():
        labelled = not tally["type", split, "NoneType"]
        counts = tuple(tally["class", split, name] for name in schema.classes) if labelled else ()
        splits[split] = SplitInfo(records=count, labelled=labelled, class_counts=counts)
    return splits

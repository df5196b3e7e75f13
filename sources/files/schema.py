"""The label of files, from the settings and the labels that were found."""

from collections import Counter
from collections.abc import Generator, Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from recordmill.errors import DataError
from recordmill.features.class_ids import announce_new, ask_about_spellings, number_classes
from recordmill.planning.results import Merged, Stats
from recordmill.reporting.findings import Finding
from recordmill.schemas.features import ClassLabel, Feature, Number
from recordmill.schemas.labels import LabelledFiles
from recordmill.schemas.manifest import Label, SplitInfo, class_names
from recordmill.schemas.schema import Schema
from recordmill.sources.tables.extents import Extent


class LabelExtents(Stats):
    """How far each number of a label to regress on reaches."""

    extents: dict[int, Extent] = {}

    @classmethod
    def of(cls, labels: Sequence[Label]) -> "LabelExtents":
        """Measure the labels that are numbers, or vectors of them."""
        rows = [np.ravel(it) for it in labels if it not in (None, ()) and not class_names(it)]
        return cls(dict(enumerate(map(Extent.of, np.array(rows, float).T))))

    def update(self, other: "LabelExtents") -> None:
        for place, extent in other.extents.items():
            self.extents.setdefault(place, Extent()).update(extent)


def label_keys(split: str | None, label: Label) -> Iterator[Hashable]:
    """Yield what to count an example under: its label's type or length, and its classes."""
    numbers = label if isinstance(label, tuple) else (label,)
    numbers = tuple(each for each in numbers if isinstance(each, int | float))
    is_vector = isinstance(label, tuple) and numbers
    yield "type", split, len(numbers) if is_vector else type(label).__name__
    for name in class_names(label):
        yield "class", split, name


def infer_label(
    stats: Merged, source: LabelledFiles, previous: Sequence[str], columns: Sequence[str]
) -> Generator[Finding, None, Feature | None]:
    """Return the label, if there is one.

    The `previous` classes keep their ids. If each class has one of `columns`, they give the order.
    """
    tally = stats[Counter]
    types = {name for kind, _, name in tally if kind == "type"}
    optional = "NoneType" in types
    if types & {"str", "tuple"}:
        found = {name for kind, _, name in tally if kind == "class"}
        asked = [str(name) for name in source.classes or ()]
        asked = asked or list(dict.fromkeys([*previous, *columns] if columns else ()))
        classes = number_classes(found, asked or None, previous)
        yield from ask_about_spellings(found, source)
        yield from announce_new(classes, len(previous))
        shape = (None,) if "tuple" in types else ()
        return ClassLabel(classes=classes, shape=shape, optional=optional)
    if source.classes and types:
        raise DataError("--classes was given, but no file has a class. Check --labels.")
    if not types - {"NoneType"}:
        return None
    if types <= {"int", "NoneType"}:
        return Number(dtype="int64", optional=optional)
    is_fine = any(extent.needs_float64 for extent in stats[LabelExtents].extents.values())
    lengths = tuple(each for each in types if isinstance(each, int))
    return Number(dtype="float64" if is_fine else "float32", shape=lengths, optional=optional)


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

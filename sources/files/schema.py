"""The label of files, from the settings and the labels that were found."""

from collections import Counter
from collections.abc import Generator, Hashable, Iterator, Sequence

import numpy as np

from recordmill.errors import DataError
from recordmill.features.class_ids import announce_new, ask_about_spellings, number_classes
from recordmill.reporting.findings import Finding
from recordmill.reporting.stats import Merged, Stats
from recordmill.schemas.features import ClassLabel, Feature, Number
from recordmill.schemas.labels import LabelledFiles
from recordmill.schemas.manifest import Label, class_names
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


def label_keys(label: Label) -> Iterator[Hashable]:
    """Yield what to count an example under: its label's type or length, and its classes."""
    numbers = label if isinstance(label, tuple) else (label,)
    numbers = tuple(each for each in numbers if isinstance(each, int | float))
    is_vector = isinstance(label, tuple) and numbers
    yield "type", len(numbers) if is_vector else type(label).__name__
    for name in class_names(label):
        yield "class", name


def infer_label(
    stats: Merged, source: LabelledFiles, previous: Sequence[str], columns: Sequence[str]
) -> Generator[Finding, None, Feature | None]:
    """Return the label, if there is one.

    The `previous` classes keep their ids. If each class has one of `columns`, they give the order.
    """
    tally = stats[Counter]
    types = {name for kind, name in tally if kind == "type"}
    optional = "NoneType" in types
    if types & {"str", "tuple"}:
        found = {name for kind, name in tally if kind == "class"}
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

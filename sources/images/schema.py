"""The schema of an image dataset, from its settings and the labels that were found."""

from collections import Counter
from collections.abc import Generator, Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from recordmill.errors import DataError
from recordmill.features.class_ids import announce_new, number_classes
from recordmill.reporting.findings import DatasetWarning, Finding
from recordmill.schemas.features import ClassLabel, Feature, Image, Number, Text
from recordmill.schemas.images import Images
from recordmill.schemas.inputs import Label
from recordmill.schemas.manifest import SplitInfo, class_names
from recordmill.schemas.schema import Schema
from recordmill.text import counted, some


def label_keys(split: str | None, label: Label) -> Iterator[Hashable]:
    """Yield what to count an example under: its label's type and its classes, by split."""
    yield "type", split, type(label).__name__
    for name in class_names(label):
        yield "class", split, name
    # float32 has kept a number if it prints the same digits.
    if isinstance(label, int | float) and float(str(np.float32(label))) != label:
        yield "rounded", None, None


def infer_schema(
    tally: Counter[Any], images: Images, previous: Sequence[str] = ()
) -> Generator[Finding, None, Schema]:
    """Return the schema. `previous` are the classes whose ids must not change."""
    steps = images.preprocessing
    features: dict[str, Feature] = {
        "image": Image(
            shape=(*steps.shape[:2], steps.channels),  # type: ignore[arg-type]
            encoding=steps.encoding,
            preprocessing=steps,
        ),
        "height": Number(dtype="int64"),
        "width": Number(dtype="int64"),
    }
    types = {name for kind, _, name in tally if kind == "type"}
    optional = "NoneType" in types
    if types & {"str", "tuple"}:
        found = {name for kind, _, name in tally if kind == "class"}
        asked = [str(name) for name in images.classes] if images.classes else None
        classes = number_classes(found, asked, previous)
        shape = (None,) if "tuple" in types else ()
        features["label"] = ClassLabel(classes=classes, shape=shape, optional=optional)
        spellings = Counter(name.casefold() for name in classes)
        if alike := [name for name in classes if spellings[name.casefold()] > 1]:
            yield DatasetWarning(f"Classes that differ only in case: {some(alike)}.")
        yield from announce_new(classes, len(previous))
    elif images.classes and types:
        raise DataError("--classes was given, but no image has a class. Check --labels.")
    elif types - {"NoneType"}:
        features["label"] = Number(
            dtype="float32" if "float" in types else "int64", optional=optional
        )
        if "float" in types and (rounded := tally["rounded", None, None]):
            yield DatasetWarning(
                f"float32 keeps about 7 digits, and rounds {counted(rounded, 'label')}."
            )
    features["key"] = Text()
    return Schema(features=features, label="label" if "label" in features else None, key="key")


def planned_splits(tally: Counter[Any], schema: Schema) -> dict[str, SplitInfo]:
    """Return the splits as they would be if no image were rejected."""
    records: Counter[str] = Counter()
    for (kind, split, _), count in tally.items():
        records.update({split: count} if kind == "type" else {})
    splits = {}
    for split, count in records.items():
        labelled = not tally["type", split, "NoneType"]
        counts = tuple(tally["class", split, name] for name in schema.classes) if labelled else ()
        splits[split] = SplitInfo(records=count, labelled=labelled, class_counts=counts)
    return splits

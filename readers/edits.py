"""Which cells and boxes of an edited example differ between two versions."""

import itertools
from collections import Counter
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
from msgspec.structs import replace

from recordmill.formats.ranges import Positions
from recordmill.readers.cells import plain_value
from recordmill.readers.values import ExampleColumns
from recordmill.schemas.annotation_features import Boxes
from recordmill.schemas.schema import Schema
from recordmill.store.comparison import Examples
from recordmill.store.split_reader import Records

_AT_ONCE = 1024
_Box = tuple[object, tuple[float, ...]]


def changed_values(
    old: Examples, old_rows: Positions, new: Examples, new_rows: Positions
) -> Iterator[dict[str, Any]]:
    """Yield the `cells` and `boxes` of an ExampleChange for each of some pairs of rows."""
    names = [
        name
        for name, it in new.schema.features.items()
        if name in old.schema.features and not (it.is_media or new.schema.is_target(name))
        if not (new.are_files and name not in new.schema.cells)
    ]
    for then, now in zip(_read(old, old_rows, names), _read(new, new_rows, names), strict=True):
        cells = {name: (a, b) for name, a, b in zip(names, then[0], now[0], strict=True) if a != b}
        boxes = {"removed": then[1] - now[1], "added": now[1] - then[1]}
        listed = {
            how: [{"label": name, "box": list(box)} for name, box in it.elements()]
            for how, it in boxes.items()
            if it
        }
        yield {"cells": cells, "boxes": listed}


def _read(
    examples: Examples, rows: Positions, names: Collection[str]
) -> list[tuple[list[Any], Counter[_Box]]]:
    """Return each example's values and boxes. No more is kept of a record."""
    schema, order, found = examples.schema, np.argsort(rows), {}
    boxes, label = schema.name_of(Boxes), str(schema.label)
    only = [*names, *([boxes, label] if boxes else ())]
    # An unlabelled split lacks these.
    plain = Schema(features={name: replace(schema[name], optional=True) for name in only})
    records = zip(order.tolist(), examples.records(rows[order]), strict=True)
    while block := dict(itertools.islice(records, _AT_ONCE if only else 0)):
        columns = ExampleColumns(
            Records(list(block.values()), np.array(list(block)), str), plain, only
        )
        for place, it in zip(block, columns.examples(fill=False), strict=True):
            objects = zip(it.get(label, ()), it.get(boxes or "", ()), strict=False)
            counted = (
                Counter[_Box](
                    (schema.classes[id_], tuple(box.astype(float).round(4).tolist()))
                    for id_, box in objects
                )
                if boxes
                else Counter()
            )
            found[place] = [plain_value(it.get(name), schema[name]) for name in names], counted
    return [found.get(place, ([], Counter())) for place in range(len(rows))]

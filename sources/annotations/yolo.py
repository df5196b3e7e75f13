"""YOLO: a text file for each image, with a row for each object."""

import re
from collections.abc import Iterator

from recordmill.errors import BadInputError
from recordmill.features.class_ids import MAX_CLASSES
from recordmill.sources.annotations.model import (
    Annotation,
    AnnotationFile,
    Declared,
    Object,
    Options,
    Point,
    box_around,
    centered_box,
    numbers_of,
)
from recordmill.sources.annotations.repairs import Repair
from recordmill.sources.annotations.texts import as_text
from recordmill.text import quoted

NAME = "YOLO"
SIGNATURE = re.compile(r"(?m)^[ \t]*\d+(\.0*)?([ \t,;]+[-+]?[\d.][\d.eE+-]*){4,}[ \t\r]*$|\A\s*\Z")

_MOST_OVERHANG = 0.5


def read(file: AnnotationFile, options: Options) -> Iterator[Annotation]:
    """Yield the file's annotation. Without names, a class is named by its id."""
    found = file.annotation(NAME)
    found.in_fractions = True
    for number, line in enumerate(as_text(options.data).splitlines(), 1):
        # A comma separates numbers that have points. In any others it is their decimal mark.
        comma = " " if "." in line or len(line.split()) == 1 else "."
        cells = line.replace(";", " ").replace(",", comma).split()
        if cells and not cells[0].startswith("#"):
            try:
                found.objects.append(_object(cells, f"line {number}", file.names))
            except BadInputError as error:
                raise BadInputError(f"line {number}: {error}") from None
    if all(map(_is_rotated_box, found.objects)):
        for each in found.objects:
            each.repair = Repair.ROTATED_BOX
    yield found


def _object(cells: list[str], where: str, names: Declared | None) -> Object:
    id_, *numbers = numbers_of(cells, "the row")
    classes = names.classes if names else range(MAX_CLASSES)
    if id_ % 1 or not 0 <= id_ < len(classes):
        raise BadInputError(f"found the class {cells[0]}, expected 0 to {len(classes) - 1}")
    name, points = str(classes[int(id_)]), names.keypoints if names else ()
    if len(numbers) == 4:
        found = Object(where, name, centered_box(*numbers))
    elif names and len(numbers) == 4 + len(points) * (step := names.dimensions):
        each = (_keypoint(numbers[start : start + step]) for start in range(4, len(numbers), step))
        found = Object(where, name, centered_box(*numbers[:4]))
        found.keypoints = dict(zip(points, each, strict=True))
    elif len(numbers) >= 6 and len(numbers) % 2 == 0 and not points:
        found = Object(where, name, box_around([numbers]), [numbers])
    else:
        raise BadInputError(
            f"found {len(cells)} numbers, expected a class and then a box of 4, a polygon, or a "
            "box and the keypoints of data.yaml's kpt_shape, but no confidence"
        )
    if max(found.box) > 1 + _MOST_OVERHANG or min(found.box) < -_MOST_OVERHANG:
        raise BadInputError(f"found {quoted(' '.join(cells[1:]))}, expected fractions from 0 to 1")
    return found


def _keypoint(numbers: list[float]) -> Point:
    x, y, *visibility = numbers
    return x, y, round(visibility[0]) if visibility else 2 * (x > 0 or y > 0)


def _is_rotated_box(found: Object) -> bool:
    """Whether its polygon is a slanted parallelogram, as a rotated box is in fractions."""
    if not found.polygons or len(found.polygons[0]) != 8:
        return False
    x1, y1, x2, y2, x3, y3, x4, y4 = found.polygons[0]
    return abs(x1 + x3 - x2 - x4) + abs(y1 + y3 - y2 - y4) < 0.002 and x1 != x2 and y1 != y2

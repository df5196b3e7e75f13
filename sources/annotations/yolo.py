"""YOLO: a text file for each image, with a row for each object."""

import re
from collections.abc import Iterator, Sequence

from recordmill.errors import BadInputError
from recordmill.features.class_ids import MAX_CLASSES
from recordmill.reporting.findings import Guess
from recordmill.sources.annotations.model import (
    Annotation,
    AnnotationFile,
    Box,
    Declared,
    Object,
    Options,
    Point,
    box_around,
    centered_box,
    numbers_of,
)
from recordmill.sources.annotations.repairs import Repair
from recordmill.text import quoted

NAME = "YOLO"
SIGNATURE = re.compile(r"(?m)^[ \t]*\d+(\.0*)?([ \t,;]+[-+]?[\d.][\d.eE+-]*){4,}[ \t\r]*$|\A\s*\Z")

_MOST_OVERHANG = 0.5
_SLACK = 0.02
_SIXTH = "Took the sixth number of YOLO's rows as a confidence or a track's id, and left it out."
_POSES = "Took YOLO's long rows as poses: a box, and then keypoints (--keypoints stores those)."


def read(file: AnnotationFile, options: Options) -> Iterator[Annotation | Guess]:
    """Yield the file's annotation. Without names, a class is named by its id."""
    found, names = file.annotation(NAME), file.names or Declared("")
    found.in_fractions = True
    for number, line in enumerate(options.text.splitlines(), 1):
        # A comma separates numbers that have points. In any others it is their decimal mark.
        comma = " " if "." in line or len(line.split()) == 1 else "."
        cells = line.replace(";", " ").replace(",", comma).split()
        if cells and not cells[0].startswith("#"):
            try:
                each = _object(cells, f"line {number}", names, options.source.yolo_rows)
            except BadInputError as error:
                raise BadInputError(f"line {number}: {error}") from None
            found.objects.append(each)
            if len(cells) == 6:
                yield Guess({}, _SIXTH)
            elif each.keypoints and not (names.keypoints or options.source.keypoints):
                yield Guess({}, _POSES)
    if all(map(_is_rotated_box, found.objects)):
        for each in found.objects:
            each.repair = Repair.ROTATED_BOX
    yield found


def may_be_pose(polygon: Sequence[float], steps: Sequence[int] = (2, 3)) -> bool:
    """Whether a polygon's numbers could also be a box in the image, and keypoints in that box."""
    left, top, right, bottom = box = centered_box(*polygon[:4])

    def is_inside(step: int) -> bool:  # With a step of 3, each point has a confidence.
        return (len(polygon) - 4) % step == 0 and all(
            left - _SLACK <= x <= right + _SLACK and top - _SLACK <= y <= bottom + _SLACK
            for x, y in zip(polygon[4::step], polygon[5::step], strict=True)
            if x > 0 or y > 0
        )

    return _is_in_image(box) and any(map(is_inside, steps))


def _object(cells: list[str], where: str, names: Declared, long_rows: str | None) -> Object:
    id_, *numbers = numbers_of(cells, "the row")
    classes = names.classes or range(MAX_CLASSES)
    if id_ % 1 or not 0 <= id_ < len(classes):
        raise BadInputError(f"found the class {cells[0]}, expected 0 to {len(classes) - 1}")
    name, rest = str(classes[int(id_)]), numbers[4:]
    if len(numbers) == 4 or (len(rest) == 1 and _is_confidence_or_id(rest[0])):
        found = Object(where, name, centered_box(*numbers[:4]))
    elif rest and (step := _numbers_per_keypoint(numbers, names, long_rows)):
        points = (_keypoint(rest[start : start + step]) for start in range(0, len(rest), step))
        found = Object(where, name, centered_box(*numbers[:4]))
        found.keypoints = {str(number): point for number, point in enumerate(points)}
    elif rest and len(rest) % 2 == 0 and not names.keypoints:
        found = Object(where, name, box_around([numbers]), [numbers])
    else:
        raise BadInputError(
            f"found {len(cells)} numbers, expected a class and then a box of 4 with or without a "
            "confidence, a polygon, or a box and the keypoints of data.yaml's kpt_shape"
        )
    if max(found.box) > 1 + _MOST_OVERHANG or min(found.box) < -_MOST_OVERHANG:
        raise BadInputError(f"found {quoted(' '.join(cells[1:]))}, expected fractions from 0 to 1")
    return found


def _is_confidence_or_id(number: float) -> bool:
    """Any other number after a box may be its angle."""
    return number >= 0 and (number <= 1 or number.is_integer())


def _numbers_per_keypoint(numbers: list[float], names: Declared, long_rows: str | None) -> int:
    """Return 2 or 3 if a row is a box and its keypoints, or else 0."""
    count, visibilities = len(numbers) - 4, set(numbers[6::3])
    if names.keypoints:
        return names.dimensions if count == len(names.keypoints) * names.dimensions else 0
    has_visibilities = count % 3 == 0 and visibilities <= {0, 1, 2} and long_rows != "polygons"
    if has_visibilities and (2 in visibilities or count % 2 or may_be_pose(numbers, [3])):
        return 3
    if long_rows != "poses":  # No polygon has an odd count of numbers.
        return 3 if count % 2 and may_be_pose(numbers, [3]) else 0
    steps = (2, 3) if may_be_pose(numbers, [2]) else (3, 2)
    return next((step for step in steps if count % step == 0), 0)


def _is_in_image(box: Box) -> bool:
    left, top, right, bottom = box
    return -_SLACK <= left < right <= 1 + _SLACK and -_SLACK <= top < bottom <= 1 + _SLACK


def _keypoint(numbers: list[float]) -> Point:
    x, y, *visibility = numbers
    return x, y, round(visibility[0]) if visibility else 2 * (x > 0 or y > 0)


def _is_rotated_box(found: Object) -> bool:
    """Whether its polygon is a slanted parallelogram, as a rotated box is in fractions."""
    if not found.polygons or len(found.polygons[0]) != 8:
        return False
    x1, y1, x2, y2, x3, y3, x4, y4 = found.polygons[0]
    return abs(x1 + x3 - x2 - x4) + abs(y1 + y3 - y2 - y4) < 0.002 and x1 != x2 and y1 != y2

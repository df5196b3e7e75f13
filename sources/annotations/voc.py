"""Pascal VOC: an XML file for each image."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from xml.etree import ElementTree

from recordmill.errors import BadInputError
from recordmill.reporting.findings import Question
from recordmill.sources.annotations.model import (
    Annotation,
    AnnotationFile,
    Object,
    Options,
    centered_box,
    declared_size,
    numbers_of,
    rotate,
)
from recordmill.sources.annotations.texts import ask_decimal, class_name

NAME = "Pascal VOC"
SIGNATURE = re.compile(r"<(\w+:)?annotation[\s/>]")

_CORNERS = "xmin", "ymin", "xmax", "ymax"
_ROTATED = "cx", "cy", "w", "h", "angle"
_DOUBTFUL_NUMBER = re.compile(r"(?:min|max|width|height)>\s*([1-9],\d{3})\s*<")
_FEW_FRACTIONS, _FEW_ZEROS = 0.25, 0.1


def read(file: AnnotationFile, options: Options) -> Iterator[Annotation | Question]:
    """Yield the file's annotation. Its corners are as written, whether they count from 0 or 1."""
    text, decimal = options.text, options.source.decimal
    if "<!ENTITY" in text:
        raise BadInputError("it declares XML entities, which are not read")
    try:
        root = ElementTree.fromstring(text.lstrip())
    except ElementTree.ParseError as error:
        raise BadInputError(f"it is not well-formed XML: {error}") from None
    for element in root.iter() if "xmlns" in text else ():
        element.tag = element.tag.rpartition("}")[2]
    if "," in text and not decimal and (doubt := _DOUBTFUL_NUMBER.search(text)):
        yield ask_decimal(file.origin.key, doubt[1])
    found, comma = file.annotation(NAME), "" if decimal == "." else "."
    if (size := root.find("size")) is not None:
        found.size = declared_size(*_texts(size, ("width", "height"), comma))
    for number, element in enumerate(root.iter("object"), 1):
        try:
            found.objects.append(_object(element, f"object {number}", comma))
        except BadInputError as error:
            raise BadInputError(f"object {number}: {error}") from None
    yield found


def count_corners(found: Annotation, counts: Counter[str]) -> None:
    """Add to the counts from which `origin_of` decides."""
    corners = [corner for each in found.objects if not each.repair for corner in each.box]
    firsts = corners[::4] + corners[1::4]
    counts["all"] += len(corners)
    counts["fractions"] += len(corners) - sum(map(float.is_integer, corners))
    counts["zeros"] += firsts.count(0)
    counts["ones"] += firsts.count(1)


def origin_of(counts: Counter[str]) -> int:
    """Return 1, unless more than a few corners are such as no tool writes that counts from 1."""
    has_fractions = counts["fractions"] > _FEW_FRACTIONS * counts["all"]
    return 0 if has_fractions or counts["zeros"] > _FEW_ZEROS * counts["ones"] else 1


def count_from_one(found: Annotation) -> None:
    """Move the edges of boxes whose corners are their first and last pixels, counted from 1."""
    for each in found.objects:
        left, top, right, bottom = each.box
        if left != right and top != bottom and each.repair is None:
            left, right = (left - 1, right) if left < right else (left, right - 1)
            top, bottom = (top - 1, bottom) if top < bottom else (top, bottom - 1)
            each.box = left, top, right, bottom


def _object(element: ElementTree.Element, where: str, comma: str) -> Object:
    name = class_name(element.findtext("name"))
    if (box := element.find("bndbox")) is not None:
        left, top, right, bottom = numbers_of(_texts(box, _CORNERS, comma), "its box")
        found = Object(where, name, (left, top, right, bottom))
        if (attributes := element.find("attributes")) is not None:  # As CVAT writes them.
            degrees = attributes.findtext("attribute[name='rotation']/value") or 0
            rotate(found, math.radians(*numbers_of([degrees], "the rotation")))
    elif (box := element.find("robndbox")) is not None:
        *middle_and_size, radians = numbers_of(_texts(box, _ROTATED, comma), "its box")
        rotate(found := Object(where, name, centered_box(*middle_and_size)), radians)
    else:
        raise BadInputError("it has no <bndbox>")
    if (difficult := element.findtext("difficult")) is not None:
        found.difficult = difficult.strip().lower() in ("1", "true")
    return found


def _texts(parent: ElementTree.Element, names: tuple[str, ...], comma: str) -> list[str]:
    return [parent.findtext(name, "").strip().replace(",", comma) for name in names]

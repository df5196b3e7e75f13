"""Pascal VOC: an XML file for each image."""

import math
import re
from collections.abc import Iterator
from xml.etree import ElementTree

from recordmill.errors import BadInputError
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
from recordmill.sources.annotations.texts import as_text, class_name

NAME = "Pascal VOC"
SIGNATURE = re.compile(r"<annotation[\s/>]")


def read(file: AnnotationFile, options: Options) -> Iterator[Annotation]:
    """Yield the file's annotation. Its corners are as written, whether they count from 0 or 1."""
    text = as_text(options.data)
    if "<!ENTITY" in text:
        raise BadInputError("it declares XML entities, which are not read")
    try:
        root = ElementTree.fromstring(text.lstrip())
    except ElementTree.ParseError as error:
        raise BadInputError(f"it is not well-formed XML: {error}") from None
    found = file.annotation(NAME)
    if (size := root.find("size")) is not None:
        found.size = declared_size(*(size.findtext(it, "").strip() for it in ("width", "height")))
    for number, element in enumerate(root.findall("object"), 1):
        try:
            found.objects.append(_object(element, f"object {number}"))
        except BadInputError as error:
            raise BadInputError(f"object {number}: {error}") from None
    yield found


def counts_from_zero(found: Annotation) -> bool:
    """Whether it has a corner that no tool writes if it counts whole pixels from 1."""
    return any(corner < 1 or corner % 1 for each in found.objects for corner in each.box[:2])


def count_from_one(found: Annotation) -> None:
    """Move the edges of boxes whose corners are their first and last pixels, counted from 1."""
    for each in found.objects:
        left, top, right, bottom = each.box
        if left != right and top != bottom and each.repair is None:
            left, right = (left - 1, right) if left < right else (left, right - 1)
            top, bottom = (top - 1, bottom) if top < bottom else (top, bottom - 1)
            each.box = left, top, right, bottom


def _object(element: ElementTree.Element, where: str) -> Object:
    name = class_name(element.findtext("name"))
    if (box := element.find("bndbox")) is not None:
        left, top, right, bottom = _numbers(box, ("xmin", "ymin", "xmax", "ymax"))
        found = Object(where, name, (left, top, right, bottom))
        if (attributes := element.find("attributes")) is not None:  # As CVAT writes them.
            degrees = attributes.findtext("attribute[name='rotation']/value") or 0
            rotate(found, math.radians(*numbers_of([degrees], "the rotation")))
    elif (box := element.find("robndbox")) is not None:
        *middle_and_size, radians = _numbers(box, ("cx", "cy", "w", "h", "angle"))
        rotate(found := Object(where, name, centered_box(*middle_and_size)), radians)
    else:
        raise BadInputError("it has no <bndbox>")
    if (difficult := element.findtext("difficult")) is not None:
        found.difficult = difficult.strip().lower() in ("1", "true")
    return found


def _numbers(box: ElementTree.Element, names: tuple[str, ...]) -> list[float]:
    return numbers_of([box.findtext(name, "").replace(",", ".") for name in names], "its box")

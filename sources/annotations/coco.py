"""COCO: one JSON file for many images. It is read as a stream, and so may be of any size."""

import functools
import itertools
import math
import re
from collections.abc import Callable, Iterator
from typing import Any

import ijson
import msgspec

from recordmill.errors import BadInputError, DataError
from recordmill.formats.images.outlines import Rle, rle_box
from recordmill.sources.annotations.json_stream import open_json
from recordmill.sources.annotations.model import (
    NO_BOX,
    Annotation,
    AnnotationFile,
    Declared,
    Object,
    Options,
    Point,
    box_around,
    centered_box,
    declared_size,
    numbers_of,
    rotate,
)
from recordmill.sources.annotations.texts import class_name
from recordmill.text import natural_order, printable, quoted

NAME = "COCO"
SIGNATURE = re.compile(
    r'(?s)\A\s*\{(?=.*"(images|annotations|categories)"\s*:\s*\[)'
    r'(?=.*"(file_name|category_id|categories)"\s*:)'
)

_AT_ONCE = 5000
_Id = int | str


class _Category(msgspec.Struct):
    id: _Id
    name: str | int | None = None
    keypoints: list[str | int] | None = None


class _Image(msgspec.Struct, gc=False):
    id: _Id
    file_name: str | None = None
    coco_url: str | None = None
    width: float | None = None
    height: float | None = None


class _Annotation(msgspec.Struct, gc=False):
    category_id: _Id
    bbox: list[float] | None = None
    iscrowd: bool | float | None = None
    keypoints: list[float | None] | None = None
    segmentation: Any = None
    attributes: Any = None


def read(file: AnnotationFile, options: Options) -> Iterator[Annotation | Declared]:
    """Yield what the file declares, and its annotations. An image's may come in several parts."""
    try:
        yield from _read(file, options)
    except UnicodeError:
        raise DataError(
            f"{printable(file.item.path)} is not in UTF-8. Name its encoding with --text-encoding."
        ) from None
    except (ijson.JSONError, msgspec.ValidationError, BadInputError) as error:
        cause = error.args[0] if isinstance(error.args[0], bytes) else str(error).encode()
        said, *place = cause.decode(errors="replace").splitlines()  # ijson quotes the place.
        said = said.rstrip(".") + (f", near {quoted(place[0].strip(), 80)}" if place else "")
        raise DataError(printable(f"{file.item.path} is not valid COCO JSON: {said}.")) from None


def _read(file: AnnotationFile, options: Options) -> Iterator[Annotation | Declared]:
    opened = functools.partial(open_json, file.item.path, options.source.text_encoding)
    listed = [msgspec.convert(it, _Category, strict=False) for it in _section(opened, "categories")]
    listed.sort(key=lambda each: natural_order(str(each.id)))
    categories = _by_id(listed, "categories")
    if not categories:  # Such as a file of captions.
        return
    points = dict.fromkeys(class_name(name) for each in listed for name in each.keypoints or ())
    yield Declared(file.origin.key, list(map(_name_of, listed)), list(points))
    found = (msgspec.convert(each, _Image, strict=False) for each in _section(opened, "images"))
    images, is_annotated = _by_id(found, "images"), False
    with opened() as stream:
        entries = enumerate(ijson.items(stream, "annotations.item", use_float=True), 1)
        while batch := list(itertools.islice(entries, _AT_ONCE)):
            is_annotated, parts = True, dict[str, Annotation]()
            for number, entry in batch:
                if not isinstance(entry, dict):
                    raise BadInputError(f"annotation {number} is no object")
                if (id_ := _spelled(entry.get("image_id"))) not in parts:
                    parts[id_] = _empty(file, images.get(id_) or _Image(id_))
                _add(parts[id_], entry, number, categories, options)
            yield from parts.values()
    # A file without any annotation is that of an unlabelled test set.
    is_annotated = is_annotated or file.has_image or file.origin.split == "train"
    yield from (_empty(file, image) for image in images.values() if is_annotated)


def _section(opened: Callable[[], Any], name: str) -> Iterator[Any]:
    """Yield the items of a list at the top of the file, and read no further than its end."""
    with opened() as stream:
        events = ijson.parse(stream, use_float=True)
        rest = itertools.dropwhile((name, "start_array", None).__ne__, events)
        own = itertools.takewhile((name, "end_array", None).__ne__, rest)
        yield from ijson.items(own, f"{name}.item")


def _by_id(entries: Any, section: str) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for entry in entries:
        if found.setdefault(_spelled(entry.id), entry) != entry:
            raise BadInputError(f"two {section} have the id {entry.id}")
    return found


def _name_of(category: _Category) -> str:
    return class_name(category.name if category.name not in (None, "") else category.id)


def _spelled(id_: object) -> str:
    """Tools write one id as 7, 7.0 or "7"."""
    return str(id_).removesuffix(".0")


def _empty(file: AnnotationFile, image: _Image) -> Annotation:
    name = image.file_name or image.coco_url or f"(image id {image.id})"
    return Annotation(name, file.origin, NAME, size=declared_size(image.width, image.height))


def _add(
    found: Annotation, entry: Any, number: int, categories: dict[str, _Category], options: Options
) -> None:
    where = f"annotation {entry['id']}" if "id" in entry else f"annotation number {number}"
    try:
        for each in entry.get("segments_info") or [entry]:  # A panoptic file lists them by image.
            given = msgspec.convert(each, _Annotation, strict=False)
            if (category := categories.get(_spelled(given.category_id))) is None:
                raise BadInputError(f"no category has the id {given.category_id}")
            found.objects.append(_object(given, where, category, options))
    except (msgspec.ValidationError, BadInputError, TypeError) as error:
        found.fault = found.fault or f"{found.origin.key}, {where}: {error}"


def _object(given: _Annotation, where: str, category: _Category, options: Options) -> Object:
    crowd = None if given.iscrowd is None else bool(given.iscrowd)
    found = Object(where, _name_of(category), NO_BOX, crowd=crowd)
    if options.source.instance_masks or not given.bbox:
        _read_outline(given.segmentation, found)
    match numbers_of(given.bbox or (), "its bbox"):
        case []:
            boxes = (rle_box(rle, options.source.max_pixels) for rle in found.rles)
            found.box = box_around([*found.polygons, *boxes])
        case [left, top, width, height]:
            found.box = left, top, left + width, top + height
            if isinstance(given.attributes, dict):  # As CVAT writes them.
                degrees = numbers_of([given.attributes.get("rotation") or 0], "the rotation")
                rotate(found, math.radians(*degrees))
        case [x, y, width, height, degrees_left]:  # As Detectron2 has it.
            found.box = centered_box(x, y, width, height)
            rotate(found, -math.radians(degrees_left))
        case other:
            raise BadInputError(f"its bbox has {len(other)} numbers, expected 4")
    if options.source.keypoints and given.keypoints:
        found.keypoints = _keypoints(given.keypoints, category)
    return found


def _read_outline(given: Any, found: Object) -> None:
    if isinstance(given, dict):
        found.rles = [msgspec.convert(given, Rle, strict=False)]
    elif given:
        parts = given if isinstance(given[0], list) else [given]
        found.polygons = [numbers_of(each, "its segmentation") for each in parts]
        if any(len(each) % 2 for each in found.polygons):
            raise BadInputError("a polygon has an odd number of coordinates")


def _keypoints(numbers: list[float | None], category: _Category) -> dict[str, Point]:
    names = list(map(class_name, category.keypoints or range(len(numbers) // 3)))
    if len(numbers) != 3 * len(names) or len(set(names)) < len(names):
        raise BadInputError(
            f"its keypoints are {len(numbers)} numbers, expected 3 for each of "
            f"{len(set(names))} names"
        )
    points = zip(names, numbers[::3], numbers[1::3], numbers[2::3], strict=True)
    return {
        name: (0, 0, 0) if x is None or y is None else (x, y, round(seen or 0))
        for name, x, y, seen in points
    }

"""LabelMe: a JSON file of shapes for each image, which may hold the image too."""

import base64
import binascii
import math
import re
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
from PIL import Image

from recordmill.errors import BadInputError
from recordmill.formats.images.mask_files import read_mask
from recordmill.formats.images.outlines import Rle, encode_rle, rle_box
from recordmill.sources.annotations.embedded import embed
from recordmill.sources.annotations.model import (
    Annotation,
    AnnotationFile,
    Box,
    Object,
    Options,
    Size,
    box_around,
    centered_box,
    corners,
    declared_size,
    numbers_of,
)
from recordmill.sources.annotations.repairs import Repair
from recordmill.sources.annotations.texts import class_name
from recordmill.text import quoted

NAME = "LabelMe"
SIGNATURE = re.compile(r'"shapes"\s*:\s*\[|"imageData"\s*:')

_NO_CLASSES = "__ignore__", "_background_"
_CIRCLE = [2 * math.pi * step / 64 for step in range(64)]


class _Shape(msgspec.Struct):
    label: str | int
    points: list[tuple[float, float]]
    shape_type: str | None = None
    group_id: int | str | None = None
    mask: str | None = None


class _File(msgspec.Struct, rename="camel"):
    shapes: list[_Shape]
    flags: dict[str, Any] | None = None
    image_data: str | None = None
    image_width: float | None = None
    image_height: float | None = None


def read(file: AnnotationFile, options: Options) -> Iterator[Annotation]:
    """Yield the file's annotation. Shapes that share a label and a group are one object."""
    try:
        content = msgspec.json.decode(options.text, type=_File, strict=False)
    except (msgspec.DecodeError, RecursionError) as error:
        raise BadInputError(f"it is not as LabelMe writes it: {error}") from None
    if not content.shapes and any((content.flags or {}).values()):
        raise BadInputError(
            "it has flags for the whole image but no shapes, and flags are not read"
        )
    found = file.annotation(NAME)
    found.size = declared_size(content.image_width, content.image_height)
    objects: dict[object, Object] = {}
    points: list[tuple[_Shape, Object]] = []
    for number, shape in enumerate(content.shapes, 1):
        try:
            part = _object(shape, f"shape {number}", found.size, options.source.max_pixels)
        except BadInputError as error:
            raise BadInputError(f"shape {number}: {error}") from None
        if shape.shape_type == "point" and shape.points and options.source.keypoints:
            points.append((shape, part))
        elif shape.group_id is None or part.repair == Repair.NO_AREA:
            objects[number] = part
        else:
            _join(objects.setdefault((shape.group_id, part.name), part), part)
    found.objects = [*objects.values(), *(it for s, it in points if not _attach(s, it, objects))]
    if content.image_data and not file.has_image:
        found.embedded = embed(
            _bytes(content.image_data),
            file.item.key.rpartition(".")[0],
            file.item.split,
            options.scratch,
        )
    yield found


def _object(shape: _Shape, where: str, size: Size | None, max_pixels: int) -> Object:
    flat = numbers_of([number for point in shape.points for number in point], "its points")
    found = Object(where, class_name(shape.label), box_around([flat]), [flat])
    match shape.shape_type or "polygon", len(shape.points):
        case "rectangle", _:
            found.polygons = [corners(found.box)]
        case "circle", 2:
            (x, y), radius = shape.points[0], math.dist(*shape.points)
            rim = [n for a in _CIRCLE for n in (x + radius * math.cos(a), y + radius * math.sin(a))]
            found.box, found.polygons = centered_box(x, y, 2 * radius, 2 * radius), [rim]
        case "mask", 2 if shape.mask and size:
            rle = _rle(_bytes(shape.mask), found.box, size, max_pixels)
            found.box, found.polygons, found.rles = rle_box(rle, max_pixels), [], [rle]
        case "oriented_rectangle" | "rotation", _:
            found.repair = Repair.ROTATED_BOX
        case "polygon", count if count > 2:
            pass
        case "polygon" | "line" | "linestrip" | "point" | "points", _:
            found.repair = Repair.NO_AREA
        case kind, count:
            raise BadInputError(
                f"found a {quoted(kind)} of {count} points, which is no known shape"
            )
    if found.name in _NO_CLASSES:
        found.repair = Repair.NO_CLASS
    return found


def _rle(data: bytes, box: Box, size: Size, max_pixels: int) -> Rle:
    """Return a mask of the whole image, from that of a box."""
    (width, height), part = map(int, size), read_mask(data, max_pixels).values
    if width * height > max_pixels:
        raise BadInputError(f"{width}x{height} is over the limit of {max_pixels:,} pixels")
    whole = Image.new("L", (width, height))
    if -part.shape[1] < box[0] < width and -part.shape[0] < box[1] < height:
        whole.paste(Image.fromarray((part > 0).astype(np.uint8)), (int(box[0]), int(box[1])))
    return encode_rle(np.asarray(whole))


def _join(whole: Object, part: Object) -> None:
    if whole is not part:
        whole.box = box_around([whole.box, part.box])
        whole.polygons, whole.rles = [*whole.polygons, *part.polygons], [*whole.rles, *part.rles]


def _attach(shape: _Shape, point: Object, objects: dict[object, Object]) -> bool:
    """Make a point a keypoint of its group's object or, without a group, of the one around it."""
    x, y = shape.points[0]
    if shape.group_id is None:
        boxes = ((it, *it.box) for it in objects.values() if not it.repair)
        owners = [it for it, x1, y1, x2, y2 in boxes if x1 <= x <= x2 and y1 <= y <= y2]
    else:
        grouped = ((key, it) for key, it in objects.items() if isinstance(key, tuple))
        owners = [it for key, it in grouped if key[0] == shape.group_id]
    if len(owners) != 1 or point.name in (owners[0].keypoints or ()):
        return False
    owners[0].keypoints = {**(owners[0].keypoints or {}), point.name: (x, y, 2)}
    return True


def _bytes(text: str) -> bytes:
    try:
        return base64.b64decode(text)
    except (binascii.Error, ValueError):
        raise BadInputError("an image in it is not in base64") from None

"""Drawing an example's boxes, masks and keypoints on its image."""

import colorsys
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from recordmill.formats.images.pixels import Pixels, to_image, to_pixels
from recordmill.readers.fonts import font, legible
from recordmill.schemas.annotation_features import Boxes, ClassMask, InstanceMasks, Keypoints
from recordmill.schemas.schema import Schema

SIDE = 320
"""The longer side of such a picture. Lines are drawn at this size, so that they stay thin."""

Marked = tuple[Sequence[float], bool]
"""A box that was repaired, and whether it was dropped."""

_REPAIRED, _DROPPED = (255, 255, 255), (255, 0, 0)
_BACKGROUND = re.compile(r"(?i)back_?ground|^(bg|0|#0{6}|void|none|unlabell?ed|unknown)$")
_TINT = 110
_LINE = 13
_MOST_NAMED = 24


def class_color(id_: int) -> tuple[int, int, int]:
    """Return a bright color that is far from those of the ids near it."""
    red, green, blue = colorsys.hsv_to_rgb((0.13 + id_ * 0.618034) % 1, 0.85, 255)
    return round(red), round(green), round(blue)


def fitted_size(pixels: Pixels, side: int) -> tuple[int, int]:
    """Return an image's width and height once its longer side is scaled to `side`."""
    height, width = pixels.shape[:2]
    scale = side / max(height, width)
    return max(round(width * scale), 1), max(round(height * scale), 1)


def with_annotations(pixels: Pixels, example: Mapping[str, Any], schema: Schema) -> Pixels:
    """Return an image with whichever annotations the example has."""
    size = fitted_size(pixels, SIDE)
    image = to_image(pixels).convert("RGB").resize(size, Image.Resampling.BICUBIC)
    image.paste(layer := annotation_layer(size, example, schema), mask=layer)
    return to_pixels(image)


def annotation_layer(
    size: tuple[int, int], example: Mapping[str, Any], schema: Schema, marked: Iterable[Marked] = ()
) -> Image.Image:
    """Return an example's annotations on a transparent ground."""
    boxes, masks, points, mask = (
        example.get(schema.name_of(kind) or "", ())
        for kind in (Boxes, InstanceMasks, Keypoints, ClassMask)
    )
    labels = example[str(schema.label)].tolist() if len(boxes) else []
    image = Image.new("RGBA", size)
    if len(mask) and (feature := schema.find(ClassMask)):
        for id_ in np.unique(mask).tolist():
            if id_ != feature.ignore and not _is_background(feature, id_):
                _tint(image, mask[..., 0] == id_, id_)
    for id_, own in zip(labels, masks, strict=False):
        _tint(image, own > 0, id_)
    pen = ImageDraw.Draw(image)
    for box, is_dropped in marked:
        corners = np.clip(np.add(_corners(box, size), [[-5], [5]]), 0, np.subtract(size, 1))
        pen.rectangle(corners.ravel().tolist(), None, _DROPPED if is_dropped else _REPAIRED, 4)
    for id_, box in zip(labels, boxes, strict=False):
        corners = _corners(box, size)
        pen.rectangle(corners.ravel().tolist(), None, class_color(id_), 2)
        left, top = corners[0]
        if len(boxes) <= _MOST_NAMED:
            name = legible(str(schema.classes[id_]), SIDE // 3)
            place = left, max(top - _LINE, 0)  # Above the box, as it would hide a small object.
            pen.rectangle(pen.textbbox(place, name, font()), class_color(id_))
            pen.text(place, name, "black", font())
    for y, x, visibility in np.reshape(points, (-1, 3)):
        if visibility > 0:
            pen.circle(
                (x * image.width, y * image.height),
                2.5,
                "white" if visibility > 1 else "gray",
                "black",
            )
    return image


def _is_background(feature: ClassMask, id_: int) -> bool:
    """A class 0 that is only known by its number most often is."""
    return id_ == 0 and bool(_BACKGROUND.search(str(next(iter(feature.class_names or ()), 0))))


def _corners(box: Any, size: tuple[int, int]) -> Any:
    return np.sort(np.reshape(box, (2, 2)), axis=0)[:, ::-1] * np.subtract(size, 1)


def _tint(image: Image.Image, where: Pixels, id_: int) -> None:
    inside = Image.fromarray(where).resize(image.size, Image.Resampling.NEAREST)
    image.paste((*class_color(id_), _TINT), mask=inside)

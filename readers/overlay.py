"""Drawing an example's boxes, masks and keypoints on its image."""

import colorsys
from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from recordmill.formats.images.pixels import Pixels, to_image, to_pixels
from recordmill.readers.fonts import font, legible
from recordmill.schemas.annotation_features import Boxes, ClassMask, InstanceMasks, Keypoints
from recordmill.schemas.schema import Schema

SIDE = 320
"""The longer side of such a picture. Lines are drawn at this size, so that they stay thin."""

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
    boxes, masks, points, mask = (
        example.get(schema.name_of(kind) or "", ())
        for kind in (Boxes, InstanceMasks, Keypoints, ClassMask)
    )
    labels = example[str(schema.label)].tolist() if len(boxes) else []
    size = fitted_size(pixels, SIDE)
    image = to_image(pixels).convert("RGB").resize(size, Image.Resampling.BICUBIC)
    if len(mask) and (feature := schema.find(ClassMask)):
        for id_ in np.unique(mask).tolist():
            if id_ not in (0, feature.ignore):  # Class 0 is most often the background.
                _tint(image, mask[..., 0] == id_, id_)
    for id_, own in zip(labels, masks, strict=False):
        _tint(image, own > 0, id_)
    pen = ImageDraw.Draw(image)
    for id_, box in zip(labels, boxes, strict=False):
        corners = np.sort(box.reshape(2, 2), axis=0)[:, ::-1] * np.subtract(size, 1)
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
    return to_pixels(image)


def _tint(image: Image.Image, where: Pixels, id_: int) -> None:
    alpha = Image.fromarray(where.astype(np.uint8) * _TINT).resize(
        image.size, Image.Resampling.NEAREST
    )
    image.paste(class_color(id_), mask=alpha)

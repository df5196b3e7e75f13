"""Pixels as NumPy arrays, and the way to and from Pillow."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Pixels = NDArray[Any]
"""An array of uint8, uint16 or float32, of shape (height, width, channels)."""

MODES = {1: "L", 3: "RGB", 4: "RGBA"}


def to_pixels(image: Image.Image) -> Pixels:
    """Return the pixels of an 8-bit image."""
    return np.asarray(image).reshape(image.height, image.width, -1)


def to_image(pixels: Pixels) -> Image.Image:
    """Return gray, RGB or RGBA pixels as an image."""
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def in_8_bits(pixels: Pixels) -> Pixels:
    """Return pixels to look at. Many that have more bits use little of their range."""
    if pixels.dtype == np.uint8 or not pixels.size:
        return pixels
    pixels = pixels - pixels.min() if pixels.dtype == np.float32 else pixels
    return np.asarray(pixels * np.float32(255 / (pixels.max() or 1)), np.uint8)


class JpegPixels(np.ndarray):
    """Pixels that remember their file, so that it can be stored again without a second loss."""

    jpeg: bytes | None = None
    """A copy or a slice has none. It is out of date once the pixels are changed in place."""

    def __array_wrap__(self, array: Any, *_: Any) -> Any:
        # The results of arithmetic are plain arrays and numbers.
        return np.asarray(array)[()]

    def __reduce__(self) -> tuple[Any, ...]:
        return with_jpeg, (np.asarray(self), self.jpeg)


def with_jpeg(pixels: Pixels, file: bytes | None) -> Pixels:
    """Return pixels that remember the file that they were decoded from, if that is a JPEG."""
    if not (file and file.startswith(b"\xff\xd8")):
        return pixels
    remembering = pixels.view(JpegPixels)
    remembering.jpeg = file
    return remembering

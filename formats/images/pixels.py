"""Pixels as NumPy arrays, and the way to and from Pillow."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Pixels = NDArray[Any]
"""An array of uint8 or uint16, of shape (height, width, channels)."""

MODES = {1: "L", 3: "RGB", 4: "RGBA"}


def to_pixels(image: Image.Image) -> Pixels:
    """Return the pixels of an 8-bit image."""
    return np.asarray(image).reshape(image.height, image.width, -1)


def to_image(pixels: Pixels) -> Image.Image:
    """Return gray, RGB or RGBA pixels as an image."""
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)

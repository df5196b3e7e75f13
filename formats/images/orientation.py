"""Turning an image upright, as its EXIF orientation asks."""

import numpy as np
from PIL import ExifTags, Image

from recordmill.formats.images.pixels import Pixels

# By EXIF orientation: whether to swap the axes, then mirror left to right, then top to bottom.
TURNS = {
    2: (False, True, False),
    3: (False, True, True),
    4: (False, False, True),
    5: (True, False, False),
    6: (True, True, False),
    7: (True, True, True),
    8: (True, False, True),
}
UPRIGHT = False, False, False


def orientation_of(file: Image.Image) -> int:
    """Return an image's EXIF orientation, which is 1 if it needs no turning."""
    try:
        return int(file.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # Viewers, too, show a picture with broken EXIF as it is stored.
        return 1


def turned_size(size: tuple[int, int], orientation: int) -> tuple[int, int]:
    """Return a width and a height after turning, or before it."""
    return (size[1], size[0]) if orientation in (5, 6, 7, 8) else size


def turn(pixels: Pixels, orientation: int) -> Pixels:
    """Return a view of pixels that is upright."""
    swap, mirror, flip = TURNS.get(orientation, UPRIGHT)
    pixels = np.swapaxes(pixels, 0, 1) if swap else pixels
    return pixels[:: -1 if flip else 1, :: -1 if mirror else 1]

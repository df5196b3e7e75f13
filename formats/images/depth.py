"""Any of Pillow's modes to 8 bits a channel, with transparency as an alpha channel."""

import re
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from recordmill.errors import BadInputError
from recordmill.formats.images.opening import open_image
from recordmill.formats.images.png import bit_depth
from recordmill.formats.images.sixteen_bits import is_readable, read_16_bits

_PLAIN_MODES = ("L", "LA", "RGB", "RGBA", "CMYK")
_COLOR_PNM_TOP = re.compile(rb"P[36](?:(?:\s|#.*+)++(\d{1,9})){3}")

_REDUCED = (
    "Images of more than 8 bits a channel, which were reduced to 256 levels (--depth 16 keeps them)"
)
FEW_LEVELS = (
    "Images of more than 8 bits a channel that use little of their range, such as 0 to 4,095 of "
    "65,535, and so keep 64 levels or fewer (--depth 16 keeps them all)"
)


def to_8_bits(image: Image.Image, format_: str, data: bytes) -> Image.Image:
    """Return a loaded image in L, LA, RGB, RGBA or CMYK."""
    if format_ == "PNG" and "transparency" in image.info and image.mode != "P":
        return _with_color_key(image, data)
    if image.mode.startswith("I;16") or (image.mode == "I" and format_ == "PNM"):
        return _scale_gray(image)
    if image.mode in ("I", "F"):
        return _scale_unit_range(image)
    if image.mode in _PLAIN_MODES and "transparency" not in image.info:
        return image
    if image.has_transparency_data:
        return image.convert("RGBA")
    return image.convert("L" if image.mode == "1" else "RGB")


def depth_warnings(file: Image.Image, image: Image.Image, format_: str, data: bytes) -> list[str]:
    """Return what to warn of, now that `to_8_bits` has made `image` of `file`."""
    if not is_deep(file, format_, data):
        return []
    colors = np.dstack([np.asarray(image.getchannel(it)) for it in image.getbands() if it != "A"])
    if np.ptp(colors, axis=(0, 1)).max() >= 64:
        return [_REDUCED]
    # An image of one color, or of a few that stay apart, loses nothing by its narrow range.
    _, fresh = open_image(data, sys.maxsize)
    if is_readable(fresh):
        values = read_16_bits(fresh, data)
        values = values[..., : 3 if values.shape[2] > 2 else 1]  # Without any alpha.
        if len(np.unique(values)) <= len(np.unique(colors)):
            return [_REDUCED]
    return [FEW_LEVELS]


def is_deep(file: Image.Image, format_: str, data: bytes) -> bool:
    """Whether a file has more than 8 bits a channel."""
    # Pillow reduces color to 8 bits as it reads, so only the header tells.
    if format_ == "PNG":
        return bit_depth(data) > 8
    if format_ == "PNM" and (top := _COLOR_PNM_TOP.match(data)):
        return int(top[1]) > 255
    bits = getattr(file, "tag_v2", {}).get(ExifTags.Base.BitsPerSample, (8,))
    return file.mode.startswith(("I", "F")) or max(bits) > 8


def _scale_gray(image: Image.Image) -> Image.Image:
    tags = getattr(image, "tag_v2", {})
    top = 2 ** tags.get(ExifTags.Base.BitsPerSample, (16,))[0] - 1
    values = np.asarray(image).astype(np.uint32)
    if tags.get(ExifTags.Base.PhotometricInterpretation) == 0:  # Zero is white.
        values = top - values
    return Image.fromarray(((values * 255 + top // 2) // top).astype(np.uint8))


def _scale_unit_range(image: Image.Image) -> Image.Image:
    values = np.asarray(image)
    if image.mode == "I" or not (values.min() >= 0 and values.max() <= 1):
        raise BadInputError(
            f"its signed, 32-bit or float pixels run from {values.min()} to {values.max()}, "
            "with no agreed black and white; save it as 8 or 16 bits, or as floats from 0 to 1"
        )
    return Image.fromarray(np.rint(values * 255).astype(np.uint8))


def _with_color_key(image: Image.Image, data: bytes) -> Image.Image:
    """Apply a PNG's transparent color, which Pillow does rightly only at 8 bits a sample."""
    key, depth = image.info["transparency"], bit_depth(data)
    samples: NDArray[Any] = np.asarray(image)
    if image.mode == "RGB" and depth == 16:
        samples = read_16_bits(open_image(data, sys.maxsize)[1], data)
    elif image.mode == "1":
        key = bool(key)
    elif depth < 8:
        key *= 255 // (2**depth - 1)
    visible = (samples != np.array(key)).reshape(image.height, image.width, -1).any(axis=2)
    result = _scale_gray(image) if image.mode == "I;16" else image.copy()
    result = result.convert("L") if result.mode == "1" else result
    result.info.pop("transparency", None)
    result.putalpha(Image.fromarray(visible))
    return result

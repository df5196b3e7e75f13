"""Images of 16 bits a channel, which Pillow holds whole only if they are gray."""

import re
import struct
import sys
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile

from recordmill.errors import BadInputError
from recordmill.formats.images.opening import open_image
from recordmill.formats.images.png import COLOR_TYPES
from recordmill.schemas.features import Color

Deep = NDArray[np.uint16]
"""An array of shape (height, width, channels)."""

WHITE = 2**16 - 1
FROM_8_BITS = WHITE // 255
_LUMA = np.array([[0.299], [0.587], [0.114]], np.float32)
_COLOR_LAYOUT = re.compile(r"RGB[AX]?;16[BLN]|LA;16B")
_OTHER_END = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}


def read_16_bits(file: ImageFile.ImageFile, data: bytes) -> Deep:
    """Return the values of an image that has more than 8 bits, and whose header is read."""
    if not is_readable(file):
        raise BadInputError("its colors cannot be read at 16 bits; save it as PNG or RGB TIFF")
    if len(file.getbands()) == 1:
        return _gray(file)[..., None]
    layout = _layout(file.tile[0])
    if layout == "LA;16B":  # Its four bytes can be read as four channels.
        return _with_layout(data, "RGBA").view(">u2").astype(np.uint16)
    # Pillow keeps each sample's high byte. Told the other byte order, it keeps the low one.
    low = _with_layout(data, layout[:-1] + _OTHER_END[layout[-1]])
    return np.asarray(np.asarray(file).astype(np.uint16) << 8 | low)


def is_readable(file: ImageFile.ImageFile) -> bool:
    """Whether all bits can be had of such an image."""
    if len(file.getbands()) == 1:
        return True
    layouts = {_layout(tile) for tile in file.tile}
    return len(layouts) == 1 and _COLOR_LAYOUT.fullmatch(layouts.pop()) is not None


def with_channels(pixels: Deep, channels: int, background: Color) -> Deep:
    """Return gray or RGB pixels, with or without alpha, as gray, RGB or RGBA."""
    if pixels.shape[2] == channels:
        return pixels
    has_alpha = pixels.shape[2] in (2, 4)
    colors = np.broadcast_to(pixels[..., : -1 if has_alpha else None], (*pixels.shape[:2], 3))
    alpha = pixels[..., -1:] if has_alpha else np.full_like(pixels[..., :1], WHITE)
    if channels == 4:
        return np.dstack([colors, alpha])
    if has_alpha:
        share, behind = alpha / np.float32(WHITE), np.array(background, np.float32) * FROM_8_BITS
        colors = _rounded(colors * share + behind * (1 - share))
    return _rounded(colors @ _LUMA) if channels == 1 else np.ascontiguousarray(colors)


def scale_16_bits(
    pixels: Deep, size: tuple[int, int], method: Image.Resampling, corners: Any
) -> Deep:
    """Resize each channel by itself, as floats."""
    planes = (Image.fromarray(plane.astype(np.float32)) for plane in np.moveaxis(pixels, 2, 0))
    scaled = np.dstack([np.asarray(each.resize(size, method, corners)) for each in planes])
    return (
        _rounded(scaled) if pixels.dtype == np.uint16 else scaled.clip(pixels.min(), pixels.max())
    )


def png_of_16_bits(pixels: Deep) -> bytes:
    """Return pixels as a PNG file. Pillow writes no color at this depth."""
    height, width, channels = pixels.shape
    rows = pixels.astype(">u2", order="C").view(np.uint8).reshape(height, -1)
    # The filter 2 holds each row as its difference from the one above.
    filtered = np.insert(np.diff(rows, axis=0, prepend=np.uint8(0)), 0, 2, axis=1)
    return png_file(zlib.compress(filtered.tobytes(), 3), width, height, 16, channels)


def png_file(deflated: bytes, width: int, height: int, depth: int, channels: int) -> bytes:
    """Return a PNG file, given the zlib stream of its filtered rows."""
    header = struct.pack(">IIBBBBB", width, height, depth, COLOR_TYPES[channels], 0, 0, 0)
    chunks = b"IHDR" + header, b"IDAT" + deflated, b"IEND"
    framed = ((len(each) - 4).to_bytes(4) + each + zlib.crc32(each).to_bytes(4) for each in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def _gray(file: Image.Image) -> Deep:
    values, tags = np.asarray(file), getattr(file, "tag_v2", {})
    top = 1 if file.mode == "F" else WHITE
    if not (values.min() >= 0 and values.max() <= top):
        raise BadInputError(
            f"its pixels run from {values.min()} to {values.max()}, but --depth 16 takes whole "
            f"numbers from 0 to {WHITE:,}, or floats from 0 to 1"
        )
    if file.mode == "F":
        return _rounded(values * WHITE)
    if tags.get(ExifTags.Base.PhotometricInterpretation) == 0:  # Zero is white.
        values = 2 ** min(tags.get(ExifTags.Base.BitsPerSample, (16,))[0], 16) - 1 - values
    return values.astype(np.uint16)


def _layout(tile: Any) -> str:
    return str(tile.args if isinstance(tile.args, str) else tile.args[0])


def _with_layout(data: bytes, layout: str) -> NDArray[np.uint8]:
    _, file = open_image(data, sys.maxsize)
    file.tile = [
        tile._replace(args=layout if isinstance(tile.args, str) else (layout, *tile.args[1:]))  # type: ignore[index]
        for tile in file.tile
    ]
    return np.array(file)


def _rounded(values: NDArray[Any]) -> Deep:
    return np.asarray(np.rint(values).clip(0, WHITE), np.uint16)

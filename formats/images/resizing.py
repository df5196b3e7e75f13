"""Scaling, cropping and padding."""

import functools
import threading
from typing import NamedTuple

import numpy as np
from PIL import Image

from recordmill.formats.images.pixels import MODES, Pixels, to_image, to_pixels
from recordmill.formats.images.sixteen_bits import scale_16_bits
from recordmill.schemas.features import Filter, Preprocessing

try:
    import cykooz_resizer as simd
except ImportError:  # It has no wheel for some platforms. Pillow is slower, and as good.
    simd = None

Size = tuple[int, int]
"""Width and height."""

_SIMD_FILTERS = {"bicubic": "catmull_rom", "bilinear": "bilinear", "lanczos": "lanczos3"}
# Reduced to less than this, as a multiple of the target or in pixels, some photos fall below
# 45 dB of what a full decode gives.
_LEAST_MARGIN = 3
_LEAST_REDUCED_SIDE = 256

_per_thread = threading.local()


class Picture(NamedTuple):
    """An image of `width` by `height`, held at 1/`reduction` of that size from (`left`, `top`)."""

    pixels: Pixels
    width: int
    height: int
    reduction: int = 1
    left: float = 0
    top: float = 0
    orientation: int = 1


class _Box(NamedTuple):
    left: float
    top: float
    width: float
    height: float


class Axis(NamedTuple):
    """Along one axis, `kept` pixels from `start` become `size` pixels from `offset` of `stored`."""

    start: float
    kept: float
    size: int
    offset: int
    stored: int

    @property
    def scale(self) -> float:
        """How many stored pixels one of the source becomes."""
        return self.size / self.kept

    @property
    def shift(self) -> float:
        """Where the source's edge is in the stored image."""
        return self.offset - self.start * self.scale


def resize_axes(size: Size, steps: Preprocessing) -> tuple[Axis, Axis]:
    """Return what `resize_picture` does to an upright image, across and down."""
    box, (width, height) = _plan(size, steps)
    rows, columns, _ = steps.shape
    rows, columns = rows or height, columns or width
    return (
        Axis(box.left, box.width, width, (columns - width) // 2, columns),
        Axis(box.top, box.height, height, (rows - height) // 2, rows),
    )


def safe_reduction(size: Size, steps: Preprocessing) -> int:
    """Return by how much an image may be reduced while decoding, and still resize faithfully."""
    # These filters pick out single pixels and hard edges.
    if steps.filter in ("nearest", "box") or min(size) < 2 * _LEAST_REDUCED_SIDE:
        return 1
    box, (width, height) = _plan(size, steps)
    spare = min(box.width / width, box.height / height) / _LEAST_MARGIN
    spare = min(spare, min(size) / _LEAST_REDUCED_SIDE)
    return next((reduction for reduction in (8, 4, 2) if reduction <= spare), 1)


def resize_picture(picture: Picture, steps: Preprocessing) -> Pixels:
    """Return the pixels that `steps` asks for: the picture's own, if they are that already."""
    if steps.width is None and picture.reduction == 1:
        return picture.pixels
    box, size = _plan((picture.width, picture.height), steps)
    left, top, width, height = (value / picture.reduction for value in box)
    left, top = left + picture.left, top + picture.top
    pixels = picture.pixels
    if size == (picture.width, picture.height) == (width, height):
        pass
    elif size == (width, height) and left % 1 == top % 1 == 0:
        pixels = pixels[int(top) : int(top + height), int(left) : int(left + width)]
    else:
        # Rounding may put the box a hair beyond the edge.
        width, height = min(width, pixels.shape[1] - left), min(height, pixels.shape[0] - top)
        pixels = _scale(pixels, _Box(left, top, width, height), size, steps.filter)
    return _pad(pixels, steps)


def shrink(pixels: Pixels, side: int) -> Pixels:
    """Return a square of 8 bits in which each pixel is the mean of those that it covers."""
    if simd is None or pixels.shape[2] == 4:
        return to_pixels(to_image(pixels).resize((side, side), Image.Resampling.BOX))
    return _scale_by_simd(pixels, (side, side), _simd_options("box", None))


def _plan(size: Size, steps: Preprocessing) -> tuple[_Box, Size]:
    """Return the part of the image to keep, and the size to scale that part to."""
    width, height = size
    whole = _Box(0, 0, width, height)
    if steps.width is None or steps.height is None:
        return whole, size
    target = steps.width, steps.height
    if steps.resize == "stretch":
        return whole, target
    if steps.resize == "crop-or-pad":
        kept = min(width, steps.width), min(height, steps.height)
        return _Box((width - kept[0]) // 2, (height - kept[1]) // 2, *kept), kept
    if steps.resize == "crop":
        across = min(width, height * steps.width / steps.height)
        down = min(height, width * steps.height / steps.width)
        return _Box((width - across) / 2, (height - down) / 2, across, down), target
    scale = min(steps.width / width, steps.height / height)
    return whole, (max(round(width * scale), 1), max(round(height * scale), 1))


def _scale(pixels: Pixels, box: _Box, size: Size, filter_: Filter) -> Pixels:
    height, width, channels = pixels.shape
    corners = box.left, box.top, box.left + box.width, box.top + box.height
    if pixels.dtype != np.uint8:
        return scale_16_bits(pixels, size, Image.Resampling[filter_.upper()], corners)
    if simd is None or channels == 4 or filter_ not in _SIMD_FILTERS:
        return to_pixels(to_image(pixels).resize(size, Image.Resampling[filter_.upper()], corners))
    part = None if box == (0, 0, width, height) else box
    return _scale_by_simd(pixels, size, _simd_options(_SIMD_FILTERS[filter_], part))


def _scale_by_simd(pixels: Pixels, size: Size, options: object) -> Pixels:
    height, width, channels = pixels.shape
    if not hasattr(_per_thread, "resizer"):  # A resizer keeps its buffers, behind a lock.
        _per_thread.resizer = simd.Resizer()
    kind = simd.PixelType.U8 if channels == 1 else simd.PixelType.U8x3
    source, result = (
        simd.ImageData(width, height, kind, pixels.tobytes()),
        simd.ImageData(*size, kind),
    )
    _per_thread.resizer.resize(source, result, options)
    return np.frombuffer(result.get_buffer(), np.uint8).reshape(size[1], size[0], channels)


@functools.lru_cache(maxsize=64)
def _simd_options(filter_: str, box: _Box | None) -> object:
    method = simd.ResizeAlg.convolution(simd.FilterType[filter_])
    return simd.ResizeOptions(method, crop_box=box and simd.CropBox(*box))


def _pad(pixels: Pixels, steps: Preprocessing) -> Pixels:
    height, width, channels = steps.shape
    if height is None or width is None or pixels.shape == steps.shape:
        return pixels
    fill = Image.new("RGBA", (1, 1), (*steps.pad_color, 0)).convert(MODES[channels or 3])
    if pixels.dtype == np.float32:  # They have no agreed black.
        color = pixels.min(keepdims=True)
    else:
        color = to_pixels(fill).astype(pixels.dtype) * (np.iinfo(pixels.dtype).max // 255)
    canvas = np.tile(color, (height, width, 1))
    top, left = (height - pixels.shape[0]) // 2, (width - pixels.shape[1]) // 2
    canvas[top : top + pixels.shape[0], left : left + pixels.shape[1]] = pixels
    return canvas

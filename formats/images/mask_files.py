"""A mask's file to the exact value of each pixel: an index, a gray level or a color."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from recordmill.errors import BadInputError
from recordmill.formats.images.opening import open_image
from recordmill.formats.images.orientation import orientation_of, turn
from recordmill.formats.images.sixteen_bits import FROM_8_BITS, Deep, read_16_bits, with_channels

COLOR = 1 << 24
"""A color is this plus 0xRRGGBB, so that none is taken for an index or a gray level."""
MAX_VALUES = 4096

_NEAR = 48
_SHARP_SHARE = 0.9
_LEAST_BLURRED_LEVELS = 10
_LEAST_THIN_VALUES = 5
_RIPPLE = 12
"""How far from black or white a sharp filter leaves the pixels beside an edge."""
_SAMPLED = 2000


class MaskPixels(NamedTuple):
    """An upright mask."""

    values: NDArray[np.int32]
    palette: list[int]
    """The color of each value, if they are indices into a palette."""
    was_blurred: bool


def read_mask(data: bytes, max_pixels: int) -> MaskPixels:
    """Decode a mask. One of black and white loses any gray edges. Raises BadInputError."""
    try:
        format_, image = open_image(data, max_pixels)
        is_deep = len(image.getbands()) > 1 and ";16" in str(image.tile)
        deep = with_channels(read_16_bits(image, data), 4, (0, 0, 0)) if is_deep else None
        image.load()
    except (BadInputError, MemoryError):
        raise
    except Exception as error:  # Decoders of untrusted bytes raise nearly every type.
        raise BadInputError(f"it is truncated or damaged: {error}") from None
    is_lossy = format_ == "JPEG"
    values = _values(image.convert("L") if is_lossy else image) if deep is None else _of_deep(deep)
    values = turn(values, orientation_of(image))
    if image.mode == "P":
        colors = np.array(image.getpalette() or [], np.int32).reshape(-1, 3)
        return MaskPixels(values, [*_packed(colors).tolist(), *[COLOR] * 256][:256], False)
    if values.max() < 256 and _is_blurred(values, is_lossy):
        return MaskPixels(np.where(values < 128, 0, 255).astype(np.int32), [], True)
    if is_lossy and not np.isin(values, (0, 255)).all():
        raise BadInputError("it is a JPEG, which has blurred its classes; save the original as PNG")
    return MaskPixels(values, [], False)


def distinct_values(values: NDArray[np.int32]) -> list[int]:
    """Return the values in a mask. Raises BadInputError if they are too many for one."""
    found = Image.fromarray(np.ascontiguousarray(values)).getcolors(MAX_VALUES)
    if found is None:
        raise BadInputError(f"it has over {MAX_VALUES:,} colors, as a photo has and no mask")
    return sorted(int(value) for _, value in found)  # type: ignore[arg-type]


def was_smoothed(values: NDArray[np.int32], distinct: int) -> bool:
    """Whether most of a mask's values are only thin lines, as between classes that were scaled."""
    if distinct <= _LEAST_THIN_VALUES or min(values.shape) < 16:
        return False
    corners = values[:-1, :-1]
    is_flat = (corners == values[1:, :-1]) & (corners == values[:-1, 1:])
    is_flat &= corners == values[1:, 1:]
    if is_flat.mean() < 0.25:
        return False
    solid = len(distinct_values(np.where(is_flat, corners, corners.flat[is_flat.argmax()])))
    return distinct - solid >= max(_LEAST_THIN_VALUES, 2 * solid)


def as_color(value: int) -> int:
    """Return a gray level as a color, and a color as it is."""
    return value if value >= COLOR else COLOR + min(value, 255) * 0x010101


def _values(image: Image.Image) -> NDArray[np.int32]:
    if image.mode in ("P", "L", "F") or image.mode.startswith("I"):
        pixels = np.asarray(image)
        if not (
            0 <= pixels.min() <= pixels.max() < 2**16 and (image.mode != "F" or _whole(pixels))
        ):
            raise BadInputError("its values are not whole numbers from 0 to 65,535")
        return pixels.astype(np.int32)
    return _of_colors(np.asarray(image.convert("RGBA"), np.int32))


def _of_deep(pixels: Deep) -> NDArray[np.int32]:
    """Return the values of RGBA of 16 bits, which may be 8 bits that a program has scaled up."""
    if not (pixels % FROM_8_BITS).any():
        return _of_colors(pixels.astype(np.int32) // FROM_8_BITS)
    colors = np.where(pixels[..., 3:] > 0, pixels[..., :3], 0).astype(np.int32)
    if (colors == colors[..., :1]).all():
        return colors[..., 0]
    if colors.max() > 255:
        raise BadInputError("its colors need 16 bits; save it with 8 bits, or as gray ids")
    return _packed(colors)


def _of_colors(pixels: NDArray[np.int32]) -> NDArray[np.int32]:
    alpha, colors = pixels[..., 3], _packed(pixels[..., :3])
    if alpha.min() < alpha.max() and (colors == colors[0, 0]).all():  # It is drawn in its alpha.
        return alpha
    colors[alpha == 0] = COLOR
    gray = colors & 255
    return gray if (colors == COLOR + gray * 0x010101).all() else colors


def _whole(pixels: NDArray[np.float32]) -> bool:
    return not (pixels % 1).any()


def _packed(colors: NDArray[np.int32]) -> NDArray[np.int32]:
    return np.asarray(COLOR + (colors[..., 0] << 16) + (colors[..., 1] << 8) + colors[..., 2])


def _is_blurred(values: NDArray[np.int32], is_lossy: bool) -> bool:
    """Whether gray levels are only the edges between black and white, from JPEG or from scaling."""
    counts = np.bincount(values.ravel(), minlength=256)
    between, dark, bright = counts[1:255], counts[:_NEAR].sum(), counts[-_NEAR:].sum()
    if not (between.any() and bright):
        return False
    levels = np.count_nonzero(between)
    if dark + bright >= _SHARP_SHARE * counts.sum():
        has_ramp = levels >= _LEAST_BLURRED_LEVELS and between[-_NEAR:].any()
        if is_lossy or (has_ramp and counts[255] and between[:_NEAR].sum() < counts[0]):
            return True
    is_mostly_sharp = counts[0] and counts[255] and 2 * between.sum() < counts.sum()
    return bool(is_mostly_sharp and levels > 1) and _are_slopes(values)


def _are_slopes(values: NDArray[np.int32]) -> bool:
    """Whether gray pixels lie between darker and brighter ones. A class covers an area instead."""
    grays = np.flatnonzero((values > 0) & (values < 255))
    rows, columns = np.unravel_index(grays[:: len(grays) // _SAMPLED + 1], values.shape)
    padded, own = np.pad(values.astype(np.uint8), 1, "edge"), values[rows, columns]
    around = np.lib.stride_tricks.sliding_window_view(padded, (3, 3))[rows, columns]
    on_slope = (around.min((1, 2)) < own) & (own < around.max((1, 2)))
    clear = on_slope[(own > _RIPPLE) & (own < 255 - _RIPPLE)]
    return bool(len(clear) and clear.mean() >= _SHARP_SHARE and on_slope.mean() >= 0.25)

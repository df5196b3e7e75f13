"""One image file's bytes to the bytes that are stored, and those back to pixels."""

import contextlib
import io
from typing import Any, NamedTuple

import numpy as np
import simplejpeg

from recordmill.errors import BadInputError
from recordmill.formats.images.color import to_channels
from recordmill.formats.images.decoding import Decoded, decode_image
from recordmill.formats.images.depth import FEW_LEVELS
from recordmill.formats.images.metadata import without_metadata
from recordmill.formats.images.moments import pixel_moments
from recordmill.formats.images.opening import open_image
from recordmill.formats.images.pixels import MODES, Pixels, to_image, to_pixels
from recordmill.formats.images.resizing import Picture, resize_picture
from recordmill.formats.images.sixteen_bits import png_of_16_bits, read_16_bits, with_channels
from recordmill.schemas.features import Image, Preprocessing
from recordmill.schemas.pixels import MAX_STORED_BYTES

_MAX_JPEG_SIDE = 65_500
_MAX_PNG_SIDE = 1_000_000  # libpng's default limit, which TensorFlow keeps.
_NOT_ORIGINAL = "Files encoded again, because TensorFlow would refuse or misread their own bytes"


class Prepared(NamedTuple):
    """An image as it is stored."""

    data: bytes
    height: int
    width: int
    channels: int
    moments: list[Any]
    remarks: list[str]
    original: tuple[int, int] = (0, 0)
    """The width and height of the file's picture."""
    orientation: int = 1
    decoded: Pixels | None = None
    """The file's pixels before they were resized."""


def prepare_image(file: bytes, steps: Preprocessing, decoded: Decoded | None = None) -> Prepared:
    """Resize and encode one image, and first decode it, if need be. Raises BadInputError."""
    decoded = decoded or decode_image(file, steps)
    pixels = resize_picture(decoded.picture, steps)
    height, width, _ = pixels.shape
    if pixels.size > MAX_STORED_BYTES:
        raise BadInputError(f"{width}x{height} is more than TensorFlow decodes; give a --size")
    remarks = decoded.remarks
    if pixels is not decoded.picture.pixels or not _can_keep(decoded, steps):
        data = _encode(pixels, decoded.lossless, steps)
        remarks = [*remarks, _NOT_ORIGINAL] if steps.encoding == "original" else remarks
    else:
        data = without_metadata(file)
    if steps.encoding != "raw" and max(height, width) > _MAX_PNG_SIDE:
        raise BadInputError(f"{width}x{height} has a longer side than TensorFlow decodes")
    picture = decoded.picture
    if FEW_LEVELS in remarks:  # Its fingerprint may be taken before the dataset's depth is chosen.
        with contextlib.suppress(BadInputError):
            picture = decode_image(file, steps.at_16_bits()).picture
    return _prepared(data, pixels, remarks, picture)


def prepare_pixels(pixels: Pixels, feature: Image, jpeg: bytes | None = None) -> Prepared:
    """Resize and encode an array, losslessly unless the feature is JPEG.

    The `jpeg` that it was decoded from is stored instead, if that still has the same pixels.
    """
    steps = feature.steps
    if steps.depth == 16:
        pixels = with_channels(pixels, steps.channels, steps.background)
    elif pixels.shape[2] != steps.channels:
        pixels = to_pixels(to_channels(to_image(pixels), steps.channels, steps.background))
    pixels = resize_picture(Picture(pixels, pixels.shape[1], pixels.shape[0]), steps)
    allows_jpeg = steps.encoding not in ("png", "raw")
    if jpeg and allows_jpeg and np.array_equal(decode_stored(jpeg, steps.channels), pixels):
        return _prepared(without_metadata(jpeg), pixels, [])
    return _prepared(_encode(pixels, True, steps), pixels, [])


def png_bytes(pixels: Pixels) -> bytes:
    """Return pixels as a PNG file. None holds floats, so those become a TIFF."""
    if pixels.dtype == np.float32:
        to_image(pixels).save(buffer := io.BytesIO(), "TIFF")
        return buffer.getvalue()
    if pixels.dtype == np.uint16:
        return png_of_16_bits(pixels)
    buffer = io.BytesIO()
    to_image(pixels).save(buffer, "PNG", compress_level=3)
    return buffer.getvalue()


def decode_stored(data: bytes, channels: int, dtype: str = "uint8", side: int = 0) -> Pixels:
    """Return the pixels of a stored image file, as TensorFlow decodes them.

    With a `side`, a JPEG may come at a smaller size that is at least that high.
    """
    try:
        if dtype == "uint16" or not data.startswith(b"\xff\xd8"):
            _, image = open_image(data, MAX_STORED_BYTES)
            if dtype == "uint16":
                return read_16_bits(image, data)
            return np.array(to_pixels(image.convert(MODES[channels])))
        height, width, *_ = simplejpeg.decode_jpeg_header(data)
        if height * width > MAX_STORED_BYTES:
            raise ValueError(f"{width}x{height} is more than a build stores")
        mode = "GRAY" if channels == 1 else MODES[channels]
        pixels: Pixels = simplejpeg.decode_jpeg(data, mode, min_height=side)
    except (BadInputError, OSError, SyntaxError, ValueError) as error:
        raise ValueError(f"found bytes that do not decode ({error})") from None
    return pixels


def _prepared(
    data: bytes, pixels: Pixels, remarks: list[str], file: Picture | None = None
) -> Prepared:
    height, width, channels = pixels.shape
    moments = pixel_moments(pixels[None])[0].tolist()
    of_file = ((file.width, file.height), file.orientation, file.pixels) if file else ()
    return Prepared(data, height, width, channels, moments, remarks, *of_file)


def _can_keep(decoded: Decoded, steps: Preprocessing) -> bool:
    if steps.encoding == "original":  # Asked for three channels, TensorFlow gives three.
        return decoded.own_channels is not None and steps.channels in (decoded.own_channels, 3)
    formats = ("jpeg", "png") if steps.encoding == "auto" else (steps.encoding,)
    return decoded.own_channels == steps.channels and decoded.format.lower() in formats


def _encode(pixels: Pixels, lossless: bool, steps: Preprocessing) -> bytes:
    if steps.encoding == "raw":
        return pixels.tobytes()
    fits_jpeg = steps.channels != 4 and max(pixels.shape) <= _MAX_JPEG_SIDE
    if steps.encoding == "jpeg" and not fits_jpeg:
        raise BadInputError(f"JPEG holds no side over {_MAX_JPEG_SIDE:,}; use --encoding png")
    if steps.encoding == "jpeg" or (steps.encoding != "png" and fits_jpeg and not lossless):
        space, chroma = ("GRAY", "Gray") if steps.channels == 1 else ("RGB", "420")
        encoded: bytes = simplejpeg.encode_jpeg(
            np.ascontiguousarray(pixels), steps.quality, space, chroma
        )
        return encoded
    return png_bytes(pixels)

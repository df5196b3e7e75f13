"""An image file's bytes to upright pixels: sRGB at 8 bits, or its own values at 16."""

import io
import re
import struct
from typing import IO, NamedTuple

import numpy as np
from PIL import Image, ImageFile

from recordmill.errors import BadInputError
from recordmill.formats.images import color, dicom, jpeg, png
from recordmill.formats.images.depth import depth_warnings, is_deep, to_8_bits
from recordmill.formats.images.headers import has_pages
from recordmill.formats.images.opening import open_image, plugin_for
from recordmill.formats.images.orientation import TURNS, UPRIGHT, orientation_of, turn, turned_size
from recordmill.formats.images.pixels import MODES, Pixels, to_image, to_pixels
from recordmill.formats.images.resizing import Picture, safe_reduction
from recordmill.formats.images.signatures import sniff
from recordmill.formats.images.sixteen_bits import FROM_8_BITS, read_16_bits, with_channels
from recordmill.schemas.features import Preprocessing

FIRST_PAGE = "TIFFs of several pages, of which the first was used"
INVISIBLE = "Drawings on transparency that have the color of the background"
WIDENED = "Images of 8 bits a channel, whose values were multiplied by 257 for --depth 16"
_FIRST_FRAME = "Animations and bursts, of which the first frame was used"
_BAD_PROFILE = "Images whose color profile is unusable, and was ignored"
_ODD_JPEG = "JPEGs that break the standard, but decode to their end"
_LONG_PNG = "PNGs with surplus data after their last row, which was ignored"

_FAINT = 8
"""A picture whose levels of 255 differ by no more than this looks blank."""
_CHANNELS = {"1": 1, "L": 1, "P": 3, "RGB": 3, "RGBA": 4}


class Decoded(NamedTuple):
    """A decoded image, and what is known of its file."""

    picture: Picture
    format: str
    lossless: bool
    own_channels: int | None
    """The file's channels, if TensorFlow would decode it to these same pixels."""
    remarks: list[str]


def decode_image(data: bytes, steps: Preprocessing) -> Decoded:
    """Decode all of an image to the channels that `steps` asks for. Raises BadInputError."""
    if sniff(data) == "DICOM":
        return decode_dicom(io.BytesIO(data), None, steps)
    if steps.depth == 32:
        raise BadInputError(f"it is not DICOM. {dicom.IN_8_BITS}")
    try:
        return (_decode_16_bits if steps.depth == 16 else _decode)(data, steps)
    except (BadInputError, MemoryError, ImportError):
        raise
    except Image.DecompressionBombError as error:
        raise BadInputError(
            f"Pillow's own limit holds for a {sniff(data)}, whatever --max-pixels is: {error}"
        ) from None
    except Exception as error:  # Decoders of untrusted bytes raise nearly every type.
        cause = str(error).strip() or "the decoder refused it"
        raise BadInputError(f"truncated or damaged {sniff(data)}: {cause}") from error


def decode_dicom(file: IO[bytes], frame: int | None, steps: Preprocessing) -> Decoded:
    """Like `decode_image`, for one frame of a DICOM file or, with None, for its only one."""
    pixels, has_more = dicom.read_frame(file, frame, steps)
    if pixels.dtype == np.uint8:
        pixels = to_pixels(color.to_channels(to_image(pixels), steps.channels, steps.background))
    picture = Picture(pixels, pixels.shape[1], pixels.shape[0])
    return Decoded(picture, "DICOM", True, None, [FIRST_PAGE] if has_more else [])


def _decode(data: bytes, steps: Preprocessing) -> Decoded:
    sniffed = sniff(data)
    frame = jpeg.read_frame(data) if sniffed == "JPEG" else None
    if frame and (plain := _decode_plain_jpeg(data, frame, steps)):
        return plain
    if sniffed == "PNG" and (plain := _decode_plain_png(data, steps)):
        return plain
    format_, file = open_image(data, steps.max_pixels)
    lossless = _is_lossless(format_, file, data)
    remarks: list[str] = []
    if format_ == "JPEG":
        orientation = orientation_of(file)
        reduction = safe_reduction(turned_size(file.size, orientation), steps)
        stored, reduction = _load_jpeg(file, data, reduction, remarks)
    else:
        stored, reduction = _load(format_, file, data, remarks), 1
        orientation = orientation_of(file)  # Only now, as some plugins turn the image themselves.
    pixels, recolored = _to_channels(stored, file, steps, remarks)
    picture = _upright(pixels, file.size, reduction, orientation)
    as_is = not (recolored or remarks or orientation in TURNS)
    as_is = as_is and (frame.common if frame else _tensorflow_reads(format_, data))
    own_channels = _CHANNELS.get(file.mode) if as_is and "transparency" not in file.info else None
    return Decoded(picture, format_, lossless, own_channels, remarks)


def _decode_16_bits(data: bytes, steps: Preprocessing) -> Decoded:
    format_, file = open_image(data, steps.max_pixels)
    if is_deep(file, format_, data):
        remarks = _flaws(format_, file, data)
        values = read_16_bits(file, data)
        pixels = with_channels(values, steps.channels, steps.background)
        if values.shape[2] in (2, 4) and _hides_drawing(pixels, values[..., -1]):
            remarks.append(INVISIBLE)
        picture = _upright(pixels, file.size, 1, orientation_of(file))
    else:
        picture, *_, remarks = _decode(data, steps)
        picture = picture._replace(pixels=picture.pixels.astype(np.uint16) * FROM_8_BITS)
        remarks = [*remarks, WIDENED]
    return Decoded(picture, format_, True, None, remarks)


def _decode_plain_jpeg(data: bytes, frame: jpeg.Frame, steps: Preprocessing) -> Decoded | None:
    """Decode, without Pillow, a JPEG that needs no turning or recoloring."""
    width, height, channels, common, annotated = frame
    plain = common and not annotated and channels == steps.channels and channels in (1, 3)
    if not (plain and 0 < width * height <= steps.max_pixels):
        return None
    reduction = safe_reduction((width, height), steps)
    pixels = jpeg.decode_jpeg(data, frame, reduction)
    if pixels is None:
        return None
    return Decoded(Picture(pixels, width, height, reduction), "JPEG", False, channels, [])


def _decode_plain_png(data: bytes, steps: Preprocessing) -> Decoded | None:
    pixels = png.decode_plain_png(data, steps.channels, steps.max_pixels)
    if pixels is None:
        return None
    height, width, channels = pixels.shape
    return Decoded(Picture(pixels, width, height), "PNG", True, channels, [])


def _load_jpeg(
    file: ImageFile.ImageFile, data: bytes, reduction: int, remarks: list[str]
) -> tuple[Pixels | Image.Image, int]:
    pixels = jpeg.decode_jpeg(data, jpeg.Frame(*file.size, len(file.getbands())), reduction)
    if pixels is None:
        remarks.append(_ODD_JPEG)
        file.load()
        jpeg.check_odd_jpeg(data, file)
        return file, 1
    if file.mode != "CMYK":
        return pixels, reduction
    inks = "CMYK;I" if "adobe" in file.info else "CMYK"  # Adobe's files store inks inverted.
    return Image.frombytes("CMYK", pixels.shape[1::-1], pixels.tobytes(), "raw", inks), reduction


def _load(format_: str, file: ImageFile.ImageFile, data: bytes, remarks: list[str]) -> Image.Image:
    remarks += _flaws(format_, file, data)
    file.load()
    image = to_8_bits(file, format_, data)
    remarks += depth_warnings(file, image, format_, data)
    return image


def _flaws(format_: str, file: ImageFile.ImageFile, data: bytes) -> list[str]:
    remarks = [_LONG_PNG] if format_ == "PNG" and png.check_png(data) else []
    if not _has_more_frames(file):
        return remarks
    if format_ != "TIFF":
        return [*remarks, _FIRST_FRAME]
    return [*remarks, FIRST_PAGE] if has_pages(plugin_for("TIFF")(io.BytesIO(data))) else remarks


def _has_more_frames(file: ImageFile.ImageFile) -> bool:
    try:
        return getattr(file, "is_animated", False)
    except (IndexError, struct.error):  # What follows a GIF's first frame starts like another.
        file.seek(0)
        return True


def _to_channels(
    stored: Pixels | Image.Image, file: Image.Image, steps: Preprocessing, remarks: list[str]
) -> tuple[Pixels, bool]:
    """Return sRGB pixels in the wanted channels, and whether a profile or blend changed them."""
    mode = stored.mode if isinstance(stored, Image.Image) else MODES[stored.shape[2]]
    transform = None
    try:
        if profile := file.info.get("icc_profile"):
            transform = color.srgb_transform(profile, mode)
    except color.UnusableProfileError:
        remarks.append(_BAD_PROFILE)
    if not isinstance(stored, Image.Image):
        if transform is None and stored.shape[2] == steps.channels:
            return stored, False
        stored = to_image(stored)
    image = color.to_srgb(stored, transform) if transform else stored
    pixels = to_pixels(color.to_channels(image, steps.channels, steps.background))
    is_blended = steps.channels != 4 and not color.is_opaque(image)
    if is_blended and _hides_drawing(pixels, np.asarray(image.getchannel("A"))):
        remarks.append(INVISIBLE)
    return pixels, transform is not None or is_blended


def _hides_drawing(pixels: Pixels, alpha: Pixels) -> bool:
    """Whether pixels are blank, though their file's transparency has a shape."""
    faint = _FAINT * (np.iinfo(alpha.dtype).max // 255)
    is_blank = all(np.ptp(channel) <= faint for channel in np.moveaxis(pixels, 2, 0))
    return is_blank and bool(np.ptp(alpha) > 4 * faint)


def _upright(pixels: Pixels, size: tuple[int, int], reduction: int, orientation: int) -> Picture:
    (width, height), pixels = turned_size(size, orientation), turn(pixels, orientation)
    _, mirror, flip = TURNS.get(orientation, UPRIGHT)
    # A reduced decode rounds its size up. Mirroring moves the surplus to the other edge.
    left = pixels.shape[1] - width / reduction if mirror else 0
    top = pixels.shape[0] - height / reduction if flip else 0
    orientation = orientation if orientation in TURNS else 1
    return Picture(np.ascontiguousarray(pixels), width, height, reduction, left, top, orientation)


def _is_lossless(format_: str, file: Image.Image, data: bytes) -> bool:
    if format_ == "WebP":
        first_frame = re.search(rb"VP8[ L]", data)
        return first_frame is not None and first_frame[0] == b"VP8L"
    if format_ in ("AVIF", "HEIC"):  # Their lossless modes store RGB, with the identity matrix.
        return re.search(rb"colrnclx....\0\0", data[:65536], re.DOTALL) is not None
    return format_ != "JPEG" and "jpeg" not in str(file.info.get("compression"))


def _tensorflow_reads(format_: str, data: bytes) -> bool:
    """Whether TensorFlow decodes a file that is no JPEG to the values that Pillow does."""
    if format_ == "BMP":  # Only the classic header, 24 plain bits, and not a byte more or less.
        start, header, width, height, _, bits, packed = struct.unpack_from("<IIiiHHI", data, 10)
        size = start + (width * 3 + 3) // 4 * 4 * abs(height)
        return (start, header, bits, packed, size) == (54, 40, 24, 0, len(data))
    return format_ == "PNG" and png.is_tidy(data)

"""A DICOM file's tags, and the values of one of its frames."""

import contextlib
import io
import logging
import struct
import warnings
from collections.abc import Iterator
from typing import IO, Any

import numpy as np

from recordmill.errors import BadInputError
from recordmill.formats.images.pixels import Pixels
from recordmill.schemas.features import Preprocessing
from recordmill.text import needs_extra, shortened

MAX_FRAMES = 10_000
IN_8_BITS = "To store all files in 8 bits, pass --dicom-window CENTER,WIDTH or --dicom-window auto"
_ELEMENT_HEADER = 12
_TWELVE_BITS = "1.2.840.10008.1.2.4.51"


def read_tags(file: IO[bytes], with_pixels: bool = False) -> Any:
    """Return a file as a pydicom Dataset. Raises BadInputError."""
    with explaining():
        import pydicom

        file.seek(0)
        tags = pydicom.dcmread(file, force=True, stop_before_pixels=not with_pixels)
        if "TransferSyntaxUID" not in tags.file_meta:
            is_implicit, _ = tags.original_encoding
            tags.file_meta.TransferSyntaxUID = "1.2.840.10008.1.2" + ("" if is_implicit else ".1")
        return tags


def kind_of(tags: Any) -> str:
    """Return `color`, `gray` if 8 bits hold its values, or else `deep`."""
    if not tags.PhotometricInterpretation.startswith("MONOCHROME"):
        return "color"
    rescale = _of_frame(tags, 0, "PixelValueTransformationSequence")
    is_plain = _line(rescale) == (1, 0) and not rescale.get("ModalityLUTSequence")
    is_byte = tags.get("BitsStored") == 8 and not tags.get("PixelRepresentation")
    return "gray" if is_plain and is_byte else "deep"


def count_frames(tags: Any) -> int:
    """Return how many frames a file has. Raises BadInputError."""
    if not 0 < (count := int(tags.get("NumberOfFrames") or 1)) <= MAX_FRAMES:
        raise BadInputError(f"it has {count:,} frames, expected 1 to {MAX_FRAMES:,}")
    return count


def check_whole(file: IO[bytes], tags: Any) -> None:
    """Raise EOFError if a file ends within its pixels. It must have been read up to them."""
    from pydicom.filereader import data_element_generator

    if not tags.file_meta.TransferSyntaxUID.is_deflated:  # That one was inflated whole.
        is_implicit, is_little_endian = tags.original_encoding
        pixels = next(data_element_generator(file, is_implicit, is_little_endian, None, 0), None)
        if pixels is None or file.tell() > file.seek(0, io.SEEK_END):
            raise EOFError("it ends before its last frame")


def read_frame(file: IO[bytes], frame: int | None, steps: Preprocessing) -> tuple[Pixels, bool]:
    """Return a frame in the dtype of `steps`. Without a `frame`, also tell if there are more."""
    tags, index = read_tags(file, with_pixels=frame is None), frame or 0
    with explaining():
        from pydicom.encaps import get_frame
        from pydicom.pixels import apply_color_lut, pixel_array

        if tags.Rows * tags.Columns > steps.max_pixels:
            raise BadInputError(
                f"{tags.Columns}x{tags.Rows} is over the limit of {steps.max_pixels:,} pixels; "
                "--max-pixels raises it"
            )
        kind, has_more = kind_of(tags), count_frames(tags) > 1 and frame is None
        _check_fits(kind, steps)
        if check := _CHECKS.get(decoder := _decoder_for(tags)):
            file.seek(_ELEMENT_HEADER, io.SEEK_CUR)  # It was read up to its pixels, if not whole.
            check(
                get_frame(tags.get("PixelData", file), index, number_of_frames=count_frames(tags)),
                tags,
            )
        source = tags if frame is None else file  # Given the file, pydicom reads no other frame.
        syntax = tags.file_meta.TransferSyntaxUID  # An old file does not state it.
        if frame is not None and syntax.is_deflated:
            source = read_tags(file, with_pixels=True)
        values = pixel_array(
            source, index=index, decoding_plugin=decoder, transfer_syntax_uid=syntax
        )
        if kind != "color":
            return _gray(values, tags, index, steps)[..., None], has_more
        bits = tags.BitsStored
        if values.ndim == 2:
            values = apply_color_lut(values, tags)[..., :3]
            bits = 16 if values.max() > 255 else 8  # Some tables of 16 bits use only the lower 8.
        return (values >> max(bits - 8, 0)).astype(np.uint8), has_more


def _check_fits(kind: str, steps: Preprocessing) -> None:
    if steps.depth == 32 and kind == "color":
        raise BadInputError(f"it is in color, but the others are gray values. {IN_8_BITS}")
    if steps.depth == 16 or (kind == "deep" and not (steps.depth or steps.dicom_window)):
        raise BadInputError(f"DICOM's values do not fit in {steps.dtype}. {IN_8_BITS}")


def _decoder_for(tags: Any) -> str:
    """pydicom would try GDCM first, which may end the process at a damaged file."""
    syntax = tags.file_meta.TransferSyntaxUID
    if syntax == _TWELVE_BITS and tags.BitsStored > 8:
        raise BadInputError("lossy JPEG of 12 bits is not supported; decompress it with dcmdjpeg")
    decoders = {
        "2000": "pylibjpeg",
        "JPEG-LS": "pyjpegls",
        "JPEG Lossless": "gdcm",
        "JPEG": "pillow",
    }
    return next((name for part, name in decoders.items() if part in syntax.name), "")


def _check_lossless_jpeg(data: bytes, tags: Any) -> None:
    """GDCM ends the process if a frame's header is wrong."""
    at, segments = 2, dict[int, bytes]()
    while 0xDA not in segments:
        mark, kind, size = struct.unpack_from(">BBH", data, at)
        if mark != 0xFF or kind not in (0xC3, 0xC4, 0xDA, 0xDD, 0xFE, *range(0xE0, 0xF0)):
            raise ValueError("its lossless JPEG has a wrong marker")
        segments[kind], at = data[at + 4 : at + 2 + size], at + 2 + size
    bits, *shape = struct.unpack_from(">BHHB", segments.get(0xC3, b""))
    is_right = shape == [tags.Rows, tags.Columns, tags.SamplesPerPixel] and 0xC4 in segments
    if not (is_right and data[:2] == b"\xff\xd8" and 2 <= bits <= tags.BitsAllocated):
        raise ValueError("its lossless JPEG does not match its tags")


def _check_jpeg_2000(data: bytes, tags: Any) -> None:
    """OpenJPEG takes as much memory as a frame's header says."""
    at = data.index(b"\xff\x4f\xff\x51") + 8
    right, bottom, left, top, *_, channels = struct.unpack_from(">8IH", data, at)
    if (bottom - top, right - left, channels) != (tags.Rows, tags.Columns, tags.SamplesPerPixel):
        raise ValueError("its JPEG 2000 does not match its tags")


_CHECKS = {"gdcm": _check_lossless_jpeg, "pylibjpeg": _check_jpeg_2000}


def _gray(stored: Pixels, tags: Any, frame: int, steps: Preprocessing) -> Pixels:
    rescale = _of_frame(tags, frame, "PixelValueTransformationSequence")
    values, is_inverted = _rescaled(stored, rescale), tags.PhotometricInterpretation[-1] == "1"
    if not np.isfinite(values).all():
        raise BadInputError("some of its values are not finite")
    if steps.dicom_window:
        center, width = _window(values, _of_frame(tags, frame, "FrameVOILUTSequence"), steps)
        # The standard's linear function is for whole numbers, and so fails for a narrow window.
        center, width = (center - 0.5, width - 1) if width >= 2 else (center, width)
        levels: Pixels = np.rint(((values - center) / width + 0.5).clip(0, 1) * 255).astype(
            np.uint8
        )
        return 255 - levels if is_inverted else levels
    if is_inverted and "BitsStored" in tags:  # The ends of the stored range change places.
        lowest = -(2 ** (tags.BitsStored - 1)) * tags.PixelRepresentation
        values = (
            _rescaled(np.array([lowest, lowest + 2**tags.BitsStored - 1]), rescale).sum() - values
        )
    elif is_inverted:
        values = -values
    return values.astype(steps.dtype)


def _rescaled(stored: Pixels, rescale: Any) -> Pixels:
    from pydicom.pixels import apply_modality_lut

    if rescale.get("ModalityLUTSequence"):
        return np.asarray(apply_modality_lut(stored, rescale), np.float64)
    slope, intercept = _line(rescale)
    return np.asarray(stored * np.float64(slope) + intercept, np.float64)


def _line(rescale: Any) -> tuple[float, float]:
    return float(rescale.get("RescaleSlope") or 1), float(rescale.get("RescaleIntercept") or 0)


def _window(values: Pixels, own: Any, steps: Preprocessing) -> tuple[float, float]:
    if isinstance(steps.dicom_window, tuple):
        return steps.dicom_window
    center, width = (np.ravel(own.get(it) or 0)[0] for it in ("WindowCenter", "WindowWidth"))
    if width > 0:
        return float(center), float(width)
    low, high = float(values.min()), float(values.max())
    whole = 1 if high - low >= 1 else 0
    return (low + high + whole) / 2, high - low + whole or 1


def _of_frame(tags: Any, frame: int, group: str) -> Any:
    """Return the tags that hold for one frame. pydicom does not look in the functional groups."""
    own = tags.get("PerFrameFunctionalGroupsSequence") or ()
    for groups in (*own[frame : frame + 1], *(tags.get("SharedFunctionalGroupsSequence") or ())):
        if found := groups.get(group):
            return found[0]
    return tags


@contextlib.contextmanager
def explaining() -> Iterator[None]:
    """Turn whatever pydicom raises for a bad file into BadInputError."""
    warnings.filterwarnings("ignore", module="pydicom")  # Most real files bend the standard.
    logging.getLogger("pydicom").propagate = False
    try:
        yield
    except (BadInputError, MemoryError):
        raise
    except ImportError:
        raise BadInputError(needs_extra("DICOM", "dicom")) from None
    except Exception as error:  # Decoders of untrusted bytes raise nearly every type.
        if getattr(error, "errno", None):
            raise
        cause = shortened(" ".join(str(error).split()), 200)
        raise BadInputError(f"truncated, damaged or unsupported DICOM: {cause}") from None

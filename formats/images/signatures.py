"""Telling images from other files, and one format from another, by their first bytes."""

import re

from recordmill.storage.base import UNREADABLE
from recordmill.storage.files import read_file

HEAD_BYTES = 64

_SIGNATURES = {
    name: re.compile(signature, re.DOTALL)
    for name, signature in {
        "JPEG": rb"\xff\xd8\xff",
        "PNG": rb"\x89PNG\r\n\x1a\n",
        "WebP": rb"RIFF....WEBP",
        "GIF": rb"GIF8[79]a",
        "BMP": rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0",
        "TIFF": rb"II[*+]\0|MM\0[*+]",
        "AVIF": rb"\0\0..ftyp(....){0,8}?avi[fs]",
        "HEIC": rb"\0\0..ftyp(hei[cxms]|hev[cxms]|mif1|msf1)",
        "PNM": rb"P[1-6]\s+(#|\d+\s+\d+\s)",
    }.items()
}
FORMATS = tuple(_SIGNATURES)

_SUFFIXES = (
    "jpg jpeg jpe jfif png apng webp gif bmp dib tif tiff avif heic heif hif ppm pgm pbm pnm"
)
# These are pictures too, so they are rejected by name and not passed over as unrelated.
_OTHER_SUFFIXES = "jp2 j2k jxl psd svg eps ico tga exr hdr dcm"
_RAW_SUFFIXES = "arw cr2 cr3 dng nef nrw orf pef raf rw2 srw"

CAMERA_RAW_SUFFIXES = frozenset(_RAW_SUFFIXES.split())
IMAGE_SUFFIXES = frozenset(f"{_SUFFIXES} {_OTHER_SUFFIXES} {_RAW_SUFFIXES}".split())


def sniff(data: bytes) -> str | None:
    """Return the format that `data` starts like, if it is one of FORMATS."""
    for name, signature in _SIGNATURES.items():
        if signature.match(data):
            return name
    return None


def suffix(path: str) -> str:
    """Return what follows the last dot of a file's name, in lower case."""
    _, dot, ending = path.rpartition("/")[2].rpartition(".")
    return ending.lower() if dot else ""


def is_image(path: str) -> bool:
    """Whether a file is named like an image or, failing that, starts like one."""
    if suffix(path) in IMAGE_SUFFIXES:
        return True
    try:
        return sniff(read_file(path, 0, HEAD_BYTES)) is not None
    except UNREADABLE:
        return False

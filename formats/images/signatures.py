"""Telling images from other files, and one format from another, by their first bytes."""

import re

from recordmill.storage.base import UNREADABLE
from recordmill.storage.files import read_file

HEAD_BYTES = 256

_SIGNATURES = {
    name: re.compile(signature, re.DOTALL)
    for name, signature in {
        # It comes first, as its preamble may be a TIFF's header. Old files have no preamble.
        "DICOM": rb".{128}DICM|\x08\0[\0\x01\x05\x08]\0(UL|CS|[\x04-\x40]\0\0\0)"
        rb"|[\x02\x08]\0[\0-\x16]\0.{4,250}1\.2\.840\.10008\.",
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
_DICOMDIR = b"1.2.840.10008.1.3.10"
"""The class of the file that only lists the others."""

_SUFFIXES = (
    "jpg jpeg jpe jfif png apng webp gif bmp dib tif tiff avif heic heif hif ppm pgm pbm pnm"
)
# These are pictures too, so they are rejected by name and not passed over as unrelated.
_OTHER_SUFFIXES = "jp2 j2k jxl psd svg eps ico tga exr hdr"
_RAW_SUFFIXES = "arw cr2 cr3 dng nef nrw orf pef raf rw2 srw"

CAMERA_RAW_SUFFIXES = frozenset(_RAW_SUFFIXES.split())
PHOTO_SUFFIXES = frozenset(f"{_SUFFIXES} {_OTHER_SUFFIXES} {_RAW_SUFFIXES}".split())
IMAGE_SUFFIXES = PHOTO_SUFFIXES | {"dcm", "dicom"}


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
    if suffix(path) in IMAGE_SUFFIXES or is_nifti(path):
        return True
    return sniff(head := head_of(path)) is not None and _DICOMDIR not in head


def is_nifti(path: str) -> bool:
    """Whether a file is named as a NIfTI volume."""
    return path.lower().endswith((".nii", ".nii.gz"))


def head_of(path: str) -> bytes:
    """Return the first bytes of a file, or none if it cannot be read."""
    try:
        return read_file(path, 0, HEAD_BYTES)
    except UNREADABLE:
        return b""

"""Removing from an image file all that is not its picture, such as where and by whom it was taken.

Only the parts that decoding needs are kept, so a kind of metadata need not be known to be removed.
"""

import re

from recordmill.formats.images import png
from recordmill.formats.images.signatures import sniff

# In coded data, 0xFF is followed only by 0, by another 0xFF or by a restart marker.
_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd9-\xfe]")
_START, _END = b"\xff\xd8", b"\xff\xd9"
_START_OF_SCAN, _JFIF, _ADOBE = 0xDA, 0xE0, 0xEE
_PNG_CHUNKS = {b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND", b"sRGB", b"gAMA", b"cHRM", b"pHYs"}


def without_metadata(data: bytes) -> bytes:
    """Return a file with the same coded pixels. They must be upright and in sRGB already."""
    match sniff(data):
        case "JPEG":
            return _bare_jpeg(data)
        case "PNG":
            return png.with_chunks(data, lambda kind, _: kind in _PNG_CHUNKS)
    return data


def _bare_jpeg(data: bytes) -> bytes:
    parts, found = [_START], _MARKER.search(data, len(_START))
    while found and found[0] != _END:
        start, marker = found.start(), found[0][1]
        end = start + 2 + int.from_bytes(data[start + 2 : start + 4])
        found = _MARKER.search(data, end)
        if marker == _START_OF_SCAN:
            parts.append(data[start : found.start() if found else None])
        elif marker < _JFIF:
            parts.append(data[start:end])
        # These two say whether the channels are YCbCr or RGB. JFIF's may end in a thumbnail.
        elif marker == _JFIF and data.startswith(b"JFIF\0", start + 4) and end - start >= 18:
            parts.append(b"\xff\xe0\0\x10" + data[start + 4 : start + 16] + bytes(2))
        elif marker == _ADOBE and data.startswith(b"Adobe", start + 4) and end - start >= 16:
            parts.append(b"\xff\xee\0\x0e" + data[start + 4 : start + 16])
    return b"".join([*parts, _END])

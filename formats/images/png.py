"""The checks of a PNG that Pillow leaves out, and that TensorFlow would make during training."""

import re
import struct
import zlib
from collections.abc import Callable, Iterator

from isal import isal_zlib
from PIL import Image

from recordmill.errors import BadInputError
from recordmill.formats.images.pixels import MODES, Pixels, to_pixels

_SAMPLES = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}
# The first column, first row, and steps across and down of each interlacing pass.
_ADAM7 = (
    (0, 0, 8, 8),
    (4, 0, 8, 8),
    (0, 4, 4, 8),
    (2, 0, 4, 4),
    (0, 2, 2, 4),
    (1, 0, 2, 2),
    (0, 1, 1, 2),
)
_STEP = 2**20
_HEADER = struct.Struct(">I4sIIBBBBB")
COLOR_TYPES = {1: 0, 3: 2, 4: 6}
"""PNG's color type for each number of channels."""
_NO_EFFECT = {b"pHYs": 9, b"sRGB": 1, b"gAMA": 4, b"cHRM": 32, b"tIME": 7}
"""The chunks that change no decoded pixel, with their sizes."""
_MOST_PLAIN_PIXELS = 2**22  # Beyond this, the time saved is not worth two more copies.


def bit_depth(data: bytes) -> int:
    """Return a PNG's bits per sample."""
    return data[24]


def decode_plain_png(data: bytes, channels: int, max_pixels: int) -> Pixels | None:
    """Decode a flawless 8-bit PNG that has these channels and says nothing about its pixels.

    This inflates it only once, and skips most of Pillow's Python. For any other it returns None.
    """
    try:
        size, kind, width, height, *layout = _HEADER.unpack_from(data, 8)
        if (size, kind, layout) != (13, b"IHDR", [8, COLOR_TYPES[channels], 0, 0, 0]):
            return None
        _, *chunks, (_, end) = _chunks(data)
        while _NO_EFFECT.get(chunks[0][0]) == len(chunks[0][1]):
            whole = b"".join(chunks.pop(0))
            if whole + isal_zlib.crc32(whole).to_bytes(4) not in data:  # Pillow checks these too.
                return None
        if end or any(kind != b"IDAT" for kind, _ in chunks):
            return None
        if not 0 < width * height <= min(max_pixels, _MOST_PLAIN_PIXELS):
            return None
        inflater, expected = isal_zlib.decompressobj(), height * (1 + width * channels)
        rows = inflater.decompress(b"".join(body for _, body in chunks), expected + 1)
        if len(rows) != expected or not inflater.eof or inflater.unused_data:
            return None
        # Pillow undoes the rows' filters only as it inflates, so it gets them stored as they are.
        mode = MODES[channels]
        return to_pixels(
            Image.frombytes(mode, (width, height), zlib.compress(rows, 0), "zip", mode)
        )
    except (BadInputError, IndexError, ValueError, struct.error, isal_zlib.error):  # type: ignore[misc]
        return None


def check_png(data: bytes) -> bool:
    """Raise unless every chunk is whole and the picture is filled. Return whether data is left."""
    expected = _pixel_bytes(data)
    inflater = isal_zlib.decompressobj()
    found = 0
    for kind, body in _chunks(data):
        pending = bytes(body) if kind == b"IDAT" else b""
        while pending and not inflater.eof and found <= expected:
            found += len(inflater.decompress(pending, _STEP))
            pending = inflater.unconsumed_tail
    if found <= expected and not inflater.eof:
        found += len(inflater.flush())
    if found < expected or (found == expected and not inflater.eof):
        raise BadInputError("truncated or damaged PNG: its pixel data does not fit its size")
    return found > expected


def is_tidy(data: bytes) -> bool:
    """Whether a checked PNG has 8 bits or fewer and keeps to the rules, as TensorFlow insists."""
    depth, color, compression, filtering, interlacing = data[24:29]
    chunks = list(_chunks(data, check=False))
    order = b"".join(b"." if kind[:1].islower() else kind for kind, _ in chunks)
    palette = rb"PLTE\.*" if color == 3 else b""
    palettes = range(3, 3 * 2**depth + 1, 3)
    return (
        (depth <= 8 and compression == filtering == 0 and interlacing <= 1)
        and re.fullmatch(rb"IHDR\.*%s(IDAT)+\.*IEND" % palette, order) is not None
        and (len(chunks[0][1]), len(chunks[-1][1])) == (13, 0)
        and all(len(body) in palettes for kind, body in chunks if kind == b"PLTE")
        and all(len(body) < _STEP for kind, body in chunks if kind[:1].islower())
    )


def without_long_texts(data: bytes) -> bytes:
    """Return a PNG without the compressed comments that are too long for Pillow to accept."""
    if b"zTXt" not in data and b"iTXt" not in data:
        return data

    def fits(kind: bytes, body: memoryview) -> bool:
        text = kind in (b"zTXt", b"iTXt") and len(body) > 1000  # Deflate's best is about 1000:1.
        return not (text and _inflates_too_far(bytes(body)))

    return with_chunks(data, fits)


def with_chunks(data: bytes, keeps: Callable[[bytes, memoryview], bool]) -> bytes:
    """Return a PNG with only some of its chunks, and nothing after its end."""
    parts, position = [data[:8]], 8
    for kind, body in _chunks(data, check=False):
        start, position = position, position + 12 + len(body)
        if keeps(kind, body):
            parts.append(data[start:position])
    return b"".join(parts)


def _inflates_too_far(body: bytes) -> bool:
    match = re.match(rb"[^\0]*\0(\0|\x01\0[^\0]*\0[^\0]*\0)", body)
    try:
        text = zlib.decompressobj().decompress(body[match.end() :], _STEP) if match else b""
    except zlib.error:
        return False
    return len(text) == _STEP


def _chunks(data: bytes, check: bool = True) -> Iterator[tuple[bytes, memoryview]]:
    view, position, kind = memoryview(data), 8, b""
    while kind != b"IEND":
        end = position + 8 + int.from_bytes(view[position : position + 4], "big")
        if end + 4 > len(data):
            raise BadInputError("truncated PNG: the file ends early")
        kind = data[position + 4 : position + 8]
        if check:
            _check_chunk(kind, view[position + 4 : end + 4], first=position == 8)
        yield kind, view[position + 8 : end]
        position = end + 4


def _check_chunk(kind: bytes, chunk: memoryview, first: bool) -> None:
    if kind[:1].islower() and kind.isalpha() and kind != b"tRNS" and not first:
        return  # A lower-case first letter marks a chunk that decoders may skip.
    if isal_zlib.crc32(chunk[:-4]) != int.from_bytes(chunk[-4:], "big"):
        raise BadInputError(f"damaged PNG: its {kind!r} chunk fails its checksum")
    if kind not in ((b"IHDR",) if first else (b"PLTE", b"tRNS", b"IDAT", b"IEND")):
        raise BadInputError(f"damaged or unusual PNG: it has a stray {kind!r} chunk")


def _pixel_bytes(data: bytes) -> int:
    width, height, depth, color, _, _, interlaced = struct.unpack_from(">IIBBBBB", data, 16)
    total = 0
    for left, top, across, down in _ADAM7 if interlaced else [(0, 0, 1, 1)]:
        columns, rows = len(range(left, width, across)), len(range(top, height, down))
        if columns:
            total += rows * (1 + (columns * _SAMPLES[color] * depth + 7) // 8)
    return total

"""Audio containers, where libsndfile needs help.

It reads what is left of a damaged WAV or OGG file and says nothing, and it refuses some whole files
that were written as a stream.
"""

import re
import struct
import zlib

from recordmill.errors import BadInputError

HEAD_BYTES = 12
_SIGNATURES = {
    "WAV": rb"(RIF[FX]|RF64)....WAVE",
    "FLAC": rb"fLaC",
    "OGG": rb"OggS",
    "MP3": rb"ID3|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]",
}
_ZEROS = re.compile(rb"\0*")
_MIRRORED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))
_LAST_PAGE = 4


def sniff(data: bytes) -> str | None:
    """Return the format that `data` starts like, if it is one that is read."""
    return next((name for name, it in _SIGNATURES.items() if re.match(it, data, re.DOTALL)), None)


def checked(data: bytes) -> tuple[str, bytes]:
    """Return a file's format, and its bytes as libsndfile reads them. Raises BadInputError."""
    if not data:
        raise BadInputError("the file is empty")
    sound = data[_start_of_sound(data) :]
    if (format_ := sniff(sound) or sniff(data)) is None:
        raise BadInputError(f"it starts with {data[:12]!r}, not as {', '.join(_SIGNATURES)} do")
    check = {"WAV": _checked_wav, "OGG": _checked_ogg}.get(format_)
    return format_, check(sound) if check else sound


def states_length(format_: str, data: bytes) -> bool:
    """Whether libsndfile knows a checked file's length. It estimates that of some MP3s."""
    return format_ != "MP3" or re.search(rb"(Xing|Info)\0\0\0", data[:64]) is not None


def with_longer_estimate(mp3: bytes) -> bytes:
    """Return an MP3 after so long a tag that the decoder reaches its end before the estimate.

    That is the file's size over that of its first frame, which may be 20 times as large as others.
    """
    size = min(20 * len(mp3), 2**28 - 1)
    return b"ID3\3\0\0" + bytes(size >> it & 127 for it in (21, 14, 7, 0)) + bytes(size) + mp3


def _start_of_sound(data: bytes) -> int:
    """Return where any ID3 tags end, and any zeros around them."""
    start = 0
    while zeros := _ZEROS.match(data, start):
        start = zeros.end()
        if not data.startswith(b"ID3", start) or len(data) < start + 10:
            break
        size = sum(byte << 7 * (3 - n) for n, byte in enumerate(data[start + 6 : start + 10]))
        has_footer = data[start + 5] & 0x10
        start += size + (20 if has_footer else 10)
    return start


def _checked_wav(data: bytes) -> bytes:
    start, order = 12, ">" if data.startswith(b"RIFX") else "<"
    (whole,) = struct.unpack_from(f"{order}I", data, 4)
    while start + 8 <= len(data):
        name, size = struct.unpack_from(f"{order}4sI", data, start)
        start += 8
        if name == b"data":
            size = int.from_bytes(data[28:36], "little") if data.startswith(b"RF64") else size
            if size == 0 and whole <= start < len(data):  # Its header was written before the sound.
                return data[: start - 4] + b"\xff" * 4 + data[start:]
            if len(data) - start < size and not _is_placeholder(size):
                found = f"found {len(data) - start:,} of {size:,} bytes of sound"
                raise BadInputError(f"truncated or damaged WAV: {found}")
            break
        start += size + size % 2
    return data


def _is_placeholder(size: int) -> bool:
    """A program that writes to a pipe cannot go back to the header, and states some huge size."""
    return size >= 0x7FFF0000 or size % 10**9 == 0


def _checked_ogg(data: bytes) -> bytes:
    start, end, is_last = 0, 0, False
    while end < len(data) and not is_last:
        start = end
        if not data.startswith(b"OggS", start) or len(data) < start + 27:
            raise BadInputError(f"truncated or damaged OGG: it has no page at byte {start:,}")
        body = start + 27 + data[start + 26]
        end = body + sum(data[start + 27 : body])
        if _with_checksum(page := data[start:end]) != page:
            found = f"the page at byte {start:,} fails its checksum"
            raise BadInputError(f"truncated or damaged OGG: {found}")
        is_last = bool(page[5] & _LAST_PAGE)
        serial = data[end + 14 : end + 18]
        if data.startswith(b"OggS", end) and (is_last or serial not in page[14:18]):
            raise BadInputError("this OGG joins several streams; encode it again")
    if is_last:
        return data
    # A recorder may stop without marking its last page (RFC 7845, section 3).
    return data[:start] + _with_checksum(page[:5] + bytes([page[5] | _LAST_PAGE]) + page[6:])


def _with_checksum(page: bytes) -> bytes:
    # Ogg's checksum is zlib's with every bit mirrored, and without its inversions.
    blank = (page[:22] + bytes(4) + page[26:]).translate(_MIRRORED)
    crc = zlib.crc32(blank, 2**32 - 1) ^ (2**32 - 1)
    return page[:22] + crc.to_bytes(4).translate(_MIRRORED) + page[26:]

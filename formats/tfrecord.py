"""TFRecord framing: a length, its checksum, the record, its checksum."""

import struct
from collections.abc import Iterator
from typing import Any

from google_crc32c import value as crc32c

_LENGTH = struct.Struct("<Q")
_CRC = struct.Struct("<I")
_HEADER = struct.Struct("<QI")

HEADER_BYTES, FOOTER_BYTES = _HEADER.size, _CRC.size


def record_header(length: int) -> bytes:
    """Return what comes before a record of this length."""
    return _HEADER.pack(length, masked(crc32c(_LENGTH.pack(length))))


def record_length(header: bytes) -> int:
    """Return the length that a record's header gives. Raises ValueError if it is damaged."""
    if len(header) < HEADER_BYTES:
        raise ValueError("its header is cut short")
    length, crc = _HEADER.unpack(header)
    if crc != masked(crc32c(header[: _LENGTH.size])):
        raise ValueError("its length fails its checksum")
    return int(length)


def masked(crc: Any) -> Any:
    """Return a CRC-32C, or an array of them, as TFRecord stores it."""
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def unframe(stream: bytes) -> Iterator[bytes]:
    """Yield the records of a TFRecord stream. Raises ValueError at the first damaged one."""
    position = 0
    while position < len(stream):
        start = position + _HEADER.size
        length = record_length(stream[position:start])
        position = start + length + _CRC.size
        if position > len(stream):
            raise ValueError("it is cut short")
        record = stream[start : start + length]
        if _CRC.unpack_from(stream, start + length)[0] != masked(crc32c(record)):
            raise ValueError("it fails its checksum")
        yield record


def records_in(member: bytes) -> list[bytes]:
    """Like `unframe`, for bytes that have passed a checksum of their own."""
    records, position, last, length_at = [], 0, len(member) - _HEADER.size, _LENGTH.unpack_from
    while position < last:
        start = position + HEADER_BYTES
        end = start + length_at(member, position)[0]
        records.append(member[start:end])
        position = end + FOOTER_BYTES
    if position != len(member):
        raise ValueError("it is cut short")
    return records

"""JSON as Python's own module writes and reads it, made fit for ijson's stricter parser."""

import codecs
import contextlib
import json
import re
from collections.abc import Iterator

import numpy as np

from recordmill.errors import BadInputError
from recordmill.storage.files import open_file

_MAX_DEPTH = 500
_OTHER_BYTES = bytes(set(range(256)) - set(b'"[]{}'))
_STEPS = np.zeros(256, np.int8)
_STEPS[list(b"[{")], _STEPS[list(b"]}")] = 1, -1
_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_NOT_FINITE = re.compile(rb"NaN|-?Infinity")
_OVER_64_BITS = re.compile(rb"(?<![\d.])-?\d{19,}(?![\d.eE])")
# No JSON has these two bytes, so they can stand in for escapes while quotes are counted.
_ESCAPES = (b"\\\\", b"\xfe"), (b'\\"', b"\xff")


class JsonStream:
    """UTF-8 in which NaN and Infinity are null, and huge ids are text."""

    def __init__(self, text: codecs.StreamReader) -> None:
        self._text, self._rest, self._in_string, self._depth = text, "", 0, 0

    def read(self, size: int) -> bytes:
        """Return about this many bytes. Raises BadInputError."""
        if not size:
            return b""
        data = self._up_to_a_comma(size).encode()
        escapes = _ESCAPES if b"\\" in data else ()
        for escape, mark in escapes:
            data = data.replace(escape, mark)
        if b"NaN" in data or b"Infinity" in data or b"0" * 19 in data.translate(_DIGITS_AS_ZEROS):
            parts, outside = data.split(b'"'), slice(self._in_string, None, 2)
            between = _NOT_FINITE.sub(b"null", b"\xfd".join(parts[outside]))
            between = _OVER_64_BITS.sub(rb'"\g<0>"', between)
            parts[outside] = between.split(b"\xfd") if parts[outside] else []
            data = b'"'.join(parts)
        self._follow_nesting(data)
        for escape, mark in escapes:
            data = data.replace(mark, escape)
        return data

    def _up_to_a_comma(self, size: int) -> str:
        """No number, word or escape goes on after a comma."""
        parts = [self._rest]
        while (part := self._text.read(size)) and "," not in part:
            parts.append(part)
        start, comma, self._rest = part.rpartition(",")
        return "".join([*parts, start, comma])

    def _follow_nesting(self, data: bytes) -> None:
        """ijson's memory grows with the square of the depth."""
        marks = np.frombuffer(data.translate(None, _OTHER_BYTES), np.uint8)
        if len(marks):
            in_string = (np.cumsum(marks == ord('"')) + self._in_string) & 1
            depths = self._depth + np.cumsum(_STEPS[marks] * (1 - in_string))
            self._in_string, self._depth = int(in_string[-1]), int(depths[-1])
            if depths.max() > _MAX_DEPTH:
                raise BadInputError(f"it is nested over {_MAX_DEPTH} deep")


@contextlib.contextmanager
def open_json(path: str, encoding: str | None) -> Iterator[JsonStream]:
    """Open a file. `encoding` is for one that has no byte order mark."""
    with open_file(path) as file:
        found = json.detect_encoding(file.read(4))
        file.seek(0)
        yield JsonStream(
            codecs.getreader(encoding if encoding and found == "utf-8" else found)(file)
        )

"""Cutting a text file into spans of whole rows, which workers then parse side by side.

Only a pass from the start can tell whether a line break is inside quotes. That pass also unzips
and decodes, but parses nothing.
"""

import bz2
import codecs
import contextlib
import itertools
import lzma
import re
from collections.abc import Callable, Iterator, Sequence
from typing import IO, Any, NamedTuple

import pyarrow as pa
from isal import igzip, isal_zlib

from recordmill.errors import DataError
from recordmill.formats.checksums import crc32c
from recordmill.formats.encodings import SAMPLE_BYTES, guess_encoding, is_plain
from recordmill.sources.tables import limits
from recordmill.sources.tables.scanning import Scan, Syntax, count_lines, whole_rows
from recordmill.storage.files import new_path, open_file, read_file, storage_for
from recordmill.text import printable

COMPRESSED = r"\.(gz|bz2|xz|zst)"
_UNPACKERS: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b": igzip.open,
    rb"BZh\d(1AY|\x17rE)": bz2.open,
    rb"\xfd7zXZ": lzma.open,
    rb"\x28\xb5\x2f\xfd": lambda file: pa.CompressedInputStream(file, "zstd"),
}


class Span(NamedTuple):
    """Whole rows in UTF-8: a range of the source file itself, or of a copy in scratch."""

    path: str
    start: int
    size: int
    crc: int
    line: int

    def read(self) -> bytes:
        """Return the rows, with a line end after the last."""
        data = read_file(self.path, self.start, self.size)
        if crc32c(data) != self.crc:
            raise DataError(f"{printable(self.path)} changed while it was being read.")
        return data if data.endswith((b"\n", b"\r")) else data + b"\n"


class OtherEncodingError(Exception):
    """A file is not in UTF-8, and must be read again in the encoding that this holds."""


class TextFile:
    """A text file's bytes as UTF-8. An `encoding` of None is guessed, from `candidates`."""

    def __init__(
        self, path: str, encoding: str | None, where: str, candidates: Sequence[str] = ()
    ) -> None:
        self._path, self._where, self._candidates = path, where, candidates
        magic = read_file(path, 0, 8)
        self._unpack = next(
            (it for start, it in _UNPACKERS.items() if re.match(start, magic)), None
        )
        with self._open() as file:
            head = file.read(len(codecs.BOM_UTF8))
        self.encoding = encoding or "utf-8"
        self._is_utf8 = codecs.lookup(self.encoding).name == "utf-8"
        self._start = len(head) if self._is_utf8 and head == codecs.BOM_UTF8 else 0
        self._must_guess = encoding is None and not self._start

    def parts(self, size: int) -> Iterator[bytes]:
        """Yield the text, about `size` bytes at a time."""
        decoder, line = codecs.getincrementaldecoder(self.encoding)(), 1
        with self._open() as file:
            file.read(self._start)
            for number in itertools.count():
                part = raw = file.read(size)
                if self._must_guess and not is_plain(raw):
                    part = raw = raw + file.read(SAMPLE_BYTES)
                    if (guess := guess_encoding(raw, self._candidates)) != self.encoding:
                        raise OtherEncodingError(guess)
                    self._must_guess = False
                if not (self._is_utf8 and part.isascii() and not decoder.getstate()[0]):
                    try:
                        text = decoder.decode(raw, final=not raw)
                    except UnicodeError as error:
                        line += raw.count(b"\n", 0, getattr(error, "start", 0))
                        raise DataError(
                            f"{self._where}, line {line:,}: found bytes that are not "
                            f"{self.encoding}. Name the file's encoding with --text-encoding, "
                            "such as gbk, shift_jis or cp1250."
                        ) from None
                    if not self._is_utf8:
                        part = (text if number else text.removeprefix("\ufeff")).encode()
                if (nul := part.find(0)) >= 0:
                    line += part.count(b"\n", 0, nul)
                    raise DataError(
                        f"{self._where}, line {line:,}: found a NUL byte, so this is not text in "
                        f"{self.encoding}. Remove it, or name the encoding with --text-encoding."
                    )
                if not raw:
                    return
                line += count_lines(part)
                yield part

    def spans(self, syntax: Syntax, skip: int, line: int, size: int, scratch: str) -> list[Span]:
        """Cut the text after its first `skip` bytes, where `line` starts, about every `size`."""
        blocks = self._blocks(syntax, skip, line, size)
        if self._is_utf8 and not self._unpack:
            return list(_spans(blocks, self._path, self._start + skip))
        path = new_path(scratch, "texts")
        with storage_for(path).create(path, durable=False) as file:
            return list(_spans(((n, data) for n, data in blocks if file.write(data)), path, 0))

    def _blocks(
        self, syntax: Syntax, skip: int, line: int, size: int
    ) -> Iterator[tuple[int, bytes]]:
        pending = b""
        for part in self.parts(size):
            pending, skip = pending + part[skip:], max(skip - len(part), 0)
            if end := whole_rows(pending, syntax):
                yield line, (block := pending[:end])
                line += count_lines(block)
            if len(pending := pending[end:]) > limits.MAX_ROW_BYTES:
                raise DataError(
                    f"{self._where}, line {line:,}: the row is over the limit of "
                    f"{limits.MAX_ROW_BYTES:,} bytes. If a quote is left open, try --quote none."
                )
        if pending:
            if not len(Scan(pending + b"\n", syntax).last_lines):
                raise DataError(
                    f"{self._where}, line {line:,}: a quote is never closed. If quotes are plain "
                    "text in this file, pass --quote none."
                )
            yield line, pending

    @contextlib.contextmanager
    def _open(self) -> Iterator[IO[bytes]]:
        try:
            with open_file(self._path) as file:
                yield self._unpack(file) if self._unpack else file
        except (EOFError, OSError, lzma.LZMAError, isal_zlib.error) as error:  # type: ignore[misc]
            if not self._unpack or getattr(error, "errno", None):
                raise
            raise DataError(f"{self._where} is damaged or cut short: {error}.") from None


def _spans(blocks: Iterator[tuple[int, bytes]], path: str, start: int) -> Iterator[Span]:
    for line, data in blocks:
        yield Span(path, start, len(data), crc32c(data), line)
        start += len(data)

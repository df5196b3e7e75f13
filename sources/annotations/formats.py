"""Telling the format of a file of annotations by its content, and reading it."""

import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from msgspec.structs import replace

from recordmill.errors import BadInputError, DataError
from recordmill.formats.images.signatures import suffix
from recordmill.reporting.findings import Question
from recordmill.schemas.source_file import SourceFile
from recordmill.sources.annotations import (
    box_table,
    coco,
    detection_records,
    labelme,
    paths,
    voc,
    yolo,
)
from recordmill.sources.annotations.model import Annotation, AnnotationFile, Options
from recordmill.sources.annotations.texts import decode, read_whole
from recordmill.sources.records import is_record_file
from recordmill.storage.base import UNREADABLE
from recordmill.storage.files import read_file
from recordmill.text import printable, quoted

HEAD_BYTES = 2**16


class Format(NamedTuple):
    """One format of annotations."""

    name: str
    suffixes: tuple[str, ...]
    signature: re.Pattern[str]
    """It is found in the start of such a file."""
    read: Callable[[AnnotationFile, Options], Iterator[Any]]
    one_image: bool
    """Whether each file is for the image of its own name, so that a fault rejects only that."""


_TABLE = Format(box_table.NAME, ("csv", "tsv", "txt"), box_table.SIGNATURE, box_table.read, False)
FORMATS = (
    Format(voc.NAME, ("xml",), voc.SIGNATURE, voc.read, True),
    Format(yolo.NAME, ("txt",), yolo.SIGNATURE, yolo.read, True),
    Format(labelme.NAME, ("json",), labelme.SIGNATURE, labelme.read, True),
    Format(coco.NAME, ("json",), coco.SIGNATURE, coco.read, False),
    _TABLE,
)
SUFFIXES = frozenset(ending for each in FORMATS for ending in each.suffixes)
_RECORDS = Format(detection_records.NAME, (), re.compile(""), detection_records.read, False)
_PLACE = re.compile(r"\w+ \d+: ")


def start_of(data: bytes) -> str:
    """Return the start of a file as text that is good enough to find a signature in."""
    return data[:HEAD_BYTES].translate(None, b"\0").decode("ascii", "ignore").replace("\r", "\n")


def format_of(name: str, start: str) -> Format | None:
    """Return the format of a file, from its name and the result of `start_of`."""
    ending = suffix(name)
    fitting = (it for it in FORMATS if ending in it.suffixes or ending not in SUFFIXES)
    return next((each for each in fitting if each.signature.search(start)), None)


def read_start(item: SourceFile) -> bytes:
    """Return enough of a file to tell its format. Raises DataError."""
    try:
        return read_file(item.path, 0, HEAD_BYTES)
    except UNREADABLE as error:
        raise DataError(f"{printable(item.path)} cannot be read: {error.strerror}.") from None


def read_annotations(file: AnnotationFile, options: Options) -> Iterator[Any]:
    """Yield a file's Annotations, and anything that it declares. Raises DataError."""
    item, found = file.item, format_of(file.item.key, start_of(options.data))
    if suffix(item.key) not in SUFFIXES and is_record_file(item.path):
        found = _RECORDS
    elif options.source.box_table_settings.get("names") and suffix(item.key) in ("csv", "tsv"):
        found = _TABLE
    if found and not found.one_image:  # Its own name may say which split it is for.
        origin = replace(file.origin, split=item.split or paths.split_of(item.key))
        yield from found.read(replace(file, origin=origin), options)
        return
    try:
        if found is None:
            raise BadInputError(_unknown(options.data))
        data = read_whole(item) if len(options.data) == HEAD_BYTES else options.data
        text, guess = decode(data, options.source.text_encoding)
        for each in found.read(file, options._replace(text=text)):
            if guess and isinstance(each, Annotation) and found.name != yolo.NAME:
                yield from _ask_encoding(each, guess)
            yield each
    except BadInputError as error:
        bad = file.annotation(found.name if found else "")
        bad.fault = f"{file.origin.key}{',' if _PLACE.match(str(error)) else ':'} {error}"
        yield bad


def _ask_encoding(found: Annotation, guess: str) -> Iterator[Question]:
    """A few letters are too few to guess from, and each file's guess could make a new class."""
    if name := next((it.name for it in found.objects if not it.name.isascii()), None):
        yield Question(
            f"{printable(found.origin.key)} is not in Unicode, and names no encoding. In {guess} "
            f"it has the class {quoted(name)}. Pass --text-encoding {guess} if that is right, or "
            "else another, such as cp1252, gb18030 or cp932.",
            "text_encoding",
        )


def _unknown(data: bytes) -> str:
    lines = enumerate(data[:HEAD_BYTES].decode(errors="replace").splitlines(), 1)
    number, line = next((each for each in lines if each[1].strip()), (1, ""))
    known = ", ".join(each.name for each in FORMATS)
    return f"line {number}: found {quoted(line.strip())}, expected annotations of {known}"

"""The bytes and the text of an annotation's file."""

import contextlib
import functools
import re
from collections.abc import Generator
from typing import Any

import yaml

from recordmill.errors import BadInputError, DataError
from recordmill.formats.encodings import decode_text
from recordmill.reporting.findings import Finding, Guess, Question
from recordmill.schemas.class_changes import class_key
from recordmill.schemas.source_file import SourceFile
from recordmill.sources.encodings import sample_of
from recordmill.storage.base import UNREADABLE
from recordmill.storage.files import read_file
from recordmill.text import printable, quoted

MAX_BYTES = 2**28
"""The limit of a file that is read whole, as all are but COCO's and tables."""
MAX_LIST_BYTES = 2**23
"""That of a list of classes."""

_MAX_NAME = 1000
# A declaration that can be read as ASCII is not in the UTF-16 that it may name.
_XML_DECLARATION = re.compile(rb"""(?i)\s*<\?xml[^>]*encoding\s*=\s*["'](?!utf)([\w.-]+)""")


def read_whole(item: SourceFile, limit: int = MAX_BYTES) -> bytes:
    """Return a file's bytes. Raises BadInputError."""
    if item.size > limit:
        raise BadInputError(f"{item.size:,} bytes is over the limit of {limit:,}")
    try:
        return read_file(item.path)
    except UNREADABLE as error:
        raise BadInputError(f"it cannot be read: {error.strerror}") from None


def decode(data: bytes, encoding: str | None) -> tuple[str, str]:
    """Return a file's text and, if that depends on a guess, what it is. Raises BadInputError.

    `encoding` is for a file that is not in Unicode, and does not declare its own.
    """
    declared = _XML_DECLARATION.match(data)
    for name in filter(None, (declared and declared[1].decode(), "utf-8", encoding)):
        with contextlib.suppress(LookupError, UnicodeError):
            if "\0" not in (text := data.decode(name)):  # UTF-16 has zeros.
                return text.removeprefix("\ufeff"), ""
    text, guess = decode_text(data)
    return text, "" if guess.startswith("utf") else guess


def read_text(
    item: SourceFile, encoding: str | None, limit: int = MAX_LIST_BYTES
) -> Generator[Finding, None, str]:
    """Return the text of a file that is for all images. Raises DataError."""
    try:
        text, guess = decode(read_whole(item, limit), encoding)
    except BadInputError as error:
        raise DataError(f"{printable(item.path)}: {error}.") from None
    if guess:
        sample = sample_of(text, guess)
        yield Guess({}, f"Read {printable(item.key)} as {sample} (see --text-encoding).")
    return text


def ask_decimal(where: str, number: str) -> Question:
    """Return the question for a number such as 1,040."""
    return Question(
        f"{printable(where)}: the mark in {quoted(number)} may separate thousands or decimals. "
        "Name the decimal mark: --decimal . or --decimal ,",
        "decimal",
    )


def load_yaml(text: str) -> Any:
    """Return only text, lists and dicts. So a class `no` is not False. Raises BadInputError."""
    try:
        return yaml.load(text.expandtabs(1), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise BadInputError(" ".join(str(error).split())) from None


@functools.lru_cache(4096, typed=True)
def class_name(name: str | int | None) -> str:
    """Return a class's name, spelled one way. Raises BadInputError if there is none."""
    if name is None or not (text := str(name).strip()):
        raise BadInputError("it has no class")
    if len(text) > _MAX_NAME:
        raise BadInputError(
            f"the name {quoted(text)} has {len(text):,} characters, expected at most {_MAX_NAME:,}"
        )
    return class_key(text)

"""The bytes and the text of an annotation's file."""

import functools

from recordmill.errors import BadInputError
from recordmill.schemas.inputs import Input
from recordmill.sources.encodings import decode_text
from recordmill.sources.files.labels import normalized
from recordmill.storage.base import UNREADABLE
from recordmill.storage.files import read_file

MAX_BYTES = 2**28
"""The limit of a file that is read whole, as all are but COCO's and tables."""
MAX_LIST_BYTES = 2**23
"""That of a list of classes."""


def read_whole(item: Input, limit: int = MAX_BYTES) -> bytes:
    """Return a file's bytes. Raises BadInputError."""
    if item.size > limit:
        raise BadInputError(f"{item.size:,} bytes is over the limit of {limit:,}")
    try:
        return read_file(item.path)
    except UNREADABLE as error:
        raise BadInputError(f"it cannot be read: {error.strerror}") from None


def as_text(data: bytes) -> str:
    """Return a file's text. Raises BadInputError."""
    return decode_text(data)[0]


@functools.lru_cache(4096, typed=True)
def class_name(name: str | int | None) -> str:
    """Return a class's name, spelled one way. Raises BadInputError if there is none."""
    if name is None or not str(name).strip():
        raise BadInputError("it has no class")
    return normalized(str(name).strip())

"""The JSON documents of a dataset, and the version of their format."""

from collections.abc import Callable
from typing import TypeVar

import msgspec

from recordmill.errors import RecordmillError, SchemaError

FORMAT_VERSION = 4
"""What this release writes, and the highest that it reads."""

T = TypeVar("T")


class _Versioned(msgspec.Struct):
    format_version: int = 1


def to_json(document: msgspec.Struct) -> bytes:
    """Return `document` as indented JSON."""
    return msgspec.json.format(msgspec.json.encode(document)) + b"\n"


def from_json(
    data: bytes, kind: type[T], where: str, damaged: Callable[[str], RecordmillError]
) -> T:
    """Parse a document, ignoring unknown fields and refusing a newer format."""
    try:
        found = msgspec.json.decode(data, type=_Versioned).format_version
        if found > FORMAT_VERSION:
            raise SchemaError(
                f"{where}: found format version {found}, expected {FORMAT_VERSION} or lower. "
                "Upgrade Recordmill to read this dataset."
            )
        return msgspec.json.decode(data, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise damaged(f"{where} is not a valid {kind.__name__.lower()}: {error}.") from None

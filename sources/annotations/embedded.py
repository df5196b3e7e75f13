"""Images that are inside a file of annotations."""

import hashlib

from recordmill.formats.images.signatures import IMAGE_SUFFIXES, sniff, suffix
from recordmill.schemas.source_file import SourceFile
from recordmill.storage.files import new_path, write_file


def embed(data: bytes, key: str, split: str | None, scratch: str) -> SourceFile:
    """Write an image to a scratch file, and return it as an input with this key."""
    if suffix(key) not in IMAGE_SUFFIXES:
        key += "." + (sniff(data) or "jpeg").lower().replace("jpeg", "jpg")
    path = new_path(scratch, "embedded")
    write_file(path, data, durable=False)
    revision = int.from_bytes(hashlib.blake2b(data, digest_size=7).digest())
    return SourceFile(key, path, key, len(data), revision, split)

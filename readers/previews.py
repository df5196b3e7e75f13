"""Writing a file that shows a dataset."""

import os
import re

from recordmill.errors import UsageError
from recordmill.storage.files import absolute, read_file, storage_for, write_file
from recordmill.text import printable

MARK = "Drawn by Recordmill"
"""What each such file says near its start."""

_START_BYTES = 512
_OWN = re.compile(
    rb'\Z|(<!doctype html>.*"generator" content="|\x89PNG.*tEXtSoftware\0|'
    rb"\xff\xd8.*\xff\xfe..|---\n# )" + MARK.encode(),
    re.DOTALL,
)
"""The start of a file that is empty, or that has the mark."""


def replaceable(path: str | os.PathLike[str]) -> str:
    """Return the full path, unless something is there that Recordmill did not draw."""
    path = absolute(path)
    found = storage_for(path).stat(path)
    if found is None or (found.kind == "file" and _OWN.match(read_file(path, 0, _START_BYTES))):
        return path
    raise UsageError(f"{printable(path)} exists, and Recordmill did not write it. Name a new file.")


def write_preview(path: str | os.PathLike[str], data: bytes) -> str:
    """Write a page or a picture, and return its full path."""
    write_file(path := replaceable(path), data)
    return path

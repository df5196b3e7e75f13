"""`--captions`: the text of the `.txt` file beside each file."""

from collections import Counter
from collections.abc import Generator
from typing import Any

import pyarrow as pa

from recordmill.errors import BadInputError
from recordmill.formats.encodings import decode_text
from recordmill.formats.images.signatures import suffix
from recordmill.formats.lists import values_of, with_columns
from recordmill.reporting.findings import IGNORED, CountedWarning, Finding, NamedWarning
from recordmill.schemas.source_file import SourceFile
from recordmill.sources.encodings import sample_of
from recordmill.sources.files.cells import decode_rows, encode_rows
from recordmill.sources.files.join import Joined, Mention
from recordmill.sources.files.labels import normalized
from recordmill.sources.files.names import FileIndex, by_key
from recordmill.sources.files.table import FileTable, rejects
from recordmill.storage.base import UNREADABLE
from recordmill.storage.files import read_file
from recordmill.store.parts import for_each_file
from recordmill.text import printable

CAPTION = "caption"
_MAX_BYTES = 2**20
_GUESSED = "Captions whose encoding was guessed (if one is garbled, save it as UTF-8)"
_UNCAPTIONED = "Files without a caption in a .txt file beside them"


class Caption(Mention):
    """A text file: `a.txt` or `a.jpg.txt` for `a.jpg`."""

    text: SourceFile

    def find(self, index: FileIndex) -> list[SourceFile]:
        return index.get(by_key, self.name)


def is_caption(path: str) -> bool:
    """Whether a file could be a caption."""
    return suffix(path) == "txt"


def as_caption(found: Any) -> Any:
    """Pass on what a listing has found, with a Caption in place of a text file."""
    is_text = isinstance(found, SourceFile) and is_caption(found.key)
    return Caption(normalized(found.key[:-4]), found) if is_text else found


def with_captions(
    files: FileTable, joined: Joined
) -> Generator[Counter[str] | Finding, None, FileTable]:
    """Return files with a caption before their other cells."""
    by_file, keys = joined.found[Caption], values_of(files["key"])
    found = [
        max((it.text for it in by_file.get(key, ())), key=lambda it: len(it.key), default=None)
        for key in keys
    ]
    used = {text.key: text for text in found if text}
    unused = {it.text.key for each in by_file.values() for it in each} - used.keys()
    yield from (CountedWarning(IGNORED, printable(key)) for key in unused)
    yield Counter({CAPTION: len(used)})
    data = dict(zip(used, for_each_file(_read, list(used.values())), strict=True))
    cells: list[bytes | None] = []
    for number, (text, before) in enumerate(zip(found, values_of(files["cells"]), strict=True)):
        try:
            caption = (yield from _decoded(text, data[text.key])) if text else None
        except BadInputError as error:
            yield from rejects(files.slice(number, 1), f"its caption cannot be read: {error}")
            cells.append(None)
            continue
        if caption is None:
            yield CountedWarning(_UNCAPTIONED, printable(keys[number]))
        cells.append(encode_rows([[caption, *row] for row in decode_rows(before)]))
    column = pa.array(cells, pa.binary())
    return with_columns(files, cells=column).filter(column.is_valid())


def _read(text: SourceFile) -> bytes | BadInputError:
    if text.size > _MAX_BYTES:
        return BadInputError(f"{text.size:,} bytes is over the limit of {_MAX_BYTES:,}")
    try:
        return read_file(text.path)
    except UNREADABLE as error:
        return BadInputError(error.strerror)


def _decoded(text: SourceFile, data: bytes | BadInputError) -> Generator[Finding, None, str | None]:
    if isinstance(data, BadInputError):
        raise data
    caption, encoding = decode_text(data)
    caption = caption.replace("\r\n", "\n").strip()
    if not encoding.startswith("utf"):
        yield NamedWarning(_GUESSED, text.key, sample_of(caption, encoding))
    return caption or None

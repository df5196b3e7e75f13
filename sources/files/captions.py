"""`--captions`: the text of the `.txt` file beside each file."""

from collections import Counter
from collections.abc import Generator, Iterator

from msgspec.structs import replace

from recordmill.errors import BadInputError
from recordmill.formats.images.signatures import suffix
from recordmill.reporting.findings import IGNORED, CountedWarning, Finding, NamedWarning
from recordmill.reporting.rejects import Reject
from recordmill.schemas.inputs import Input
from recordmill.sources.encodings import decode_text, sample_of
from recordmill.sources.files.cells import decode_rows, encode_rows
from recordmill.sources.files.labels import normalized
from recordmill.sources.files.names import without_extension
from recordmill.storage.base import UNREADABLE
from recordmill.storage.files import read_file
from recordmill.store.parts import for_each_file
from recordmill.text import printable

CAPTION = "caption"
_MAX_BYTES = 2**20
_GUESSED = "Captions whose encoding was guessed (if one is garbled, save it as UTF-8)"
_UNCAPTIONED = "Files without a caption in a .txt file beside them"


def is_caption(path: str) -> bool:
    """Whether a file could be a caption."""
    return suffix(path) == "txt"


def with_captions(
    files: list[Input], texts: list[Input]
) -> Iterator[Input | Counter[str] | Finding]:
    """Yield files with a caption before their other cells: `a.txt` or `a.jpg.txt` for `a.jpg`."""
    by_stem = {normalized(text.key[:-4]): text for text in texts}
    keys = [normalized(file.key) for file in files]
    found = [by_stem.get(key) or by_stem.get(without_extension(key)) for key in keys]
    used = {text.key: text for text in found if text}
    yield from (CountedWarning(IGNORED, printable(it.key)) for it in texts if it.key not in used)
    yield Counter({CAPTION: len(used)})
    data = dict(zip(used, for_each_file(_read, list(used.values())), strict=True))
    for file, text in zip(files, found, strict=True):
        try:
            caption = (yield from _decoded(text, data[text.key])) if text else None
        except BadInputError as error:
            yield Reject.of(file, f"its caption cannot be read: {error}")
            continue
        if caption is None:
            yield CountedWarning(_UNCAPTIONED, printable(file.key))
        rows = [[caption, *row] for row in decode_rows(file.cells)]
        yield replace(file, cells=encode_rows(rows))


def _read(text: Input) -> bytes | BadInputError:
    if text.size > _MAX_BYTES:
        return BadInputError(f"{text.size:,} bytes is over the limit of {_MAX_BYTES:,}")
    try:
        return read_file(text.path)
    except UNREADABLE as error:
        return BadInputError(error.strerror)


def _decoded(text: Input, data: bytes | BadInputError) -> Generator[Finding, None, str | None]:
    if isinstance(data, BadInputError):
        raise data
    caption, encoding = decode_text(data)
    caption = caption.replace("\r\n", "\n").strip()
    if not encoding.startswith("utf"):
        yield NamedWarning(_GUESSED, text.key, sample_of(caption, encoding))
    return caption or None

"""A version's copy of the corrections that it was built with, and the examples that they named."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec

from recordmill.formats.checksums import digest
from recordmill.formats.formulas import guarded, unguarded
from recordmill.reporting.findings import Part
from recordmill.storage.base import UNREADABLE
from recordmill.storage.files import read_file
from recordmill.store.layout import CORRECTED, CORRECTIONS
from recordmill.store.versions import Version

MAX_BYTES = 64 * 2**20
HEADER = "key", "label", "exclude"


class Correction(NamedTuple):
    """One row. An empty label leaves the source's."""

    key: str
    label: str = ""
    exclude: bool = False


class Corrected(msgspec.Struct, frozen=True, omit_defaults=True):
    """An example that a correction names, as a later build can recognise it under another key."""

    key: str
    hash: str
    size: int | None = None
    """That of its file."""
    label: str | None = None
    """The source's."""


def label_cell(label: object) -> str | None:
    """Return a label as a correction would spell it."""
    if not isinstance(label, list | tuple):
        return None if isinstance(label, bytes | None) else str(label)
    names = list(map(str, label))
    is_plain = not any(re.search(r"[;,]|^\[", it) for it in names)
    return ";".join(names) if is_plain else msgspec.json.encode(names).decode()


def corrected_part(examples: Sequence[Corrected]) -> Part:
    """Return some lines of a version's list of corrected examples."""
    return Part(CORRECTED, examples[0].key, msgspec.json.Encoder().encode_lines(examples))


def parse_corrected(data: bytes) -> list[Corrected]:
    """Return the lines of that list."""
    return msgspec.json.Decoder(Corrected).decode_lines(data)


def corrected_in(version: Version) -> list[Corrected]:
    """Return a version's list."""
    return parse_corrected(version.read(CORRECTED)) if version.has(CORRECTED) else []


def corrections_in_use(version: Version) -> list[Correction]:
    """Return those that a version was built with."""
    return from_csv(version.read(CORRECTIONS)) if version.has(CORRECTIONS) else []


def to_csv(corrections: Iterable[Correction]) -> bytes:
    """Return the file. The report's script writes the same."""
    rows = (
        (_cell(key), _cell(label), "true" if exclude else "") for key, label, exclude in corrections
    )
    csv.writer(text := io.StringIO()).writerows([HEADER, *rows])
    return text.getvalue().encode()


def from_csv(data: bytes) -> list[Correction]:
    """The inverse of `to_csv`."""
    _, *rows = csv.reader(io.StringIO(data.decode(), newline=""))
    return [Correction(unguarded(key), unguarded(label), bool(it)) for key, label, it in rows]


def corrections_code(path: object) -> str | None:
    """Return the code by which a later build tells that a user's file is as it was."""
    try:
        return f"corrections:{digest(read_file(str(path), 0, MAX_BYTES))}" if path else None
    except UNREADABLE:  # The job will say why.
        return "corrections:"


def _cell(text: str) -> str:
    # A reader of tables would take the row for a comment.
    return f"'{guarded(text)}" if text.startswith("# ") else guarded(text)

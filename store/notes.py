"""What reading each file set of a source showed, so that a later build need not read it again.

A file set is one file, or a few that can only be read together. `index/notes` holds the notes
end to end, and `index/file_sets.jsonl` has a line for each. Only the release that wrote
them reads them.
"""

import contextlib
import io
import pickle
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import msgspec
from isal import isal_zlib

from recordmill.errors import CorruptDataError
from recordmill.formats.scratch import Blob, PlainUnpickler, stage_bytes
from recordmill.reporting.findings import Part
from recordmill.store.layout import FILE_SETS, NOTES
from recordmill.store.versions import Version

NoteStage = Literal["parsed", "converted", "described"]


class _Line(msgspec.Struct, gc=False):
    file_set: str
    stage: NoteStage
    conversion: str
    size: int
    crc: int


class Note(NamedTuple):
    """The findings and stats that one stage gave for a part of a file set."""

    file_set: str
    stage: NoteStage
    conversion: str
    """That of the source's plan, if they depend on it."""
    blob: Blob

    @classmethod
    def of(
        cls, file_set: str, stage: NoteStage, conversion: str, results: list[Any], scratch: str
    ) -> "Note":
        """Stage some results, with the bytes of any blobs that they refer to."""
        pickler = pickle.Pickler(buffer := io.BytesIO(), pickle.HIGHEST_PROTOCOL)
        pickler.dispatch_table = {Blob: lambda it: (Blob, ("", 0, None, 0, it.read()))}
        pickler.dump(results)
        (blob,) = stage_bytes([isal_zlib.compress(buffer.getvalue(), 1)], scratch)
        return cls(file_set, stage, conversion, blob)

    def results(self) -> list[Any]:
        """Return what `of` was given."""
        found: list[Any] = PlainUnpickler(io.BytesIO(isal_zlib.decompress(self.blob.read()))).load()
        return found

    def parts(self) -> Iterator[Part]:
        """Yield what puts this note into the version that is being built."""
        blob = self.blob
        size, crc = (
            (blob.size or 0, blob.crc)
            if blob.path
            else (len(blob.data), isal_zlib.crc32(blob.data))
        )
        order = f"{self.file_set} {self.stage} {size} {crc}"
        yield Part(NOTES, order, blob=blob)
        yield Part(FILE_SETS, order, msgspec.json.encode(_Line(*self[:3], size, crc)) + b"\n")


def read_notes(version: Version) -> dict[str, list[Note]]:
    """Return a version's notes by their file sets, or none if they are damaged."""
    notes, start = defaultdict(list), 0
    with contextlib.suppress(CorruptDataError):
        for line in msgspec.json.Decoder(_Line).decode_lines(version.read(FILE_SETS)):
            blob = Blob(f"{version.path}/{NOTES}", start, line.size, line.crc)
            notes[line.file_set].append(Note(line.file_set, line.stage, line.conversion, blob))
            start += line.size
    return dict(notes)

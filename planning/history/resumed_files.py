"""The records that an interrupted run had already made of files."""

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from recordmill.formats.members import INDEX_ROW
from recordmill.planning.context import BuildContext
from recordmill.planning.file_table import FileTable, to_inputs, to_table
from recordmill.schemas.inputs import RecordRef
from recordmill.schemas.manifest import SourceRecord
from recordmill.storage.base import UNREADABLE
from recordmill.storage.files import read_file, storage_for
from recordmill.store.layout import CHUNKS, DRAFT
from recordmill.store.parts import parse_sources
from recordmill.store.writer import read_chunk

# What is left of a run is only a cache. Whatever is damaged or gone is made again.
_LOST = (*UNREADABLE, ValueError, msgspec.DecodeError)


class FinishedRecord(NamedTuple):
    """One file's record, in a chunk or a shard that was never published."""

    key: str
    size: int
    revision: int
    record: RecordRef


class LeftFile(NamedTuple):
    """A finished chunk or shard of a dead run."""

    path: str

    def read(self, context: BuildContext) -> Iterator[FinishedRecord]:
        """Yield its records."""
        recipe, (folder, _, name) = context.recipe, self.path.rpartition("/")
        with contextlib.suppress(*_LOST):
            if folder.endswith(CHUNKS):
                members, lines, start = read_chunk(self.path)
            else:
                stem = f"{folder}/index/{name.partition('.')[0]}"
                members = np.frombuffer(read_file(f"{stem}.members"), INDEX_ROW)
                lines, start = read_file(f"{stem}.sources.jsonl"), 0
            sources, gzip = parse_sources(lines), recipe.compression == "gzip"
            records = records_in(self.path, start, members, sources, gzip, recipe.image_name)
            for source, record in zip(sources, records, strict=True):
                if record:
                    yield FinishedRecord(source.key, source.size, source.revision, record)


def list_files(context: BuildContext) -> Iterator[LeftFile]:
    """Yield the finished chunks and shards of the run that a build resumes, if there is one."""
    for name in (CHUNKS, DRAFT) if context.resumes else ():
        folder = f"{context.resumes}/{name}"
        with contextlib.suppress(*UNREADABLE):
            names = (e.name for e in storage_for(folder).list(folder) if e.kind == "file")
            yield from (LeftFile(f"{folder}/{n}") for n in names if not n.startswith("."))


def with_finished_records(files: FileTable, bucket: list[Any]) -> FileTable:
    """Give each file any FinishedRecord in its bucket that was made of it as it is now."""
    finished = {each[:3]: each.record for each in bucket if isinstance(each, FinishedRecord)}
    if not finished:
        return files
    return to_table(
        [
            replace(item, copy=item.copy or finished.get((item.key, item.size, item.revision)))
            for item in to_inputs(files)
        ]
    )


def records_in(
    path: str,
    start: int,
    members: NDArray[Any],
    sources: list[SourceRecord],
    gzip: bool,
    image: str,
) -> Iterator[RecordRef | None]:
    """Yield where each source's record is, in a file whose members begin at `start`."""
    offset = first = 0
    for end, records, crc in members.tolist():
        for number, source in enumerate(sources[first:records]):
            member, facts = (path, start + offset, end - offset, crc, gzip), source.facts(image)
            yield (
                RecordRef(*member, number, source.digest, facts, source.fingerprint)
                if facts
                else None
            )
        offset, first = end, records

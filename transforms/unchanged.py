"""Skipping the files of rows that are as the previous version read them."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
from apache_beam.pvalue import PCollection, TaggedOutput
from msgspec.structs import replace

from recordmill.reporting.findings import PROCESSED, Code, Finding, Increment, Part
from recordmill.reporting.stats import Merged, Stats
from recordmill.schemas.manifest import SourceRecord
from recordmill.schemas.source_file import SourceFile
from recordmill.sources.base import FilesRead
from recordmill.sources.grouping import bucket_of
from recordmill.sources.kinds import row_reader
from recordmill.sources.rows import FileSet
from recordmill.store.builds import BuildContext, SourcePlan
from recordmill.store.codes import UNREADABLE_FILES
from recordmill.store.layout import SOURCES
from recordmill.store.notes import Note, NoteStage, read_notes
from recordmill.store.parts import file_digest, for_each_file, parse_sources
from recordmill.store.versions import open_version
from recordmill.text import natural_order
from recordmill.transforms.stages import AllFindings, Stage, flat_map


class SkippedFileSet(NamedTuple):
    """A file set that is not read. Its rows are in the previous version's index."""

    file_set: FileSet
    notes: list[Note]

    def converts_as(self, plan: SourcePlan) -> bool:
        """Whether a plan would make the rows of it that the previous version has."""
        return all(it.conversion == plan.conversion for it in self.notes if it.stage != "parsed")

    def replay(self, stage: NoteStage) -> Iterator[Any]:
        """Yield the findings and stats that one stage gave for it, and keep those notes."""
        for note in (it for it in self.notes if it.stage == stage):
            yield from note.results()
            yield from note.parts()


class FileToRecord(NamedTuple):
    """A file that the version must list, and the name of its file set."""

    file: SourceFile
    file_set: str | None


class Divided(NamedTuple):
    """The file sets of a source. Every file goes on with the changed ones, to be recorded."""

    changed: PCollection[tuple[str, FileSet | FileToRecord]]
    skipped: PCollection[tuple[str, SkippedFileSet]]
    stats: PCollection[Merged]
    findings: AllFindings


class SkipUnchanged(Stage):
    """Divides lists of files into file sets, and sets aside those that need no reading.

    For those, it gives the stats and findings that parsing them gave, so that the source's plan is
    what a full read would make it.
    """

    def expand(self, files: PCollection[list[SourceFile]]) -> Divided:
        found = files | flat_map(skip_unchanged, self.context)
        return Divided(found.main, found["skipped"], found.stats, (found.findings,))


def skip_unchanged(files: list[SourceFile], context: BuildContext) -> Iterator[Any]:
    """Yield the file sets to read and the files to record, and tag the other file sets."""
    records, notes = _remembered(context)
    known = for_each_file(lambda file: _if_unchanged(file, records.get(file.key)), files)
    unchanged = {record.key: record for record in known if record}
    earlier = {key: record.file_set for key, record in unchanged.items() if record.file_set}
    file_sets: dict[str, str] = {}
    read = {file.key: file for file in files if file.key not in unchanged}
    for found in row_reader(context).divide(files, earlier):
        if not isinstance(file_set := found, FileSet):
            yield found
            continue
        file_sets |= {file.key: file_set.name for file in file_set.files}
        skipped = SkippedFileSet(file_set, notes.get(file_set.name, []))
        if all(file.key in unchanged for file in file_set.files) and _are_intact(skipped.notes):
            yield from skipped.replay("parsed")
            yield TaggedOutput("skipped", (file_set.name, skipped))
        else:
            read |= {file.key: file for file in file_set.files}
            yield file_set.name, file_set
    yield from (FilesRead(list(read.values())), Increment(PROCESSED, len(read)))
    for file in files:
        file = replace(file, digest=unchanged[file.key].digest) if file.key in unchanged else file
        # A digest is taken beside the parsing of its file, and not before it.
        yield f"digests {bucket_of(file.key)}", FileToRecord(file, file_sets.get(file.key))


def record_files(files: Sequence[FileToRecord]) -> Iterator[Finding]:
    """Yield the lines of index/sources.jsonl for some files."""
    digests = for_each_file(
        lambda file: file.digest or file_digest(file), [it.file for it in files]
    )
    for (file, file_set), found in zip(files, digests, strict=True):
        record = SourceRecord(
            key=file.key,
            split=file.split,
            size=file.size,
            revision=file.revision,
            digest=found,
            file_set=file_set,
        )
        yield Part(SOURCES, natural_order(file.key), msgspec.json.encode(record) + b"\n")
        if not found:
            yield Code(UNREADABLE_FILES)


def noting(
    results: Iterable[Any], file_set: str | None, stage: NoteStage, context: BuildContext
) -> Iterator[Any]:
    """Pass results on, and then have the version keep the findings and stats among them."""
    if file_set is None or context.dry_run or context.transformed:
        yield from results
        return
    reader, kept = row_reader(context), []
    for result in results:
        if isinstance(result, Finding | Stats):
            kept.append(
                reader.to_keep(result)
                if stage == "parsed" and isinstance(result, Stats)
                else result
            )
        yield result
    yield from Note.of(file_set, stage, context.plan.conversion, kept, context.scratch).parts()


def _if_unchanged(file: SourceFile, record: SourceRecord | None) -> SourceRecord | None:
    """A file is read for its digest only if its size is as it was, and its revision is not."""
    if not (record and record.digest and (record.size, record.split) == (file.size, file.split)):
        return None
    return (
        record if record.revision == file.revision or record.digest == file_digest(file) else None
    )


def _are_intact(notes: list[Note]) -> bool:
    return bool(notes) and all(note.blob.is_intact() for note in notes)


def _remembered(context: BuildContext) -> tuple[dict[str, SourceRecord], dict[str, list[Note]]]:
    # A dry run compares the values of all rows with the previous version's.
    if not context.reuses_files or context.dry_run:
        return {}, {}
    return _remembered_in(str(context.previous), context.staging.run)


@functools.lru_cache(1)
def _remembered_in(path: str, run: str) -> tuple[dict[str, SourceRecord], dict[str, list[Note]]]:
    version = open_version(path)
    return {record.key: record for record in parse_sources(version.read(SOURCES))}, read_notes(
        version
    )

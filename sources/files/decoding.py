"""Reading and decoding the files of one example."""

import io
import itertools
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from typing import IO, Any, TypeVar

import msgspec
import pyarrow as pa
from msgspec.structs import replace

from recordmill.errors import BadInputError, LeftOutError, UnreadableInputError
from recordmill.features.contents import Columns
from recordmill.features.files import FileCodec, StoredFile
from recordmill.formats.checksums import digest
from recordmill.formats.lists import values_of, with_columns
from recordmill.reporting import crashes
from recordmill.reporting.findings import Code, Finding
from recordmill.reporting.rejects import Cause, Reject
from recordmill.schemas.manifest import ExampleFacts, FileFacts, class_names
from recordmill.schemas.schema import Schema
from recordmill.schemas.source_file import SourceFile
from recordmill.sources.files.cells import arrow_type, cell_columns
from recordmill.sources.files.table import (
    FileTable,
    are_rows,
    decode_labels,
    files_by_feature,
    files_in,
)
from recordmill.storage.base import UNREADABLE
from recordmill.storage.files import open_file, read_file
from recordmill.store.codes import UNREADABLE_FILES
from recordmill.store.downloads import digest_and_keep, local_path
from recordmill.store.parts import joint_digest

T = TypeVar("T")
Read = list[bytes | str | None]
"""The bytes of each of an example's files. Of a segment, it has only the digest."""
FILES = "\0files"
"""The column of values that holds each FileExample. No record has it."""


class FileExample(msgspec.Struct, gc=False, array_like=True):
    """An example while it is decoded, with what its review and its record still need."""

    input: SourceFile
    row_files: Sequence[SourceFile | None] = ()
    """If it is a table's row, its file for each feature. `input` then stands for them all."""
    classes: tuple[str, ...] = ()
    annotation: bytes | None = None
    has_headers: bool | None = None
    facts: ExampleFacts | None = None
    fingerprint: bytes | None = None
    reason: str | None = None
    """Why its files cannot be decoded."""
    record: tuple[int, int] | None = None
    """The shard and the record of the previous version that hold its decoded files."""
    is_stored: bool = False
    """Whether all the rest of that record is right as well."""
    staged: list[tuple[int, int] | None] | None = None
    """The start and size of each file in its batch's scratch file, if it has just been decoded."""

    @property
    def path(self) -> str:
        """Where its first file is."""
        return self.input.path

    @property
    def source_files(self) -> Sequence[SourceFile | None]:
        """Its file for each feature that is made of files."""
        return self.row_files or [self.input]

    @property
    def files(self) -> list[FileFacts | None]:
        """What decoding each file showed."""
        return self.facts.files if self.facts else []


_DECODER = msgspec.msgpack.Decoder(FileExample)


def new_examples(files: FileTable) -> list[FileExample]:
    """Return the examples of a table, of which nothing is decoded yet."""
    of_rows = (
        zip(*files_by_feature(files), strict=True) if are_rows(files) else itertools.repeat(())
    )
    classes = map(class_names, decode_labels(files["label"]))
    said = values_of(files["annotation"]), values_of(files["has_headers"])
    return list(map(FileExample, files_in(files), of_rows, classes, *said))


def examples_in(values: pa.RecordBatch) -> list[FileExample]:
    """Return the examples that some values were made of."""
    return list(map(_DECODER.decode, values_of(values[FILES])))


def read_files(example: FileExample, codecs: Sequence[FileCodec[Any]]) -> Read | BadInputError:
    """Read an example's files, or return why they cannot be had."""
    found: Read = []
    for file, codec in zip(example.source_files, codecs, strict=True):
        try:
            if file and file.segment is not None:
                found.append(digest_and_keep(file))
            else:
                found.append(read_input(file, codec) if file else None)
        except BadInputError as error:
            return naming(file, example.input.key, error)
    return found


def as_read(example: FileExample, found: Read) -> SourceFile:
    """Return an example's file with the size and digest of the bytes that were read."""
    digests = [digest(it) if isinstance(it, bytes) else it for it in found]
    joint = joint_digest(digests) if example.row_files else digests[0]
    if example.input.segment is not None:
        return replace(example.input, digest=joint)
    # The revision stays that of the listing: if the file has changed since, the next run looks.
    return replace(example.input, size=sum(map(len, filter(None, found))), digest=joint)


def decode_files(
    example: FileExample, found: Read | BadInputError, codecs: Sequence[FileCodec[Any]]
) -> list[StoredFile | None]:
    """Return what to store for the bytes of an example's files. Raises BadInputError."""
    if isinstance(found, BadInputError):
        raise found
    files: list[StoredFile | None] = []
    crashes.note_decoding(example.input.key)
    try:
        for file, data, codec in zip(example.source_files, found, codecs, strict=True):
            try:
                files.append(_prepared(file, data, codec) if file else None)
                if isinstance(data, bytes) and not example.has_headers:
                    codec.check_names_nobody(data)
            except BadInputError as error:
                raise naming(file, example.input.key, error) from None
    finally:
        crashes.note_decoding("")
    return files


def read_input(file: SourceFile, codec: FileCodec[Any]) -> bytes:
    """Return the bytes of a file. Raises BadInputError."""
    codec.check_name(file.key)
    if file.size > codec.max_bytes:
        raise BadInputError(f"{file.size:,} bytes is over the limit of {codec.max_bytes:,} a file")
    try:
        if file.start is not None:
            return read_file(file.path, file.start, file.size)
        return read_file(local_path(file))
    except UNREADABLE as error:  # Any other fault is not this file's.
        raise _unreadable(error) from None


def read_part(file: SourceFile, read: Callable[[IO[bytes]], T]) -> T | BadInputError:
    """Return what `read` makes of an open file, or else the file's fault."""
    try:
        with _open(file) as opened:
            return read(opened)
    except UNREADABLE as error:
        return _unreadable(error)
    except BadInputError as error:
        return error


def naming(file: SourceFile | None, key: str, error: BadInputError) -> BadInputError:
    """Return an error that says which file it is about, if its example's key does not."""
    return error if not file or file.key == key else type(error)(f"{file.key}: {error}")


def reject(example: FileExample, error: BadInputError) -> Iterator[Finding]:
    """Yield an example's reject. The next build tries again a file that could not be read."""
    if is_unreadable := isinstance(error, UnreadableInputError):
        yield Code(UNREADABLE_FILES)
    cause: Cause = "unreadable" if is_unreadable else "invalid"
    found = Reject.of(example.input, str(error), cause, example.classes)
    yield replace(found, fault=not isinstance(error, LeftOutError))


def with_faults(files: FileTable, results: Sequence[object]) -> FileTable:
    """Mark the examples whose result is a fault. Corrections may still name them."""
    faults = [
        {"reason": str(it), "is_unreadable": isinstance(it, UnreadableInputError)}
        if isinstance(it, BadInputError)
        else None
        for it in results
    ]
    return with_columns(files, fault=pa.array(faults)) if any(faults) else files


def without_faults(files: FileTable) -> Generator[Finding, None, FileTable]:
    """Reject the marked examples. A stored one too, or it would lose its patient or its frames."""
    if "fault" not in files.schema.names:
        return files
    faulty = files.filter(files["fault"].is_valid())
    for example, fault in zip(new_examples(faulty), faulty["fault"].to_pylist(), strict=True):
        kind = UnreadableInputError if fault["is_unreadable"] else BadInputError
        yield from reject(example, kind(fault["reason"]))
    return files.filter(files["fault"].is_null()).drop_columns("fault")


def plain_columns(files: FileTable, schema: Schema) -> dict[str, pa.Array]:
    """Return the columns of some examples that take no decoding: the label and the cells."""
    name, labels = schema.label or "label", decode_labels(files["label"])
    if schema.label in schema.columns and schema[name].class_names is None:
        column = pa.array(labels).cast(arrow_type(schema[name]), safe=False)
    elif any(isinstance(label, float) for label in labels):
        column = pa.array([float(it) if isinstance(it, int) else it for it in labels])
    else:
        column = pa.array(labels)
    return {name: column, **cell_columns(values_of(files["cells"]), schema.cells)}


def renamed(columns: Columns, names: Mapping[str, str]) -> dict[str, pa.Array]:
    """Return columns with some renamed. A new name may be that of a column that is not stored."""
    others = {name: column for name, column in columns.items() if name not in names}
    return others | {new: columns[old] for old, new in names.items() if old in columns}


def _prepared(file: SourceFile, data: bytes | str | None, codec: FileCodec[Any]) -> StoredFile:
    if isinstance(data, bytes):
        return codec.prepare(data)
    identity = file.path, file.revision
    found = read_part(file, lambda it: codec.prepare_segment(it, file.segment or 0, identity))
    if isinstance(found, BadInputError):
        raise found
    return found


def _open(file: SourceFile) -> IO[bytes]:
    if file.start is not None:
        return io.BytesIO(read_file(file.path, file.start, file.size))
    return open_file(local_path(file))


def _unreadable(error: OSError) -> UnreadableInputError:
    return UnreadableInputError(f"it cannot be read: {error.strerror}")

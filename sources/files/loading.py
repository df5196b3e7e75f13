"""A chunk of inputs to batches of examples: here files are decoded, and bad ones rejected."""

import functools
import io
from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from typing import IO, Any, NamedTuple

import msgspec
import pyarrow as pa
from msgspec.structs import replace

from recordmill.errors import BadInputError, LeftOutError, UnreadableInputError
from recordmill.features.files import FileCodec, StoredFile
from recordmill.features.kinds import file_codec
from recordmill.formats.checksums import digest
from recordmill.formats.example_parser import parse_example
from recordmill.formats.images.fingerprints import Thumbnail, fingerprint_bytes, thumbnail_of
from recordmill.formats.members import unpack_member
from recordmill.planning.file_blocks import files_in
from recordmill.planning.ordering import CHUNK_BYTES
from recordmill.reporting import crashes
from recordmill.reporting.findings import (
    PROCESSED,
    CountedWarning,
    Finding,
    Increment,
    OriginalSize,
)
from recordmill.reporting.rejects import Reject
from recordmill.schemas.inputs import MAX_FILE_BYTES, NO_REVISION, Input, RecordRef
from recordmill.schemas.manifest import Facts, Label, SourceRecord
from recordmill.schemas.recipe import Recipe
from recordmill.schemas.schema import Schema
from recordmill.sources.files.cells import arrow_type, cell_columns
from recordmill.storage.base import UNREADABLE
from recordmill.storage.files import open_file, read_file
from recordmill.store.downloads import local_path
from recordmill.store.layout import Place
from recordmill.store.parts import for_each_file, joint_digest, source_part, source_record
from recordmill.store.writer import Batch

_Files = list[StoredFile | None]
_Codecs = Mapping[str, FileCodec[Any]]


class Chunk(NamedTuple):
    """The unit of work: a few inputs that follow one another in one shard."""

    place: Place
    inputs: list[Input]
    recipe: Recipe | None = None
    """With that of a build, small images are rejected and the others get fingerprints."""

    @classmethod
    def of(cls, batch: Batch, recipe: Recipe | None = None) -> "Chunk":
        """Return the files in a batch that is yet to be loaded."""
        return cls(batch.place, files_in(batch.columns), recipe)


class _Loaded(msgspec.Struct, gc=False):
    files: _Files
    source: SourceRecord
    cells: bytes | None
    thumbnail: Thumbnail | None


class _Copied(NamedTuple):
    files: _Files
    record: RecordRef


def load_files(chunk: Chunk, schema: Schema) -> Iterator[Batch | Finding]:
    """Yield a chunk's examples, and a reject for each input that cannot be one.

    What is stored already is copied from there. A schema that names no label gets `label`.
    """
    codecs = {name: file_codec(feature) for name, feature in schema.files.items()}
    place, size, decoded = chunk.place, 0, 0
    loaded: list[_Loaded] = []
    least = chunk.recipe.least_size if chunk.recipe else (0, 0)
    fetched = for_each_file(functools.partial(_fetch, codecs=codecs), chunk.inputs)
    for position, (item, found) in enumerate(
        zip(chunk.inputs, fetched, strict=True), place.position
    ):
        if size > CHUNK_BYTES:  # Small files can hold large pictures.
            yield from _batch(place, loaded, schema)
            place, loaded, size = place._replace(position=position), [], 0
        source = source_record(item, split=place.split)
        files: _Files | None
        if isinstance(found, _Copied):
            known = item.fingerprint or found.record.fingerprint
            files, source = (
                found.files,
                replace(source, digest=found.record.digest, fingerprint=known),
            )
        else:
            decoded += 1
            files, source = yield from _decode(found, item, source, codecs)
        if files and any(least) and (why := _too_small(files, least)):
            yield Reject(source.key, why, fault=False)
            yield source_part(replace(source, reason=why, fingerprint=None))
        elif files:
            thumbnail = _thumbnail(files) if chunk.recipe and not source.fingerprint else None
            files = [it and StoredFile(it.data, it.facts) for it in files]  # Free the pixels.
            source = _with_facts(source, item, codecs, files)
            loaded.append(_Loaded(files, source, item.cells, thumbnail))
            for file in filter(None, files):
                size += len(file.data)
    yield Increment(PROCESSED, decoded)
    yield from _batch(place, loaded, schema)


def read_input(file: Input, codec: FileCodec[Any]) -> bytes:
    """Return the bytes of a file. Raises BadInputError."""
    codec.check_name(file.key)
    if file.size > MAX_FILE_BYTES:
        raise BadInputError(f"{file.size:,} bytes is over the limit of {MAX_FILE_BYTES:,} a file")
    try:
        if file.start is not None:
            return read_file(file.path, file.start, file.size)
        return read_file(local_path(file))
    except UNREADABLE as error:  # Any other fault is not this file's.
        raise UnreadableInputError(f"it cannot be read: {error.strerror}") from None


def open_input(file: Input) -> IO[bytes]:
    """Open a file, to read a part of it."""
    if file.start is not None:
        return io.BytesIO(read_file(file.path, file.start, file.size))
    return open_file(local_path(file))


def plain_columns(
    labels: list[Label], cells: Iterable[bytes | None], schema: Schema
) -> dict[str, pa.Array]:
    """Return the columns of some examples that take no decoding: the label and the cells."""
    name = schema.label or "label"
    if schema.label in schema.columns and schema[name].class_names is None:
        column = pa.array(labels).cast(arrow_type(schema[name]), safe=False)
    elif any(isinstance(label, float) for label in labels):
        column = pa.array([float(it) if isinstance(it, int) else it for it in labels])
    else:
        column = pa.array(labels)
    return {name: column, **cell_columns(cells, schema.cells)}


def findings_of(sources: Sequence[SourceRecord]) -> Iterator[Finding]:
    """Yield what decoding some files had to say of them."""
    sizes: Counter[tuple[int, int]] = Counter()
    for source in sources:
        for facts in filter(None, source.facts("").values()):
            if facts.pixels:
                sizes[facts.pixels.original] += 1
            for text in facts.pixels.remarks if facts.pixels else facts.warnings:
                yield CountedWarning(text, source.key)
    yield from (OriginalSize(*size, count) for size, count in sizes.items())


def _fetch(item: Input, codecs: _Codecs) -> _Copied | list[bytes | None] | BadInputError:
    """Return what is stored of an input, or else its files' bytes, or else why there are none."""
    if item.copy and (copied := _copy(item.copy)):
        stored = zip(copied.files, codecs.values(), strict=True)
        if all(codec.holds(file) for file, codec in stored if file):
            return copied
    found: list[bytes | None] = []
    for file, codec in zip(item.files or (item,), codecs.values(), strict=True):
        try:
            found.append(read_input(file, codec) if file else None)
        except BadInputError as error:
            return _naming(file, item, error)
    return found


def _decode(
    found: list[bytes | None] | BadInputError, item: Input, source: SourceRecord, codecs: _Codecs
) -> Generator[Finding, None, tuple[_Files | None, SourceRecord]]:
    try:
        if isinstance(found, BadInputError):
            raise found
        digests = [None if data is None else digest(data) for data in found]
        size = sum(map(len, filter(None, found)))
        # The revision stays that of the listing: if the file has changed since, the next run looks.
        source = replace(
            source, size=size, digest=joint_digest(digests) if item.files else digests[0]
        )
        crashes.note_decoding(source.key)
        files: _Files = []
        for file, data, codec in zip(item.files or [item], found, codecs.values(), strict=True):
            try:
                files.append(None if data is None else codec.prepare(data))
            except BadInputError as error:
                raise _naming(file, item, error) from None
    except BadInputError as error:
        if unread := isinstance(error, UnreadableInputError):
            source = replace(source, revision=NO_REVISION, digest=None)
        reject = Reject.of(source, str(error), "unreadable" if unread else "invalid")
        yield replace(reject, fault=not isinstance(error, LeftOutError))
        yield source_part(replace(source, reason=str(error)))
        return None, source
    finally:
        crashes.note_decoding("")
    return files, source


def _too_small(files: _Files, least: tuple[int, int]) -> str | None:
    for width, height in (it.facts.pixels.original for it in files if it and it.facts.pixels):
        if width < least[0] or height < least[1]:
            return f"{width}x{height} is smaller than --min-size {least[0]}x{least[1]}"
    return None


def _thumbnail(files: _Files) -> Thumbnail | None:
    for file in files:
        if file and file.decoded is not None and file.facts.pixels:
            return thumbnail_of(file.decoded, *file.facts.pixels.original)
    return None


def _naming(file: Input | None, item: Input, error: BadInputError) -> BadInputError:
    """Return an error that says which file it is about, if the example's key does not."""
    return error if not file or file.key == item.key else type(error)(f"{file.key}: {error}")


def _with_facts(source: SourceRecord, item: Input, codecs: _Codecs, files: _Files) -> SourceRecord:
    if not item.files and files[0] and files[0].facts.pixels:  # As format 1 has it.
        return replace(source, pixels=files[0].facts.pixels)
    facts: Facts = {name: it.facts if it else None for name, it in zip(codecs, files, strict=True)}
    return replace(source, files=facts)


def _copy(copy: RecordRef) -> _Copied | None:
    try:
        record = _member(copy.path, copy.start, copy.size, copy.crc, copy.compressed)[copy.number]
    except (*UNREADABLE, ValueError):  # Its file is still there to be decoded.
        return None
    stored = parse_example(record)
    files = [
        StoredFile(stored[name].items[0], it) if it else None for name, it in copy.facts.items()
    ]
    return _Copied(files, copy)


@functools.lru_cache(2)
def _member(path: str, start: int, size: int, crc: int, compressed: bool) -> list[bytes]:
    """Small records share a member, and are most often copied one after another."""
    return unpack_member(read_file(path, start, size), crc, compressed)


def _batch(place: Place, loaded: list[_Loaded], schema: Schema) -> Iterator[Batch | Finding]:
    made = iter(fingerprint_bytes([it.thumbnail for it in loaded if it.thumbnail]))
    sources = [
        replace(it.source, fingerprint=next(made)) if it.thumbnail else it.source for it in loaded
    ]
    columns = {"key": pa.array([source.key for source in sources], pa.string())}
    columns |= plain_columns([it.label for it in sources], (it.cells for it in loaded), schema)
    for number, (name, feature) in enumerate(schema.files.items()):
        columns |= file_codec(feature).file_columns(name, [it.files[number] for it in loaded])
    yield from findings_of(sources)
    yield Batch(place, columns, sources)

"""A chunk of image files to batches of examples."""

import functools
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa
from msgspec.structs import replace

from recordmill.errors import BadInputError, UnreadableInputError
from recordmill.features.image import image_columns
from recordmill.formats.checksums import digest
from recordmill.formats.example_parser import parse_example
from recordmill.formats.images.signatures import CAMERA_RAW_SUFFIXES, suffix
from recordmill.formats.images.stored import Prepared, prepare_image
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
    Reject,
)
from recordmill.schemas.features import Preprocessing
from recordmill.schemas.inputs import MAX_FILE_BYTES, NO_REVISION, Input, RecordRef
from recordmill.schemas.manifest import Pixels, SourceRecord
from recordmill.storage.base import UNREADABLE
from recordmill.storage.files import read_file
from recordmill.store.downloads import local_path
from recordmill.store.layout import Place
from recordmill.store.parts import for_each_file, source_part, source_record
from recordmill.store.writer import Batch


class Chunk(NamedTuple):
    """The unit of work: a few inputs that follow one another in one shard."""

    place: Place
    inputs: list[Input]

    @classmethod
    def of(cls, batch: Batch) -> "Chunk":
        """Return the files in a batch that is yet to be loaded."""
        return cls(batch.place, files_in(batch.columns))


class _Loaded(NamedTuple):
    image: Prepared
    source: SourceRecord


class _Copied(NamedTuple):
    image: Prepared
    copy: RecordRef


def load_images(chunk: Chunk, steps: Preprocessing) -> Iterator[Batch | Finding]:
    """Yield a chunk's examples, and a reject for each file that cannot be one.

    An image that is stored already is copied from there.
    """
    place, size, decoded = chunk.place, 0, 0
    loaded: list[_Loaded] = []
    fetched = for_each_file(functools.partial(_fetch, steps=steps), chunk.inputs)
    for position, (item, found) in enumerate(
        zip(chunk.inputs, fetched, strict=True), place.position
    ):
        if size > CHUNK_BYTES:  # Small files can hold large pictures.
            yield from _batch(place, loaded)
            place, loaded, size = place._replace(position=position), [], 0
        source = source_record(item, split=place.split)
        if isinstance(found, _Copied):
            image, copy = found
            result: _Loaded | None
            result = _Loaded(image, replace(source, digest=copy.digest, pixels=copy.pixels))
        else:
            decoded += 1
            result = yield from _decode(found, source, steps)
        if result:
            loaded.append(result)
            size += len(result.image.data)
    yield Increment(PROCESSED, decoded)
    yield from _batch(place, loaded)


def read_image_file(path: str, size: int = 0) -> bytes:
    """Return the bytes of a file that was listed at this size, if any. Raises BadInputError."""
    if suffix(path) in CAMERA_RAW_SUFFIXES:  # Read as TIFF, most give only their thumbnail.
        raise BadInputError("camera raw files are not supported; export it as JPEG or TIFF")
    if size > MAX_FILE_BYTES:
        raise BadInputError(f"{size:,} bytes is over the limit of {MAX_FILE_BYTES:,} a file")
    try:
        return read_file(path)
    except UNREADABLE as error:  # Any other fault is not this file's.
        raise UnreadableInputError(f"it cannot be read: {error.strerror}") from None


def label_column(sources: list[SourceRecord]) -> pa.Array:
    """Return the labels of some sources, as floats if any is one."""
    labels = [source.label for source in sources]
    if any(isinstance(label, float) for label in labels):
        labels = [float(label) if isinstance(label, int) else label for label in labels]
    return pa.array(labels)


def findings_of(sources: Sequence[SourceRecord]) -> Iterator[Finding]:
    """Yield what decoding some files had to say of them."""
    sizes = Counter(source.pixels.original for source in sources if source.pixels)
    yield from (OriginalSize(*size, count) for size, count in sizes.items())
    for source in sources:
        if source.pixels and source.pixels.remarks:
            yield from (CountedWarning(text, source.key) for text in source.pixels.remarks)


def _fetch(item: Input, steps: Preprocessing) -> _Copied | bytes | BadInputError:
    """Return an input's stored image, or else its file's bytes, or else why there are none."""
    try:
        return (item.copy and _copy(item.copy, steps)) or read_image_file(
            local_path(item), item.size
        )
    except BadInputError as error:
        return error


def _decode(
    data: bytes | BadInputError, source: SourceRecord, steps: Preprocessing
) -> Generator[Finding, None, _Loaded | None]:
    try:
        if isinstance(data, BadInputError):
            raise data
        # The revision stays that of the listing: if the file has changed since, the next run looks.
        source = replace(source, size=len(data), digest=digest(data))
        crashes.note_decoding(source.key)
        image = prepare_image(data, steps)
    except BadInputError as error:
        if unread := isinstance(error, UnreadableInputError):
            source = replace(source, revision=NO_REVISION, digest=None)
        yield Reject(source.key, str(error), cause="unreadable" if unread else "invalid")
        yield source_part(replace(source, reason=str(error)))
        return None
    finally:
        crashes.note_decoding("")
    pixels = Pixels(image.height, image.width, image.moments, image.remarks, image.original)
    return _Loaded(image, replace(source, pixels=pixels))


def _copy(copy: RecordRef, steps: Preprocessing) -> _Copied | None:
    try:
        record = _member(copy.path, copy.start, copy.size, copy.crc, copy.compressed)[copy.number]
    except (*UNREADABLE, ValueError):  # Its file is still there to be decoded.
        return None
    data, pixels = parse_example(record)[copy.feature].items[0], copy.pixels
    image = Prepared(data, pixels.height, pixels.width, steps.channels, pixels.moments, [])
    return _Copied(image, copy)


@functools.lru_cache(2)
def _member(path: str, start: int, size: int, crc: int, compressed: bool) -> list[bytes]:
    """Small records share a member, and are most often copied one after another."""
    return unpack_member(read_file(path, start, size), crc, compressed)


def _batch(place: Place, loaded: list[_Loaded]) -> Iterator[Batch | Finding]:
    images, sources = [each.image for each in loaded], [each.source for each in loaded]
    columns = {
        **image_columns("image", images),
        "height": pa.array([image.height for image in images], pa.int64()),
        "width": pa.array([image.width for image in images], pa.int64()),
        "label": label_column(sources),
        "key": pa.array([source.key for source in sources], pa.string()),
    }
    yield from findings_of(sources)
    yield Batch(place, columns, sources)

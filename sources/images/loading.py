"""A chunk of image files to batches of examples."""

from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa

from recordmill.errors import BadInputError
from recordmill.formats.byte_rows import bytes_column
from recordmill.formats.checksums import digest
from recordmill.formats.files import read_file
from recordmill.formats.storage import UNREADABLE
from recordmill.schemas.features import Preprocessing
from recordmill.schemas.manifest import SourceRecord
from recordmill.sources.images.preparing import Prepared, prepare_image
from recordmill.sources.images.signatures import CAMERA_RAW_SUFFIXES, suffix
from recordmill.store.chunks import CHUNK_BYTES, Chunk, Place
from recordmill.store.inputs import MAX_FILE_BYTES, Input
from recordmill.store.notes import PROCESSED, Note, Reject, Sighting
from recordmill.store.writer import Batch


class _Loaded(NamedTuple):
    image: Prepared
    source: SourceRecord


def load_images(chunk: Chunk, steps: Preprocessing) -> Iterator[Batch | Note]:
    """Yield a chunk's examples, and a reject for each file that cannot be one."""
    place, size = chunk.place, 0
    loaded: list[_Loaded] = []
    yield Sighting(PROCESSED, "", len(chunk.inputs))
    for position, item in enumerate(chunk.inputs, place.position):
        if size > CHUNK_BYTES:  # Small files can hold large pictures.
            yield _batch(place, loaded)
            place, loaded, size = place._replace(position=position), [], 0
        try:
            loaded.append(_load(item, place.split, steps))
        except BadInputError as error:
            yield Reject(item.key, str(error))
        else:
            size += len(loaded[-1].image.data)
            yield from (Sighting(remark, item.key) for remark in loaded[-1].image.remarks)
    yield _batch(place, loaded)


def read_image_file(path: str, size: int = 0) -> bytes:
    """Return the bytes of a file that was listed at this size, if any. Raises BadInputError."""
    if suffix(path) in CAMERA_RAW_SUFFIXES:  # Read as TIFF, most give only their thumbnail.
        raise BadInputError("camera raw files are not supported; export it as JPEG or TIFF")
    if size > MAX_FILE_BYTES:
        raise BadInputError(f"{size:,} bytes is over the limit of {MAX_FILE_BYTES:,} a file")
    try:
        return read_file(path)
    except UNREADABLE as error:  # Any other fault is not this file's.
        raise BadInputError(f"it cannot be read: {error.strerror}") from None


def image_columns(name: str, images: list[Prepared]) -> dict[str, pa.Array]:
    """Return the column of some images, and those of their shapes and moments."""
    shapes = [(image.height, image.width, image.channels) for image in images]
    return {
        name: bytes_column([image.data for image in images]),
        f"{name}/shape": pa.array(shapes, pa.list_(pa.int64())),
        f"{name}/moments": pa.array([image.moments for image in images], pa.list_(pa.int64())),
    }


def _load(item: Input, split: str, steps: Preprocessing) -> _Loaded:
    data = read_image_file(item.path, item.size)
    source = SourceRecord(
        key=item.key,
        split=split,
        size=len(data),
        modified=item.modified,
        digest=digest(data),
        label=item.label,
        group=item.group,
    )
    return _Loaded(prepare_image(data, steps), source)


def _batch(place: Place, loaded: list[_Loaded]) -> Batch:
    images, sources = [each.image for each in loaded], [each.source for each in loaded]
    labels = [source.label for source in sources]
    if any(isinstance(label, float) for label in labels):
        labels = [float(label) if isinstance(label, int) else label for label in labels]
    columns = {
        **image_columns("image", images),
        "height": pa.array([image.height for image in images], pa.int64()),
        "width": pa.array([image.width for image in images], pa.int64()),
        "label": pa.array(labels),
        "key": pa.array([source.key for source in sources], pa.string()),
    }
    return Batch(place, columns, sources)

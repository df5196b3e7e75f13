"""Reading a page of annotations or masks, and sending each to the bucket of its image's name."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import msgspec

from recordmill.formats.scratch import Piece, stage_bytes
from recordmill.reporting.findings import ANNOTATIONS_READ, Finding, Increment
from recordmill.reporting.stats import Stats
from recordmill.schemas.images import Images
from recordmill.sources.annotations import formats, paths, yolo
from recordmill.sources.annotations.finding import Page
from recordmill.sources.annotations.mask_survey import MaskFile, survey_masks
from recordmill.sources.annotations.model import (
    Annotation,
    Declared,
    Options,
)
from recordmill.sources.annotations.pairing import Found
from recordmill.sources.annotations.split_lists import Listed
from recordmill.sources.annotations.stats import AnnotationStats
from recordmill.sources.grouping import KV, bucket_of
from recordmill.storage.files import concurrently

_BUCKETS = 64
_HELD_OBJECTS = 20_000
_DECODER = msgspec.msgpack.Decoder(list[Found])


class Parcel(NamedTuple):
    """Staged annotations, masks or lines of lists. Sorted, parcels are in the order of reading."""

    page: int
    number: int
    piece: Piece


def bucket_for(name: str) -> str:
    """Return the bucket that an image shares with whatever could name it."""
    return bucket_of(paths.base_of(name), _BUCKETS)


def read_page(page: Page, source: Images, scratch: str) -> Iterator[KV | Stats | Finding]:
    """Yield a page's contents in parcels, so that Beam has only references to shuffle."""
    held, size, sent, total = defaultdict[str, list[Found]](list), 0, 0, 0
    for found in _read(page.items, Options(source, scratch)):
        if isinstance(found, Declared):
            yield AnnotationStats(declared={found.file: found})
        elif not isinstance(found, Found):
            yield found
        else:
            held[bucket_for(found.image)].append(found)
            count = (
                len(found.objects) if isinstance(found, Annotation) else isinstance(found, MaskFile)
            )
            size, total = size + count + 1, total + count
            if size > _HELD_OBJECTS:
                yield from _parcels(held, page.number, sent := sent + 1, scratch)
                held, size = defaultdict(list), 0
    yield from _parcels(held, page.number, sent + 1, scratch)
    yield Increment(ANNOTATIONS_READ, total)


def open_parcels(parcels: Iterable[Parcel]) -> list[Found]:
    """Return what some parcels hold."""
    return [found for parcel in sorted(parcels) for found in _DECODER.decode(parcel.piece.read())]


def _read(items: Any, options: Options) -> Iterator[Any]:
    if isinstance(items[0], MaskFile):
        yield from survey_masks(items, options.source)
    elif isinstance(items[0], Listed):
        yield from items
    else:
        names = {}
        starts = concurrently(formats.read_start, (it.item for it in items), items[0].item.path)
        for file, start in zip(items, starts, strict=True):
            for found in formats.read_annotations(file, options._replace(data=start)):
                if file.names and isinstance(found, Annotation) and found.format == yolo.NAME:
                    names[file.names.file] = file.names
                yield found
        yield from names.values()


def _parcels(held: dict[str, list[Found]], page: int, number: int, scratch: str) -> Iterator[KV]:
    pieces = stage_bytes(list(map(msgspec.msgpack.encode, held.values())), scratch)
    return ((key, Parcel(page, number, piece)) for key, piece in zip(held, pieces, strict=True))

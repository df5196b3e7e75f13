"""Choosing examples of each class, and decoding them from the shards."""

import base64
import functools
import io
import itertools
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from recordmill.features.kinds import codec_for
from recordmill.formats.images.pixels import Pixels, to_image
from recordmill.readers import overlay
from recordmill.readers.cells import cell_text, label_and_key
from recordmill.readers.dataset import Split
from recordmill.readers.pictures import picture_in
from recordmill.readers.values import decode_record, without_missing
from recordmill.schemas.annotation_features import Boxes
from recordmill.schemas.manifest import SourceRecord
from recordmill.store.parts import parse_sources
from recordmill.store.split_reader import Placed
from recordmill.store.versions import Version, read_checked

MAX_COLUMNS = 40

_SCANNED_NAMES = 2_000_000
_SCANNED_RECORDS = 50_000
_SCANNED_BYTES = 256 * 2**20
_THUMBNAIL_SIDE = 176
_SMALL_SIDE = 64
_NOTES = 3
_SOUND_BYTES = 16 * 2**20
"""What all recordings on a page share. Each is cut to its part of this."""


class Thumbnail(NamedTuple):
    """A picture as a data URL."""

    url: str
    is_small: bool


class Sample(NamedTuple):
    """One example, ready to show."""

    split: str
    key: str
    label: str
    cells: list[str]
    thumbnail: Thumbnail | None
    notes: list[str]
    """Its first few values from a table, to show under its picture."""
    sounds: list[str]
    """The start of each of its recordings, as a data URL."""


class Group(NamedTuple):
    """The samples of a class, or of a split that has no classes."""

    title: str
    examples: int
    samples: list[Sample]
    unit: str = "example"


def sample_groups(version: Version, classes: int, each: int, loose: int) -> list[Group]:
    """Return `each` samples of the first `classes`, and `loose` ones of a split without any."""
    totals: Counter[int] = Counter()
    chosen: defaultdict[int, list[Sample]] = defaultdict(list)
    others = []
    count = min(classes, len(version.schema.classes)) * each + loose * len(version.manifest.splits)
    sample = functools.partial(_sample, sound_bytes=_SOUND_BYTES // max(count, 1))
    for name, info in version.manifest.splits.items():
        split, counts = Split(version, name), dict(enumerate(info.class_counts[:classes]))
        totals.update(counts)
        if counts:
            wanted = Counter({id_: min(n, each - len(chosen[id_])) for id_, n in counts.items()})
            for id_, placed in _find_classes(version, split, +wanted):
                chosen[id_].append(sample(split, placed))
        else:
            first = split.reader.records(range(min(loose, len(split))))
            title = f"{name}, unlabelled" if version.schema.label and not info.labelled else name
            others.append(Group(title, len(split), [sample(split, placed) for placed in first]))
    titles, unit = version.schema.classes, "object" if version.schema.name_of(Boxes) else "example"
    return [Group(str(titles[id_]), n, chosen[id_], unit) for id_, n in totals.items()] + others


def thumbnails_of(version: Version, keys: Collection[str]) -> dict[str, Thumbnail | None]:
    """Return the pictures of those of some photos that are quick to find."""
    found = {}
    for name in version.manifest.splits if keys else ():
        split = Split(version, name)
        for position, source in listed_sources(version, name):
            if source.key in keys:
                found[source.key] = _sample(split, split.reader.record(position)).thumbnail
    return found


def _find_classes(
    version: Version, split: Split, wanted: Counter[int]
) -> Iterator[tuple[int, Placed]]:
    """Yield records of the wanted classes, until there are enough or the search has been long."""
    has_lists = any(shard.sources for shard in version.split(split.name).shards)
    by_name = has_lists and not version.schema.transformed
    left = wanted.total()
    for ids, place in (
        (_listed_ids(version, split) if by_name else _stored_ids(split)) if left else ()
    ):
        for id_ in (id_ for id_ in ids if wanted[id_]):
            yield id_, split.reader.record(place) if isinstance(place, int) else place
            wanted[id_], left = wanted[id_] - 1, left - 1
        if not left:
            return


def _listed_ids(version: Version, split: Split) -> Iterator[tuple[list[int], int | Placed]]:
    ids: dict[object, int] = {str(name): id_ for id_, name in enumerate(version.schema.classes)}
    for position, source in listed_sources(version, split.name):
        names = source.label if isinstance(source.label, tuple) else [source.label]
        yield [ids[name] for name in names if name in ids], position


def _stored_ids(split: Split) -> Iterator[tuple[list[int], int | Placed]]:
    # At random, as a split may be sorted by class.
    records, size = split.reader.shuffled(range(len(split)), np.random.default_rng(0)), 0
    label = str(split.schema.label)
    codec = codec_for(split.schema[label])
    for placed in itertools.islice(records, _SCANNED_RECORDS):
        if (size := size + len(placed.record)) > _SCANNED_BYTES:
            return
        value = decode_record(placed.record, split.schema, placed.where, [label])[label]
        yield list(dict.fromkeys(codec.class_ids(value))), placed


def listed_sources(version: Version, split: str) -> Iterator[tuple[int, SourceRecord]]:
    """Yield the first photos of a split, if there is such a one, with their positions."""
    files = (shard.sources for name, shard in version.shards if name == split and shard.sources)
    sources = (each for file in files for each in parse_sources(read_checked(version.path, file)))
    return enumerate(itertools.islice(sources, _SCANNED_NAMES))


def _sample(split: Split, placed: Placed, sound_bytes: int = 0) -> Sample:
    schema = split.schema
    example = without_missing(decode_record(placed.record, schema, placed.where), schema)
    pixels = picture_in(example, schema)
    label, key = label_and_key(example, schema)
    shown = [name for name in schema.features if name != schema.label][:MAX_COLUMNS]
    cells = [cell_text(example.get(name), schema[name]) for name in shown]
    noted = [(name, each) for name, each in schema.cells.items() if name != schema.key][:_NOTES]
    notes = [f"{name}: {cell_text(example.get(name), each)}" for name, each in noted]
    files = [(name, each) for name, each in schema.files.items() if name in example]
    sounds = (codec_for(each).sound(example[n], sound_bytes // len(files)) for n, each in files)
    urls = [_data_url("audio/wav", sound) for sound in sounds if sound]
    thumbnail = (
        None
        if pixels is None
        else _thumbnail(pixels, overlay.SIDE if schema.annotations else _THUMBNAIL_SIDE)
    )
    return Sample(split.name, key, label, cells, thumbnail, notes, urls)


def _thumbnail(pixels: Pixels, side: int) -> Thumbnail:
    image, file = to_image(pixels), io.BytesIO()
    is_small = max(image.size) <= _SMALL_SIDE
    image.thumbnail((side, side))
    kind = "png" if is_small or image.mode == "RGBA" else "jpeg"
    image.save(file, kind, quality=80)
    return Thumbnail(_data_url(f"image/{kind}", file.getvalue()), is_small)


def _data_url(kind: str, data: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"

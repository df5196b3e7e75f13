"""Choosing examples of each class, and decoding them from the shards."""

import base64
import io
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from recordmill.features.kinds import codec_for
from recordmill.formats.images.pixels import Pixels, to_image
from recordmill.readers.cells import cell_text, class_ids, label_and_key
from recordmill.readers.columns import read_class_ids
from recordmill.readers.dataset import Dataset
from recordmill.readers.pictures import picture_in
from recordmill.readers.report.lookup import find_positions
from recordmill.readers.split import Split
from recordmill.readers.values import Example, read_examples
from recordmill.schemas.annotation_features import Boxes
from recordmill.store.versions import Version

MAX_COLUMNS = 40

_SCANNED_RECORDS = 50_000
_SCANNED_BYTES = 256 * 2**20
_PICTURE_BYTES = 10 * 2**20
"""What all samples on a page share. A picture that is over its part is made smaller."""
_REVIEWED_BYTES = 20_000
_SIDE, _SIDE_OF_MANY, _MANY = 352, 176, 300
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
    classes: list[str]


class Group(NamedTuple):
    """The samples of a class, or of a split that has no classes."""

    title: str
    examples: int
    samples: list[Sample]
    unit: str = "example"


class _Room(NamedTuple):
    """What one example may take of the page."""

    side: int
    picture_bytes: int
    sound_bytes: int


def sample_groups(data: Dataset, classes: int, each: int, loose: int) -> list[Group]:
    """Return `each` samples of the first `classes`, and `loose` ones of a split without any."""
    version, totals = data._described(), Counter[int]()
    chosen: defaultdict[int, list[Sample]] = defaultdict(list)
    others, splits = [], version.manifest.splits
    count = min(classes, len(version.schema.classes)) * each + loose * len(splits) or 1
    room = _Room(
        _SIDE if count <= _MANY else _SIDE_OF_MANY, _PICTURE_BYTES // count, _SOUND_BYTES // count
    )
    later = [info.class_counts for info in splits.values()]
    for name, info in splits.items():
        split, counts = data[name], dict(enumerate(later.pop(0)[:classes]))
        totals.update(counts)
        if counts:
            # Each later split is left a quarter, so that a filter by split finds some.
            saved = {id_: sum(min(it[id_], each // 4) for it in later if it) for id_ in counts}
            wanted = {
                id_: min(n, each - len(chosen[id_]) - saved[id_]) for id_, n in counts.items()
            }
            found = list(_find_classes(version, split, +Counter(wanted)))
            samples = _samples(split, [position for _, position in found], room)
            for (id_, _), sample in zip(found, samples, strict=True):
                chosen[id_].append(sample)
        else:
            first = _samples(split, range(min(loose, len(split))), room)
            title = f"{name}, unlabelled" if version.schema.label and not info.labelled else name
            others.append(Group(title, len(split), list(first)))
    titles, unit = version.schema.classes, "object" if version.schema.name_of(Boxes) else "example"
    return [Group(str(titles[id_]), n, chosen[id_], unit) for id_, n in totals.items()] + others


def find_samples(version: Version, names: Collection[str]) -> dict[str, Sample]:
    """Return the examples that `find_positions` finds by these names, for a person to review."""
    splits = {name: Split(version, name) for name in version.manifest.splits}
    room = _Room(_SIDE, _REVIEWED_BYTES, 0)
    return {
        name: next(_samples(splits[split], [number], room))
        for name, (split, number) in find_positions(version, names).items()
    }


def _find_classes(
    version: Version, split: Split, wanted: Counter[int]
) -> Iterator[tuple[int, int]]:
    """Yield the wanted classes and positions, until there are enough or the search is long."""
    is_listed = version.lists_files and not version.schema.annotations
    if not (left := wanted.total()):
        return
    for ids, place in _listed_ids(split) if is_listed else _stored_ids(split):
        for id_ in filter(wanted.get, ids):
            yield id_, place
            wanted[id_], left = wanted[id_] - 1, left - 1
        if not left:
            return


def _listed_ids(split: Split) -> Iterator[tuple[list[int], int]]:
    for places, part in split.reader.by_shard():
        yield from zip(read_class_ids(part, split.schema), places.tolist(), strict=True)


def _stored_ids(split: Split) -> Iterator[tuple[list[int], int]]:
    # At random, as a split may be sorted by class.
    windows = split.reader.shuffled(range(len(split)), np.random.default_rng(0))
    schema, count, size = split.schema, 0, 0
    for records in split.reader.read(windows):
        examples = read_examples([records], schema, [str(schema.label)])
        yield from zip((class_ids(it, schema) for it in examples), records.positions, strict=True)
        count, size = count + len(records.data), size + sum(map(len, records.data))
        if count >= _SCANNED_RECORDS or size > _SCANNED_BYTES:
            return


def _samples(split: Split, positions: Sequence[int], room: _Room) -> Iterator[Sample]:
    blocks = split.reader.read([np.array(positions, np.int64)])
    examples = read_examples(blocks, split.schema, fill=False, lazily=True)
    return (_sample(split, example, room) for example in examples)


def _sample(split: Split, example: Example, room: _Room) -> Sample:
    schema = split.schema
    pixels = picture_in(example, schema)
    label, key = label_and_key(example, schema)
    shown = [name for name in schema.features if name != schema.label][:MAX_COLUMNS]
    cells = [cell_text(example.get(name), schema[name]) for name in shown]
    noted = [(name, each) for name, each in schema.cells.items() if name != schema.key][:_NOTES]
    notes = [f"{name}: {cell_text(example.get(name), each)}" for name, each in noted]
    files = [
        (name, each) for name, each in schema.files.items() if name in example and room.sound_bytes
    ]
    sounds = (
        codec_for(each).sound(example[n], room.sound_bytes // len(files)) for n, each in files
    )
    urls = [_data_url("audio/wav", sound) for sound in sounds if sound]
    thumbnail = None if pixels is None else _thumbnail(pixels, room)
    ids = class_ids(example, schema)
    classes = [str(schema.classes[id_]) for id_ in ids if id_ < len(schema.classes)]
    return Sample(split.name, key, label, cells, thumbnail, notes, urls, classes)


def _thumbnail(pixels: Pixels, room: _Room) -> Thumbnail:
    image, side = to_image(pixels), room.side
    is_small = max(image.size) <= _SMALL_SIDE
    kind = "png" if is_small or image.mode == "RGBA" else "jpeg"
    while True:
        image.thumbnail((side, side))
        image.save(file := io.BytesIO(), kind, quality=75)
        if file.tell() <= room.picture_bytes or side == 1:
            return Thumbnail(_data_url(f"image/{kind}", file.getvalue()), is_small)
        side = max(max(image.size) * 4 // 5, 1)


def _data_url(kind: str, data: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"

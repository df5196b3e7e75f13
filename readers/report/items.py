"""Examples as the page takes them: their values as JSON, and their pictures and sounds as files."""

import base64
import functools
import io
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from recordmill.features.kinds import codec_for
from recordmill.formats.images.pixels import Pixels, to_image
from recordmill.formats.ranges import Positions
from recordmill.readers.cells import cell_text, class_ids, plain_value
from recordmill.readers.overlay import annotation_layer, class_color, fitted_size
from recordmill.readers.pictures import picture_names
from recordmill.readers.report.catalog import Catalog
from recordmill.readers.values import Example, ExampleColumns
from recordmill.schemas.features import Feature
from recordmill.sources.corrections import plain_key
from recordmill.storage.base import in_threads
from recordmill.store.corrections import corrected_in, label_cell
from recordmill.text import shortened

LAYER = "layer"
MAX_COLUMNS = 200
_LAYER_SIDES = 320, 640
"""Between these, its lines are neither coarse nor too thin to see."""
_SMALL_SIDE = 64
_THREADS = 4
_LARGEST_EXACT = 2**53
_TYPES = {b"\xff\xd8": "image/jpeg", b"\x89P": "image/png", b"RI": "audio/wav"}


class Room(NamedTuple):
    """What one picture or sound may take."""

    side: int
    size: int


class Items:
    """Describes the examples of a catalog."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog, self._schema = catalog, catalog.schema
        schema, version = catalog.schema, catalog.reader.version
        first = next(catalog.read(np.arange(min(len(catalog), 1))), None)
        # Only its bytes tell whether a feature of bytes is a picture.
        self.pictures = [
            name
            for name in picture_names(schema)
            if not schema[name].is_annotation
            if schema[name].is_media or (first and _pixels(first[1], name, 0, 1) is not None)
        ]
        self.sounds = [it for it in self.pictures if hasattr(schema[it], "sample_rate")]
        others = {*self.pictures, *schema.annotations, schema.label, schema.key}
        self.columns = [it for it in schema.features if it not in others]
        self._source_labels = {it.key: it.label for it in corrected_in(version)}

    @property
    def media(self) -> list[str]:
        """The names of the files that an example may have."""
        pictures = (f"picture{n}" for n in range(len(self.pictures)))
        sounds = (f"sound{self.pictures.index(it)}" for it in self.sounds)
        return [
            *pictures,
            *sounds,
            *([LAYER] if self._schema.annotations and self.pictures else []),
        ]

    def described(
        self, ids: Positions, columns: int = MAX_COLUMNS, text: int = 200, room: Room | None = None
    ) -> list[dict[str, Any]]:
        """Return some examples in the order given. With `room`, they hold their files."""
        names, found = self.columns[:columns], {}
        for own, block in self._catalog.read(
            ids, None if room else [*names, str(self._schema.label)]
        ):
            plain = block.only([*names, str(self._schema.label)]).examples(fill=False)
            for id_, example in zip(own.tolist(), plain, strict=True):
                found[id_] = self._described(id_, example, names, text)
            if room:
                files = functools.partial(self._data_urls, block, own.tolist(), room)
                for row, urls in enumerate(in_threads(files, range(len(own)), _THREADS)):
                    found[own[row]]["media"] = urls
        return [found[it] for it in ids.tolist()]

    def file(self, id_: int, name: str, room: Room) -> bytes | None:
        """Return one of the `media` of an example, if it has that."""
        ((_, block),) = self._catalog.read(np.array([id_]))
        return self._file(block, 0, id_, name, room)

    def _described(
        self, id_: int, example: Example, names: Collection[str], text: int
    ) -> dict[str, Any]:
        catalog, schema, label = self._catalog, self._schema, str(self._schema.label)
        ids = sorted(class_ids(example, schema))
        classes, target = (
            [str(schema.classes[it]) for it in ids],
            plain_key(str(catalog.source_keys[id_])),
        )
        number = (
            _cell(example.get(label), schema[label], text)
            if schema.label and not schema.classes
            else None
        )
        is_list = bool(schema.label and schema[label].shape)
        return {
            "id": id_,
            "key": str(catalog.keys[id_]),
            "target": target,
            "split": catalog.split_of(id_),
            "isLabelled": label in example,
            "label": (label_cell(classes) if is_list else "".join(classes))
            if number is None
            else str(number),
            "sourceLabel": self._source_labels.get(target),
            "classes": classes,
            "colors": ["#" + bytes(class_color(it)).hex() for it in ids if schema.annotations],
            "cells": [_cell(example.get(it), schema[it], text) for it in names],
            "flags": catalog.flags.get(id_, [])[:50],
        }

    def _data_urls(
        self, block: ExampleColumns, ids: list[int], room: Room, row: int
    ) -> dict[str, str]:
        files = ((it, self._file(block, row, ids[row], it, room)) for it in self.media)
        return {name: data_url(it) for name, it in files if it}

    def _file(
        self, block: ExampleColumns, row: int, id_: int, name: str, room: Room
    ) -> bytes | None:
        feature = self.pictures[
            int(name.removeprefix("picture").removeprefix("sound")) if name != LAYER else 0
        ]
        codec = codec_for(self._schema[feature])
        if not block.has(feature)[row]:
            return None
        if name.startswith("sound"):
            return codec.sound(block.decoder(feature)(row), room.size)
        stored = block.values[feature][row]
        if (
            name != LAYER
            and (file := codec.browser_file(stored, room.side))
            and len(file) <= room.size
        ):
            return file
        if (pixels := _pixels(block, feature, row, room.side)) is None:
            return None
        if name != LAYER:
            return picture_file(pixels, room)
        (example,) = block[row : row + 1].only(self._schema.annotations).examples(lazily=True)
        marked = [
            (it.box, it.name == "dropped") for it in self._catalog.flags.get(id_, ()) if it.box
        ]
        size = fitted_size(pixels, int(np.clip(room.side, *_LAYER_SIDES)))
        layer = annotation_layer(size, example, self._schema, marked)
        layer.quantize(method=2).save(result := io.BytesIO(), "png")
        return result.getvalue()


def picture_file(pixels: Pixels, room: Room) -> bytes:
    """Return pixels as a file. If that would be too large, the picture is made smaller."""
    image, side = to_image(pixels), room.side
    kind = "png" if max(image.size) <= _SMALL_SIDE or image.mode == "RGBA" else "jpeg"
    while True:
        image.thumbnail((side, side))
        image.save(file := io.BytesIO(), kind, quality=80)
        if file.tell() <= room.size or side == 1:
            return file.getvalue()
        side = max(max(image.size) * 4 // 5, 1)


def media_type(file: bytes) -> str:
    """Return the type of one of those files."""
    return "image/webp" if file[8:12] == b"WEBP" else _TYPES[file[:2]]


def data_url(file: bytes) -> str:
    """Return one of those files as an address that holds it."""
    return f"data:{media_type(file)};base64,{base64.b64encode(file).decode()}"


def _pixels(block: ExampleColumns, name: str, row: int, side: int) -> Pixels | None:
    if not block.has(name)[row]:
        return None
    codec = codec_for(block.schema[name])
    small = codec.reduced(block.values[name][row], side)
    return (
        codec.picture(
            block.decoder(name)(row) if block.schema[name].shape else block.values[name][row]
        )
        if small is None
        else small
    )


def _cell(value: Any, feature: Feature, most: int) -> object:
    """Return a number as it is, so that the page can sort by it, and anything else as text."""
    plain = plain_value(value, feature)
    if isinstance(plain, dict) or feature.class_names:
        return None if plain is None else cell_text(value, feature)
    is_number = isinstance(plain, int | float) and abs(plain) < _LARGEST_EXACT
    return plain if plain is None or is_number else shortened(plain, most)

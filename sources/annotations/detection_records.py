"""TFRecords of the Object Detection API, which hold their images too."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from recordmill.errors import BadInputError, DataError
from recordmill.formats.images.mask_files import read_mask
from recordmill.formats.images.outlines import encode_rle
from recordmill.sources.annotations.embedded import embed
from recordmill.sources.annotations.model import (
    Annotation,
    AnnotationFile,
    Declared,
    Object,
    Options,
    numbers_of,
)
from recordmill.sources.annotations.texts import class_name, decode
from recordmill.sources.records import read_examples
from recordmill.text import printable, some

NAME = "Object Detection API"

_Lists = Mapping[str, Sequence[Any]]


def read(file: AnnotationFile, options: Options) -> Iterator[Annotation | Declared]:
    """Yield an annotation for each record, and the classes in the order of their labels."""
    names, classes = Counter[str](), dict[int, str]()
    for number, record in enumerate(read_examples(file.item)):
        lists = {name.removeprefix("image/"): each.items for name, each in record.items()}
        image, name = _first_bytes(lists, "encoded"), _first_bytes(lists, "filename", "source_id")
        if not image:
            raise DataError(
                f"{printable(file.item.path)}, record {number}: found {some(sorted(record))}, "
                "expected image/encoded and image/object/bbox/xmin."
            )
        name_text = printable(name.decode(errors="replace")).strip("/") or str(number)
        names[name_text] += 1
        repeat = f"{names[name_text]}/" if names[name_text] > 1 else ""
        found = Annotation(
            f"{file.item.key}/{repeat}{name_text}", file.origin, NAME, in_fractions=True
        )
        found.embedded = embed(image, found.name, file.item.split, options.scratch)
        try:
            found.objects = _objects(lists, f"record {number}", options)
            labels = lists.get("object/class/label", ())
            classes |= dict(zip(labels, (each.name for each in found.objects), strict=False))
        except (BadInputError, TypeError) as error:
            found.fault = f"{file.origin.key}, record {number}: {error}"
        yield found
    yield Declared(file.origin.key, [classes[label] for label in sorted(classes)])


def _first_bytes(lists: _Lists, *names: str) -> bytes:
    return next((it for name in names for it in lists.get(name, ()) if isinstance(it, bytes)), b"")


def _objects(lists: _Lists, where: str, options: Options) -> list[Object]:
    count = len(lists.get("object/bbox/xmin", ()))

    def each(name: str, needed: bool = False) -> Sequence[Any]:
        values = lists.get(f"object/{name}", ())
        if len(values) != count and (values or needed):
            raise BadInputError(f"it has {count} of xmin, but {len(values)} of image/object/{name}")
        return values or [None] * count

    sides = [numbers_of(each(f"bbox/{it}", True), it) for it in ("xmin", "ymin", "xmax", "ymax")]
    if max(map(max, filter(None, sides)), default=0) > 2:
        raise BadInputError("its boxes are in pixels, expected fractions from 0 to 1")
    texts = [decode(text, None)[0] if text else None for text in each("class/text")]
    names = [text or label for text, label in zip(texts, each("class/label"), strict=True)]
    objects = [
        Object(f"{where}, object {number}", class_name(name), (left, top, right, bottom))
        for number, (name, left, top, right, bottom) in enumerate(
            zip(names, *sides, strict=True), 1
        )
    ]
    for found, crowd, difficult in zip(objects, each("is_crowd"), each("difficult"), strict=True):
        found.crowd, found.difficult = (it if it is None else bool(it) for it in (crowd, difficult))
    for found, data in (
        zip(objects, each("mask"), strict=True) if options.source.instance_masks else ()
    ):
        pixels = read_mask(data, options.source.max_pixels).values if data else None
        found.rles = [] if pixels is None else [encode_rle((pixels > 0).astype(np.uint8))]
    if options.source.keypoints:
        _add_keypoints(lists, objects)
    return objects


def _add_keypoints(lists: _Lists, objects: list[Object]) -> None:
    xs, ys = (lists.get(f"object/keypoint/{name}", ()) for name in "xy")
    seen = lists.get("object/keypoint/visibility") or [2] * len(xs)
    count = len(xs) // max(len(objects), 1)
    if not len(xs) == len(ys) == len(seen) == count * len(objects):
        raise BadInputError("its objects do not all have the same number of keypoints")
    points = [
        (x, y, int(v)) if np.isfinite(x + y + v) else (0.0, 0.0, 0)
        for x, y, v in zip(xs, ys, seen, strict=True)
    ]
    for number, found in enumerate(objects):
        found.keypoints = {str(n): points[number * count + n] for n in range(count)}

"""Annotated images as COCO, Pascal VOC or YOLO, each in the layout that its tools expect."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple
from xml.etree import ElementTree

import msgspec
import numpy as np
import yaml

from recordmill.errors import UsageError
from recordmill.features.kinds import codec_for
from recordmill.formats.images.outlines import encode_rle
from recordmill.formats.images.signatures import suffix
from recordmill.formats.images.stored import png_bytes
from recordmill.readers.box_formats import from_stored
from recordmill.readers.export_files import file_suffix
from recordmill.readers.split import Split
from recordmill.readers.values import ExampleColumns, annotations_by_kind
from recordmill.schemas.annotation_features import Boxes, ClassMask, InstanceMasks, Keypoints
from recordmill.schemas.base_feature import ClassName
from recordmill.schemas.read_options import BoxFormat
from recordmill.schemas.schema import Schema
from recordmill.sources.annotations.model import corners
from recordmill.sources.annotations.paths import stem_of
from recordmill.storage.files import write_file
from recordmill.text import printable

_UNSAFE = re.compile(r"""[^\w .()+,=-]|^[ .-]|(?<=\.)\.+""")
_NAME_BYTES = 200


class _Exported(NamedTuple):
    """One image, once its file is written."""

    stem: str
    name: str
    key: str
    height: int
    width: int
    channels: int
    values: dict[Any, Any]
    """Its annotations by their kind or, for flags, their meaning."""
    labels: list[int]

    def objects(self, box_format: BoxFormat) -> Iterator[tuple[int, list[float], int]]:
        """Yield each object's class id and box, and whether it is a crowd."""
        sides = np.array([self.height, self.width] * 2)
        boxes = self.values.get(Boxes, np.zeros((0, 4))).astype(np.float64)
        converted = from_stored(boxes, box_format, sides).tolist()
        return zip(self.labels, converted, self.flags("crowd"), strict=True)

    def flags(self, meaning: str) -> list[int]:
        return list(map(int, self.values.get(meaning, [0] * len(self.labels))))

    def keypoints(self, number: int) -> list[tuple[float, float, int]]:
        """Return an object's x and y as fractions, and visibility."""
        points = self.values[Keypoints][number].tolist() if Keypoints in self.values else []
        return [(x, y, int(visibility)) for y, x, visibility in points]


def to_coco(splits: Sequence[Split], schema: Schema, folder: str) -> list[str]:
    """Write images/SPLIT/ and annotations/instances_SPLIT.json.

    As in `to_torch`, an image's id is its place in its stored split. Category ids are from 1.
    """
    _require_boxes(schema, "coco")
    names, ids = set[str](), itertools.count(1)
    found = schema.find(Keypoints)
    points = {"keypoints": found.names, "skeleton": []} if found else {}
    categories = [{"id": n, "name": name, **points} for n, name in enumerate(schema.classes, 1)]
    for split in splits:
        images, annotations = [], []
        written = _write_images(split, f"{folder}/images/{split.name}", names)
        for position, image in zip(split.image_ids, written, strict=True):
            entry = {"id": position, "file_name": image.name, "key": image.key}
            images.append(entry | {"width": image.width, "height": image.height})
            for each in _coco_objects(image):  # As JSON at once, which takes far less memory.
                encoded = msgspec.json.encode({"id": next(ids), "image_id": position, **each})
                annotations.append(msgspec.Raw(encoded))
        document = {"info": {}, "licenses": [], "categories": categories, "images": images}
        data = msgspec.json.encode(document | {"annotations": annotations})
        write_file(f"{folder}/annotations/instances_{split.name}.json", data)
    return ["images", "annotations"]


def to_voc(splits: Sequence[Split], schema: Schema, folder: str) -> list[str]:
    """Write JPEGImages/, ImageSets/, and Annotations/ or SegmentationClass/ or both."""
    mask, names = schema.name_of(ClassMask), set[str]()
    if not schema.annotations:
        _require_boxes(schema, "voc")
    tasks = {"Main": schema.name_of(Boxes), "Segmentation": mask}
    for split in splits:
        stems = []
        # VOC's loaders open only NAME.jpg, but tell a file's format by its bytes.
        for image in _write_images(split, f"{folder}/JPEGImages", names, "jpg"):
            stems.append(f"{image.stem}\n")
            if Boxes in image.values:
                xml = _voc_xml(image, schema.classes)
                write_file(f"{folder}/Annotations/{image.stem}.xml", xml, durable=False)
            if ClassMask in image.values:
                png = png_bytes(image.values[ClassMask])
                write_file(f"{folder}/SegmentationClass/{image.stem}.png", png, durable=False)
        for task in filter(tasks.get, tasks):
            write_file(f"{folder}/ImageSets/{task}/{split.name}.txt", "".join(stems).encode())
    if mask:
        lines = (f"{printable(name)}\n" for name in schema[mask].class_names or ())
        write_file(f"{folder}/class_names.txt", "".join(lines).encode())
    folders = {"Annotations": tasks["Main"], "SegmentationClass": mask}
    return ["JPEGImages", "ImageSets", *filter(folders.get, folders)]


def to_yolo(splits: Sequence[Split], schema: Schema, folder: str) -> list[str]:
    """Write images/SPLIT/, labels/SPLIT/ and data.yaml."""
    _require_boxes(schema, "yolo")
    names = set[str]()
    for split in splits:
        for image in _write_images(split, f"{folder}/images/{split.name}", names):
            if Boxes in image.values:
                path = f"{folder}/labels/{split.name}/{image.stem}.txt"
                write_file(path, "".join(_yolo_lines(image)).encode(), durable=False)
    folders = {split.name: f"images/{split.name}" for split in splits}
    # Ultralytics needs both keys. Were val to be test, that would choose the best epoch.
    stand_in = folders.get("train", next(iter(folders.values())))
    settings: dict[str, Any] = {"train": None, "val": stand_in, **folders}
    note = "" if "val" in folders else f"# There is no val split, so val is {stand_in}.\n"
    settings["names"] = dict(enumerate(schema.classes))
    if points := schema.find(Keypoints):
        settings |= {"kpt_shape": list(points.shape[1:]), "flip_idx": list(points.mirrored)}
    write_file(f"{folder}/data.yaml", (note + yaml.safe_dump(settings, sort_keys=False)).encode())
    return ["images", "labels", "data.yaml"]


def _require_boxes(schema: Schema, to: str) -> None:
    if not (schema.name_of(Boxes) and schema.images):
        way = (
            "--to voc writes masks" if schema.annotations else "`images --annotations` builds them"
        )
        raise UsageError(f"--to {to} needs images with boxes, and this dataset has none. {way}.")


def _write_images(
    split: Split, folder: str, taken: set[str], extension: str = ""
) -> Iterator[_Exported]:
    """Write each image under its own name, or with a number if that is `taken` by another."""
    schema, image = split.schema, next(iter(split.schema.images))
    blocks = (ExampleColumns(it, schema) for it in split.reader.blocks())
    pairs = (zip(it.values[image], it.examples(lazily=True), strict=True) for it in blocks)
    for stored, example in itertools.chain.from_iterable(pairs):
        data = codec_for(schema[image]).export_file(stored)
        key = str(example[schema.key]) if schema.key else str(len(taken))
        stem = _UNSAFE.sub("_", stem_of(key)).encode()[:_NAME_BYTES].decode(errors="ignore").strip()
        stem = stem or "_"
        while stem.casefold() in taken:
            stem += f"-{len(taken)}"
        taken.add(stem.casefold())
        ending = file_suffix(data)
        if suffix(key) in (ending, ending.replace("jpg", "jpeg")):
            ending = key.rpartition(".")[2]
        ending = extension or ending
        write_file(f"{folder}/{stem}.{ending}", data, durable=False)
        values = annotations_by_kind(example, schema)
        labels = example[str(schema.label)].tolist() if Boxes in values else []
        height, width, channels = example[image].shape
        yield _Exported(stem, f"{stem}.{ending}", key, height, width, channels, values, labels)


def _yolo_lines(image: _Exported) -> Iterator[str]:
    for number, (id_, box, crowd) in enumerate(image.objects("rel_center_xywh")):
        if not crowd:  # YOLO cannot mark a crowd, which would be taught as one large object.
            row = [id_, *box, *itertools.chain(*image.keypoints(number))]
            yield " ".join(f"{n:.7f}".rstrip("0").rstrip(".") for n in row) + "\n"


def _coco_objects(image: _Exported) -> Iterator[dict[str, Any]]:
    for number, (id_, box, crowd) in enumerate(image.objects("xywh")):
        entry = {"category_id": id_ + 1, "bbox": [round(n, 3) for n in box], "iscrowd": crowd}
        if InstanceMasks in image.values:
            mask = image.values[InstanceMasks][number]
            entry |= {"area": int(mask.sum()), "segmentation": encode_rle(mask)}
        else:  # COCO's loaders cannot draw an empty outline, so it is the box's.
            left, top, width, height = box
            outline = [round(n, 3) for n in corners((left, top, left + width, top + height))]
            entry |= {"area": round(width * height, 3), "segmentation": [outline]}
        if points := image.keypoints(number):
            placed = [
                (round(x * image.width, 3), round(y * image.height, 3), v) for x, y, v in points
            ]
            entry["keypoints"] = list(itertools.chain(*placed))
            entry["num_keypoints"] = sum(visibility > 0 for _, _, visibility in points)
        yield entry


def _voc_xml(image: _Exported, classes: Sequence[ClassName]) -> bytes:
    """Corners are each box's first and last whole pixels, counted from 1."""
    size = {"width": image.width, "height": image.height, "depth": image.channels}
    root = _element("annotation", {"folder": "JPEGImages", "filename": image.name, "size": size})
    rows = zip(image.objects("xyxy"), image.flags("difficult"), strict=True)
    for (id_, box, crowd), difficult in rows:
        left, top, right, bottom = map(round, box)
        left, top = min(left + 1, image.width), min(top + 1, image.height)
        corners = {"xmin": left, "ymin": top, "xmax": max(right, left), "ymax": max(bottom, top)}
        about = {
            "name": classes[id_],
            "pose": "Unspecified",
            "truncated": 0,
            "difficult": difficult
            or crowd,  # VOC's evaluation skips these, as COCO's does a crowd.
            "bndbox": corners,
        }
        root.append(_element("object", about))
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8")) + b"\n"


def _element(tag: str, content: object) -> ElementTree.Element:
    element = ElementTree.Element(tag)
    if isinstance(content, dict):
        element.extend([_element(*item) for item in content.items()])
    else:
        element.text = printable(content)
    return element

"""A split as a folder of image or audio files, with a table of whatever their names cannot say."""

import csv
import io
import json
import re
from typing import Any

import numpy as np

from recordmill.errors import UsageError
from recordmill.features.kinds import codec_for
from recordmill.formats.formulas import guarded
from recordmill.readers.split import Split
from recordmill.readers.values import Example, read_examples
from recordmill.schemas.features import Feature, Waveform
from recordmill.storage.files import concurrently, write_file

_SUFFIXES = {b"\xff\xd8": "jpg", b"BM": "bmp", b"RI": "wav", b"II": "tif"}


def to_images(split: Split, folder: str) -> list[str]:
    """Write a split's images under `folder`, and return the name of their own."""
    if not split.schema.images:
        raise UsageError(
            "This dataset has no image feature. Build it with `recordmill images`, or `recordmill "
            "arrays --image NAME`."
        )
    if split.schema.annotations:
        raise UsageError("--to images would lose the annotations. Export --to coco, voc or yolo.")
    return _to_files(split, folder, next(iter(split.schema.images)))


def to_audio(split: Split, folder: str) -> list[str]:
    """Like `to_images`, for recordings."""
    names = [name for name, each in split.features.items() if isinstance(each, Waveform)]
    if not names:
        raise UsageError("This dataset has no audio feature. Build it with `recordmill audio`.")
    return _to_files(split, folder, names[0])


def file_suffix(data: bytes) -> str:
    """Return the extension for a stored image or recording."""
    return _SUFFIXES.get(data[:2], "png")


def _to_files(split: Split, folder: str, main: str) -> list[str]:
    """Write the feature `main` by class, and any other files in a folder for each feature."""
    schema, classes = split.schema, split.schema.classes
    label, cells = schema.features.get(schema.label or ""), schema.cells
    by_class = classes and label and not label.shape
    files = {main: f"{split.name}/"} | {
        name: f"{split.name}-{number}-{_file_name(name)}/"
        for number, name in enumerate((name for name in schema.files if name != main), start=2)
    }
    folders = [_file_name(each) for each in classes]
    if len({each.casefold() for each in folders}) < len(folders):
        folders = [f"{id_}-{each}" for id_, each in enumerate(folders)]
    names = [*filter(None, [schema.label]), *list(files)[1:], *cells]
    table = [["file", *map(guarded, names)]]

    def write(numbered: tuple[int, Example]) -> list[str]:
        row, example = numbered
        key = str(example[schema.key]).rpartition("/")[2].rsplit(".", 1)[0] if schema.key else ""
        stem = "-".join(filter(None, [f"{row:0{len(str(len(split)))}d}", key and _file_name(key)]))
        values = np.ravel(example[schema.label]).tolist() if schema.label else []
        stem = f"{folders[values[0]]}/{stem}" if by_class else stem
        paths = dict.fromkeys(files, "")
        for name in filter(example.__contains__, files):
            data = codec_for(schema[name]).export_file(example[name])
            ending = file_suffix(data) if schema[name].is_media else "bin"
            paths[name] = f"{files[name]}{stem}.{ending}"
            write_file(f"{folder}/{paths[name]}", data, durable=False)
        shown = " ".join(folders[v] if classes else str(v) for v in values)
        labels = [guarded(shown) if label.dtype == "string" else shown] if label else []
        file, *others = paths.values()
        texts = [_cell(example.get(name), each) for name, each in cells.items()]
        return [file.removeprefix(files[main]), *labels, *others, *texts]

    examples = read_examples(split.reader.blocks(), schema, fill=False, media=False)
    table += concurrently(write, enumerate(examples), folder)
    if len(names) > (1 if by_class else 0):  # The folders do not say it all.
        csv.writer(text := io.StringIO(), lineterminator="\n").writerows(table)
        write_file(f"{folder}/{split.name}.csv", text.getvalue().encode())
    return [split.name]


def _cell(value: Any, feature: Feature) -> str:
    if value is None:
        return ""
    if isinstance(value, np.ndarray):
        return guarded(json.dumps(value.tolist(), ensure_ascii=False, default=repr))
    text = str(codec_for(feature).plain_value(value))
    return guarded(text) if feature.dtype == "string" else text


def _file_name(value: object) -> str:
    """Return a name that stays inside its folder, and that no shell or spreadsheet obeys."""
    return re.sub(r"[^\w.-]|^[.-]", "_", str(value))[:60] or "_"

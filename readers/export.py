"""A dataset as files for tools that do not read TFRecords."""

import os
import pickle
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from recordmill.errors import UsageError
from recordmill.features.kinds import codec_for
from recordmill.readers.arrow import arrow_batches, arrow_schema, write_parquet
from recordmill.readers.card import card_text
from recordmill.readers.dataset import Dataset
from recordmill.readers.export_annotations import to_coco, to_voc, to_yolo
from recordmill.readers.export_files import to_audio, to_images
from recordmill.readers.export_hugging_face import LOADING, to_hugging_face
from recordmill.readers.export_shards import to_array_record, to_webdataset
from recordmill.readers.split import Split
from recordmill.schemas.export_formats import ExportFormat
from recordmill.schemas.schema import Schema
from recordmill.schemas.settings import refuse
from recordmill.storage.base import CLAIM
from recordmill.storage.files import absolute, read_file, storage_for, write_file
from recordmill.store.layout import SCHEMA
from recordmill.text import printable, quoted

_Writer = Callable[[Sequence[Split], Schema, str], list[str]]


def check_export(to: ExportFormat, output: str | os.PathLike[str]) -> None:
    """Raise unless there is such a format, and a new or empty folder to write to."""
    if to not in _WRITERS:
        refuse("to", to, f"one of {', '.join(_WRITERS)}")
    storage = storage_for(output := absolute(output))
    if (found := storage.stat(output)) and (found.kind != "folder" or any(storage.list(output))):
        raise UsageError(
            f"{printable(output)} exists. Expected a new or empty folder to export to."
        )


def write_export(
    data: Dataset, splits: Sequence[Split], to: ExportFormat, output: str | os.PathLike[str]
) -> list[str]:
    """Write some splits, and return the paths that were written. A card describes `data`."""
    storage = storage_for(output := absolute(output))
    draft = f"{output}.{os.urandom(8).hex()}.draft"
    try:
        version = splits[0].reader.version
        names = _WRITERS[to](splits, version.schema, draft)
        if to == "huggingface":
            write_file(f"{draft}/README.md", card_text(data, LOADING).encode())
        write_file(f"{draft}/{SCHEMA}", read_file(f"{version.path}/{SCHEMA}"))
        if not storage.publish(draft, output, SCHEMA):
            raise UsageError(
                f"{printable(output)} was filled by something else during the export. Export to a "
                "new or empty folder."
            )
        storage.remove_files([f"{output}/{CLAIM}"])
    finally:
        storage.remove(draft)
    return [f"{output}/{name}" for name in names]


def _arrays(split: Split) -> dict[str, Any]:
    """Return each feature as one array or, where it holds strings or shapes vary, as a list."""
    columns: dict[str, Any] = split.to_numpy()
    for name, feature in split.features.items():
        if feature.dtype == "string":
            columns[name] = [each.tolist() if feature.shape else each for each in columns[name]]
        elif None in feature.shape:
            columns[name] = list(columns[name])
    return columns


def _to_npz(split: Split, folder: str) -> Iterator[str]:
    for name, feature in split.features.items():
        if None in feature.shape or not codec_for(feature).fits_npz:
            raise UsageError(
                f"Feature {quoted(name)} is {feature.describe()}, which .npz cannot store without "
                "pickling. Export --to parquet or --to pkl."
            )
    file: Any
    with (
        storage_for(folder).create(f"{folder}/{split.name}.npz") as file,
        zipfile.ZipFile(file, "w") as archive,
    ):
        # Not `savez`, which would take a feature named `file` for its own argument.
        for name, values in _arrays(split).items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, values, allow_pickle=False)
    yield f"{split.name}.npz"


def _to_pickle(split: Split, folder: str) -> Iterator[str]:
    with storage_for(folder).create(f"{folder}/{split.name}.pkl") as file:
        pickle.dump(_arrays(split), file, 4)
    yield f"{split.name}.pkl"


def _to_parquet(split: Split, folder: str) -> Iterator[str]:
    batches = arrow_batches(split.reader, split.schema)
    write_parquet(f"{folder}/{split.name}.parquet", arrow_schema(split.schema), batches)
    yield f"{split.name}.parquet"


def _each(write: Callable[[Split, str], Iterable[str]]) -> _Writer:
    return lambda splits, _, folder: [name for split in splits for name in write(split, folder)]


_WRITERS: dict[str, _Writer] = {
    "npz": _each(_to_npz),
    "pkl": _each(_to_pickle),
    "parquet": _each(_to_parquet),
    "images": _each(to_images),
    "audio": _each(to_audio),
    "coco": to_coco,
    "voc": to_voc,
    "yolo": to_yolo,
    "huggingface": to_hugging_face,
    "webdataset": _each(to_webdataset),
    "arrayrecord": _each(to_array_record),
}

"""A dataset as files for tools that do not read TFRecords."""

import os
import pickle
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from recordmill.errors import UsageError
from recordmill.features.kinds import codec_for
from recordmill.readers.dataset import Split, open
from recordmill.readers.export_annotations import to_coco, to_voc, to_yolo
from recordmill.readers.export_files import to_audio, to_images, with_records
from recordmill.readers.values import without_missing
from recordmill.schemas.schema import Schema
from recordmill.schemas.settings import refuse
from recordmill.storage.base import CLAIM
from recordmill.storage.files import absolute, read_file, storage_for, write_file
from recordmill.store.layout import SCHEMA
from recordmill.text import printable, quoted

Format = Literal["npz", "pkl", "parquet", "images", "audio", "coco", "voc", "yolo"]

_Writer = Callable[[Sequence[Split], Schema, str], list[str]]
_GROUP_BYTES = 32 * 2**20


def export(
    dataset: str | os.PathLike[str],
    output: str | os.PathLike[str] = "export",
    *,
    to: Format,
    split: str | None = None,
) -> list[str]:
    """Write each split, or one, into the new folder `output`, and return what was written."""
    if to not in _WRITERS:
        refuse("to", to, f"one of {', '.join(_WRITERS)}")
    data, output = open(dataset), absolute(output)
    storage = storage_for(output)
    if (found := storage.stat(output)) and (found.kind != "folder" or any(storage.list(output))):
        raise UsageError(
            f"{printable(output)} exists. Expected a new or empty folder to export to."
        )
    draft = f"{output}.{os.urandom(8).hex()}.draft"
    try:
        names = _WRITERS[to]([data[split]] if split else list(data.values()), data.schema, draft)
        write_file(f"{draft}/{SCHEMA}", read_file(f"{data.path}/{SCHEMA}"))
        if not storage.publish(draft, output, SCHEMA):
            raise UsageError(f"{printable(output)} was filled by something else meanwhile.")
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


def _to_npz(split: Split, folder: str) -> str:
    import zipfile

    for name, feature in split.features.items():
        if None in feature.shape or not codec_for(feature).fits_npz:
            raise UsageError(
                f"Feature {quoted(name)} is {feature.describe()}, which .npz holds only by "
                "pickling. Export --to parquet or --to pkl."
            )
    path = f"{folder}/{split.name}.npz"
    file: Any
    with storage_for(path).create(path) as file, zipfile.ZipFile(file, "w") as archive:
        # Not `savez`, which would take a feature named `file` for its own argument.
        for name, values in _arrays(split).items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, np.asarray(values), allow_pickle=False)
    return f"{split.name}.npz"


def _to_pickle(split: Split, folder: str) -> str:
    path = f"{folder}/{split.name}.pkl"
    with storage_for(path).create(path) as file:
        pickle.dump(_arrays(split), file, 4)
    return f"{split.name}.pkl"


def _to_parquet(split: Split, folder: str) -> str:
    import pyarrow as pa
    import pyarrow.parquet

    codecs = {name: codec_for(feature) for name, feature in split.features.items()}
    schema = pa.schema([(name, codec.parquet_type()) for name, codec in codecs.items()])
    path = f"{folder}/{split.name}.parquet"
    file: Any
    with (
        storage_for(path).create(path) as file,
        pyarrow.parquet.ParquetWriter(file, schema) as writer,
    ):
        rows, size = [], 0
        for record, example in with_records(split):
            present = without_missing(example, split.schema)
            rows.append({n: codecs[n].export_value(n, v, record) for n, v in present.items()})
            if (size := size + 8 * len(record)) > _GROUP_BYTES:
                writer.write_batch(pa.RecordBatch.from_pylist(rows, schema))
                rows, size = [], 0
        writer.write_batch(pa.RecordBatch.from_pylist(rows, schema))
    return f"{split.name}.parquet"


def _each(write: Callable[[Split, str], str]) -> _Writer:
    return lambda splits, _, folder: [write(split, folder) for split in splits]


_WRITERS: dict[str, _Writer] = {
    "npz": _each(_to_npz),
    "pkl": _each(_to_pickle),
    "parquet": _each(_to_parquet),
    "images": _each(to_images),
    "audio": _each(to_audio),
    "coco": to_coco,
    "voc": to_voc,
    "yolo": to_yolo,
}

"""A dataset as Parquet files that Hugging Face's `load_dataset` reads with their types."""

import json
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from recordmill.features.kinds import codec_for
from recordmill.formats.lists import items, with_items
from recordmill.readers.arrow import arrow_batches, write_parquet
from recordmill.readers.export_shards import in_shards
from recordmill.readers.split import Split
from recordmill.schemas.features import Feature, Waveform
from recordmill.schemas.schema import Schema

LOADING = """import datasets

data = datasets.load_dataset("path/to/this/folder")"""
_FILE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])


def to_hugging_face(splits: Sequence[Split], schema: Schema, folder: str) -> list[str]:
    """Write each split under `data/`. All must have the same columns, so labels may be null."""
    types = {name: _typed(it, codec_for(it).parquet_type()) for name, it in schema.features.items()}
    info = {"info": {"features": {name: described for name, (_, described) in types.items()}}}
    columns = pa.schema({name: kind for name, (kind, _) in types.items()})
    columns, names = columns.with_metadata({"huggingface": json.dumps(info)}), []
    for split in splits:
        for name, _, part in in_shards(split, "parquet"):
            batches = (_converted(it, columns) for it in arrow_batches(part.reader, part.schema))
            write_parquet(f"{folder}/data/{name}", columns, batches)
            names.append(f"data/{name}")
    return names


def _typed(feature: Feature, kind: pa.DataType) -> tuple[pa.DataType, Any]:
    """Return the type that Hugging Face stores a feature's column as, and its entry for that."""
    if pa.types.is_list(kind):
        kind, described = _typed(feature, kind.value_type)
        return pa.list_(kind), {"_type": "Sequence", "feature": described}
    if isinstance(feature, Waveform):
        return _FILE, {"_type": "Audio", "sampling_rate": feature.sample_rate}
    if feature.is_file or feature.is_media:
        return _FILE, {"_type": "Image"}
    if feature.class_names:
        return kind, {"_type": "ClassLabel", "names": list(map(str, feature.class_names))}
    return kind, {"_type": "Value", "dtype": "binary" if kind == pa.binary() else feature.dtype}


def _converted(rows: pa.RecordBatch, columns: pa.Schema) -> pa.RecordBatch:
    arrays = [
        _as(rows[it.name], it.type)
        if it.name in rows.schema.names
        else pa.nulls(len(rows), it.type)
        for it in columns
    ]
    return pa.record_batch(arrays, schema=columns)


def _as(values: pa.Array, kind: pa.DataType) -> pa.Array:
    if values.type == kind:
        return values
    if pa.types.is_list(kind):
        return with_items(values, _as(items(values), kind.value_type))
    parts = [values, pa.nulls(len(values), pa.string())]
    return pa.StructArray.from_arrays(parts, fields=list(_FILE), mask=values.is_null())

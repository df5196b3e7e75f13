"""features.json and dataset_info.json, from which TensorFlow Datasets opens uncompressed shards."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from recordmill.schemas.features import ClassLabel, Feature, Shape, Text
from recordmill.schemas.manifest import SplitInfo
from recordmill.schemas.schema import Schema
from recordmill.schemas.stored import is_bytes, is_file, stored_lists

_Json = dict[str, Any]


def features_json(schema: Schema) -> bytes:
    """Return the features, in the spelling that holds class names itself.

    The other spelling keeps them in lines of text, which lose spaces and line breaks.
    """
    entries = dict(entry for item in schema.features.items() for entry in _entries(*item))
    return _indented(_connector("features_dict.FeaturesDict", entries))


def dataset_info_json(output: str, number: int, splits: Mapping[str, SplitInfo]) -> bytes:
    """Return the splits of a version, which is named after its output folder."""
    words = re.findall("[a-z0-9]+", output.rpartition("/")[2].lower())
    entries = [
        {
            "name": name,
            "numBytes": str(sum(shard.size for shard in split.shards)),
            "shardLengths": [str(shard.records) for shard in split.shards],
            "filepathTemplate": "{SPLIT}-{SHARD_X_OF_Y}.{FILEFORMAT}",
        }
        for name, split in splits.items()
    ]
    name = "_".join(words if words and words[0][0].isalpha() else ["dataset", *words])
    return _indented(
        {"name": name, "version": f"{number}.0.0", "fileFormat": "tfrecord", "splits": entries}
    )


def _entries(name: str, feature: Feature) -> Iterator[tuple[str, _Json]]:
    _, *shapes = stored_lists(name, feature)
    yield name, _values(feature)
    for shape in shapes if feature.shape.count(None) > 1 or feature.optional else ():
        yield shape.name, _tensor("int64", (None,) if feature.optional else shape.shape or ())


def _values(feature: Feature) -> _Json:
    if isinstance(feature, ClassLabel):
        label = _connector(
            "class_label_feature.ClassLabel", {"names": [*map(str, feature.classes)]}
        )
        listed = {"feature": label, "length": None}
        return _connector("sequence_feature.Sequence", listed) if feature.shape else label
    if is_bytes(feature) and (feature.optional or feature.dtype == "uint32"):
        return _tensor("string", (), optional=feature.optional)  # TFDS cannot decode these.
    if is_file(feature):
        image = {"shape": feature.shape, "dtype": "uint8", "encoding_format": None}
        return _connector("image_feature.Image", image)
    if isinstance(feature, Text) and not (feature.shape or feature.optional):
        return _connector("text_feature.Text", {})
    # TFDS works out one size that varies. With more, it gets the values flat, and their shape.
    shape = feature.shape if feature.shape.count(None) < 2 else (None,)
    optional = feature.optional and None not in shape
    return _tensor(feature.dtype, shape, "bytes" if is_bytes(feature) else "none", optional)


def _tensor(dtype: str, shape: Shape, encoding: str = "none", optional: bool = False) -> _Json:
    content = {"shape": shape, "dtype": dtype, "encoding": encoding, "optional": optional}
    return _connector("tensor_feature.Tensor", content)


def _connector(kind: str, content: _Json) -> _Json:
    return {"type": f"tensorflow_datasets.core.features.{kind}", "content": content}


def _indented(document: _Json) -> bytes:
    return msgspec.json.format(msgspec.json.encode(document)) + b"\n"

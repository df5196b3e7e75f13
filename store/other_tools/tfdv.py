"""schema.pbtxt: the schema as TensorFlow Data Validation and the rest of TFX read it."""

from typing import Any

import numpy as np
from google.protobuf import text_format
from tensorflow_metadata.proto.v0 import schema_pb2

from recordmill.schemas.features import ClassLabel, Feature, Image
from recordmill.schemas.schema import Schema
from recordmill.schemas.stored import Stored, stored_lists

_TYPES = {"int64": schema_pb2.INT, "float32": schema_pb2.FLOAT, "string": schema_pb2.BYTES}


def schema_pbtxt(schema: Schema) -> bytes:
    """Return a schema that every split meets.

    Text has no domain, since a vocabulary is only that of train.
    """
    proto = schema_pb2.Schema()
    for name, feature in schema.features.items():
        values, *shapes = (_add(proto, each, feature) for each in stored_lists(name, feature))
        _add_domain(values, feature)
        for shape in shapes:
            shape.int_domain.min = 0
    text: str = text_format.MessageToString(proto, as_utf8=False)
    return text.encode()


def _add(proto: Any, stored: Stored, feature: Feature) -> Any:
    entry = proto.feature.add(name=stored.name, type=_TYPES[stored.dtype])
    entry.presence.min_count = entry.presence.min_fraction = int(not feature.optional)
    if stored.length is None:
        return entry
    if feature.optional or not stored.length:  # A shape would say that every record has values.
        entry.value_count.min = entry.value_count.max = stored.length
    else:
        for size in stored.shape or (1,):
            entry.shape.dim.add(size=size)
    return entry


def _add_domain(entry: Any, feature: Feature) -> None:
    if isinstance(feature, ClassLabel):
        domain = {"min": 0, "max": len(feature.classes) - 1, "is_categorical": True}
        entry.int_domain.CopyFrom(schema_pb2.IntDomain(**domain))
    elif isinstance(feature, Image) and feature.encoding != "raw":
        entry.image_domain.SetInParent()
    elif feature.dtype == "bool":
        entry.bool_domain.SetInParent()
    elif entry.type == schema_pb2.INT and feature.dtype != "int64":
        limits = np.iinfo(feature.dtype)
        entry.int_domain.min, entry.int_domain.max = limits.min, limits.max

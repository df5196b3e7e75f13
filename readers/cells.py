"""A decoded value as people read it."""

from collections.abc import Mapping
from typing import Any

from recordmill.features.kinds import codec_for
from recordmill.schemas.features import Feature
from recordmill.schemas.schema import Schema


def plain_value(value: Any, feature: Feature) -> Any:
    """Return a value as JSON can hold it. None is a missing one."""
    return None if value is None else codec_for(feature).plain_value(value)


def cell_text(value: Any, feature: Feature) -> str:
    """Return a value as a short text. A class has its id and its name."""
    value = plain_value(value, feature)
    if isinstance(value, dict):
        return f"{feature.dtype} {value['shape']}"
    return "-" if value is None else codec_for(feature).cell_text(value)


def class_ids(example: Mapping[str, Any], schema: Schema) -> list[int]:
    """Return each class in an example's label once."""
    label = str(schema.label)
    if not (schema.classes and label in example):
        return []
    return list(dict.fromkeys(codec_for(schema[label]).class_ids(example[label])))


def label_and_key(example: Mapping[str, Any], schema: Schema) -> tuple[str, str]:
    """Return an example's captions."""
    label = cell_text(example.get(schema.label), schema[schema.label]) if schema.label else ""
    if schema.annotations:  # A picture shows them all. Its caption names each class once.
        label = ", ".join(str(schema.classes[id_]) for id_ in sorted(class_ids(example, schema)))
    key = plain_value(example.get(schema.key), schema[schema.key]) if schema.key else ""
    return label, str(key)

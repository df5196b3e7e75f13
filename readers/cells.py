"""A decoded value as people read it."""

import math
from collections.abc import Mapping
from typing import Any

from recordmill.schemas.features import ClassLabel, Feature, Image, Time
from recordmill.schemas.schema import Schema

_CELL_WIDTH, _KEY_WIDTH = 60, 300
_SHOWN_VALUES = 256


def plain_value(value: Any, feature: Feature) -> Any:
    """Return a value as JSON can hold it. None is a missing one."""
    if isinstance(feature, Image) or getattr(value, "size", 0) > _SHOWN_VALUES:
        return None if value is None else {"dtype": feature.dtype, "shape": value.shape}
    if getattr(value, "ndim", 0):
        return [plain_value(each, feature) for each in value]
    return None if value is None else _item(value, feature)


def _item(value: Any, feature: Feature) -> Any:
    if isinstance(feature, Time):
        return str(value.astype(f"M8[{feature.unit}]")).removesuffix(".000000")
    if feature.dtype.startswith("float"):
        number = float(str(value))
        return number if math.isfinite(number) else None if math.isnan(number) else str(number)
    if isinstance(value, bytes):
        shown = value[:_SHOWN_VALUES].decode("ascii", "backslashreplace")
        return shown if len(value) <= _SHOWN_VALUES else f"<{len(value):,} bytes>"
    return value if isinstance(value, str) else value.item()


def cell_text(value: Any, feature: Feature) -> str:
    """Return a value as a short text. A class has its id and its name."""
    value = plain_value(value, feature)
    if isinstance(value, dict):
        return f"{feature.dtype} {value['shape']}"
    if isinstance(feature, ClassLabel) and value is not None:
        ids = value if feature.shape else [value]
        named = ((str(id_), str(feature.classes[id_])) for id_ in ids)
        return ", ".join(id_ if id_ == name else f"{id_} ({name})" for id_, name in named)
    text = "-" if value is None else str(value)
    return text if len(text) <= _CELL_WIDTH else f"{text[: _CELL_WIDTH - 3]}..."


def label_and_key(example: Mapping[str, Any], schema: Schema) -> tuple[str, str]:
    """Return an example's captions. A long key keeps its end, where a file's name is."""
    label = cell_text(example.get(schema.label), schema[schema.label]) if schema.label else ""
    key = plain_value(example.get(schema.key), schema[schema.key]) if schema.key else ""
    return label, str(key)[-_KEY_WIDTH:]

"""What `normalize` takes off each feature, and what it then divides it by."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from recordmill.errors import SchemaError, UsageError
from recordmill.features.kinds import codec_for
from recordmill.schemas.features import Feature
from recordmill.schemas.read_options import View
from recordmill.schemas.schema import Schema, Statistics
from recordmill.text import counted, quoted

Scale = tuple[Any, Any]


def plan_scales(schema: Schema, inputs: Sequence[str], view: View, where: str) -> dict[str, Scale]:
    """Return the scale of each input that is normalized."""
    images, cells, how = schema.with_pixels, schema.cells, view.normalize
    needs_image = how == "per_image" or view.pixel_levels
    names = [name for name in inputs if name in images]
    if names:
        names += [name for name in inputs if name in cells and _is_quantity(schema[name])]
    elif view.pixel_levels:
        names = [name for name in inputs if schema[name].dtype == "uint8" and schema[name].shape]
    elif how != "per_image":
        names = [name for name in inputs if _is_quantity(schema[name])]
    names = [name for name in names if name not in (schema.label, schema.key, *schema.derived)]
    if not names:
        what = "image" if needs_image else "image or number"
        raise UsageError(f"{where}: found no {what} for normalize={how!r}.")
    return {name: _scale(schema, name, view, where) for name in names}


def train_statistic(schema: Schema, name: str, field: str, where: str) -> Any:
    """Return one of train's statistics, for each element if the schema has that."""
    found = _statistics(schema, name, where)
    values = np.array([getattr(each, field) or 0.0 for each in found.elements or [found]])
    return values if found.elements else values[0]


def _scale(schema: Schema, name: str, view: View, where: str) -> Scale:
    feature, how = schema[name], view.normalize
    if how != "train" and feature.shape and (feature.dtype == "uint8" or name in schema.files):
        if feature.dtype == "float32" and how == "per_image":
            return 0.0, 1.0
        if feature.dtype == "float32":
            raise UsageError(
                f"{where}: {quoted(name)} is float32, with no agreed black and white. Pass "
                'normalize="train" or "per_image", or build with --dicom-window.'
            )
        white = float(np.iinfo(feature.dtype).max)
        mean, std = map(np.array, view.pixel_levels or (0.0, 1.0))
        channels = feature.shape[-1] if len(feature.shape) == 3 or feature.has_pixels else 1
        if wrong := {mean.size, std.size} - {1, channels}:
            raise UsageError(
                f"{where}: normalize={how!r} is for {counted(min(wrong), 'channel')}, but "
                f"{quoted(name)} has the shape {feature.shape}. Give (mean, std) for its channels."
            )
        return mean * white, std * white
    found = _statistics(schema, name, where)
    if found.channel_means:
        return found.channel_means, [std or 1.0 for std in found.channel_stds or ()]
    fields = ("min", "max") if how == "unit" else ("mean", "std")
    offset, scale = (train_statistic(schema, name, field, where) for field in fields)
    scale = scale - offset if how == "unit" else scale
    return offset, np.where(scale, scale, 1.0)


def _statistics(schema: Schema, name: str, where: str) -> Statistics:
    if name not in schema.statistics:
        raise SchemaError(
            f"{where}, feature {quoted(name)}: the schema has no statistics for it. They come "
            "from a split named train."
        )
    return schema.statistics[name]


def _is_quantity(feature: Feature) -> bool:
    is_ids = feature.shape == (None,) and feature.dtype in ("int32", "int64", "uint16", "uint32")
    return codec_for(feature).is_numeric and feature.dtype != "bool" and not is_ids

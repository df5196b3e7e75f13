"""The features that the detection decoders of Model Garden and the Object Detection API read.

They are stored beside `boxes` and `labels`, which Recordmill's own readers go on using.
"""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
from msgspec.structs import replace

from recordmill.formats.draws import draw
from recordmill.schemas.annotation_features import Keypoints
from recordmill.schemas.features import Feature, Number, Text
from recordmill.schemas.schema import Schema
from recordmill.sources.annotations.loading import (
    ObjectValues,
    StoredTargets,
    by_object,
    pixel_area,
    points_of,
)

_SOURCE_ID = "image/source_id"


def with_detection_features(schema: Schema) -> Schema:
    """Return a schema that has boxes with those features too."""
    optional = schema["labels"].optional
    added: dict[str, Feature] = {_SOURCE_ID: Text()}
    for name, (dtype, _) in _lists(schema).items():
        kind = Text() if dtype == "string" else Number(dtype=dtype)
        added[name] = replace(kind, shape=(None,), optional=optional)
    return replace(schema, features=schema.features | added)


def detection_columns(
    schema: Schema, keys: Sequence[str], examples: Sequence[StoredTargets | None]
) -> dict[str, pa.Array]:
    """Return the columns of those features."""
    # It must be a decimal number, and the COCO evaluator may pass it through a float64.
    columns = {
        _SOURCE_ID: pa.array([str(draw(0, "source id", key) >> 12) for key in keys], pa.string())
    }
    for name, (dtype, values) in _lists(schema).items():
        columns[name] = by_object(examples, values, pa.type_for_alias(dtype))
    return columns


def _lists(schema: Schema) -> dict[str, tuple[Any, ObjectValues]]:
    ids = {name: id_ for id_, name in enumerate(schema.classes, 1)}  # 0 is the background.

    def side(place: int) -> ObjectValues:
        return lambda it, _: [it.box[place]]

    def of_points(place: int, names: Sequence[str]) -> ObjectValues:
        return lambda it, _: [point[place] for point in points_of(it, names)]

    sides = enumerate(("ymin", "xmin", "ymax", "xmax"))
    lists: dict[str, tuple[Any, ObjectValues]] = {
        **{f"bbox/{name}": ("float32", side(place)) for place, name in sides},
        "class/label": ("int64", lambda it, _: [ids[it.source.name]]),
        "class/text": ("string", lambda it, _: [it.source.name]),
        "area": ("float32", lambda it, image: [pixel_area(it, image)]),
        "is_crowd": ("int64", lambda it, _: [int(bool(it.source.crowd))]),
        "difficult": ("int64", lambda it, _: [int(bool(it.source.difficult))]),
    }
    for feature in schema.features.values():
        if isinstance(feature, Keypoints):
            for place, (name, dtype) in enumerate(
                [("y", "float32"), ("x", "float32"), ("visibility", "int64")]
            ):
                lists[f"keypoint/{name}"] = dtype, of_points(place, feature.names)
    return {f"image/object/{name}": each for name, each in lists.items()}

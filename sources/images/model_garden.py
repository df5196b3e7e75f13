"""An image dataset's features under the names that TensorFlow's Model Garden reads."""

import msgspec
import pyarrow as pa

from recordmill.features.contents import Columns
from recordmill.formats.images.signatures import sniff
from recordmill.formats.lists import is_list
from recordmill.schemas.features import ClassLabel, Feature, Image, Number, Text
from recordmill.schemas.images import MODEL_GARDEN_NAMES
from recordmill.schemas.schema import Schema
from recordmill.sources.files.decoding import renamed

_FORMAT, _CHANNELS, _CLASS_TEXT = "image/format", "image/channels", "image/class/text"


def schema_for_model_garden(schema: Schema) -> Schema:
    """Return an image dataset's schema with those names, and with the features that they add."""
    added: dict[str, Feature] = {_FORMAT: Text(), _CHANNELS: Number(dtype="int64")}
    if isinstance(label := schema.features.get("label"), ClassLabel):
        added[_CLASS_TEXT] = Text(shape=label.shape, optional=label.optional)
    names = {old: new for old, new in MODEL_GARDEN_NAMES.items() if old in schema.features}
    return msgspec.structs.replace(schema, features=schema.features | added).renamed(names)


def columns_for_model_garden(columns: Columns, image: Image) -> dict[str, pa.Array]:
    """Return the columns of that schema, but for the images and their formats."""
    labels = columns["label"]
    added = {
        _CHANNELS: pa.repeat(image.shape[2], len(labels)),
        _CLASS_TEXT: labels.cast(pa.list_(pa.string()) if is_list(labels) else pa.string()),
    }
    return renamed({**columns, **added}, MODEL_GARDEN_NAMES)


def format_column(images: pa.Array) -> dict[str, pa.Array]:
    """Return the column that names the format of each stored image."""
    return {_FORMAT: pa.array([str(sniff(it.as_py())).lower() for it in images], pa.string())}

"""schema.pbtxt: the schema as TensorFlow Data Validation and the rest of TFX read it.

It is written as plain text, because the library that has these messages only imports beside the
protobuf that it was generated for, which an older TensorFlow may rule out.
"""

import textwrap
from collections.abc import Iterator, Mapping
from typing import Any

from google.protobuf import text_encoding

from recordmill.features.kinds import codec_for
from recordmill.schemas.features import Feature
from recordmill.schemas.schema import Schema
from recordmill.schemas.stored import Stored, stored_lists

_TYPES = {"int64": "INT", "float32": "FLOAT", "string": "BYTES"}


def schema_pbtxt(schema: Schema) -> bytes:
    """Return a schema that every split meets."""
    entries = []
    for name, feature in schema.features.items():
        values, *shapes = (_entry(stored, feature) for stored in stored_lists(name, feature))
        entries.append(values | codec_for(feature).tfdv_domain())
        entries += [shape | {"int_domain": {"min": 0}} for shape in shapes]
    return "".join(_lines({"feature": entries})).encode()


def _entry(stored: Stored, feature: Feature) -> dict[str, Any]:
    name, required = text_encoding.CEscape(stored.name, as_utf8=False), int(not feature.optional)
    entry = {
        "name": f'"{name}"',
        "type": _TYPES[stored.dtype],
        "presence": {"min_fraction": required, "min_count": required},
    }
    if stored.length is None:
        return entry
    if feature.optional or not stored.length:  # A shape would say that every record has values.
        return entry | {"value_count": {"min": stored.length, "max": stored.length}}
    return entry | {"shape": {"dim": [{"size": size} for size in stored.shape or (1,)]}}


def _lines(message: Mapping[str, Any]) -> Iterator[str]:
    """Yield a message in protobuf's text format. A list is a repeated field."""
    for field, values in message.items():
        for value in values if isinstance(values, list) else [values]:
            if isinstance(value, Mapping):
                yield f"{field} {{\n{textwrap.indent(''.join(_lines(value)), '  ')}}}\n"
            else:
                yield f"{field}: {value}\n"

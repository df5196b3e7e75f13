"""A record to NumPy values, checked against the schema."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from recordmill.errors import SchemaError
from recordmill.features.kinds import codec_for
from recordmill.formats.example_parser import parse_example
from recordmill.schemas.features import Feature
from recordmill.schemas.schema import Schema
from recordmill.text import some

Example = dict[str, Any]


def decode_record(
    record: bytes,
    schema: Schema,
    where: str,
    only: Iterable[str] | None = None,
    *,
    lazily: bool = False,
) -> Example:
    """Return a record's values by name. Raises SchemaError unless it has exactly those features.

    With `only`, the other features are neither decoded nor checked. With `lazily`, instance masks
    are decoded only as each is asked for.
    """
    place = where
    try:
        stored = parse_example(record)
        example = {}
        for name in schema.features if only is None else only:
            codec = codec_for(feature := schema[name])
            place, is_there = f"{where}, feature {name!r}", name in stored
            if is_there or not feature.optional or schema.is_target(name):
                example[name] = (codec.decode_lazily if lazily else codec.decode)(name, stored)
            else:
                example[name] = codec.filler()
            if feature.optional and (flag := schema.presence(name)):
                example[flag] = np.bool_(is_there)
    except ValueError as error:
        raise SchemaError(f"{place}: {error}.") from None
    if stored and only is None:
        raise SchemaError(f"{where}: found {some(sorted(stored))}, which the schema does not have.")
    return example


def blank_example(schema: Schema) -> Example:
    """Return an example in which every value is missing."""
    flags = filter(None, map(schema.presence, schema.features))
    values = {name: codec_for(feature).filler() for name, feature in schema.features.items()}
    return values | dict.fromkeys(flags, np.False_)


def annotations_by_kind(example: Example, schema: Schema) -> dict[Any, Any]:
    """Return an example's annotations by their feature's class or, for flags, their meaning."""
    features = schema.annotations.items()
    return {getattr(it, "meaning", type(it)): example[name] for name, it in features}


def without_missing(example: Example, schema: Schema) -> Example:
    """Return an example with only the features that its record has."""

    def is_there(name: str, feature: Feature) -> bool:
        if flag := schema.presence(name):
            return bool(example[flag])
        # An empty list of boxes is an image without objects, and is not missing.
        may_be_nan = (
            feature.optional and feature.dtype.startswith("float") and not feature.per_object
        )
        return not (may_be_nan and np.isnan(example[name]).all())

    return {name: example[name] for name, each in schema.features.items() if is_there(name, each)}

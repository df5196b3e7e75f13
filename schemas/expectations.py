"""Holding a dataset's schema against what its reader expects."""

from collections.abc import Mapping, Sequence
from typing import Any

from recordmill.errors import SchemaError, UsageError
from recordmill.schemas.base_feature import Shape, fits
from recordmill.schemas.changes import meaning
from recordmill.schemas.features import Feature
from recordmill.schemas.schema import Schema
from recordmill.schemas.specs import dtype_and_shape
from recordmill.text import some, suggest

Expected = Mapping[str, tuple[Any, Sequence[int | None]]]
"""Feature names with their (dtype, shape). None in a shape accepts any size."""


def check_expected(
    schema: Schema, expected: Schema | Expected, where: str, dense: bool = False
) -> None:
    """Raise SchemaError unless `schema` has every expected feature, as expected.

    For a `dense` matrix, an expected Schema also fixes the words that have a column.
    """
    if not isinstance(expected, Schema | Mapping):
        raise UsageError(
            f"expect: found {expected!r}, expected a schema.json or {{name: (dtype, shape)}}."
        )
    for name in expected.features if isinstance(expected, Schema) else expected:
        if name not in schema.features:
            raise SchemaError(f"{where} has no feature {name!r}. {suggest(name, schema.features)}")
        difference = _difference(schema[name], expected[name])
        if isinstance(expected, Schema) and not difference:
            found, wanted = _meaning(schema, name, dense), _meaning(expected, name, dense)
            for what in (what for what in wanted if found.get(what) != wanted[what]):
                difference = f"found the {what} {found.get(what)!r}, expected {wanted[what]!r}."
        if difference:
            raise SchemaError(f"{where}, feature {name!r}: {difference}")


def _meaning(schema: Schema, name: str, dense: bool) -> dict[str, object]:
    """Return what gives a feature's values their meaning, beyond dtype, shape and classes."""
    statistics = schema.statistics.get(name) if dense else None
    words = statistics and statistics.vocabulary
    return meaning(schema, name) | ({"vocabulary": words} if words else {})


def _difference(found: Feature, expected: Any) -> str | None:
    dtype, shape = _dtype_and_shape(expected)
    if found.dtype != dtype:
        return f"found dtype {found.dtype}, expected {dtype}."
    if not fits(found.shape, shape):
        difference, hint = f"found shape {found.shape}, expected {shape}.", found.shape_hint(shape)
        return f"{difference} {hint}" if hint else difference
    classes = found.class_names or ()
    wanted = expected.class_names if isinstance(expected, Feature) else None
    if wanted is not None and classes != wanted:
        return (
            f"found the classes [{some(classes, 20)}], expected [{some(wanted, 20)}]. "
            "Build with --classes to fix their order."
        )
    return None


def _dtype_and_shape(expected: Any) -> tuple[str, Shape]:
    if isinstance(expected, Feature):
        return expected.dtype, expected.shape
    name, sizes = dtype_and_shape(expected)
    names = {
        "int": "int64",
        "float": "float32",
        **dict.fromkeys(("str", "text", "bytes"), "string"),
    }
    return names.get(name, name), sizes

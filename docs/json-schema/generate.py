"""Writes the JSON Schemas beside this file, from the types that Recordmill validates with."""

import dataclasses
import functools
import json
import operator
from pathlib import Path
from typing import Any

import msgspec

from recordmill.schemas.arrays import Examples
from recordmill.schemas.manifest import Manifest
from recordmill.schemas.recipe import SOURCES, Recipe
from recordmill.schemas.schema import Schema
from recordmill.schemas.settings import WITHOUT_PATHS


def documents() -> dict[str, str]:
    """Return the text of each file, by name."""
    types = {"schema": Schema, "manifest": Manifest, "recipe": _recipe()}
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return {
        f"{name}.schema.json": json.dumps(dialect | msgspec.json.schema(kind), indent=1) + "\n"
        for name, kind in types.items()
    }


def _recipe() -> type:
    kinds = (
        _table(kind, {}, tag=kind.kind, tag_field="kind") for kind in (*SOURCES.values(), Examples)
    )
    return _table(Recipe, {"source": functools.reduce(operator.or_, kinds)})


def _table(settings: type, types: dict[str, Any], **options: Any) -> type:
    """Return settings as a table of TOML, in which no other key may be."""
    fields = []
    for field in dataclasses.fields(settings):
        kind = types.get(field.name, WITHOUT_PATHS.get(field.type, field.type))
        default = field.default if field.default_factory is dataclasses.MISSING else {}
        fields.append((field.name, kind, *[default] * (default is not dataclasses.MISSING)))
    if hasattr(settings, "size"):
        fields.append(("size", int | str | None, None))
    options |= {"kw_only": True, "forbid_unknown_fields": True}
    return msgspec.defstruct(settings.__name__, fields, **options)


if __name__ == "__main__":
    for name, text in documents().items():
        Path(__file__).with_name(name).write_text(text)

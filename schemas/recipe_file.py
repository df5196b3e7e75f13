"""Recipes as TOML."""

import dataclasses
import tomllib

import tomli_w

from recordmill.errors import UsageError
from recordmill.schemas.arrays import Examples
from recordmill.schemas.recipe import SOURCES, Recipe
from recordmill.text import suggest

# These belong to one run, not to the dataset, and Beam's arguments may hold credentials.
_OF_ONE_RUN = (
    "resplit",
    "rebuild",
    "allow_schema_change",
    "allow_shrink",
    "allow_recipe_change",
    "forget_removed",
    "retire_empty_classes",
    "keep",
    "workers",
    "shared_disk",
    "beam_args",
)


def to_toml(recipe: Recipe) -> bytes:
    """Return the recipe.toml that builds the same dataset again."""
    settings = {k: v for k, v in recipe._recorded().items() if k not in ("source", *_OF_ONE_RUN)}
    source = {"kind": recipe.source.kind, **recipe.source._recorded()}
    return tomli_w.dumps({**settings, "source": source}).encode()


def from_toml(data: bytes, where: str) -> Recipe:
    """Parse and check a recipe. Its paths stay as they are written."""
    try:
        settings = tomllib.loads(data.decode("utf-8-sig"))
        source = settings.pop("source", None)
        if not isinstance(source, dict) or not {"kind", "path"} <= source.keys():
            raise UsageError("Expected a [source] table with at least a kind and a path.")
        kind = str(source.pop("kind"))
        if kind == Examples.kind:
            raise UsageError(
                "A program handed over these examples from memory, so this recipe has no files to "
                "read. Run that program again to build them."
            )
        if kind not in SOURCES:
            raise UsageError(f"There is no kind of source {kind!r}. {suggest(kind, SOURCES)}")
        for field in dataclasses.fields(Recipe):
            if field.name in source:
                raise UsageError(f"{field.name} belongs above the first table, not in [source].")
        if "output" not in settings:
            raise UsageError('Expected output = "FOLDER" above the first table.')
        return Recipe(SOURCES[kind](**source), **settings)
    except (UsageError, tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{where}: {error}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{where} is not UTF-8, which TOML requires. Save it as UTF-8.") from None

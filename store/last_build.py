"""The settings of a dataset's last build as they were given, which `recordmill run` repeats.

A version's own recipe will not do. It has every guess filled in, so a build from it would refuse
a new test folder or another delimiter. It also misses a build that found nothing to publish.
"""

import posixpath

from recordmill.schemas.recipe import Recipe
from recordmill.schemas.recipe_file import from_toml, to_toml
from recordmill.storage.files import read_file, storage_for, write_file
from recordmill.store.layout import LAST_BUILD, RECIPE
from recordmill.store.versions import newest_version


def record_last_build(recipe: Recipe, newest: str) -> None:
    """Note the recipe of a build that leaves the version at `newest` as the newest."""
    path, data = f"{recipe.output}/{LAST_BUILD}", _heading(newest) + to_toml(recipe)
    if recipe.source.has_files and _read(path) != data:
        write_file(path, data)


def last_recipe_file(output: str, newest: str) -> str:
    """Return the path of that note or, if it is gone or outdated, of the version's own recipe."""
    path = f"{output}/{LAST_BUILD}"
    return path if _read(path).startswith(_heading(newest)) else f"{newest}/{RECIPE}"


def last_corrections(output: str) -> str | None:
    """Return the corrections file that `run` would read."""
    if not (newest := newest_version(output)):
        return None
    path = last_recipe_file(output, newest)
    found = from_toml(read_file(path), path).corrections
    return str(found) if found else None


def _heading(newest: str) -> bytes:
    return f"# The last build, which left {posixpath.basename(newest)} as the newest.\n".encode()


def _read(path: str) -> bytes:
    return read_file(path) if storage_for(path).stat(path) else b""

"""Noticing that the newest version is too damaged to build on as it is."""

import contextlib
import posixpath

from recordmill.errors import CorruptDataError, SchemaError
from recordmill.schemas.documents import from_json
from recordmill.schemas.manifest import Manifest
from recordmill.schemas.recipe import Recipe
from recordmill.storage.base import UNREADABLE
from recordmill.storage.files import read_file
from recordmill.store import layout
from recordmill.store.staging import Staging
from recordmill.store.versions import open_version, read_checked

_OPTIONAL = (layout.NOTES, layout.FILE_SETS, layout.MASKS)
"""The files of the index that only save time."""


def with_sound_parent(recipe: Recipe, staging: Staging, scratch: str | None = None) -> Staging:
    """Return `staging` or, if its parent is damaged, one whose parent is what is left of that.

    Raises unless the recipe says `rebuild` or `resplit`. `scratch` is for runs that may not write
    to OUTPUT.
    """
    if staging.parent is None:
        return staging
    recovers = recipe.rebuild or recipe.resplit
    if (damage := _find_damage(staging.parent, recovers)) is None:
        return staging
    if not recovers:
        raise damage
    folder = f"{scratch or staging.output}/{layout.RECOVERED}/{posixpath.basename(staging.parent)}"
    from recordmill.store.recovery import Recovery  # An idle night imports no pyarrow.

    Recovery(staging.parent, recipe).write(folder)
    return staging._replace(parent=folder)


def read_manifest(path: str) -> Manifest | None:
    """Return a version's manifest, unless it is lost. Raises for a newer format."""
    where = f"{path}/{layout.MANIFEST}"
    with contextlib.suppress(*UNREADABLE, CorruptDataError):
        return from_json(read_file(where), Manifest, where, CorruptDataError)
    return None


def _find_damage(path: str, with_tables: bool) -> CorruptDataError | SchemaError | None:
    """The index's tables are large, so unless asked this leaves them to the job's workers."""
    read_manifest(path)
    try:
        version = open_version(path)
        tables = version.tables(layout.LEFT_OUT, layout.REMOVED)
        version.read(layout.RECIPE)
        for file in version.manifest.files:
            is_needed = (
                file.name.startswith(("index/", layout.CORRECTIONS)) and file.name not in _OPTIONAL
            )
            if is_needed and (with_tables or file not in tables):
                read_checked(path, file)
        for _, shard in version.shards if with_tables else ():
            if table := shard.index or shard.sources:
                read_checked(path, table)
    except (CorruptDataError, SchemaError) as error:
        return error
    return None

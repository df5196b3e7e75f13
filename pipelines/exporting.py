"""`export`. For the source's own images, it first builds the dataset again without a resize."""

import dataclasses
import os
from typing import Any

from recordmill.errors import DataError, UsageError
from recordmill.pipelines.building import build_version
from recordmill.pipelines.job import plan_job
from recordmill.pipelines.temporary import temporary_folder
from recordmill.readers.columns import read_keys
from recordmill.readers.dataset import Dataset, Openable, open
from recordmill.readers.export import check_export, write_export
from recordmill.readers.split import Split
from recordmill.schemas.export_formats import ExportFormat
from recordmill.schemas.recipe_file import from_toml
from recordmill.store.index import listed_files
from recordmill.store.layout import CORRECTIONS, RECIPE
from recordmill.store.versions import Version
from recordmill.text import printable

_AS_THEY_ARE = {"width": None, "height": None, "resize": "stretch", "encoding": "auto"}
_WITH_ALL: dict[str, Any] = {
    **dict.fromkeys(
        ("allow_leaks", "allow_recipe_change", "allow_schema_change", "allow_shrink"), True
    ),
    "near_duplicates": "off",
    "dedupe": False,
    "embed": None,
    "max_rejects": "100%",
    "rebuild": True,
    "beam_args": (),
}


def export(
    dataset: Openable,
    output: str | os.PathLike[str] = "export",
    *,
    to: ExportFormat,
    split: str | None = None,
    where: str | None = None,
    originals: bool = False,
) -> list[str]:
    """Write a dataset in another format, and return the paths that were written.

    Args:
        dataset: A dataset's folder, one version's folder, or a `Split`.
        output: A new or empty folder to write to.
        to: The format, as for `recordmill export --to`.
        split: Writes only this split, or the examples of an expression such as `"train[:10%]"`.
        where: Writes only the examples that meet a condition such as `"label = 'cat'"`.
        originals: Writes the source's images at their own sizes, with annotations to match.
    """
    data = open(dataset, split=split, where=where)
    splits = [it for it in data.values() if len(it) or not data._is_narrowed]
    check_export(to, output)
    if not splits:
        raise DataError(f"{data.path}: no example was chosen, so there is nothing to export.")
    if not originals:
        return write_export(data, splits, to, output)
    with temporary_folder() as folder:
        unresized = _unresized(splits[0].reader.version, f"{folder}/dataset")
        return write_export(data, [_same_examples(it, unresized) for it in splits], to, output)


def _unresized(version: Version, output: str) -> Dataset:
    """Build a version's successor somewhere else, so that it keeps its splits and class ids."""
    if version.schema.transformed or not (version.lists_files and version.schema.images):
        raise UsageError("--originals needs a dataset of image files, built without a function.")
    recipe = from_toml(version.read(RECIPE), f"{version.path}/{RECIPE}").with_settings(_AS_THEY_ARE)
    corrections = f"{version.path}/{CORRECTIONS}" if version.has(CORRECTIONS) else None
    recipe = dataclasses.replace(
        recipe, output=output, corrections=corrections, function=None, **_WITH_ALL
    )
    image = next(iter(version.schema.images.values()))
    if image.shape[2] == 1 and image.dtype != "float32":
        recipe = recipe.with_settings({"channels": 3})
    return open(
        build_version(
            plan_job(recipe, parent=version.path), recipe, None, lambda _: None
        ).summary.path
    )


def _same_examples(split: Split, other: Dataset) -> Split:
    """Return a split's examples as another dataset has them. Raises if any has changed."""
    whole = other["+".join(it for it in other if it in split.reader.splits)]
    then, now = (
        {
            file.key: file._replace(fold=None)
            for shard in it.reader.shards
            for file in listed_files(it.reader.version, shard.info)
        }
        for it in (split, whole)
    )
    places = {key: place for place, key in enumerate(now)}
    for key in (keys := read_keys(split.reader, split.schema)):
        if now.get(key) != then[key]:
            raise DataError(
                f"{printable(key)} has changed in the source since {split.reader.version.path} was "
                "built, or is gone. Build the dataset again, and then export it."
            )
    same: Split = whole[[places[it] for it in keys]]
    same.name, same.image_ids = split.name, split.image_ids
    return same

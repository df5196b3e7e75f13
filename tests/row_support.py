"""Small builds from rows, and their results as Python values."""

import dataclasses
import json
import tempfile
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

import recordmill
from recordmill.pipelines import building
from recordmill.pipelines.api import run_recipe
from recordmill.readers.cells import plain_value
from recordmill.readers.values import read_examples
from recordmill.schemas.recipe import Recipe
from support import write

RECIPE_KEYS = {field.name for field in dataclasses.fields(Recipe)}


def build_here(source, output, **settings):
    """Build as `recordmill.build` does, but in this process, and return the version's folder."""
    from job_support import launch_in_sequence, launching_by

    with mock.patch.object(building, "launcher", launching_by(launch_in_sequence)):
        return run_recipe(Recipe(source, output, workers=1, **settings)).summary.path


class Built(NamedTuple):
    """A version, with the rows of its train split as Python values. A missing one is None."""

    data: Any

    @property
    def rows(self):
        return plain_rows(self.data["train"])

    def stacked(self, name, split="train"):
        return np.stack([example[name] for example in self.data[split]])

    @property
    def columns(self):
        rows = self.rows
        return {name: [row[name] for row in rows] for name in self.data.schema.features}

    @property
    def types(self):
        features = self.data.schema.features.items()
        return {name: feature.describe().partition(",")[0] for name, feature in features}

    @property
    def warnings(self):
        return "\n".join(self.data.summary.warnings)

    @property
    def rejects(self):
        lines = Path(self.data.path, "rejects.jsonl").read_text().splitlines()
        return {reject["key"]: reject["reason"] for reject in map(json.loads, lines)}


def plain_rows(split):
    """Return a split's rows as Python values, with dates and classes as they were written."""
    schema = split.schema
    present = read_examples(split.reader.blocks(), schema, fill=False)
    rows = (
        {n: plain_value(each.get(n), f) for n, f in schema.features.items()} for each in present
    )
    if schema.classes and not schema[schema.label].shape:
        return [{**row, schema.label: schema.classes[row[schema.label]]} for row in rows]
    return list(rows)


def build_files(kind, folder, files, name="t.csv", **settings):
    """Build files, or the one file `name`, into a train split that keeps their order."""
    folder = Path(tempfile.mkdtemp(dir=folder))
    several = isinstance(files, dict)
    source = write(folder / "in", files if several else {name: files})
    own = {key: settings.pop(key) for key in RECIPE_KEYS & settings.keys()}
    source = kind(source if several else source / name, **settings)
    version = build_here(source, folder / "out", **{"val_ratio": 0, "shuffle": False, **own})
    data = recordmill.open(version)
    return Built(data)

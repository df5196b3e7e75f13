"""What a release has written opens, whole, in every later one."""

import dataclasses
import json
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest

import recordmill
from annotation_support import coco, mask_file
from annotation_support import photo as photo_of
from night_support import Nights, photo
from recordmill.schemas.recipe_file import from_toml
from support import noise, npz, recording, tone, write

HERE = Path(__file__).parent
KINDS = {
    1: ["images", "table", "arrays", "records", "memory"],
    2: ["metadata", "audio", "files", "stack"],
    3: ["objects", "masks"],
}
FOLDERS = {kind: HERE / f"format-{n}" for n, kinds in KINDS.items() for kind in kinds}
MORE = {
    "images": {"bee/0.jpg": photo(1), "cat/2.jpg": photo(2)},
    "table": {"more.csv": "id;name;weight;born;tame;kind\n10;Bo;1,5;01.02.2020;true;ant\n"},
    "arrays": {"e.npz": npz(x=noise(1, 2, 3, seed=1).astype(np.int16), z=[9.0], y=[1])},
    "metadata": {"6.png": photo(1), "t.csv": "6,p9,30,new,1,2\n"},
    "audio": {"maybe/6.wav": recording(tone(0.001))},
    "files": {"t.csv": "1.png,2.wav,,9,9,1\n"},
    "stack": {"t.csv": "1,9 9 9 9\n"},
    "objects": {
        "images/9.jpg": photo_of(9, 2, 1),
        "masks/9.png": mask_file([[0, 3]]),
        "images/9.json": coco({"9.jpg": []}, (2, 1)),
    },
    "masks": {"9.jpg": photo_of(9, 2, 1), "9_mask.png": mask_file([[0, 64]])},
}

plain = runpy.run_path(str(HERE / "freeze.py"))["plain"]


def as_kept(examples):
    return [{name: plain(value) for name, value in each.items()} for each in examples]


@pytest.mark.parametrize("kind", FOLDERS)
def test_every_reader_gives_what_was_written(kind, tmp_path):
    kept = FOLDERS[kind]
    expected = json.loads((kept / f"{kind}.json").read_text())
    data = recordmill.open(kept / "datasets" / kind)
    assert f"format-{data.schema.format_version}" == kept.name
    assert data.classes == expected["classes"]
    assert {name: as_kept(split) for name, split in data.items()} == expected["splits"]
    for name, examples in expected["splits"].items():
        assert as_kept(recordmill.load(data, name).as_numpy_iterator()) == examples
    counts = {name: len(examples) for name, examples in expected["splits"].items()}
    assert recordmill.verify(data).splits == counts
    page = Path(recordmill.report(data, tmp_path / "report.html")).read_text()
    assert f"{sum(counts.values())} examples, built on" in page


def test_the_recipe_of_examples_in_memory_cannot_be_run():
    with pytest.raises(recordmill.UsageError, match="A program handed over these examples"):
        recordmill.build(FOLDERS["memory"] / "datasets/memory/v0001/recipe.toml")


@pytest.mark.parametrize("kind", MORE)
def test_a_later_build_keeps_its_examples_splits_and_ids(kind, tmp_path, monkeypatch):
    nights, kept, more = Nights(tmp_path, monkeypatch), FOLDERS[kind], dict(MORE[kind])
    shutil.copytree(kept / "sources" / kind, nights.source)
    if "t.csv" in more:
        more["t.csv"] = (nights.source / "t.csv").read_text() + more["t.csv"]
    write(nights.source, more)
    old = recordmill.open(shutil.copytree(kept / "datasets" / kind, nights.output))
    recipe = from_toml(Path(old, "recipe.toml").read_bytes(), kind)
    source = recipe.source.with_paths(lambda it: it.replace(recipe.source.path, str(nights.source)))
    has_leaks = kind in ("files", "objects")  # They share files, or pixels, across splits.
    nights.run(dataclasses.replace(recipe, source=source, allow_leaks=has_leaks))
    new, found = recordmill.open(nights.output), recordmill.diff(nights.output)
    assert (len(found.added), found.changed, found.removed) == (1 + (kind == "images"), [], [])
    assert new.classes[: len(old.classes)] == old.classes
    for name, split in old.items():
        assert all(each in as_kept(new[name]) for each in as_kept(split))

    if old.schema.key:  # What is erased leaves the version in the older format too.
        first, *rest = as_kept(old["train"])
        key = str(old["train"][0][old.schema.key])
        recordmill.erase(nights.output, f"key = '{key}'", yes=True)
        assert as_kept(recordmill.open(old.path)["train"]) == rest
        assert recordmill.verify(old.path).erasures
        assert first not in as_kept(recordmill.open(nights.output)["train"])

"""Splits and later builds of annotated images."""

from pathlib import Path

import msgspec
import numpy as np
import pytest

import recordmill
from annotation_support import (
    CAT,
    DOG,
    EVERYTHING,
    HEIGHT,
    WIDTH,
    build,
    coco,
    everything,
    examples,
    mask_file,
    objects_in,
    photo,
    repairs,
    splits,
    voc,
)
from recordmill.features import image
from recordmill.sources.annotations import mask_survey
from recordmill.store import publishing
from support import (
    assert_alike,
    shard_bytes,
)


def test_a_rare_class_reaches_val(tmp_path):
    objects = {f"{n}.jpg": [CAT, CAT, DOG][: 2 + (n % 8 == 0)] for n in range(40)}
    files = {name: photo(n, 8, 6) for n, name in enumerate(objects)} | {"a.json": coco(objects)}
    for seed in range(3):
        counts = build(tmp_path / str(seed), files, seed=seed).summary.class_counts
        assert counts == {"train": (64, 4), "val": (16, 1)}


def test_an_edit_to_one_annotation_decodes_no_image(tmp_path):
    files = {f"{n}.jpg": photo(n) for n in range(10)}
    files |= {f"{n}.xml": voc([DOG, ("dog", 70, 50, 90, 59)]) for n in range(10)}
    old = build(tmp_path, files, size=32, shards=2)
    new = build(tmp_path, {"3.xml": voc([("ant", 10, 20, 30, 50)])}, size=32, shards=2)
    assert (new.summary.processed, new.classes, splits(new)) == (0, ["dog", "ant"], splits(old))
    assert objects_in(new) == objects_in(old) | {"3.jpg": [("ant", 4, 10.67, 12, 26.67)]}
    found = recordmill.diff(new)
    assert (found.added, found.removed) == ([], [])
    assert [(each.key, each.how) for each in found.changed] == [("3.jpg", ("annotations",))]
    linked = [path for path in Path(new.path).glob("*.gz") if path.stat().st_nlink > 1]
    assert (len(linked), len(repairs(new))) == (3, 9)
    assert msgspec.structs.astuple(recordmill.verify(new).annotations) == (19, 9, 0)


def test_renumbered_annotations_are_no_change(tmp_path):
    files = everything()
    old = build(tmp_path, files, **EVERYTHING)
    assert (
        build(
            tmp_path, {"a.json": files["a.json"].replace('{"id": 1,', '{"id": 99,')}, **EVERYTHING
        ).path
        == old.path
    )


def test_an_edit_to_one_mask_reads_only_that_mask_before_the_split(tmp_path, monkeypatch):
    files = {name: data for name, data in everything().items() if name != "a.json"}
    build(tmp_path, files, size=30, resize="crop", shards=2)
    surveyed, survey = [], mask_survey._survey
    monkeypatch.setattr(
        mask_survey, "_survey", lambda it, most: surveyed.append(it.origin.key) or survey(it, most)
    )
    new = build(
        tmp_path,
        {"masks/1.png": mask_file(np.full((HEIGHT, WIDTH), 4))},
        size=30,
        resize="crop",
        shards=2,
    )
    assert (surveyed, new.summary.processed) == (["masks/1.png"], 0)
    assert (examples(new)["images/1.png"]["mask"] == 4).all()
    assert [each.key for each in recordmill.diff(new).changed] == ["images/1.png"]
    assert np.sum(list(recordmill.verify(new).class_counts.values()), 0).tolist() == [5, 3, 1, 0, 1]


def test_the_recorded_recipe_builds_the_same_and_a_dry_run_foretells_it(tmp_path, in_sequence):
    data = build(tmp_path, everything(), **EVERYTHING, allow_leaks=True)
    recipe = Path(data.path, "recipe.toml")
    foretold = recordmill.dry_run(recipe, tmp_path / "again")
    assert foretold.class_counts == data.summary.class_counts
    assert foretold.annotations.written == data.summary.annotations.written == 12
    assert shard_bytes(recordmill.build(recipe, tmp_path / "again").path) == shard_bytes(data.path)


def test_a_build_resumes_after_a_crash_without_decoding_again(tmp_path, monkeypatch):
    clean = build(tmp_path / "clean", everything(), **EVERYTHING)
    with monkeypatch.context() as patch:
        patch.setattr(publishing, "publish", None)
        with pytest.raises(recordmill.RunError):
            build(tmp_path, everything(), **EVERYTHING)
    monkeypatch.setattr(image, "prepare_image", None)
    assert shard_bytes(build(tmp_path, {}, **EVERYTHING).path) == shard_bytes(clean.path)


def test_a_function_keeps_the_kinds(tmp_path, in_sequence):
    def without_crowds(example):
        kept, names = ~example["is_crowd"], ("boxes", "labels", "masks", "keypoints", "is_crowd")
        return example | {name: example[name][kept] for name in names}

    plain = build(tmp_path, everything(), **EVERYTHING)
    data = recordmill.build(
        Path(plain.path, "recipe.toml"), tmp_path / "f", function=without_crowds
    )
    assert {n: type(f) for n, f in data.schema.features.items()} == {
        n: type(f) for n, f in plain.schema.features.items()
    }
    for key, each in examples(data).items():
        assert_alike(each, without_crowds(examples(plain)[key]))
    assert recordmill.verify(data).splits == plain.summary.splits

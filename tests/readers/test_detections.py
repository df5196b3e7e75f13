"""A detector's outputs, and exports of the source's own images, as pycocotools scores them."""

import contextlib
import io
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import recordmill
from annotation_support import (
    CAT,
    DOG,
    EVERYTHING,
    average_precision,
    build,
    coco,
    everything,
    photo,
)
from recordmill import DataError, UsageError

pytestmark = pytest.mark.usefixtures("here", "in_sequence")

OBJECTS = {f"{n}.jpg": [CAT, DOG][: n % 2 + 1] for n in range(10)}
PHOTOS = {name: photo(n) for n, name in enumerate(OBJECTS)} | {"a.json": coco(OBJECTS)}


def score(truth, found, kind="bbox"):
    found.to_coco("results.json")
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO(truth)
        scorer = COCOeval(truth, truth.loadRes("results.json"), kind)
        scorer.evaluate(), scorer.accumulate(), scorer.summarize()
    return scorer.stats[0]


def like_torchvision(example):
    boxes = (example["boxes"] * (example["image"].shape[:2] * 2))[:, [1, 0, 3, 2]]
    found = {"boxes": boxes, "labels": example["labels"] + 1, "scores": np.ones(len(boxes))}
    return found | ({"masks": example["masks"][:, None] * 0.9} if "masks" in example else {})


@pytest.mark.parametrize("where", [None, "key > '3'"])
def test_a_perfect_torchvision_model_scores_one(where):
    data = recordmill.open(
        build(".", everything(12), size=40, allow_leaks=True, **EVERYTHING), where=where
    )
    recordmill.export(data, to="coco")
    train, truth = data["train"], "export/annotations/instances_train.json"
    found = train.decode_predictions([like_torchvision(it) for it in train])
    assert [score(truth, found, kind) for kind in ("bbox", "segm")] == pytest.approx([1, 1])
    backwards = train[::-1]
    again = train.decode_predictions(list(map(like_torchvision, backwards)), keys=backwards["key"])
    assert again == found


@pytest.mark.parametrize("box_format", ["yxyx", "rel_xyxy", "center_xywh"])
@pytest.mark.parametrize("size", [{"size": 40}, {}])
def test_so_does_a_keras_model_with_padded_batches(box_format, size):
    train = (data := build(".", PHOTOS, annotations="a.json", **size))["train"]
    recordmill.export(data, to="coco")
    ((_, batch),) = train.batches(99, as_supervised=True, box_format=box_format)
    outputs = batch | {"confidence": np.full(batch["labels"].shape, 0.5)}
    found = train.decode_predictions(outputs, box_format=box_format)
    assert score("export/annotations/instances_train.json", found) == pytest.approx(1)
    first = found[train[0]["key"]][0]
    assert (first["label"], first["score"]) == ("cat", 0.5)
    assert size or first["box"] == pytest.approx(CAT[1:], abs=1e-3)
    with pytest.raises(UsageError, match="Pass the box_format"):
        train.decode_predictions(outputs)


def test_outputs_that_cannot_be_right_are_refused():
    val = build(".", PHOTOS, annotations="a.json")["val"]
    outputs = list(map(like_torchvision, val))
    for wrong, message in [
        (outputs[1:], "a row for each of 2 examples"),
        ([it | {"labels": it["labels"] - 1} for it in outputs], "the label 0, expected 1 to 2"),
        ([{"boxes": it["boxes"]} for it in outputs], "expected torchvision's list"),
        (np.zeros((2, 4)), "expected torchvision's list"),
    ]:
        with pytest.raises(UsageError, match=message):
            val.decode_predictions(wrong)


@pytest.mark.parametrize("resize", ["stretch", "crop", "pad"])
def test_originals_are_the_sources_files_with_all_of_their_objects(resize, run):
    build(".", PHOTOS, annotations="a.json", width=16, height=48, resize=resize, channels=1)
    run("export", "out", "small", "--to", "coco", "--where", "key <> '3.jpg'")
    run("export", "out", "--to", "coco", "--originals", "--where", "key <> '3.jpg'")
    for split in "train", "val":
        small, large = (
            json.loads(Path(it, f"annotations/instances_{split}.json").read_text())
            for it in ("small", "export")
        )
        assert [(it["id"], it["key"]) for it in small["images"]] == [
            (it["id"], it["key"]) for it in large["images"]
        ]
        assert average_precision(
            "in/a.json", f"export/annotations/instances_{split}.json", "bbox"
        ) == pytest.approx(1)
        assert len(large["annotations"]) == sum(len(OBJECTS[it["key"]]) for it in large["images"])
    paths = list(Path("export/images").glob("*/*"))
    assert {it.name: it.read_bytes() for it in paths} == {
        it: PHOTOS[it] for it in OBJECTS if it != "3.jpg"
    }
    assert sorted(it.name for it in Path("out").glob("v*")) == ["v0001"]


def test_originals_keep_corrections_and_refuse_a_source_that_has_changed(pets):
    Path("fix.csv").write_text("key,label\ncat/0.jpg,dog\n")
    files = {it.relative_to(pets).as_posix(): it.read_bytes() for it in pets.glob("*/[0-4].jpg")}
    build(".", files, size=8, corrections="fix.csv")
    Path("fix.csv").unlink()
    recordmill.export("out", to="images", originals=True)
    assert {Image.open(it).size for it in Path("export").glob("*/*/*")} == {(64, 48)}
    assert len(list(Path("export").glob("*/dog/*"))) == 6
    Path("in/dog/1.jpg").write_bytes(photo(77))
    with pytest.raises(DataError, match=r"dog/1\.jpg has changed in the source"):
        recordmill.export("out", "again", to="images", originals=True)


def test_diff_names_the_boxes_that_changed(run):
    build(".", PHOTOS, annotations="a.json")
    build(
        ".",
        {"a.json": coco(OBJECTS | {"1.jpg": [CAT, ("cat", 0, 0, 40, 30)]})},
        annotations="a.json",
    )
    (change,) = recordmill.diff("out").changed
    assert change.boxes == {
        "removed": [{"label": "dog", "box": [0.1, 0.5, 0.5, 0.9]}],
        "added": [{"label": "cat", "box": [0, 0, 0.5, 0.5]}],
    }
    assert "removed dog at [0.1, 0.5, 0.5, 0.9], added cat at" in run("diff", "out")[0]

"""Tests for the environment of the `loaders` group. test_annotation_formats.py starts them."""

import os
from pathlib import Path

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from torchvision import datasets

import recordmill
from annotation_support import (
    CAT,
    DOG,
    EVERYTHING,
    build,
    everything,
    examples,
    objects_in,
    photo,
    splits,
    voc,
    yolo,
)
from support import assert_same

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


@pytest.fixture
def ultralytics(monkeypatch):
    """Returns each split's images by name, with their class ids and boxes, and the class names."""
    assert os.environ["YOLO_CONFIG_DIR"]  # Or importing it would write to the user's settings.
    from ultralytics.data import YOLODataset, utils

    monkeypatch.setattr(utils, "check_font", lambda name: None)  # It would download one.

    def read(path):
        data = utils.check_det_dataset(path, autodownload=False)
        found = {}
        for split in "train", "val":
            labels = YOLODataset(data[split], data=data, augment=False).labels
            found[split] = {
                Path(it["im_file"]).name: np.hstack([it["cls"], it["bboxes"]]) for it in labels
            }
        return found, list(data["names"].values())

    return read


def assert_rows(found, split):
    ours = split.to_numpy(box_format="rel_center_xywh", features=["image", "boxes", "labels"])
    assert sorted(found) == sorted(Path(key).name for key in split["key"])
    for example, boxes in zip(split, ours["boxes"], strict=True):
        rows = np.column_stack([example["labels"], boxes[: len(example["labels"])]])
        rows = rows[~example["is_crowd"]] if "is_crowd" in example else rows
        np.testing.assert_allclose(found[Path(example["key"]).name], rows, atol=1e-5)


@pytest.fixture(scope="module")
def boxes(tmp_path_factory):
    """PNGs with boxes, some of crowds, and no val split."""
    folder = tmp_path_factory.mktemp("boxes")
    return build(folder, everything(), "images", annotations="a.json", val_ratio=0)


@pytest.fixture(scope="module")
def masks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("masks")
    return build(folder, everything(9), **EVERYTHING, val_ratio=0.4, allow_leaks=True)


@pytest.mark.parametrize(
    "settings",
    [
        "train: images/day1\nval: images/day2\nnc: 2",
        "train: a.txt\nvalidation: b.txt\nnames: [cat, dog]",
        "train: [a.txt]\nval: ../images/day2\nnames: {0: cat, 1: dog}",
    ],
)
def test_data_yaml_is_read_as_ultralytics_reads_it(ultralytics, tmp_path, settings):
    keys = [f"images/day{1 + n // 2}/{n}.jpg" for n in range(4)]
    files = {key: photo(n) for n, key in enumerate(keys)} | {"data.yaml": settings}
    files |= {"a.txt": f"./{keys[0]}\n./{keys[1]}", "b.txt": f"./{keys[2]}\n./{keys[3]}"}
    files |= {"labels/day1/0.txt": yolo([CAT, DOG]), "labels/day2/2.txt": yolo([DOG])}
    files |= {"labels/day1/1.txt": "0 0.1 0.2 0.9 0.3 0.5 0.8"}
    data = build(tmp_path, files)
    found, names = ultralytics(tmp_path / "in/data.yaml")
    assert (set(splits(data).values()), len(names)) == (found.keys(), len(data.classes))
    for name, split in data.items():
        assert_rows(found[name], split)


def test_ultralytics_reads_the_export_without_its_crowds(ultralytics, boxes, tmp_path):
    recordmill.export(boxes, tmp_path, to="yolo")
    found, names = ultralytics(tmp_path / "data.yaml")
    assert (names, sum(map(len, found["train"].values()))) == (boxes.classes, 4)
    assert_rows(found["train"], boxes["train"])


def test_voc_is_read_as_torchvision_reads_it(tmp_path):
    xml = '<?xml version="1.0" encoding="ISO-8859-2"?>' + voc([("kůň", *CAT[1:])])
    files = {"JPEGImages/a.jpg": photo(), "Annotations/a.xml": xml.encode("iso-8859-2")}
    files = {f"VOCdevkit/VOC2012/{name}": it for name, it in files.items()}
    files["VOCdevkit/VOC2012/ImageSets/Main/train.txt"] = "a"
    ((found,),) = objects_in(build(tmp_path, files, "VOCdevkit/VOC2012")).values()
    ((_, target),) = datasets.VOCDetection(tmp_path / "in")
    assert [found] == voc_objects(target)


def voc_objects(target):
    found = []
    for each in target["annotation"]["object"]:
        left, top, right, bottom = map(int, each["bndbox"].values())
        found.append((each["name"], left - 1, top - 1, right, bottom))
    return found


def test_torchvision_reads_the_voc_export_of_pngs(masks, tmp_path):
    recordmill.export(masks, tmp_path / "VOCdevkit/VOC2012", to="voc")
    detection, segmentation = datasets.VOCDetection(tmp_path), datasets.VOCSegmentation(tmp_path)
    for ours, (image, target), (_, mask) in zip(
        masks["train"], detection, segmentation, strict=True
    ):
        assert_same(np.asarray(image), ours["image"])
        assert_same(np.asarray(mask), ours["mask"][..., 0])
        assert voc_objects(target) == objects_in(masks)[ours["key"]]
        difficult = [each["difficult"] == "1" for each in target["annotation"]["object"]]
        assert difficult == ours["is_crowd"].tolist()


@pytest.mark.parametrize("kind", ["boxes", "masks"])
def test_coco_loaders_draw_every_exported_object(request, tmp_path, kind):
    data = request.getfixturevalue(kind)
    recordmill.export(data, tmp_path, to="coco")
    plain = datasets.CocoDetection(
        tmp_path / "images/train", tmp_path / "annotations/instances_train.json"
    )
    wrapped = datasets.wrap_dataset_for_transforms_v2(plain, target_keys=["boxes", "masks"])
    for number, key in enumerate(data["train"]["key"]):
        objects = objects_in(data)[key]
        expected = np.zeros((len(objects), *examples(data)[key]["image"].shape[:2]), np.uint8)
        for mask, (_, *box) in zip(expected, objects, strict=True):
            left, top, right, bottom = map(int, box)
            mask[top:bottom, left:right] = 1
        if objects:
            assert_same(wrapped[number][1]["masks"].numpy(), expected)
            assert_same(np.array(list(map(plain.coco.annToMask, plain[number][1]))), expected)


@pytest.mark.parametrize("split", ["train", "val"])
def test_a_perfect_model_of_to_torch_scores_one_against_the_export(masks, tmp_path, split):
    recordmill.export(masks, tmp_path, to="coco")
    truth, found = COCO(tmp_path / f"annotations/instances_{split}.json"), []
    for _, target in masks[split].to_torch():
        for (x1, y1, x2, y2), label in zip(target["boxes"].tolist(), target["labels"], strict=True):
            result = {"image_id": target["image_id"], "category_id": int(label), "score": 1}
            found.append(result | {"bbox": [x1, y1, x2 - x1, y2 - y1]})
    assert min(truth.imgs) == 0
    scores = COCOeval(truth, truth.loadRes(found), "bbox")
    scores.evaluate()
    scores.accumulate()
    scores.summarize()
    assert scores.stats[0] == pytest.approx(1)

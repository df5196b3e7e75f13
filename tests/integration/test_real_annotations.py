"""Public sets with boxes, masks and keypoints, against their own files and other readers."""

from pathlib import Path

import msgspec
import numpy as np
import pytest
from PIL import Image

import recordmill
from annotation_support import average_precision, examples, objects_in
from row_support import build_here


def built(source, output, **settings):
    return recordmill.open(build_here(recordmill.Images(source, **settings), output))


@pytest.mark.parametrize(
    ("folder", "splits", "classes", "counts"),
    [
        ("voc/bccd", {"train": 205, "val": 87, "test": 72}, 3, (4886, 0, 2)),
        ("coco/roboflow_apples", {"val": 40, "test": 20}, 2, (87, 0, 0)),
        ("coco/roboflow_facades", {"test": 15}, 10, (418, 30, 2424)),
        ("yolo/cones_cubes", {"train": 131, "val": 9, "test": 7}, 2, (342, 0, 0)),
        ("yolo/cows", {"train": 19, "val": 5}, 16, (25, 0, 15)),
        ("labelme/examples/primitives", {"train": 1}, 4, (5, 0, 3)),
        ("masks/hangul_rgb", {"train": 10, "val": 5, "test": 5}, 3, (20, 20, 0)),
        ("masks/membrane_binary", {"train": 6, "val": 2}, 2, (8, 0, 0)),
    ],
)
def test_each_is_read_without_a_flag(real_data, tmp_path, folder, splits, classes, counts):
    summary = recordmill.verify(built(real_data / folder, tmp_path, size=64))
    assert (summary.splits, len(summary.classes), summary.rejected) == (splits, classes, 0)
    assert msgspec.structs.astuple(summary.annotations) == counts


@pytest.mark.parametrize(
    ("images", "file", "kinds"),
    [
        ("mmpose_keypoints", "mmpose_keypoints/test_coco.json", ["bbox", "segm", "keypoints"]),
        (
            "panopticapi/input_images",
            "panopticapi/panoptic_coco_detection_format.json",
            ["bbox", "segm"],
        ),
        ("roboflow_facades/test", "roboflow_facades/test/_annotations.coco.json", ["segm"]),
        ("roboflow_apples/valid", "roboflow_apples/valid/_annotations.coco.json", ["bbox"]),
    ],
)
def test_the_source_scores_an_ap_of_one_against_the_export(
    real_data, tmp_path, images, file, kinds
):
    root = real_data / "coco"
    settings = {"instance_masks": "segm" in kinds, "keypoints": "keypoints" in kinds}
    source = recordmill.Images(root / images, annotations=root / file, **settings)
    recordmill.export(
        build_here(source, tmp_path / "out", val_ratio=0), tmp_path / "coco", to="coco"
    )
    exported = tmp_path / "coco/annotations/instances_train.json"
    assert [average_precision(root / file, exported, it) for it in kinds] == pytest.approx(
        [1] * len(kinds)
    )


@pytest.mark.parametrize(
    ("folder", "masks"),
    [("voc_palette", "SegmentationClass"), ("ade20k_index/sampleData", "annotations")],
)
def test_index_masks_keep_their_values(real_data, tmp_path, folder, masks):
    found = examples(built(root := real_data / "masks" / folder, tmp_path))
    assert len(found) == 3
    for key, each in found.items():
        expected = Image.open(root / masks / f"{Path(key).stem}.png")
        np.testing.assert_array_equal(each["mask"][..., 0], np.asarray(expected), strict=True)


def test_labelme_agrees_with_its_own_conversion_to_voc(real_data, tmp_path):
    root = real_data / "labelme/examples/bbox_detection"
    as_voc = {"annotations": root / "data_dataset_voc", "voc_origin": 0}
    found = objects_in(built(root / "data_annotated", tmp_path / "json"))
    assert found == objects_in(built(root / "data_annotated", tmp_path / "xml", **as_voc))
    assert sum(map(len, found.values())) == 9


def test_the_raccoon_records(real_data, tmp_path):
    source = recordmill.Records(real_data / "tfrecords/raccoon", boxes=True)
    data = recordmill.open(build_here(source, tmp_path))
    assert (data.classes, len(examples(data)), data.summary.annotations.written) == (
        ["raccoon"],
        40,
        44,
    )

"""Folders of annotated images as tools lay them out, with no flag about labels."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import recordmill
from annotation_support import (
    CAT,
    DOG,
    HEIGHT,
    WIDTH,
    box_table,
    build,
    coco,
    drawn,
    examples,
    labelme,
    mask_file,
    objects_in,
    photo,
    repairs,
    splits,
    voc,
    warned,
    yolo,
)
from recordmill.errors import DataError, UsageError
from row_support import build_here
from support import (
    write,
)

THREE = {"train": [CAT], "val": [DOG], "test": [CAT, DOG]}
ZERO = mask_file(np.zeros((HEIGHT, WIDTH)))


def laid_out(image, annotation, text, **others):
    """Files for each split. `text` makes an annotation's from a split and its objects."""
    files = {}
    for n, (split, objects) in enumerate(THREE.items()):
        own = split.replace("val", "valid")
        files[image.format(split=split, own=own)] = photo(n)
        files[annotation.format(split=split, own=own)] = text(split, objects)
    return files | {name.replace("_", "/") + ".txt": text for name, text in others.items()}


VOC = laid_out(
    "JPEGImages/{split}_1.jpg",
    "Annotations/{split}_1.xml",
    lambda _, it: voc(it),
    ImageSets_Main_train="train_1\n",
    ImageSets_Main_val="val_1\r\n\r\n",
    ImageSets_Main_test="test_1",
    ImageSets_Main_trainval="train_1\nval_1\n",
    ImageSets_Layout_val="train_1\n",
)
LAYOUTS = {
    "VOC": VOC | {"SegmentationClass/val_1.png": ZERO, "SegmentationObject/val_1.png": ZERO},
    "COCO": laid_out(
        "{split}2017/1.jpg",
        "annotations/instances_{split}2017.json",
        lambda _, it: coco({"1.jpg": it}),
    )
    | {"annotations/person_keypoints_val2017.json": coco({"1.jpg": [CAT]})},
    "COCO in one folder": laid_out(
        "images/{split}.jpg", "{split}.json", lambda s, it: coco({f"{s}.jpg": it})
    ),
    "Roboflow COCO": laid_out(
        "{own}/1.jpg", "{own}/_annotations.coco.json", lambda _, it: coco({"1.jpg": it})
    ),
    "Roboflow CSV": laid_out(
        "{own}/1.jpg", "{own}/_annotations.csv", lambda _, it: box_table({"1.jpg": it})
    ),
    "Roboflow YOLO": laid_out("{own}/images/1.jpg", "{own}/labels/1.txt", lambda _, it: yolo(it))
    | {"data.yaml": "train: ../train/images\nval: ../valid/images\nnames: ['cat', 'dog']\n"},
    "Ultralytics": laid_out("images/{split}/1.jpg", "labels/{split}/1.txt", lambda _, it: yolo(it))
    | {"pets.yaml": "names: {0: cat, 1: dog}\n"},
    "autosplit": laid_out("images/{split}_1.jpg", "labels/{split}_1.txt", lambda _, it: yolo(it))
    | {f"autosplit_{split}.txt": f"./images/{split}_1.jpg" for split in THREE}
    | {"data.yaml": "val: autosplit_val.txt\nnames: [cat, dog]", "old.yaml": "names: [ant, bee]"},
    "all in train": laid_out(
        "train/{split}_1.jpg", "{split}.json", lambda s, it: coco({f"train/{s}_1.jpg": it})
    ),
    "lists with ids": laid_out("images/{split}_1.jpg", "xmls/{split}_1.xml", lambda _, it: voc(it))
    | {f"{split}.txt": f"{split}_1 1 2 1" for split in THREE},
    "LabelMe": laid_out("{split}/1.jpg", "{split}/1.json", lambda _, it: labelme(it)),
}


def by_split(data):
    found = objects_in(data)
    return {split: found[key] for key, split in splits(data).items()}


@pytest.mark.parametrize("files", LAYOUTS.values(), ids=LAYOUTS)
def test_the_usual_layouts_come_with_their_splits(tmp_path, files):
    data = build(tmp_path, files)
    assert (by_split(data), len(examples(data)), data.summary.rejected) == (THREE, 3, 0)
    assert any(guess.startswith("Found annotations, such as") for guess in data.summary.guesses)
    assert f'annotations = "{tmp_path}/in"' in Path(data.path, "recipe.toml").read_text()


def test_the_folders_that_data_yaml_names_are_splits(tmp_path):
    files = {"data.yaml": "train: images/day1\nval: [./images/day2/]\nnames: [cat, dog]"}
    for n in 1, 2:
        files |= {
            f"images/day{n}/1.jpg": photo(n),
            f"labels/day{n}/1.txt": yolo([[CAT, DOG][n - 1]]),
        }
    assert by_split(build(tmp_path, files)) == {"train": [CAT], "val": [DOG]}


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_an_archive_is_recognised_too(tmp_path, kind):
    archive = shutil.make_archive(
        tmp_path / "set", kind, write(tmp_path / "in", LAYOUTS["Roboflow YOLO"])
    )
    assert (
        by_split(recordmill.open(build_here(recordmill.Images(archive), tmp_path / "out"))) == THREE
    )


def test_an_image_in_no_list_is_left_out_and_a_ratio_pools_the_lists(tmp_path):
    files = VOC | {"JPEGImages/new.jpg": photo(9), "Annotations/new.xml": voc([CAT])}
    data = build(tmp_path, files)
    assert (by_split(data), repairs(data)) == (
        THREE,
        [("Annotations/new.xml", "object 1", "no_split")],
    )
    assert build(tmp_path / "pooled", files, val_ratio=0.25).summary.splits == {
        "train": 3,
        "val": 1,
    }


def test_a_test_split_without_annotations_is_unlabelled(tmp_path):
    files = dict(LAYOUTS["Ultralytics"])
    del files["labels/test/1.txt"]
    data = build(tmp_path, files)
    assert set(data["test"][0]) == {"image", "height", "width", "key"}
    assert set(data["val"][0]) == {"image", "height", "width", "key", "boxes", "labels"}
    assert recordmill.verify(data).splits == {"train": 1, "val": 1, "test": 1}


def test_an_annotation_never_goes_to_a_namesake_in_another_folder(tmp_path):
    files = {
        "train/images/1.jpg": photo(),
        "valid/labels/1.txt": yolo([DOG]),
        "classes.txt": "cat\ndog",
    }
    files |= {"valid/images/2.jpg": photo(2), "valid/labels/2.txt": yolo([CAT])}
    data = build(tmp_path, files)
    assert objects_in(data) == {"train/images/1.jpg": [], "valid/images/2.jpg": [CAT]}
    assert warned(data, "but were not found: 1 (valid/labels/1.txt)")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            {"annotations.xml": "<annotations><image><box/></image></annotations>"},
            "looks like an annotation",
        ),
        (
            {"via.json": '{"a.jpg": {"regions": [{"shape_attributes": {}}]}}'},
            "looks like an annotation",
        ),
        (
            {"labels/a.txt": "Car 0.00 0 -1.58 587 173 614 200"},
            "labels/a.txt looks like an annotation",
        ),
        (
            {"a.xml": voc([CAT]), "b.csv": box_table({"a.jpg": [CAT]})},
            "annotated in both a.xml and b.csv",
        ),
        ({"a.xml": voc([CAT]), "a.png": drawn([])}, "a.xml: 'a' could be any of a.jpg, a.png"),
        ({"a.txt": yolo([DOG]), "classes.txt": "cat\n\ndog"}, "classes.txt: line 2 is empty"),
        (
            {"a.txt": yolo([DOG]), "x.yaml": "names: [a, b]", "y.yaml": "names: [b, a]"},
            "x.yaml and y.yaml list different",
        ),
        ({"train.csv": 'image_id,bbox\na,"[1, 2, 3, 4]"'}, "train.csv looks like an annotation"),
        (
            {"c.json": coco({"x/a.jpg": [CAT], "y/a.jpg": [DOG]})},
            "'x/a.jpg', 'y/a.jpg' could each be",
        ),
    ],
)
def test_doubt_stops_the_run(tmp_path, files, message):
    with pytest.raises(DataError, match=message):
        build(tmp_path, {"a.jpg": photo(), **files})


def test_what_built_as_classes_or_without_labels_still_does(tmp_path):
    faces = {"mask/1.png": ZERO, "no_mask/1.png": drawn([CAT])}
    assert build(tmp_path / "faces", faces).classes == ["mask", "no_mask"]
    captions = {"1.jpg": photo(), "1.txt": "2 cats", "1.json": '{"url": "x", "width": 3}'}
    assert build(tmp_path / "captions", captions).schema.label is None


def test_scenes_with_their_own_images_and_labels_are_no_classes(tmp_path):
    files = {"classes.txt": "cat\ndog"}
    for n, (scene, found) in enumerate({"farm": CAT, "park": DOG}.items()):
        files |= {f"{scene}/images/1.jpg": photo(n), f"{scene}/labels/1.txt": yolo([found])}
    assert objects_in(build(tmp_path, files)) == {
        "farm/images/1.jpg": [CAT],
        "park/images/1.jpg": [DOG],
    }


@pytest.mark.parametrize(
    ("source", "files"),
    [
        ("images", {"boxes/c.json": coco({"v1/0.jpg": [], "v2/0.jpg": [DOG], "v1/1.jpg": [CAT]})}),
        (
            "images/v1",
            {"boxes/c.json": coco({"v1/0.jpg": [], "v2/0.jpg": [DOG], "v1/1.jpg": [CAT]})},
        ),
        ("", {"boxes/v2/0.xml": voc([DOG]), "boxes/v1/1.xml": voc([CAT])}),
    ],
)
def test_the_boxes_of_a_missing_frame_go_to_no_other_video(tmp_path, source, files):
    files = files | {f"images/v1/{n}.jpg": photo(n) for n in (0, 1)}
    data = build(tmp_path, files, source, annotations="boxes" if source else "", keep_unlisted=True)
    assert [it for _, it in sorted(objects_in(data).items())] == [[], [CAT]]
    assert [cause for *_, cause in repairs(data)] == ["no_image"]


def test_annotations_in_an_archive_for_splits_given_by_path(tmp_path):
    root = write(tmp_path / "in", LAYOUTS["COCO"])
    archive = shutil.make_archive(tmp_path / "labels", "zip", root, "annotations")
    source = recordmill.Images(root / "train2017", annotations=f"{archive}/annotations")
    data = build_here(
        source, tmp_path / "out", splits={it: root / f"{it}2017" for it in ("val", "test")}
    )
    assert by_split(recordmill.open(data)) == THREE


def test_one_photo_that_is_named_like_a_mask_makes_no_masks(tmp_path):
    files = {
        f"{kind}/shirt{n}.jpg": photo(n + len(kind)) for kind in ("red", "maroon") for n in (1, 2)
    }
    assert build(tmp_path, files | {"red/shirt1_L.png": ZERO}).classes == ["maroon", "red"]


def test_a_dataset_keeps_its_recorded_rule(tmp_path):
    assert build(tmp_path, {"1.jpg": photo()}).schema.label is None
    assert build(tmp_path, {"1.xml": voc([CAT]), "2.jpg": photo(2)}).schema.label is None


@pytest.mark.parametrize(
    "settings",
    [
        {"annotations": "a.json", "labels": "folder"},
        {"masks": "m", "keypoints": True},
        {"annotations": "a.json", "mask_classes": "c.csv"},
    ],
)
def test_settings_that_contradict_each_other(settings):
    with pytest.raises(UsageError):
        recordmill.Images("photos", **settings)


def test_load_takes_an_annotated_source(tmp_path, monkeypatch, in_sequence):
    monkeypatch.setenv("RECORDMILL_CACHE", str(tmp_path / "cache"))
    (found,) = recordmill.load(recordmill.Images(write(tmp_path / "in", VOC)), "test")
    assert found["labels"].numpy().tolist() == [0, 1]

"""Annotated images with the columns of a table, and with annotations in several places."""

import tomllib
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import recordmill
from annotation_support import (
    CAT,
    DOG,
    HEIGHT,
    WIDTH,
    box_table,
    build,
    coco,
    lines_of,
    mask_file,
    objects_in,
    photo,
    splits,
    voc,
    yolo,
)
from recordmill import DataError, Images, UsageError
from support import write

OBJECTS = {f"{n}.jpg": [CAT, DOG][: 1 + n % 2] for n in range(10)}
PHOTOS = {name: photo(n) for n, name in enumerate(OBJECTS)}
CAMERAS = {name: f"cam{n // 2}" for n, name in enumerate(OBJECTS)}


def table(cameras=CAMERAS, header="photo;camera"):
    return "".join(f"{row}\n" for row in (header, *map(";".join, cameras.items())))


def with_table(folder, files, **settings):
    return build(folder, PHOTOS | files, labels=Path(folder, "in/t.csv"), **settings)


def stored(data, name):
    """A text feature by key, as TensorFlow parses it."""
    records = tf.data.TFRecordDataset(list(map(str, Path(data.path).glob("*.gz"))), "GZIP")
    found = (tf.train.Example.FromString(it).features.feature for it in records.as_numpy_iterator())
    return {
        it["key"].bytes_list.value[0].decode(): b"".join(it[name].bytes_list.value).decode()
        for it in found
    }


@pytest.mark.parametrize(
    ("name", "text"),
    [("a.json", coco(OBJECTS)), ("a.csv", box_table(OBJECTS))],
    ids=["coco", "csv"],
)
def test_boxes_stay_the_label_beside_a_camera(tmp_path, name, text):
    settings = {"annotations": name, "columns": ["camera"], "type": {"camera": "text"}}
    for _ in range(2):  # The second build has the first one's guesses about the table.
        data = with_table(tmp_path, {name: text, "t.csv": table()}, group_by="camera", **settings)
        assert (data.schema.label, list(data.classes)) == ("labels", ["cat", "dog"])
        assert (objects_in(data), stored(data, "camera")) == (OBJECTS, CAMERAS)
        val = [CAMERAS[key] for key, split in splits(data).items() if split == "val"]
        assert (len(val), len(set(val))) == (2, 1)


def test_a_column_cannot_take_the_name_of_a_mask(tmp_path):
    masks = {f"masks/{n}.png": mask_file(np.eye(HEIGHT, WIDTH)) for n in range(10)}
    files = masks | {"t.csv": table(header="photo;mask")}
    data = with_table(tmp_path, files, masks="masks", columns=["mask"], type={"mask": "text"})
    assert (data.schema.label, stored(data, "mask_2")) == ("mask", CAMERAS)


def test_an_edited_cell_is_told_from_an_edited_box(tmp_path):
    settings = {"annotations": "a.json", "columns": ["camera"], "type": {"camera": "text"}}
    old = with_table(tmp_path, {"a.json": coco(OBJECTS), "t.csv": table()}, **settings)
    objects, cameras = OBJECTS | {"0.jpg": [("cat", 1, 2, 30, 40)]}, CAMERAS | {"1.jpg": "new"}
    new = with_table(tmp_path, {"a.json": coco(objects), "t.csv": table(cameras)}, **settings)
    assert (objects_in(new), stored(new, "camera"), splits(new)) == (objects, cameras, splits(old))
    changed = recordmill.diff(old.path, new.path).changed
    assert {it.key: it.how for it in changed} == {"0.jpg": ("annotations",), "1.jpg": ("content",)}


@pytest.mark.parametrize("only_listed", [None, True])
def test_an_image_without_a_row_is_left_out(tmp_path, only_listed):
    files = {"a.json": coco(OBJECTS), "t.csv": table(dict(list(CAMERAS.items())[1:]))}
    settings = {"columns": ["camera"], "only_listed": only_listed, "max_rejects": 1}
    data = with_table(tmp_path, files, annotations="a.json", **settings)
    assert sorted(splits(data)) == list(OBJECTS)[1:]
    rejects = [(it["key"], it["reason"]) for it in lines_of(data, "rejects.jsonl")]
    assert rejects == ([] if only_listed else [("0.jpg", "t.csv has no row for it")])


def test_a_test_split_needs_neither_rows_nor_boxes(tmp_path):
    files = {f"train/{name}": data for name, data in PHOTOS.items()} | {"test/x.jpg": photo(99)}
    files |= {"a.json": coco(OBJECTS), "t.csv": table()}
    settings = {"columns": ["camera"], "type": {"camera": "text"}, "annotations": "a.json"}
    data = build(tmp_path, files, labels=tmp_path / "in/t.csv", **settings)
    assert stored(data, "camera") == {f"train/{k}": it for k, it in CAMERAS.items()} | {
        "test/x.jpg": ""
    }


def test_a_column_gives_the_splits(tmp_path):
    wanted = {name: "val" if name < "3" else "train" for name in OBJECTS}
    files = {"a.json": coco(OBJECTS), "t.csv": table(wanted, "photo;part")}
    assert splits(with_table(tmp_path, files, annotations="a.json", split_column="part")) == wanted


def test_a_table_without_a_use_is_refused():
    with pytest.raises(UsageError, match="the table of --labels has no use"):
        recordmill.Recipe(Images("a", annotations="a.json", labels="t.csv"), "out")


def test_annotations_are_repeated_on_the_command_line_and_in_the_recipe(tmp_path, run, in_process):
    first, second = dict(list(OBJECTS.items())[:5]), dict(list(OBJECTS.items())[5:])
    files = {f"photos/{name}": data for name, data in PHOTOS.items()} | {"a.json": coco(first)}
    write(tmp_path, files | {f"xml/{name[0]}.xml": voc(each) for name, each in second.items()})
    paths, out = [str(tmp_path / "a.json"), str(tmp_path / "xml")], tmp_path / "out"
    run("images", tmp_path / "photos", out, "--annotations", paths[0], "--annotations", paths[1])
    assert objects_in(recordmill.open(out)) == OBJECTS
    assert tomllib.loads((out / "v0001/recipe.toml").read_text())["source"]["annotations"] == paths
    write(tmp_path, {"xml/9.xml": voc([DOG])})
    run("run", out)
    assert objects_in(recordmill.open(out)) == OBJECTS | {"9.jpg": [DOG]}


def test_one_path_is_the_same_in_a_list():
    assert Images("a", annotations=[Path("b")]).annotations == "b"


@pytest.mark.parametrize("name", ["a.json", "0.txt"])
def test_the_paths_tell_files_of_one_name_apart(tmp_path, name):
    objects = {"train/0.jpg": [CAT], "val/0.jpg": [DOG]}
    files = {f"photos/{key}": photo(n) for n, key in enumerate(objects)}
    for key, each in objects.items():
        text = yolo(each) if name == "0.txt" else coco({"0.jpg": each})
        files[f"boxes/{key.replace('0.jpg', name)}"] = text
    paths = ["boxes/train", f"boxes/val/{name}"]
    data = build(tmp_path, files, "photos", annotations=paths, classes=["cat", "dog"])
    assert objects_in(data) == objects


def test_an_image_in_two_of_the_paths_stops_the_build(tmp_path):
    files = PHOTOS | {"one/a.json": coco(OBJECTS), "two/a.json": coco({"0.jpg": [DOG]})}
    with pytest.raises(DataError, match=r"0\.jpg is annotated in both one/a\.json and two/a\.json"):
        build(tmp_path, files, annotations=["one/a.json", "two/a.json"])

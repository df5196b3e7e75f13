"""Boxes, masks and keypoints on their way to a model, a picture or another format."""

import io
import tracemalloc
from pathlib import Path

import keras
import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

import recordmill
from annotation_support import (
    CAT,
    EVERYTHING,
    average_precision,
    build,
    coco,
    drawn,
    everything,
    examples,
    labelme,
    mask_file,
    objects_in,
    photo,
    voc,
    yolo,
)
from recordmill.cli.main import main
from recordmill.errors import SchemaError, UsageError
from recordmill.readers.overlay import class_color
from recordmill.readers.snippet import reading_snippet
from recordmill.schemas.read_options import BoxFormat
from recordmill.store.versions import open_version
from report_support import examples_in, pixels_in
from support import assert_alike, assert_same, tf_read


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return build(
        tmp_path_factory.mktemp("all"), everything(), **EVERYTHING, shuffle=False, val_ratio=0
    )


@pytest.fixture(scope="module")
def sized(tmp_path_factory):
    folder, settings = (
        tmp_path_factory.mktemp("sized"),
        {"width": 40, "height": 36, "resize": "pad"},
    )
    return build(folder, everything(), **EVERYTHING, **settings, shuffle=False, val_ratio=0)


@pytest.mark.parametrize(
    "view", [{}, {"as_supervised": True, "box_format": "yxyx"}, {"as_keras_dict": True}]
)
def test_both_readers_give_the_same_batch(data, view):
    found = next(recordmill.load(data, batch_size=3, **view).as_numpy_iterator())
    assert_alike(found, next(iter(data["train"].batches(3, **view))))


def test_objects_are_padded_with_minus_one(sized):
    images, targets = next(iter(sized["train"].batches(3, as_supervised=True)))
    assert (images.shape, list(targets)) == (
        (3, 36, 40, 3),
        ["boxes", "labels", "masks", "keypoints", "mask"],
    )
    assert targets["labels"].tolist() == [[0, -1], [0, 1], [-1, -1]]
    for name, padding in ("boxes", -1), ("keypoints", -1), ("masks", 0):
        assert (targets[name][targets["labels"] < 0] == padding).all()


def test_a_batch_pads_masks_with_the_value_to_ignore(tmp_path):
    files = {
        "1.jpg": photo(1, 2, 1),
        "1_mask.png": mask_file([[0, 1]]),
        "2.jpg": photo(2, 1, 1),
        "2_mask.png": mask_file([[1]]),
    }
    data = build(tmp_path, files, shuffle=False, val_ratio=0)
    for batches in (
        recordmill.load(data, batch_size=2, as_supervised=True),
        data["train"].batches(2, as_supervised=True),
    ):
        assert np.asarray(next(iter(batches))[1])[:, 0, :, 0].tolist() == [[0, 1], [1, 255]]


@pytest.mark.parametrize("box_format", BoxFormat.__args__)
def test_box_formats_are_those_of_keras(sized, box_format):
    stored = sized["train"][1]["boxes"][None]
    expected = keras.utils.bounding_boxes.convert_format(stored, "rel_yxyx", box_format, 36, 40)
    found = sized["train"].to_numpy(box_format=box_format)["boxes"][1]
    np.testing.assert_allclose(found, np.asarray(expected)[0], atol=1e-4)


def test_the_layers_of_keras_take_the_dict(sized):
    batches = recordmill.load(sized, batch_size=3, as_keras_dict=True, box_format="xyxy")
    batch = next(iter(batches.map(keras.layers.Resizing(72, 80, bounding_box_format="xyxy"))))
    assert batch["bounding_boxes"]["boxes"][0, 0].numpy() == pytest.approx(
        [10, 26, 30, 56], abs=1e-3
    )
    assert (batch["images"].shape, batch["segmentation_masks"].shape) == (
        (3, 72, 80, 3),
        (3, 72, 80, 1),
    )


def test_options_that_do_not_fit(data, pets_dataset):
    with pytest.raises(SchemaError, match="has no boxes for box_format"):
        recordmill.load(pets_dataset, box_format="xyxy")
    with pytest.raises(UsageError, match="expected one of xyxy, yxyx"):
        recordmill.load(data, box_format="ltrb")
    with pytest.raises(UsageError, match="need the image"):
        recordmill.load(data, features=["boxes"], box_format="xyxy")
    with pytest.raises(UsageError, match="needs the boxes too"):
        recordmill.load(data, features=["image", "labels"], augment=recordmill.Augment(crop=0.5))


def test_the_snippet_reads_the_same(data):
    exec(reading_snippet(open_version(data.path)), found := {})
    assert_alike(list(found["datasets"]["train"].as_numpy_iterator()), list(data["train"]))


def test_model_garden_has_copies_with_ids_from_one(tmp_path):
    data = build(
        tmp_path,
        everything(2),
        **EVERYTHING,
        feature_names="model-garden",
        shuffle=False,
        val_ratio=0,
    )
    record = tf_read(data.path, "train")[1]
    assert record["image/object/bbox/xmin"] == pytest.approx([1 / 8, 0.5])
    assert [record[f"image/object/{it}"] for it in ("class/label", "is_crowd", "area")] == [
        [1, 2],
        [0, 1],
        [600, 768],
    ]
    label_map = " ".join(Path(data.path, "label_map.pbtxt").read_text().split())
    assert label_map == 'item { id: 1 name: "cat" } item { id: 2 name: "dog" }'
    moved = recordmill.load(data, augment=recordmill.Augment(flip=True)).element_spec
    assert [name for name in moved if name.startswith("image/object/")] == ["image/object/mask"]


@pytest.mark.parametrize("kind", ["bbox", "segm", "keypoints"])
def test_the_source_scores_an_ap_of_one_against_the_coco_export(data, tmp_path, kind):
    recordmill.export(data, tmp_path, to="coco")
    source, exported = (
        Path(data.path).parents[1] / "in/a.json",
        tmp_path / "annotations/instances_train.json",
    )
    assert average_precision(source, exported, kind) == pytest.approx(1)


@pytest.mark.parametrize(
    ("to", "settings", "kept"),
    [
        ("coco", {"instance_masks": True, "keypoints": True}, ["masks", "keypoints", "is_crowd"]),
        ("yolo", {"keypoints": True}, ["keypoints"]),
        ("voc", {"masks": "SegmentationClass", "annotations": "Annotations"}, ["mask"]),
    ],
)
def test_an_export_builds_the_same_dataset(tmp_path, to, settings, kept):
    old = build(tmp_path / "old", everything(), **EVERYTHING, val_ratio=0.3, allow_leaks=True)
    recordmill.export(old, tmp_path / "in", to=to)
    new = build(tmp_path, {}, **settings, allow_leaks=True)
    assert (new.classes, new.summary.splits, new.summary.rejected) == (
        old.classes,
        old.summary.splits,
        0,
    )
    for key, each in examples(new).items():
        expected, names = (
            examples(old)[f"{Path(key).stem}.png"],
            ["image", "boxes", "labels", *kept],
        )
        if to == "yolo":
            single = ~expected["is_crowd"]
            expected |= {name: expected[name][single] for name in names[1:]}
        assert_alike([each[name] for name in names], [expected[name] for name in names])


@pytest.mark.parametrize("to", ["coco", "voc", "yolo"])
def test_names_stay_text_in_an_export(tmp_path, to):
    name = "<b>&: no #"
    files = {f"{n}/-$x.jpg": photo(n) for n in (1, 2)} | {
        f"{n}/-$x.json": labelme([(name, *CAT[1:])]) for n in (1, 2)
    }
    recordmill.export(
        build(tmp_path / "old", files, annotations="", val_ratio=0), tmp_path / "in", to=to
    )
    found = objects_in(build(tmp_path, {}))
    assert {Path(key).name: it for key, it in found.items()} == {
        it: [(name, *CAT[1:])] for it in ("__x.jpg", "__x-1.jpg")
    }


def test_other_exports_keep_the_annotations_or_refuse(data, pets_dataset, tmp_path):
    (path,) = recordmill.export(data, tmp_path / "a", to="parquet")
    row = pq.read_table(path).to_pylist()[1]
    assert_same(np.float32(row["boxes"]), data["train"][1]["boxes"])
    assert_same(
        np.array([Image.open(io.BytesIO(it)) for it in row["masks"]]), data["train"][1]["masks"]
    )
    with pytest.raises(UsageError, match="would lose the annotations"):
        recordmill.export(data, tmp_path / "b", to="images")
    with pytest.raises(UsageError, match="needs images with boxes"):
        recordmill.export(pets_dataset, tmp_path / "b", to="yolo")


def test_an_image_without_objects_has_no_boxes_rather_than_missing_ones(tmp_path):
    files = {
        f"images/{name}.jpg": photo(n) for n, name in enumerate(["train/1", "train/2", "test/3"])
    }
    files |= {
        "labels/train/1.txt": yolo([CAT]),
        "labels/train/2.txt": "",
        "classes.txt": "cat\ndog",
    }
    data = build(tmp_path, files, shuffle=False, val_ratio=0)
    assert data.schema["boxes"].optional  # Because test is unlabelled.
    row = data["train"].to_arrow().to_pylist()[1]
    assert (row["boxes"], row["labels"]) == ([], [])


def test_head_draws_the_boxes_where_they_are(data, tmp_path):
    assert main(["head", data.path, "-n", "1", "--image", str(tmp_path / "a.png")]) == 0
    sheet = np.asarray(Image.open(tmp_path / "a.png"))[12:, 12:]  # The image is enlarged 4 times.
    assert tuple(sheet[150, 40]) == tuple(sheet[198, 80]) == class_color(0)
    assert (tuple(sheet[100, 48]), tuple(sheet[20, 300])) == ((255, 255, 255), (0, 90, 0))


def test_the_report_shows_sizes_and_what_was_mended(tmp_path):
    files = {"a.jpg": photo(), "a.xml": voc([("&lt;i&gt;", 0, 0, 90, 50), CAT])}
    page = " ".join(
        Path(recordmill.report(build(tmp_path, files), tmp_path / "r.html")).read_text().split()
    )
    section = page.partition('id="annotations"')[2].partition("</section>")[0]
    assert "&lt;i&gt;</th> <td>1</td><td>0</td><td>1</td><td>0</td>" in section.replace(
        "</td> <", "</td><"
    )
    assert "Repaired because the box reaches outside its image" in section
    (example,) = examples_in(page)
    assert [it["box"] for it in example["flags"]] == [[0, 0, round(50 / 60, 4), 1]]
    assert pixels_in(example["media"]["layer"]).any()


@pytest.mark.parametrize("command", [["verify"], ["head", "--image", "a.png"], ["report"]])
def test_looking_at_instance_masks_holds_one_at_a_time(many_masks, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    assert main([command[0], many_masks.path, *command[1:]]) == 0  # Its imports are not counted.
    tracemalloc.start()
    main([command[0], many_masks.path, *command[1:]])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 20 * 600 * 500


@pytest.fixture(scope="module")
def many_masks(tmp_path_factory):
    files = {"a.png": drawn([], 600, 500), "a.json": coco({"a.png": [CAT] * 40}, (600, 500))}
    return build(tmp_path_factory.mktemp("many"), files, instance_masks=True)

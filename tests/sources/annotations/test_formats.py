"""Each format of annotations, as tools write it and as people edit it."""

import base64
import codecs

import msgspec
import numpy as np
import pytest
import tensorflow as tf
from pycocotools import mask as coco_mask

import recordmill
from annotation_support import (
    CAT,
    CLASSES,
    DOG,
    HEIGHT,
    WIDTH,
    box_table,
    build,
    coco,
    examples,
    labelme,
    mask_file,
    objects_in,
    outline,
    photo,
    rejects,
    repairs,
    shape,
    splits,
    voc,
    warned,
    yolo,
)
from recordmill.errors import BadInputError, DataError
from recordmill.formats.images.outlines import Rle, decode_rle
from row_support import build_here
from support import (
    assert_same,
    tf_read,
    write,
)

BOTH = {"a.jpg": [CAT, DOG]}
NAMES = {"classes.txt": "cat\ndog\n"}
TABLE = box_table(BOTH)
SPELLINGS = {
    "voc": {"a.xml": voc([CAT, DOG])},
    "voc in UTF-16": {"A.XML": ("<?xml version='1.0'?>\r\n" + voc([CAT, DOG])).encode("utf-16")},
    "voc of no size": {"a.xml": voc([CAT, DOG], (0, 0)).replace("<name>", "<name>\n ")},
    "yolo": {"a.txt": yolo([CAT, DOG]), **NAMES},
    "yolo from Windows": {
        "a.txt": ("\n" + yolo([CAT, DOG])).replace("\n", "\r\n").encode("utf-8-sig"),
        "data.yaml": "names:\n  0: cat\n  1: dog\ndownload: !!python/object/apply:os.abort []\n",
    },
    "yolo with decimal commas": {"a.txt": yolo([CAT, DOG]).replace(".", ","), **NAMES},
    "yolo with commas": {"a.txt": yolo([CAT, DOG]).replace(" ", ","), "obj.names": "cat\ndog"},
    "yolo from an old Mac": {"a.txt": yolo([CAT, DOG]).replace("\n", "\r"), **NAMES},
    "labelme": {"a.json": labelme([CAT, DOG])},
    "coco": {"all.json": coco(BOTH)},
    "coco from Windows": {
        "all.json": codecs.BOM_UTF8 + coco({"C:\\x\\A.PNG": [CAT, DOG]}).encode()
    },
    "coco with ids as text": {"all.json": coco(BOTH).replace('"image_id": 0', '"image_id": "0"')},
    "coco with ids as floats": {"all.json": coco(BOTH).replace('id": 3,', 'id": 3.0,')},
    "csv of middles": {
        "b.csv": "name,class,x_center,y_center,width,height\na,cat,20,35,20,30\na,dog,56,18,32,24"
    },
    "csv": {"boxes.csv": TABLE},
    "csv with a title": {
        "boxes.csv": "My boxes\n\n" + TABLE.replace(",", ";").replace("xm", "X_M")
    },
    "csv of sizes": {"b.csv": "label,x,y,w,h,image\ncat,10,20,20,30,a\n\ndog,40,6,32,24,a\n"},
}


def one(tmp_path, files, **settings):
    return build(tmp_path, {"a.jpg": photo(), **files}, **settings)


@pytest.mark.parametrize("files", SPELLINGS.values(), ids=SPELLINGS)
def test_every_spelling_gives_the_same_objects(tmp_path, files):
    data = one(tmp_path, files)
    assert (objects_in(data), data.classes, repairs(data)) == (BOTH, CLASSES, [])
    assert data.summary.ignored == 0


def test_tensorflow_reads_the_boxes_and_flags(tmp_path):
    (record,) = tf_read(one(tmp_path, {"a.xml": voc([CAT, DOG], difficult="dog")}).path, "train")
    assert record["boxes"] == pytest.approx([1 / 3, 1 / 8, 5 / 6, 3 / 8, 0.1, 0.5, 0.5, 0.9])
    assert (record["labels"], record["is_difficult"]) == ([0, 1], [0, 1])


def test_voc_counts_from_zero_if_any_corner_does_and_keeps_to_that(tmp_path):
    files = {"b.jpg": photo(1), "b.xml": voc([("cat", 0, 0, 9, 9)], origin=0)}
    assert objects_in(one(tmp_path, files | {"a.xml": voc([CAT], origin=0)}))["a.jpg"] == [CAT]
    assert objects_in(one(tmp_path, {"b.xml": voc([DOG], origin=0)}))["b.jpg"] == [DOG]
    assert objects_in(one(tmp_path, {}, voc_origin=1))["a.jpg"] == [("cat", 9, 19, 30, 50)]


def test_bad_boxes_are_mended_or_dropped_and_named(tmp_path):
    objects = [
        ("cat", -5, 20, 30, 70),
        ("dog", 72, 6, 40, 30),
        ("cat", 5, 5, 5, 9),
        ("dog", 90, 5, 99, 9),
    ]
    data = one(tmp_path, {"b.csv": box_table({"a.jpg": objects, "gone.jpg": [CAT]})})
    assert objects_in(data) == {"a.jpg": [("cat", 0, 20, 30, 60), DOG]}
    causes = "outside", "corners", "no_area", "wholly_outside", "no_image"
    assert repairs(data) == [("b.csv", f"line {n}", it) for n, it in enumerate(causes, 2)]
    assert msgspec.structs.astuple(data.summary.annotations) == (2, 2, 3)
    assert warned(
        data, "repaired because the box's corners are in the wrong order: 1 (b.csv line 3)"
    )


def test_a_declared_size_is_rescaled_or_rejects_the_image(tmp_path):
    doubled = [("cat", 20, 40, 60, 100)]
    files = {"a.json": labelme(doubled, (160, 120)), "b.json": labelme([CAT], (80, 80))}
    data = one(tmp_path, files | {"b.jpg": photo(1)})
    assert (objects_in(data), repairs(data)) == (
        {"a.jpg": [CAT]},
        [("a.json", "shape 1", "rescaled")],
    )
    assert rejects(data) == {
        "b.jpg": "b.json is for an image of 80x80, which is another shape than the photo's 80x60"
    }
    assert objects_in(one(tmp_path, {"b.json": labelme([DOG])}))["b.jpg"] == [DOG]


def test_images_without_objects_are_kept_and_counted(tmp_path):
    files = {"a.txt": yolo([CAT]), "b.jpg": photo(1), "b.txt": "", "c.jpg": photo(2), **NAMES}
    data = one(tmp_path, files)
    assert objects_in(data) == {"a.jpg": [CAT], "b.jpg": [], "c.jpg": []}
    assert examples(data)["b.jpg"]["boxes"].shape == (0, 4)
    assert warned(data, "kept as having no objects: 2 (b.jpg, c.jpg)")
    assert objects_in(one(tmp_path, {}, only_listed=True)).keys() == {"a.jpg", "b.jpg"}


@pytest.mark.parametrize(
    ("name", "text", "reason"),
    [
        ("b.txt", yolo([CAT]) + "1 0.5 0.5 0.2", "b.txt, line 2: found 4 numbers, expected"),
        ("b.txt", "\n0 0.5 0.5 0.2", "b.txt, line 2: found '0 0.5 0.5 0.2', expected"),
        ("b.txt", yolo([CAT]) + "0 0.5 nan 0.2 0.2", "b.txt, line 2: found \"['0', '0.5', 'nan'"),
        ("b.txt", "2 0.5 0.5 0.2 0.2", "b.txt, line 1: found the class 2, expected 0 to 1"),
        ("b.txt", "0 40 30 10 10", "b.txt, line 1: found '40 30 10 10', expected fractions"),
        ("b.xml", voc([CAT])[:-9], "b.xml: it is not well-formed XML"),
        ("b.xml", voc([CAT]).replace("cat", ""), "b.xml, object 1: it has no class"),
        (
            "b.xml",
            '<!DOCTYPE a [<!ENTITY x SYSTEM "a.txt">]>' + voc([("&x;", 1, 1, 9, 9)]),
            "entities",
        ),
        (
            "b.json",
            labelme([], shapes=[shape("cat", "star", [1, 1])]),
            "b.json, shape 1: found a 'star'",
        ),
        (
            "c.json",
            coco({"b.jpg": [(*CAT, {"category_id": 4})]}),
            "annotation 1: no category has the id 4",
        ),
        ("c.json", coco({"b.jpg": [(*CAT, {"bbox": [1, 2]})]}), "its bbox has 2 numbers"),
        ("c.csv", box_table({"b.jpg": [("cat", 1, "x", 9, 9)]}), "c.csv, line 2: found"),
    ],
)
def test_a_bad_annotation_rejects_its_image_by_file_and_place(tmp_path, name, text, reason):
    data = one(
        tmp_path, {"a.txt": yolo([CAT]), "b.jpg": photo(1), name: text, **NAMES}, annotations=""
    )
    assert objects_in(data) == {"a.jpg": [CAT]}
    assert reason in rejects(data)["b.jpg"]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("c.json", coco(BOTH)[:-20], "c.json is not valid COCO JSON: parse error"),
        ("c.json", coco(BOTH).replace('"id": 8', '"id": 3'), "two categories have the id 3"),
        ("c.json", '{"categories": [], "images": ' + "[" * 10**6, "Found no annotations|nested"),
        ("c.csv", "xmin,ymin,xmax,ymax\n1,2,3,4\n", "c.csv: found the columns xmin, ymin"),
        (
            "c.json",
            coco({"z.jpg": [CAT]}),
            "Found no annotations in .*c.json for any of the 1 image",
        ),
    ],
    ids=range(5),
)
def test_a_bad_file_for_all_images_stops_the_run(tmp_path, name, text, message):
    with pytest.raises(DataError, match=message):
        one(tmp_path, {name: text}, annotations=name)


def test_each_kind_of_coco_segmentation(tmp_path):
    ring = np.zeros((HEIGHT, WIDTH), np.uint8, order="F")
    ring[20:50, 10:30], ring[30:40, 15:25] = 1, 0
    as_text = {"size": [HEIGHT, WIDTH], "counts": coco_mask.encode(ring)["counts"].decode()}
    edges = np.flatnonzero(np.diff(ring.ravel("F"), prepend=0, append=1))
    as_list = as_text | {"counts": np.diff(edges, prepend=0).tolist()}
    parts = [outline(10, 20, 30, 30), outline(10, 40, 30, 50)]
    outlines = parts, as_text, as_list
    objects = [(*CAT, {"segmentation": each}) for each in outlines]
    objects += [(*CAT, {"segmentation": as_text, "bbox": [], "iscrowd": 1})]
    data = one(tmp_path, {"c.json": coco({"a.jpg": objects})}, instance_masks=True)
    union, found = ring.copy(), examples(data)["a.jpg"]
    union[30:40] = 0
    assert_same(found["masks"], np.stack([union, ring, ring, ring]))
    assert (objects_in(data), found["is_crowd"].tolist()) == ({"a.jpg": [CAT] * 4}, [0, 0, 0, 1])


@pytest.mark.parametrize("counts", [[1, 2], [1, 99], [7, -1], "1"])
def test_runs_that_do_not_fill_their_mask_are_refused(counts):
    with pytest.raises(BadInputError, match="its RLE has runs of"):
        decode_rle(Rle((2, 3), counts), 100)


def test_categories_that_share_a_name_are_one_class(tmp_path):
    data = one(tmp_path, {"c.json": coco(BOTH).replace("dog", "cat")})
    assert (data.classes, examples(data)["a.jpg"]["labels"].tolist()) == (["cat"], [0, 0])


ROTATED = "<robndbox><cx>40</cx><cy>30</cy><w>20</w><h>10</h><angle>1.5707963</angle></robndbox>"


@pytest.mark.parametrize(
    "files",
    [
        {"a.xml": f"<annotation><object><name>cat</name>{ROTATED}</object></annotation>"},
        {"c.json": coco({"a.jpg": [("cat", 30, 25, 50, 35, {"attributes": {"rotation": 90}})]})},
        {"c.json": coco({"a.jpg": [(*CAT, {"bbox": [40, 30, 20, 10, 90]})]})},
        {"a.txt": f"0 .5 {1 / 3} .5625 .5 .5 {2 / 3} .4375 .5", **NAMES},
    ],
)
def test_a_rotated_box_becomes_the_box_around_it(tmp_path, files):
    data = one(tmp_path, files)
    assert objects_in(data) == {"a.jpg": [("cat", 35, 20, 45, 40)]}
    assert warned(data, "the box is rotated")


def test_labelme_shapes_groups_points_and_an_image_inside(tmp_path):
    patch = base64.b64encode(mask_file([[1, 0], [1, 1]])).decode()
    shapes = [
        shape("cat", "polygon", [10, 20], [30, 20], [30, 30], group_id=1),
        shape("cat", "rectangle", [30, 50], [10, 40], group_id=1),
        shape("dog", "circle", [60, 20], [60, 30]),
        shape("dog", "mask", [2, 3], [3, 4], mask=patch),
        shape("nose", "point", [1, 59], group_id=1),
        shape("ear", "point", [60, 15]),
        shape("dog", "line", [1, 1], [9, 9]),
        shape("__ignore__", "rectangle", [1, 1], [9, 9]),
    ]
    files = {"a.json": labelme([], shapes=shapes, imageData=base64.b64encode(photo()).decode())}
    data = build(tmp_path, files, instance_masks=True, keypoints=True)
    assert objects_in(data) == {"a.jpg": [CAT, ("dog", 50, 10, 70, 30), ("dog", 2, 3, 4, 5)]}
    found = examples(data)["a.jpg"]
    assert found["masks"].sum((1, 2)).tolist() == pytest.approx([300, 314, 3], rel=0.03)
    assert data.schema["keypoints"].names == ("ear", "nose")
    points = (found["keypoints"] * [HEIGHT, WIDTH, 1]).round().tolist()
    assert points[:2] == [[[0, 0, 0], [59, 1, 2]], [[15, 60, 2], [0, 0, 0]]]
    assert [cause for *_, cause in repairs(data)] == ["no_area", "no_class"]


def test_yolo_poses_and_ids_without_names(tmp_path):
    settings = "names: [no, 7]\nkpt_shape: [2, 2]\nflip_idx: [1, 0]\n"
    files = {"a.txt": yolo([CAT]).strip() + " 0.25 0.5 0 0", "data.yaml": settings}
    data = one(tmp_path, files, keypoints=True)
    assert (data.classes, data.schema["keypoints"].mirrored) == (["no", "7"], (1, 0))
    assert examples(data)["a.jpg"]["keypoints"].tolist() == [[[0.5, 0.25, 2], [0, 0, 0]]]
    data = one(tmp_path / "bare", {"a.txt": yolo([DOG])})
    assert (data.classes, examples(data)["a.jpg"]["labels"].tolist()) == (["0", "1"], [1])
    data = one(tmp_path / "bare", NAMES)
    assert (data.classes, examples(data)["a.jpg"]["labels"].tolist()) == (CLASSES, [1])


def test_records_of_the_object_detection_api_are_adopted_on_request(tmp_path):
    for split, seed in ("train", 0), ("test", 1):
        lists = (example := tf.train.Example()).features.feature
        lists["image/encoded"].bytes_list.value.append(photo(seed))
        lists["image/filename"].bytes_list.value.append(b"a.jpg")
        for side, value in {"xmin": 0.5, "ymin": 0.1, "xmax": 0.9, "ymax": 0.5}.items():
            lists[f"image/object/bbox/{side}"].float_list.value.append(value)
        lists["image/object/class/text"].bytes_list.value.append(b"dog")
        with tf.io.TFRecordWriter(
            str(write(tmp_path / "in", {".keep": ""}) / f"{split}.record")
        ) as file:
            file.write(example.SerializeToString())
    data = recordmill.open(
        build_here(recordmill.Records(tmp_path / "in", boxes=True), tmp_path / "a")
    )
    assert objects_in(data) == {"train.record/a.jpg": [DOG], "test.record/a.jpg": [DOG]}
    assert list(splits(data).values()) == ["train", "test"]
    assert tf_read(data.path, "train")[0]["image"] == [photo(0)]
    source, held_out = (
        recordmill.Records(tmp_path / "in/test.record", boxes=True),
        tmp_path / "in/train.record",
    )
    data = recordmill.open(build_here(source, tmp_path / "c", splits={"extra": held_out}))
    assert splits(data) == {"test.record/a.jpg": "train", "train.record/a.jpg": "extra"}
    plain = recordmill.open(build_here(recordmill.Records(tmp_path / "in"), tmp_path / "b"))
    assert "image/object/bbox/xmin" in plain.schema.features
    assert any("--boxes" in guess for guess in plain.summary.guesses)

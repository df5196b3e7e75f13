"""Annotations that could be misread, through the command: each is read rightly, or it asks."""

import json

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO

import recordmill
from annotation_support import (
    CAT,
    CLASSES,
    DOG,
    HEIGHT,
    WIDTH,
    as_stored,
    box_table,
    coco,
    drawn,
    examples,
    labelme,
    mask_file,
    objects_in,
    photo,
    rejects,
    splits,
    voc,
    yolo,
)
from recordmill.cli.main import main
from recordmill.formats.images.sixteen_bits import png_of_16_bits
from support import assert_same, encoded, write

pytestmark = pytest.mark.usefixtures("in_sequence")

A, B = {"a.jpg": photo()}, {"b.jpg": photo(1)}
NAMES = {"classes.txt": "cat\ndog"}


@pytest.fixture
def images(tmp_path, monkeypatch, capsys):
    """Adds files to `in`, and returns the dataset that is built or, if it `stops`, the message."""
    monkeypatch.chdir(tmp_path)

    def images(files, *flags, output="out", stops=False):
        write("in", files)
        status = main(["images", "in", output, "--workers", "1", *flags])
        said = " ".join(capsys.readouterr().err.split())
        assert bool(status) == stops, said
        return said if stops else recordmill.open(output)

    return images


def named(name):
    return name, *CAT[1:]


@pytest.mark.parametrize(
    ("name", "xml"),
    [
        (
            "汽车",
            ('<?xml version="1.0" encoding="gb2312"?>' + voc([named("汽车")])).encode("gb2312"),
        ),
        ("猫", ("<?xml version='1.0' encoding='GBK'?>" + voc([named("猫")])).encode("gbk")),
        ("é", '<?xml version="1.0" encoding="utf-16"?>' + voc([named("é")])),
        ("cat", voc([CAT]).replace("<annotation>", '<annotation xmlns="urn:voc">')),
        (
            "cat",
            voc([CAT]).replace("<", "<v:").replace("v:/", "/v:").replace(">", ' xmlns:v="v">', 1),
        ),
    ],
    ids=["gb2312", "also valid UTF-8", "untrue", "xmlns", "prefix"],
)
def test_voc_is_read_as_it_declares(images, name, xml):
    assert objects_in(images(A | {"a.xml": xml})) == {"a.jpg": [named(name)]}


def test_an_encoding_that_nothing_names_is_asked_for_once(images):
    said = images(A | {"a.xml": voc([named("汽车")]).encode("gbk")}, stops=True)
    assert "--text-encoding" in said
    images({}, "--text-encoding", "gbk")
    data = images(B | {"b.xml": voc([named("汽车")])})
    assert objects_in(data) == {"a.jpg": [named("汽车")], "b.jpg": [named("汽车")]}


@pytest.mark.parametrize(
    ("objects", "origin"),
    [
        ([CAT, ("dog", 44.7, 6, 72, 30)], 1),
        ([CAT, *[("dog", 0, 0, 9, 9)] * 6, ("dog", -1, 5, 9, 9)], 1),
        ([("cat", 10.5, 20.25, 30, 50.5)], 0),
    ],
    ids=["one fraction", "one zero", "fractions"],
)
def test_a_stray_corner_does_not_decide_where_voc_counts_from(images, objects, origin):
    data = images(A | {"a.xml": voc(objects, origin=origin)})
    assert objects_in(data)["a.jpg"][0] == objects[0]


def test_boxes_in_folders_that_may_be_classes(images):
    files = {"day/a.jpg": photo(), "day/a.xml": voc([CAT])}
    said = images(files | {"night/b.jpg": photo(1), "night/b.xml": voc([DOG])}, stops=True)
    assert "--annotations" in said
    assert "--labels folder" in said
    assert images({}, "--labels", "folder", output="folders").classes == ["day", "night"]
    images({}, "--annotations", "in")
    data = images({"day/a.xml": voc([DOG, CAT])})
    assert objects_in(data) == {"day/a.jpg": [DOG, CAT], "night/b.jpg": [DOG]}


def test_the_sideways_size_of_a_rotated_photo(images):
    def as_drawn(orientation):
        """The photo, and a file from a tool that shows its pixels as they are stored."""
        (mask := Image.new("L", (WIDTH, HEIGHT))).paste(1, DOG[1:])
        stored = as_stored(mask, orientation)
        xml = voc([("dog", *stored.getbbox())], stored.size, origin=0)
        return {
            f"{orientation}.png": drawn([DOG], orientation=orientation),
            f"{orientation}.xml": xml,
        }

    said = images(as_drawn(6), "--voc-origin", "0", stops=True)
    assert "--drawn-on stored" in said
    assert "--drawn-on upright" in said
    data = images({}, "--voc-origin", "0", "--drawn-on", "upright")
    assert objects_in(data) == {"6.png": [("dog", 6, 8, 30, 40)]}
    assert objects_in(images({}, "--drawn-on", "stored")) == {"6.png": [DOG]}
    assert objects_in(images(as_drawn(3))) == {"6.png": [DOG], "3.png": [DOG]}


WIDE = {"a.jpg": photo(0, 1200, 40)}
HEADER = "filename,class,xmin,ymin,xmax,ymax\n"


@pytest.mark.parametrize(
    ("table", "right"),
    [
        (HEADER + 'a.jpg,cat,10,20,"1,040",30', 1040),
        (HEADER + 'a.jpg,cat,10,20,"40,5",30', 40.5),
        (HEADER + "a.jpg,cat,10,20,40.250,30", 40.25),
        (HEADER.replace(",", ";") + "a.jpg;cat;10;20;1.040,5;30", 1040.5),
        ('a.jpg,10,20,"1,040",30,cat', 1040),
        ("a.jpg,1.0e+01,2.0e+01,1.04e+03,3.0e+01,cat,", 1040),
    ],
)
def test_numbers_in_a_table_of_boxes(images, table, right):
    assert objects_in(images(WIDE | {"b.csv": table})) == {"a.jpg": [("cat", 10, 20, right, 30)]}


@pytest.mark.parametrize(
    "files",
    [
        {"b.csv": HEADER.replace(",", ";") + "a.jpg;cat;10;20;1,040;30"},
        {"a.xml": voc([("cat", 10, 20, "1,040", 30)], (1200, 40))},
    ],
)
def test_a_mark_that_may_be_either_is_asked_about(images, files):
    assert "--decimal . or --decimal ," in images(WIDE | files, stops=True)
    assert objects_in(images({}, "--decimal", ".")) == {"a.jpg": [("cat", 10, 20, 1040, 30)]}


def test_a_table_without_a_header(images):
    data = images(A | B | {"t.csv": "b.jpg,,,,,\na.jpg,10,20,30,50,cat\na.jpg,40,6,72,30,dog\n"})
    assert objects_in(data) == {"a.jpg": [CAT, DOG], "b.jpg": []}
    sizes = {"t.csv": "b.jpg,,,,,\na.jpg,10,20,20,30,cat\na.jpg,40,6,32,24,dog\n"}
    assert "--names path,x,y,w,h,class" in images(sizes, stops=True)
    assert objects_in(images({}, "--names", "path,x,y,w,h,class")) == objects_in(data)


def test_a_column_of_classes_by_another_name(images):
    table = box_table({"a.jpg": [CAT, DOG]}).replace("class", "species")
    assert "but has species" in images(A | {"b.csv": table}, stops=True)
    flags = "--annotations", "in", "--label-column"
    assert images({}, *flags, "none", output="one").classes == ["object"]
    images({}, *flags, "species")
    assert objects_in(images({"b.csv": table + "\n"})) == {"a.jpg": [CAT, DOG]}


@pytest.mark.parametrize(
    "settings",
    [
        "train: images/day1\nval: images/day2\nnc: 3",
        "path: /content/set\ntrain: lists/a.txt\nvalidation: [/content/set/lists/b.txt]\nnc: 3",
        "train: lists/a.txt\nval: images/day2\nnames:\nnc: 3",
    ],
)
def test_the_splits_of_data_yaml(images, settings):
    keys = "images/day1/1.jpg", "images/day2/2.jpg", "images/day2/3.jpg"
    files = {key: photo(n) for n, key in enumerate(keys)} | {"data.yaml": settings}
    files |= {"labels/day1/1.txt": yolo([CAT]), "labels/day2/2.txt": yolo([DOG])}
    data = images(files | {"lists/a.txt": keys[0], "lists/b.txt": "\n".join(keys[1:])})
    assert splits(data) == dict(zip(keys, ["train", "val", "val"], strict=True))
    assert (data.classes, objects_in(data)[keys[2]]) == (["0", "1", "2"], [])
    assert images(NAMES, output="named").classes == CLASSES


@pytest.mark.parametrize(
    "ends",
    [
        (" 0.87", " 12"),
        (" 0.2 0.5 2 0.3 0.6 1", " 0 0 0 0 0 0"),
        (" 0.2 0.5 2", " 0.6 0.2 1"),
    ],
    ids=["sixth", "two keypoints", "one keypoint"],
)
def test_what_follows_a_yolo_box_does_not_change_it(images, ends):
    rows = "\n".join(map(str.__add__, yolo([CAT, DOG]).splitlines(), ends))
    assert objects_in(images(A | NAMES | {"a.txt": rows})) == {"a.jpg": [CAT, DOG]}


def test_rows_that_may_be_poses_or_polygons(images):
    files = A | NAMES | {"a.txt": yolo([CAT]).strip() + " 0.25 0.5 0.125 0.75"}
    assert "--yolo-rows polygons or --yolo-rows poses" in images(files, stops=True)
    data = images({}, "--yolo-rows", "polygons", output="polygons")
    assert objects_in(data) == {"a.jpg": [("cat", 10, 30, 20, 45)]}
    data = images({}, "--yolo-rows", "poses", "--keypoints")
    assert objects_in(data) == {"a.jpg": [CAT]}
    assert data["train"][0]["keypoints"].tolist() == [[[0.5, 0.25, 2], [0.75, 0.125, 2]]]


def test_coco_is_read_as_pycocotools_reads_it(images):
    odd = {"area": float("nan"), "iscrowd": 0.0, "score": -float("inf"), "id": 2**70}
    content = json.loads(coco({"NaN.jpg": [(*CAT, odd), (*DOG, {"iscrowd": 1.0})]}))
    content["categories"][0]["name"] = 'a\\", NaN, [[\\'
    # Long enough to be read in several pieces, which end inside and outside of texts.
    content = {"notes": [['\\", NaN{' * (n % 7), float("nan")] for n in range(9000)], **content}
    content = {"categories": content["categories"], **content}
    data = images({"NaN.jpg": photo(), "c.json": json.dumps(content)})
    truth = COCO("in/c.json")
    names = [truth.cats[each["category_id"]]["name"] for each in truth.anns.values()]
    assert objects_in(data) == {"NaN.jpg": [(names[0], *CAT[1:]), (names[1], *DOG[1:])]}
    assert data["train"][0]["is_crowd"].tolist() == [False, True]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (coco({"a.jpg": [CAT]})[:-1] + ', "x": ' + '{"a": ' * 100_000, "nested over 500 deep"),
        (coco({"a.jpg": [CAT]}).replace('"dog"', f'"{"d" * 10**6}"'), "1,000,000 characters"),
    ],
    ids=["deep", "long"],
)
def test_absurd_coco_is_refused_in_a_few_words(images, text, reason):
    said = images(A | {"c.json": text}, stops=True)
    assert "c.json" in said
    assert reason in said
    assert len(said) < 500


def test_photos_that_coco_never_lists_are_left_out(images):
    files = A | B | {"c.jpg": photo(2), "c.json": coco({"a.jpg": [CAT], "b.jpg": []})}
    data = images(files, "--max-rejects", "1")
    assert (objects_in(data), list(rejects(data))) == ({"a.jpg": [CAT], "b.jpg": []}, ["c.jpg"])
    assert objects_in(images({}, "--keep-unlisted"))["c.jpg"] == []


@pytest.mark.parametrize(
    "files", [{"a.xml": voc([CAT])}, {"a.json": labelme([CAT])}, {"t.csv": box_table({"a": [CAT]})}]
)
def test_other_formats_cannot_say_whether_such_photos_are_empty(images, files):
    said = images(A | B | files, stops=True)
    assert "--keep-unlisted" in said
    assert "--only-listed" in said
    images({}, "--only-listed")
    assert objects_in(images({"c.jpg": photo(2)})) == {"a.jpg": [CAT]}


def test_an_object_without_an_outline_gets_no_empty_mask(images):
    files = A | B | {"c.json": coco({"a.jpg": [CAT], "b.jpg": [(*CAT, {"segmentation": []})]})}
    data = images(files, "--instance-masks", "--max-rejects", "1")
    assert list(examples(data)) == ["a.jpg"]
    assert "annotation 2: it has a box but no outline" in rejects(data)["b.jpg"]


def with_mask(data):
    return {"images/a.jpg": photo(), "masks/a.png": data}


def ids(data, key="images/a.jpg"):
    return examples(data)[key]["mask"][..., 0]


def columns(*values):
    return np.array([np.repeat(values, WIDTH // len(values))] * HEIGHT, np.uint8)


@pytest.mark.parametrize(
    ("scale", "method"), [(2, "BILINEAR"), (2, "BICUBIC"), (1.5, "LANCZOS"), (0.25, "BILINEAR")]
)
def test_a_scaled_rectangle_has_two_classes(images, scale, method):
    rectangle = Image.new("L", (int(WIDTH * scale), int(HEIGHT * scale)))
    rectangle.paste(255, [int(side * scale) for side in (16, 12, 60, 40)])
    data = images(
        with_mask(encoded(rectangle.resize((WIDTH, HEIGHT), Image.Resampling[method]), "PNG"))
    )
    assert data.classes == ["0", "255"]
    assert Image.fromarray(ids(data)).getbbox() == (16, 12, 60, 40)


def test_thin_classes_beside_ignored_pixels_are_no_gray_edge(images):
    mask = columns(0, 0, 0, 255)
    mask[:, 10], mask[:, 20], mask[:, 59] = 1, 14, 15
    assert_same(ids(images(with_mask(mask_file(mask)))), mask)


@pytest.mark.parametrize("factor", [1, 257])
def test_ids_in_an_rgb_mask_of_16_bits(images, factor):
    pixels = np.dstack([columns(0, 1, 2, 7).astype(np.uint16) * factor] * 3)
    assert_same(ids(images(with_mask(png_of_16_bits(pixels)))), columns(0, 1, 2, 7))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("config.yaml", "lr: 0.1\nclasses: {1: b, 0: a}\n"),
        ("config.yml", "names:\n  - a\n  - b\n"),
        ("config.json", '{"b": 1,\n\t"a": 0}'),
        ("config.json", '[{"id": 1, "name": "b"}, {"id": 0, "name": "a"}]'),
        ("config.txt", "classes:\n  0: a\n  1: b\n"),
    ],
)
def test_mask_classes_in_yaml_or_json(images, name, text):
    write(".", {name: text})
    assert images(with_mask(mask_file(columns(0, 1))), "--mask-classes", name).classes == ["a", "b"]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("c.yaml", "model: {depth: 3}", "under one of classes, names"),
        ("c.txt", "cat\ndog", "put a name such as background before it"),
    ],
)
def test_a_list_that_cannot_name_the_masks_stops_the_build(images, name, text, message):
    write(".", {name: text})
    files = with_mask(mask_file(columns(0, 1, 2, 0)))
    assert message in images(files, "--mask-classes", name, stops=True)


# pycocotools counts down the columns too, but gives the gap before each run.
RUNS = {"62 3 122 3": [61, 3, 57, 3, 4676], "4800 1": [4799, 1]}


@pytest.mark.parametrize(
    ("table", "classes"),
    [
        ("ImageId,ClassId,EncodedPixels\na.jpg,1,{}\na.jpg,2,{}\nb.jpg,,", ["0", "1", "2"]),
        (
            "Image_Label,EncodedPixels\na.jpg_Fish,{}\na.jpg_Sugar,{}\nb.jpg_Fish,",
            ["background", "Fish", "Sugar"],
        ),
    ],
)
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_masks_as_runs_in_a_table(images, table, classes):
    files = {f"train_images/{name}.jpg": photo(n) for n, name in enumerate("abc")}
    files |= {"test_images/d.jpg": photo(5), "train.csv": table.format(*RUNS)}
    files["sample_submission.csv"] = "ImageId,EncodedPixels\nd.jpg,1 4800"
    assert "train_images/c.jpg, have no annotation" in images(files, stops=True)
    data = images({}, "--keep-unlisted")
    rles = [{"size": [HEIGHT, WIDTH], "counts": counts} for counts in RUNS.values()]
    expected = coco_mask.decode(coco_mask.frPyObjects(rles, HEIGHT, WIDTH)) @ np.uint8([1, 2])
    assert_same(ids(data, "train_images/a.jpg"), expected)
    assert [ids(data, f"train_images/{name}.jpg").max() for name in "bc"] == [0, 0]
    assert (data.classes, "mask" in data["test"][0]) == (classes, False)


@pytest.mark.parametrize(
    ("rows", "reason"),
    [("b,1,4800 2", "not within 1 to 80x60"), ("b,1,1 5\nb,2,5 1", "a pixel two classes")],
)
def test_runs_that_make_no_mask_reject_their_image(images, rows, reason):
    write(".", {"t.csv": f"ImageId,ClassId,EncodedPixels\na,1,1 5\n{rows}"})
    assert reason in rejects(images(A | B, "--masks", "t.csv", "--max-rejects", "1"))["b.jpg"]

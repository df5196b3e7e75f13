"""Input that has two readings stops the command, and ordinary input that resembles it does not."""

import json

import numpy as np
import pytest
from PIL import Image

import recordmill
from annotation_support import mask_file, photo
from support import draw_photos, encoded, noise, npy, write

pytestmark = pytest.mark.usefixtures("in_sequence", "here")

EYES = {f"{side}_{n}.jpg": ["ill", "well"][n % 2] for side in ("left", "right") for n in range(4)}


def table_of(column, cells):
    write("in", {"t.csv": f"x,{column}\n" + "".join(f'{n},"{it}"\n' for n, it in enumerate(cells))})
    return "table", "in", "out", "--val-ratio", 0


@pytest.mark.parametrize(
    ("column", "labels"),
    [
        ("y", ["clear,road", "haze,water"]),
        ("y", ["Action, Comedy", "Comedy, Drama"]),
        ("tags", ["clear primary", "haze primary water"]),
    ],
)
def test_labels_that_may_be_tags(run, column, labels):
    errors = run(*table_of(column, labels * 3), "--label", column, status=1)[1]
    assert "--label-separator none" in errors


@pytest.mark.parametrize(
    "labels",
    [
        ["negative", "neutral", "positive", "very negative", "very positive"],
        ["dress", "dress shirt", "shirt", "t shirt"],
        ["[Bug Report]", "[Question]"],
        ["Austin, TX", "Dallas, TX", "Reno, NV"],
    ],
)
def test_names_that_share_words(run, labels):
    run(*table_of("y", labels * 3), "--label", "y")
    assert recordmill.open("out").classes == labels


def test_the_flags_that_merge_two_spellings_can_be_pasted(run):
    command = *table_of("y", ["<=50K", "<=50K.", ">50K", ">50K."]), "--label", "y"
    assert "--map-class '<=50K.=<=50K'" in run(*command, status=1)[1]
    run(*command, "--map-class", "<=50K.=<=50K", "--map-class", ">50K.=>50K")
    assert recordmill.open("out").classes == ["<=50K", ">50K"]


def test_marks_of_missing_values_and_real_debts(run):
    assert "--na -999" in run(*table_of("age", [*range(20, 40), -998, *[-999] * 3]), status=1)[1]
    run(*table_of("balance", [*range(10, 500, 20), -50, -50]))
    assert recordmill.open("out")["train"]["balance"].min() == -50


def test_no_table_is_left_out_for_its_extension(run):
    write("in", {"a.csv": "x\n1\n2\n", "b.json": '{"x": 3}\n{"x": 4}\n', "info.json": '{"x": 9}\n'})
    run("table", "in", "out", "--val-ratio", 0)
    assert sorted(recordmill.open("out")["train"]["x"]) == [1, 2, 3, 4]
    write("in", {"c.test": "x\n5\n"})
    assert "pass --split test=PATH" in run("table", "in", "other", status=1)[1]
    run("table", "in", "other", "--split", "test=in/c.test")
    assert list(recordmill.open("other")["test"]["x"]) == [5]


def test_numbered_arrays(run):
    write("in", {f"class{n}.npy": npy(noise(9, 4, seed=n)) for n in range(2)})
    assert "--npy class" in run("arrays", "in", "out", status=1)[1]
    run(
        "arrays",
        write("scans", {f"scan{n}.npy": npy(noise(9, 4, seed=n)) for n in range(2)}),
        "out",
    )
    assert sum(map(len, recordmill.open("out").values())) == 2


@pytest.mark.parametrize(
    "files", [{"labels.json": json.dumps(EYES)}, {"labels.csv": "file,y\nleft_0.jpg,ill\n"}]
)
def test_a_label_file_that_cannot_be_used_is_not_passed_over(run, files):
    write(draw_photos("in", EYES), files)
    assert "may have labels" in run("images", "in", "out", status=1)[1]


def test_a_diagnosis_beside_folders_of_sides(run):
    keys = {name.replace("_", "/", 1).replace("/", f"/{name[0]}"): it for name, it in EYES.items()}
    lines = "".join(f"{key},{label}\n" for key, label in keys.items())
    write(draw_photos("in", keys), {"labels.csv": f"image,diagnosis\n{lines}"})
    assert "give the files different classes" in run("images", "in", "out", status=1)[1]


def test_the_flags_that_translate_the_labels_of_val_can_be_pasted(run):
    draw_photos("in", ["train/cat/a.jpg", "train/dog/b.jpg", "val/c.jpg", "val/d.jpg"])
    write("in", {"val.txt": "c.jpg 1\nd.jpg 0\n"})
    flags = run("images", "in", "out", status=1)[1].partition("pass ")[2].partition(",...")[0]
    run("images", "in", "out", *flags.replace("OLD:NEW", "0:cat,1:dog").split())
    val = recordmill.open("out")["val"]
    assert {it["key"]: it["label"] for it in val} == {"val/c.jpg": 1, "val/d.jpg": 0}


def test_minus_one_in_a_label_file_for_all_splits(run):
    labels = {"train/a.jpg": 0, "train/b.jpg": 1, "test/c.jpg": -1, "test/d.jpg": -1}
    lines = "".join(f"{key},{label}\n" for key, label in labels.items())
    run("images", write(draw_photos("in", labels), {"labels.csv": f"file,y\n{lines}"}), "out")
    summary = recordmill.open("out").summary
    assert (summary.classes, summary.missing) == (["0", "1"], {"label": 2})


def test_a_mask_of_three_classes_that_was_scaled_smoothly(run):
    values = np.zeros((60, 80), np.uint8)
    values[11:38, 13:52], values[45:55, 5:61] = 255, 128
    smooth = Image.fromarray(values).resize((40, 30), Image.Resampling.BILINEAR)
    write("in", {"images/a.jpg": photo(), "masks/a.png": encoded(smooth, "PNG")})
    assert "scaled with smoothing" in run("images", "in", "out", status=1)[1]
    run("images", write("in", {"masks/a.png": mask_file(values)}), "out")
    assert len(recordmill.open("out").classes) == 3


def test_poses_whose_points_have_confidences(run):
    row = "0 .5 .5 .5 .5 .4 .4 .93 .6 .6 .88\n"
    write("in", {"images/a.jpg": photo(), "labels/a.txt": row})
    assert "--yolo-rows poses" in run("images", "in", "out", status=1)[1]
    run("images", "in", "out", "--yolo-rows", "poses")
    assert recordmill.open("out")["train"][0]["boxes"].tolist() == [[0.25, 0.25, 0.75, 0.75]]


def test_a_polygon_that_touches_the_borders_is_no_pose(run):
    row = "0 0.3 0.6 0.2 0.4 0.05 0.5 0 0.9 0.3 1\n"
    run("images", write("in", {"images/a.jpg": photo(), "labels/a.txt": row}), "out")
    np.testing.assert_allclose(recordmill.open("out")["train"][0]["boxes"], [[0.4, 0, 1, 0.3]])

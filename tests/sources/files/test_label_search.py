"""Where `--labels auto` finds labels, through the command."""

import shutil
from pathlib import Path

import openpyxl
import pytest

import recordmill
from support import draw_photos, recording, tone, write

pytestmark = pytest.mark.usefixtures("in_sequence", "here")

EYES = {f"{side}_{n}.jpg": ["ill", "well"][n % 2] for side in ("left", "right") for n in range(4)}
TRAIN = {f"train/{kind}/{kind}_{n}.jpg": kind for kind in ("n01", "n02") for n in range(3)}
VAL = {f"v{n}": ["n02", "n01"][n % 2] for n in range(4)}


def table(header, cells):
    return header + "".join(f"{name},{value}\n" for name, value in cells.items())


def labels(*splits):
    data = recordmill.open("out")
    examples = (example for split in splits or data for example in data[split])
    return {it["key"]: data.classes[it["label"]] if data.classes else None for it in examples}


@pytest.mark.parametrize("name", ["labels.csv", "meta/Eye_Labels.CSV", "train.csv"])
def test_a_table_that_names_the_files_gives_the_labels(run, name):
    write(draw_photos("in", EYES), {name: table("image,state\n", EYES), "notes.csv": "a,b\n1,2\n"})
    assert "Found the files' names in" in run("images", "in", "out")[0]
    assert labels() == EYES

    more = EYES | {"left_9.jpg": "well"}
    write(draw_photos("in", more), {name: table("image,state\n", more)})
    run("images", "in", "out")
    assert labels() == more
    assert "Nothing changed" in run("run", "out")[0]


def test_so_does_one_in_an_archive(run):
    write(draw_photos("in/eyes", EYES), {"labels.csv": table("image,state\n", EYES)})
    for _ in range(2):
        run("images", shutil.make_archive("eyes", "zip", "in"), "out", "--rebuild")
        assert labels() == EYES


def test_and_one_beside_recordings(run):
    sounds = {f"{n}.wav": ["hum", "whistle"][n % 2] for n in range(4)}
    write("in/clips", {name: recording(tone(pitch=200 + 50 * n)) for n, name in enumerate(sounds)})
    write("in", {"sounds.tsv": table("file,category\n", sounds).replace(",", "\t")})
    run("audio", "in", "out")
    assert labels() == {f"clips/{name}": label for name, label in sounds.items()}


def test_a_competition_has_a_table_for_each_split(run):
    draw_photos("in/images", [*EYES, "a.jpg", "b.jpg"])
    tests = {"b.jpg": "ill", "a.jpg": "well"}
    write("in", {"train.csv": table("id,y\n", EYES), "test.csv": table("id,y\n", tests)})
    run("images", "in", "out")
    assert list(labels("test").items()) == [(f"images/{k}", y) for k, y in tests.items()]
    assert labels("train", "val") == {f"images/{key}": label for key, label in EYES.items()}


def test_each_sheet_gives_its_own_cells(run):
    book = openpyxl.Workbook()
    for sheet, age in (book.active, 1), (book.create_sheet(), 2):
        for row in ["file", "y", "age"], [f"{age}.jpg", "ab"[age - 1], age]:
            sheet.append(row)
    book.save(draw_photos("in", ["1.jpg", "2.jpg"]) / "l.xlsx")
    run("images", "in", "out", "--labels", "in/l.xlsx", "--columns", "age")
    train = recordmill.open("out")["train"]
    assert {it["key"]: it["age"] for it in train} == {"1.jpg": 1, "2.jpg": 2}


def test_captions_are_stored_and_are_no_classes(run):
    texts = {f"{n}.jpg": f"House {n}" for n in range(3)}
    write(draw_photos("in", texts), {"metadata.csv": table("file_name,text\n", texts)})
    for _ in range(2):
        run("images", "in", "out", "--val-ratio", 0, "--rebuild")
        data = recordmill.open("out")
        assert ({it["key"]: it["text"] for it in data["train"]}, data.classes) == (texts, [])


@pytest.mark.parametrize(
    ("folder", "name", "line"),
    [
        ("val", "val.csv", "{}.jpg,{}\n"),
        ("val", "LOC_val_solution.csv", "{},{} 85 1 499 272\n"),
        ("val/images", "val/val_annotations.txt", "{}.jpg\t{}\t0\t32\t44\t62\n"),
    ],
)
def test_each_split_takes_labels_from_where_it_has_them(run, folder, name, line):
    val = {f"{folder}/{stem}.jpg": label for stem, label in VAL.items()}
    header = "ImageId,PredictionString\n" if name.endswith("csv") else ""
    rows = "".join(line.format(*row) for row in VAL.items())
    write(draw_photos("in", TRAIN | val), {name: header + rows})
    for _ in range(2):
        run("images", "in", "out", "--rebuild")
        assert (labels("train"), labels("val")) == (TRAIN, val)


def test_a_split_has_its_own_table_beside_a_label_file(run):
    ages = {f"{n}.jpg": n for n in range(3)}
    draw_photos("in", [*(f"train/{it}" for it in EYES), *(f"test/{it}" for it in ages)])
    cells = {name: f"{label},40" for name, label in EYES.items()}
    write("in", {"train.csv": table("file,y,age\n", cells), "test.csv": table("file,age\n", ages)})
    run("images", "in", "out", "--labels", "in/train.csv", "--columns", "age")
    assert [it["age"] for it in recordmill.open("out")["test"]] == [0, 1, 2]


def test_a_split_whose_labels_are_not_the_classes_of_train_stops(run):
    draw_photos("in", [*TRAIN, *(f"val/{stem}.jpg" for stem in VAL)])
    write("in", {"val.csv": table("file,label\n", {k: int(v[1:]) for k, v in VAL.items()})})
    assert "which is no class of train" in run("images", "in", "out", status=1)[1]
    run("images", "in", "out", "--split-table", "val=in/val.csv", "--map", "label=1:n01,2:n02")
    assert labels("val") == {f"val/{stem}.jpg": label for stem, label in VAL.items()}


def test_class_folders_win_over_a_table_that_agrees_with_them(run):
    ids = {key: int(label[1:]) for key, label in TRAIN.items()}
    write(draw_photos("in", TRAIN), {"index.csv": table("path,label\n", ids)})
    run("images", "in", "out")
    assert labels() == TRAIN


@pytest.mark.parametrize(
    ("photos", "tables", "message"),
    [
        (
            TRAIN,
            {"a.csv": table("file,label\n", dict(zip(TRAIN, "ababab", strict=True)))},
            "differ",
        ),
        (EYES, {name: table("file,y\n", EYES) for name in ("a.csv", "b.csv")}, "Several tables"),
        (EYES, {"a.csv": table("file,age,sex\n", dict.fromkeys(EYES, "3,f"))}, "--label-column"),
    ],
)
def test_a_doubt_about_the_table_stops(run, photos, tables, message):
    write(draw_photos("in", photos), tables)
    errors = run("images", "in", "out", status=1)[1]
    assert message in errors
    assert f"--labels {Path.cwd()}/in/a.csv" in errors
    assert not Path("out").exists()


@pytest.mark.parametrize("names", [["leaf_1.jpg", "leaf_2.jpg"], ["scans/a.jpg", "scans/b.jpg"]])
def test_a_guess_that_gives_one_class_is_not_taken(run, names):
    assert "every file would have the class" in run("images", draw_photos("in", names), "out")[0]
    assert labels() == dict.fromkeys(names)


def test_a_second_class_brings_the_labels(run):
    run("images", draw_photos("in", ["cat/a.jpg", "cat/b.jpg"]), "out")
    run("images", draw_photos("in", ["dog/c.jpg"]), "out")
    assert labels() == {"cat/a.jpg": "cat", "cat/b.jpg": "cat", "dog/c.jpg": "dog"}


def test_all_questions_come_in_one_run_and_are_asked_once(run):
    names = [f"{n}.jpg" for n in range(4)]
    tags = dict(zip(names, ['"clear,road"', '"haze,road,water"', "Fog", "fog"], strict=True))
    write(draw_photos("in", names), {"labels.csv": table("file,tags\n", tags)})
    command = "images", "in", "out", "--labels", "in/labels.csv"
    errors = run(*command, status=1)[1]
    assert ("--label-separator ','" in errors, "--distinct-classes" in errors) == (True, True)
    run(*command, "--label-separator", ",", "--distinct-classes")
    run(*command, "--rebuild")
    assert recordmill.open("out").classes == ["Fog", "clear", "fog", "haze", "road", "water"]


def test_a_space_that_does_not_break_is_a_space(run):
    names = {"green apple/1.jpg": "green apple", "green\u00a0apple/2.jpg": "green apple"}
    run("images", draw_photos("in", names := names | {"plum/3.jpg": "plum"}), "out")
    assert labels() == names


@pytest.mark.parametrize("columns", ["t", "t,u"])
def test_numbers_that_float32_would_spoil_are_kept(run, columns):
    times = {f"{n}.jpg": 1_700_000_000.25 + n for n in range(5)}
    cells = {name: f"{time},0.5" for name, time in times.items()}
    write(draw_photos("in", times), {"l.csv": table("file,t,u\n", cells)})
    run("images", "in", "out", "--labels", "in/l.csv", "--label-column", columns, "--val-ratio", 0)
    train = recordmill.open("out")["train"]
    assert {it["key"]: it["label"].ravel()[0] for it in train} == times


@pytest.mark.parametrize("column", ["split", "fold"])
def test_a_table_of_splits_gives_no_labels(run, column):
    splits = dict(zip(EYES, ["train", "val"] * 4, strict=True))
    run(
        "images",
        write(draw_photos("in", EYES), {"a.csv": table(f"file,{column}\n", splits)}),
        "out",
    )
    assert recordmill.open("out").classes == ["left", "right"]


@pytest.mark.parametrize(
    ("photos", "tables"),
    [
        (EYES, {"credits.csv": table("file,photographer\n", EYES)}),
        (EYES, {"labels.csv": ""}),
        (TRAIN, {"a.csv": table("file,label\n", TRAIN | {"train/n01/n01_0.jpg": "n02"})}),
    ],
)
def test_nor_is_any_other_doubt_passed_over(run, photos, tables):
    assert (
        "--labels filename"
        in run("images", write(draw_photos("in", photos), tables), "out", status=1)[1]
    )


@pytest.mark.parametrize(
    ("name", "column", "value"),
    [("test_predictions.csv", "label", "n01"), ("test.csv", "camera", "x")],
)
def test_other_tables_of_a_test_split_are_not_its_labels(run, name, column, value):
    draw_photos("in", [*TRAIN, "test/a.jpg", "test/b.jpg"])
    write("in", {name: f"file,{column}\na.jpg,{value}\nb.jpg,{value[:-1]}2\n"})
    run("images", "in", "out")
    assert recordmill.open("out").summary.missing == {"label": 2}


def test_a_label_file_for_all_splits_is_not_replaced_by_a_splits_list(run):
    keys = TRAIN | {f"val/{stem}.jpg": label for stem, label in VAL.items()}
    numbered = "".join(f"{stem}.jpg {label[-1]}\n" for stem, label in VAL.items())
    write(draw_photos("in", keys), {"l.csv": table("file,y\n", keys), "val.txt": numbered})
    for _ in range(2):
        run("images", "in", "out", "--labels", "in/l.csv", "--rebuild")
        assert labels() == keys


def test_a_table_that_a_glob_matches_is_kept(run):
    write(draw_photos("in", EYES), {"labels.csv": table("image,state\n", EYES)})
    for _ in range(2):
        run("images", "in/*", "out", "--rebuild")
        assert labels() == EYES

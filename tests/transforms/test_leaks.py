"""Where a build stops or leaves examples out for a leak, and where it must not."""

import datetime
import json
import shutil

import numpy as np
import pytest
from PIL import ImageDraw

import recordmill
from annotation_support import mask_file, yolo
from cleaning_support import ALTERED, copy_of, jpeg, scene, scenes, splits_of
from recordmill import DataError, Images, Table
from support import keys_of, write

pytestmark = pytest.mark.usefixtures("in_sequence")

DRAW = np.random.default_rng(0)
DAYS = [datetime.date(2024, 1, 1) + datetime.timedelta(n) for n in range(200)]
PRICES = (100 + DRAW.normal(size=200).cumsum()).round(2)
NOISE = DRAW.random(2000).round(6)
NEAR = "nearly the same image or text"


def csv_of(header, *columns):
    return "\n".join([header, *(",".join(map(str, row)) for row in zip(*columns, strict=False))])


@pytest.fixture
def build(tmp_path):
    def run(files, table=None, **settings):
        write(tmp_path / "in", files if isinstance(files, dict) else {"t.csv": files})
        source = Table(tmp_path / "in", **{"label": "y"} | (table or {}))
        return recordmill.build(source, tmp_path / "out", **settings)

    return run


def crossing(data, name):
    train, val = ({str(it[name]) for it in data[split]} for split in ("train", "val"))
    return len(train & val)


def test_every_row_twice_stays_together_and_the_ratio_is_exact(build):
    ids = [*range(100)] * 2
    data = build(csv_of("row,x,y", ids, NOISE[ids], ["ab"[n % 2] for n in ids]))
    assert (data.summary.splits, crossing(data, "x")) == ({"train": 160, "val": 40}, 0)


@pytest.mark.parametrize("columns", [1, 3, 8])
def test_rows_that_can_only_repeat_are_no_copies(build, columns):
    cells = np.random.default_rng(columns).choice(["yes", "no"], (columns + 1, 2000))
    header = ",".join([*(f"c{n}" for n in range(columns)), "y"])
    data = build({"train.csv": csv_of(header, *cells), "test.csv": csv_of(header, *cells[:, :50])})
    assert data.summary.splits == {"train": 1600, "val": 400, "test": 50}
    assert not data.summary.warnings


def test_a_long_text_that_is_a_category_links_nothing(build):
    answers = [
        f"Answer {n % 3}: I agree with the statement above to some extent" for n in range(99)
    ]
    assert crossing(build(csv_of("x,answer,y", NOISE, answers, "ab" * 50)), "answer") == 3


@pytest.mark.parametrize(
    ("name", "values", "is_person"),
    [
        ("patient_id", [n // 5 for n in range(100)], True),
        ("Speaker", [f"name {n // 5}" for n in range(100)], True),
        ("subject", [f"S{n // 5}" for n in range(100)], True),
        ("subject", ["art", "news", "sport", "law"] * 25, False),
        ("patient", ["yes", "yes", "no"] * 34, False),
        ("patient_id", ["unknown", "NA"] * 50, False),
        ("is_customer", [n // 5 for n in range(100)], False),
        ("speaker_id", [n % 2 for n in range(100)], False),  # It is what y spells.
    ],
)
def test_a_column_names_a_person_or_not(build, name, values, is_person):
    data = build(csv_of(f"x,{name},y", NOISE, values, "ab" * 50))
    stated = f"Examples with the same '{name}' are kept in one split." in data.summary.guesses
    assert (stated, len(data["val"])) == (is_person, 20)
    assert not is_person or crossing(data, name) == 0


def test_folders_of_people_who_are_the_classes_are_split(nights):
    nights.add(*(f"subject{n % 4}/{n}.jpg" for n in range(40)))
    assert nights.run().summary.class_counts["val"] == (2, 2, 2, 2)


@pytest.mark.parametrize(
    "label", [lambda n: "ab"[n % 2], lambda n: n * 7.5], ids=["class", "number"]
)
def test_an_id_that_gives_the_label_away_stops_until_it_is_answered(build, label):
    lesions = [n // 4 for n in range(120)]
    text = csv_of("x,lesion_id,y", NOISE, lesions, map(label, lesions))
    with pytest.raises(DataError, match=r"same 'lesion_id'.*--group-by lesion_id.*--allow-leaks"):
        build(text, {"drop": ["lesion_id"]})
    assert crossing(build(text, group_by="lesion_id"), "lesion_id") == 0
    assert crossing(build(text, allow_leaks=True, resplit=True), "lesion_id") > 10


def test_folders_of_codes_that_give_the_label_away_stop(nights):
    nights.add(*(f"{'ab'[n % 2]}/clip_{n:02}/{k}.jpg" for n in range(12) for k in range(3)))
    with pytest.raises(DataError, match=r"--group-by '\(\.\*\)/'"):
        nights.run(Images(nights.source, labels="folder"))
    assert nights.decoded == 0


@pytest.mark.parametrize("ids", [[n % 20 for n in range(120)], [n // 2 % 3 for n in range(120)]])
def test_an_id_that_tells_nothing_or_spells_the_label_is_no_question(build, ids):
    labels = [f"c{n // 2 % 3}" for n in range(120)]
    assert len(build(csv_of("x,shop_id,y", NOISE, ids, labels))["val"]) == 24


@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1), DRAW.permutation(200)])
@pytest.mark.parametrize("table", [None, {"drop": ["when"]}])
def test_a_daily_price_stops_until_it_is_split_by_time(build, order, table):
    text = csv_of("when,x,y", np.array(DAYS)[order], NOISE, PRICES[order])
    with pytest.raises(DataError, match=r"neighbours by 'when'.*--split-by-time when"):
        build(text, table)
    assert len(build(text, split_by_time="when")["val"]) == 40


def test_dates_that_say_nothing_of_the_label_are_no_question(build):
    assert len(build(csv_of("date,x,y", DAYS, NOISE, DRAW.permutation(PRICES)))["val"]) == 40


def board(position, boxes=True):
    """One scene from a fixed camera, with a small piece somewhere on it."""
    image, left, top = scene(0), 10 * (position % 10), 10 * (position // 10)
    ImageDraw.Draw(image).rectangle((left, top, left + 3, top + 3), "white")
    objects = yolo([("cat", left, top, left + 4, top + 4), ("dog", 90, 60, 110, 70)], (120, 80))
    files = {f"{position}.jpg": jpeg(image), f"{position}.txt": objects, "classes.txt": "a\nb"}
    return files if boxes else {f"{'ab'[position % 2]}/{position}.jpg": jpeg(image)}


def test_a_fixed_camera_stops_with_the_choices(nights):
    for position in range(40):
        write(nights.source, board(position, boxes=False))
    with pytest.raises(DataError, match=r"40 of the 40 .* nearly the same image.*--allow-leaks"):
        nights.run()
    for answer in {"allow_leaks": True}, {"near_duplicates": "report", "resplit": True}:
        assert nights.run(**answer).summary.splits == {"train": 32, "val": 8}


def test_images_whose_objects_differ_are_no_copies(nights):
    for position in range(40):
        write(nights.source, board(position))
    copy = board(7)
    small = jpeg(ALTERED["small"](scene(0)))
    write(nights.source, {"small.jpg": small, "small.txt": copy["7.txt"]})
    write(nights.source, {"other.jpg": copy_of(0), "other.txt": f"1{copy['7.txt'][1:]}"})
    summary = nights.run(near_duplicates="drop").summary
    assert nights.rejects() == {"small.jpg": "a near-duplicate of 7.jpg"}
    assert summary.splits == {"train": 32, "val": 9}


def test_images_whose_masks_differ_are_no_copies(nights):
    def add(name, position, image=None):
        mask, left, top = np.zeros((80, 120), int), 10 * (position % 10), 10 * (position // 10)
        mask[top : top + 4, left : left + 4] = 255
        image = image or board(position)[f"{position}.jpg"]
        write(nights.source, {f"{name}.jpg": image, f"{name}_mask.png": mask_file(mask)})

    add("val/0", 0)
    add("train/21", 21)
    assert nights.run(Images(nights.source)).summary.splits == {"train": 1, "val": 1}
    add("train/32", 32)
    add("train/copy", 0, copy_of(0))
    assert nights.run(Images(nights.source)).summary.splits == {"train": 2, "val": 1}
    assert nights.rejects() == {
        "train/copy.jpg": "it has nearly the same image or text as val/0.jpg in val"
    }


def test_a_speck_in_one_mask_hides_no_copy(nights):
    mask = np.zeros((80, 120), int)
    mask[20:50, 30:70] = 1
    with_speck = mask.copy()
    with_speck[78, 118] = 2
    write(nights.source, {"val/0.jpg": jpeg(scene(0)), "val/0_mask.png": mask_file(with_speck)})
    for name, image in {"copy": copy_of(0), "1": jpeg(scene(1)), "2": jpeg(scene(2))}.items():
        files = {f"train/{name}.jpg": image, f"train/{name}_mask.png": mask_file(mask)}
        write(nights.source, files)
    nights.run(Images(nights.source))
    assert list(nights.rejects()) == ["train/copy.jpg"]


@pytest.mark.parametrize("flag", [{"dedupe": True}, {"near_duplicates": "drop"}])
def test_no_copy_is_dropped_whose_label_or_caption_differs(nights, flag):
    captions = {"cat/0.txt": "one", "cat/a.txt": "two", "cat/b.txt": "one", "dog/c.txt": "one"}
    copies = {key.replace("txt", "jpg"): jpeg(scene(0)) for key in captions}
    write(nights.source, captions | copies)
    nights.run(Images(nights.source, captions=True), **flag)
    assert list(nights.rejects()) == ["cat/b.jpg"]


def test_a_copy_in_two_groups_joins_them(nights):
    names = {f"cat/g{n // 2}_{n}.jpg": jpeg(scene(n)) for n in range(40)}
    copies = {f"cat/g{n + 1}_copy.jpg": jpeg(scene(2 * n)) for n in range(0, 20, 2)}
    write(nights.source, names | copies)
    path = nights.run(group_by=r"(g\d+)_").summary.path
    joined = [
        {int(key[5:].partition("_")[0]) // 2 for key in keys_of(path, it)}
        for it in ("train", "val")
    ]
    assert [len(it) for it in joined] == [8, 2]


def test_a_photo_in_a_predefined_train_and_val_is_left_out_of_train(nights, run):
    write(nights.source / "train", scenes(40))
    write(nights.source / "val", scenes(10, start=35))
    printed, _ = run("images", nights.source, nights.output)
    assert "Left 5 examples out of train" in printed
    reasons = nights.rejects()
    assert reasons["train/dog/35.jpg"] == "it has the same bytes as val/dog/35.jpg in val"
    assert recordmill.open(nights.output).summary.splits == {"train": 35, "val": 10}
    assert "Nothing outside train has a copy" in run("verify", nights.output)[0]

    (nights.source / "val/dog/35.jpg").unlink()
    assert nights.run(Images(nights.source)).summary.splits == {"train": 36, "val": 9}
    run("images", nights.source, nights.output, "--allow-leaks")
    assert "Leak: 4 of the 9 examples in val have the same bytes" in run("verify", nights.output)[0]
    assert json.loads(run("verify", nights.output, "--json")[0])["leaks"] == {"val": 4}


def test_a_late_copy_of_a_removed_predefined_val_stays_out_of_train(nights):
    write(nights.source / "train", scenes(20))
    write(nights.source / "val", scenes(6, start=20))
    nights.run()
    (nights.source / "val/cat/20.jpg").unlink()
    nights.run()
    write(nights.source, {"train/cat/late.jpg": copy_of(20, "small")})
    for _ in range(2):
        nights.add(f"train/cat/new{_}.jpg")
        nights.run()
        assert nights.rejects() == {
            "train/cat/late.jpg": f"it has {NEAR} as an example that was in val"
        }
    assert nights.run(forget_removed=True).summary.leaks_left_out == 0


def test_too_many_to_leave_out_stop_the_build(nights):
    write(nights.source / "train", scenes(40))
    write(nights.source / "test", scenes(11))
    with pytest.raises(DataError, match=r"11 of the 40 examples .*train/cat/0\.jpg.*--allow-leaks"):
        nights.run()
    assert nights.run(allow_leaks=True).summary.splits == {"train": 32, "val": 8, "test": 11}


def test_only_a_moved_file_changes_its_split(nights, build):
    write(nights.source / "train", scenes(20))
    write(nights.source / "val", scenes(6, start=20))
    nights.run()
    nights.move("train/cat/0.jpg", "val/cat/0.jpg")
    nights.run()
    assert splits_of(nights)["val/cat/0.jpg"] == "val"
    shutil.rmtree(nights.output)

    rows = [f"k{n},{NOISE[n]},{'ab'[n % 2]}" for n in range(30)]
    table = {"key": "k"}
    build({"train.csv": csv_of("k,x,y", rows[:20]), "test.csv": csv_of("k,x,y", rows[20:])}, table)
    moved = {"train.csv": csv_of("k,x,y", rows[:21]), "test.csv": csv_of("k,x,y", rows[21:])}
    with pytest.raises(DataError, match=r"train\.csv:22 would move from test to .*--resplit"):
        build(moved, table, allow_leaks=True)
    assert len(build(moved, table, resplit=True)["test"]) == 9


def test_the_size_of_the_images_does_not_change_their_splits(nights):
    write(nights.source, scenes(30) | {f"cat/c{n}.jpg": copy_of(n) for n in range(0, 10, 2)})
    nights.run(Images(nights.source, size=8))
    small = splits_of(nights)
    nights.run(Images(nights.source, size=20), resplit=True, allow_schema_change=True)
    assert splits_of(nights) == small

"""Splits that come from the names of folders and files, and from lists, through the command."""

import zlib
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import recordmill
from annotation_support import CAT, photo, voc
from support import draw_photos, npy, npz, recording, rows, tf_read, tone, write

pytestmark = pytest.mark.usefixtures("in_sequence", "here")

PETS = "cat", "dog"


def add(*folders, classes=PETS, count=5, start=0):
    """Draw photos in each folder, for each class, and return the class of each by its key."""
    numbers = range(start, start + count)
    keys = {f"{it.format(c)}/{n}.jpg": c for it in folders for c in classes for n in numbers}
    draw_photos("in", keys)
    return keys


def built():
    """Return the split and the class of each key."""
    data = recordmill.open("out")
    return {
        it["key"][0].decode(): (split, data.classes[it["label"][0]] if it.get("label") else None)
        for split in data
        for it in tf_read(data.path, split)
    }


def placed(split, keys):
    return {key: (split, label) for key, label in keys.items()}


def sizes():
    return recordmill.open("out").summary.splits


@pytest.mark.parametrize(
    ("pooled", "test"),
    [
        ("train/{} extra/{}", "test/{}"),
        ("train/{} {}", "test/{}"),
        ("{}", "test/{}"),
        ("Training/{} from_anna/{} 2024-05-01/{}", "Testing/{}"),
        ("data/seg_train/seg_train/{} data/more/{}", "data/seg_test/{}"),
        ("batch1/{} batch2/train/{}", "batch2/test/{}"),
        ("{}/train {}/extra", "{}/test"),
    ],
)
def test_test_stays_apart_and_other_folders_are_pooled_with_train(run, pooled, test):
    rest, held = add(*pooled.split()), add(test, count=2)
    run("images", "in", "out")
    found = built()
    assert {key: label for key, (_, label) in found.items()} == rest | held
    assert {key for key, (split, _) in found.items() if split == "test"} == set(held)
    assert sizes() == {"train": len(rest) * 4 // 5, "val": len(rest) // 5, "test": 4}


def test_a_class_may_be_only_outside_the_splits(run):
    keys = add("train/{}") | add("{}", classes=["ant"]) | add("extra/{}", classes=["bee"])
    val = add("valid/{}")
    said = run("images", "in", "out")[0]
    assert built() == placed("train", keys) | placed("val", val)
    assert "Pooled ant, extra/bee with train." in " ".join(said.split())


def test_extra_files_without_a_class_make_none(run):
    keys, val = add("train/{}"), add("val/{}")
    draw_photos("in", ["extra/1.jpg"])
    run("images", "in", "out")
    assert built() == placed("train", keys) | placed("val", val)
    assert recordmill.open("out").summary.rejected == 1


def test_flat_folders_are_labelled_by_their_files_names(run):
    keys = {f"{it}/{c}.{n}.jpg": c for it in ("train", "extra") for c in PETS for n in range(3)}
    draw_photos("in", [*keys, "test/1.jpg"])
    run("images", "in", "out", "--val-ratio", 0)
    assert built() == placed("train", keys) | {"test/1.jpg": ("test", None)}


@pytest.mark.parametrize("others", ["", "test/{}", "batch2/train/{} batch2/test/{}"])
def test_a_train_among_vehicles_is_a_class(run, others):
    keys = add("{}", *others.split(), classes=["car", "plane", "train"])
    run("images", "in", "out", "--val-ratio", 0)
    assert built() == {key: ("test" if "test" in key else "train", c) for key, c in keys.items()}


def test_a_flat_test_among_vehicles_may_be_a_class_or_a_split(run):
    keys = add("{}", classes=["car", "train", "test"])
    errors = run("images", "in", "out", status=1)[1]
    assert "--split test=PATH" in errors
    assert "--labels folder" in errors
    run("images", "in", "out", "--labels", "folder", "--val-ratio", 0)
    assert built() == placed("train", keys)
    run("images", "in", "other", "--split", "test=in/test")
    assert recordmill.open("other").classes == ["car", "train"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("{}", "batch2/"),
        ("{}", "from_anna/"),
        ("{}", ""),
        ("batch1/{}", "batch2/"),
        ("batch1/{}", ""),
        ("train/{}", "batch2/"),
        ("train/{}", "from_anna/"),
        ("train/{}", ""),
    ],
)
def test_a_batch_with_its_own_splits_moves_no_old_example(run, old, new):
    add(old, count=10)
    run("images", "in", "out")
    expected = built()
    assert sizes() == {"train": 16, "val": 4}
    for night in 1, 2:
        for folder, split in ("train", "train"), ("valid", "val"):
            expected |= placed(split, add(f"{new}{folder}/{{}}", count=2, start=10 * night))
        run("images", "in", "out")
        assert built() == expected
    run("images", "in", "out", "--resplit")
    assert built() == {k: ("val" if "valid" in k else "train", c) for k, (_, c) in expected.items()}


@pytest.mark.parametrize(
    "command",
    [("run", "out"), ("images", "in", "out", "--val-ratio", 0.5, "--label-pattern", "(cat|dog)")],
)
def test_the_ratio_of_earlier_batches_may_stay_in_the_command(run, command):
    add("batch1/{}")
    run("images", "in", "out", "--val-ratio", 0.5, "--label-pattern", "(cat|dog)")
    expected = built()
    for night in 2, 3:
        for split in "train", "val", "test":
            expected |= placed(split, add(f"batch{night}/{split}/{{}}", count=1))
        run(*command)
        assert built() == expected


def test_a_table_gains_a_batch_with_its_own_splits(run):
    def ids():
        data = recordmill.open("out")
        return {it["id"][0]: split for split in data for it in tf_read(data.path, split)}

    run("table", write("in", {"may/rows.csv": rows(0, 20)}), "out", "--key", "id")
    before = ids()
    write("in", {"june/train.csv": rows(20, 22), "june/valid.csv": rows(22, 23)})
    run("table", "in", "out", "--key", "id")
    assert ids() == before | {20: "train", 21: "train", 22: "val"}


def test_annotated_photos_gain_a_batch_with_its_own_splits(run):
    def splits_after(folders):
        for folder, n in folders:
            write("in", {f"{folder}/{n}.jpg": photo(n), f"{folder}/{n}.xml": voc([CAT])})
        run("images", "in", "out", "--near-duplicates", "off")
        return {key: split for key, (split, _) in built().items()}

    before = splits_after(("images", n) for n in range(5))
    added = {"batch2/train/5.jpg": "train", "batch2/valid/6.jpg": "val"}
    assert splits_after([("batch2/train", 5), ("batch2/valid", 6)]) == before | added
    assert sizes() == {"train": 5, "val": 2}


def test_arrays_that_are_one_example_each_keep_their_classes(run):
    keys = [f"{it}/{c}/{n}.npy" for it in ("train", "extra", "test") for c in PETS for n in (0, 1)]
    write("in", {key: npy(np.full(3, n)) for n, key in enumerate(keys)})
    run("arrays", "in", "out", "--val-ratio", 0)
    assert built() == {k: ("test" if "test" in k else "train", k.split("/")[1]) for k in keys}


def a_file(name):
    start = zlib.crc32(name.encode()) % 10**6 * 10
    if name.endswith(".csv"):
        return rows(start, start + 10)
    values = np.arange(start, start + 10)
    return npz(x=values, z=-values)


@pytest.mark.parametrize(
    ("kind", "other", "test"),
    [
        ("table", "train.csv", "test_public.csv"),
        ("table", "train_features.csv", "test_inputs.csv"),
        ("table", "sales.csv", "sales_test.csv"),
        ("table", "blood_test.csv", "test.csv"),
        ("table", "data.csv", "TestSet.csv"),
        ("table", "train/a.csv", "test_public/a.csv"),
        ("arrays", "more/d.npz", "test/d.npz"),
    ],
)
def test_a_held_out_name_in_no_layout_stops(run, kind, other, test):
    write("in", {name: a_file(name) for name in (other, test)})
    errors = " ".join(run(kind, "in", "out", status=1)[1].split())
    assert f"{test} is named like a held-out split" in errors
    assert "--split test=PATH. To mix it with the other files, pass --no-split-by-name" in errors
    for flag in "--no-split-by-name", "--allow-leaks":
        run(kind, "in", "out", flag, "--resplit")
        assert sizes() == {"train": 16, "val": 4}
    run(kind, "in", "out", "--split", f"test=in/{test}", "--resplit")
    assert sizes() == {"train": 8, "val": 2, "test": 10}


def test_an_answer_to_a_late_file_is_kept(run):
    run("table", write("in", {"train.csv": rows(0, 10)}), "out")
    run("table", write("in", {"test_public.csv": rows(10, 20)}), "out", status=1)
    run("table", "in", "out", "--no-split-by-name")
    run("table", write("in", {"more.csv": rows(20, 30)}), "out")
    assert sizes() == {"train": 24, "val": 6}


def test_records_with_a_held_out_name_stop(run):
    run("table", write("rows", {"a.csv": rows(0, 10)}), "first")
    for split, name in ("train", "train"), ("val", "test_public"):
        (shard,) = Path("first/v0001").glob(f"{split}-*")
        write("in", {f"{name}.tfrecord.gz": shard.read_bytes()})
    assert "--split test=PATH" in run("records", "in", "out", status=1)[1]


@pytest.mark.parametrize("labels", ["auto", "none"])
def test_photos_in_a_folder_with_a_held_out_name_stop(run, labels):
    add("train/{}", "test_public/{}")
    assert "--split test=PATH" in run("images", "in", "out", "--labels", labels, status=1)[1]
    run("images", "in", "out", "--labels", labels, "--split", "test=in/test_public")
    assert sizes() == {"train": 8, "val": 2, "test": 10}


def test_annotated_photos_in_such_a_folder_stop(run):
    for n, folder in enumerate(["farm", "test_public"]):
        write("in", {f"{folder}/{n}.jpg": photo(n), f"{folder}/{n}.xml": voc([CAT])})
    assert "--split test=PATH" in run("images", "in", "out", status=1)[1]


def test_a_late_folder_called_test_becomes_no_class(run):
    add("{}")
    run("images", "in", "out")
    add("{}", classes=["test"])
    assert "--split test=PATH" in run("images", "in", "out", status=1)[1]


@pytest.mark.parametrize("name", ["latest.csv", "contest.csv", "blood_test.csv", "dev_1.csv"])
def test_files_that_only_sound_held_out_are_pooled(run, name):
    run("table", write("in", {"a.csv": rows(0, 10), name: rows(10, 20)}), "out")
    assert sizes() == {"train": 16, "val": 4}


def test_classes_that_only_sound_held_out_are_classes(run):
    keys = add("{}", classes=["beaker", "bus", "car", "flask", "test_tube", "train"], count=2)
    run("images", "in", "out", "--val-ratio", 0)
    assert built() == placed("train", keys)


WORDS = {f"{word}/{n}_nohash_0.wav": word for word in ("no", "yes") for n in range(4)}


def test_the_lists_of_speech_commands(run):
    write("in", {key: recording(tone(pitch=200 + 50 * n)) for n, key in enumerate(WORDS)})
    lists = {"validation_list.txt": "no/0_nohash_0.wav\n", "testing_list.txt": "yes/1_nohash_0\n"}
    run("audio", write("in", lists), "out")
    held = {"no/0_nohash_0.wav": ("val", "no"), "yes/1_nohash_0.wav": ("test", "yes")}
    assert built() == placed("train", WORDS) | held
    assert recordmill.open("out").summary.ignored == 0
    run("audio", "in", "out", "--no-split-by-name", "--resplit")
    assert sizes() == {"train": 6, "val": 2}


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("val.txt", "{c}/0.jpg"),
        ("val_list.txt", "./{c}/0"),
        ("valid.txt", "{c}/0.jpg {c}"),
        ("val.txt", "{c}/0.jpg {n}"),
        ("val.txt", "{c}/0 {n}"),
        ("val.txt", "{c}\\0,{c}"),
        ("meta/val.txt", "/elsewhere/photos/{c}/0.jpg"),
    ],
)
@pytest.mark.parametrize("has_train", [False, True])
def test_lists_give_photos_their_splits(run, name, line, has_train):
    keys, val = add("{}"), add("{}", count=1)
    text = "".join(f"{line.format(c=c, n=n)}\r\n" for n, c in enumerate(PETS))
    write("in", {name: text} | ({"train.txt": text.replace("0", "1")} if has_train else {}))
    run("images", "in", "out")
    assert built() == placed("train", keys) | placed("val", val)
    assert not [it for it in recordmill.open("out").summary.warnings if "list" in it]


@pytest.mark.parametrize("source", ["in/*/*.jpg", "in/**/*.jpg", "in/[cd]*"])
@pytest.mark.parametrize("name", ["val.txt", "meta/val.txt"])
def test_a_glob_need_not_match_the_lists(run, source, name):
    keys, val = add("{}"), add("{}", count=1)
    write("in", {name: "\n".join(val)})
    run("images", source, "out")
    assert built() == placed("train", keys) | placed("val", val)


def test_a_listed_file_outside_a_glob_is_not_taken_for_its_namesake(run):
    keys = add("{}")
    add("{}", classes=["ant"])
    write("in", {"val.txt": "ant/1.jpg\ncat/0.jpg\ndog/0.jpg"})
    run("images", "in/[cd]*/*.jpg", "out")
    assert built() == placed("train", keys) | placed("val", add("{}", count=1))


def test_a_glob_of_annotated_photos_need_not_match_the_lists(run):
    add("{}", classes=["photos"])
    write("boxes", {f"{n}.xml": voc([CAT]) for n in range(5)})
    write("in", {"test.txt": "0\n1\n"})
    run("images", "in/*/*.jpg", "out", "--annotations", "boxes", "--val-ratio", 0)
    assert sizes() == {"train": 3, "test": 2}


def test_an_edited_list_is_noticed(run):
    keys = add("{}")
    run("images", write("in", {"test.txt": "cat/0.jpg\n"}), "out", "--val-ratio", 0)
    keys |= add("{}", count=1, start=5)
    run("images", write("in", {"test.txt": "cat/0.jpg\ndog/5.jpg\n"}), "out", "--val-ratio", 0)
    assert built() == placed("train", keys) | placed(
        "test", {"cat/0.jpg": "cat", "dog/5.jpg": "dog"}
    )
    write("in", {"test.txt": "cat/0.jpg\ndog/5.jpg\ndog/1.jpg\n"})
    errors = run("images", "in", "out", "--val-ratio", 0, status=1)[1]
    assert "dog/1.jpg would move from train to test" in errors
    run("images", "in", "out", "--val-ratio", 0, "--resplit")
    assert Counter(split for split, _ in built().values()) == {"train": 9, "test": 3}


def test_lists_that_come_late_can_be_ignored(run):
    add("{}")
    run("images", "in", "out")
    before = built()
    write("in", {"test.txt": "cat/0.jpg\n"})
    assert "cat/0.jpg would move" in run("images", "in", "out", status=1)[1]
    run("images", "in", "out", "--no-split-by-name")
    assert built() == before


def test_lines_without_a_file_and_lists_out_of_reach_are_reported(run):
    add("{}")
    run("images", write("in", {"val.txt": "cat/0.jpg\ncat/9.jpg", "old/test.txt": "dog/0"}), "out")
    warnings = " ".join(recordmill.open("out").summary.warnings)
    assert "were not found: 1 (cat/9.jpg in val.txt)" in warnings
    assert "not at the top of SOURCE: 1 (old/test.txt)" in warnings


@pytest.mark.parametrize(("kind", "suffix"), [("table", "csv"), ("arrays", "npz")])
@pytest.mark.parametrize("line", ["parts/b.{}", "parts/b"])
@pytest.mark.parametrize("source", ["in", "in/*/*"])
def test_a_list_of_files_of_rows_stops(run, kind, suffix, line, source):
    files = {name: a_file(name) for name in (f"parts/a.{suffix}", f"parts/b.{suffix}")}
    write("in", files | {"val.txt": line.format(suffix)})
    assert "val.txt lists the files of val" in run(kind, source, "out", status=1)[1]


def test_tables_that_are_named_like_lists_are_tables(run):
    run("table", write("in", {"train.txt": rows(0, 10), "val.txt": rows(10, 13)}), "out")
    assert sizes() == {"train": 10, "val": 3}

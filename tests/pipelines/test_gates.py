"""What stops a build from losing or exposing data, through the command."""

import gc
import json
import shutil
from pathlib import Path

import pytest

import recordmill
from annotation_support import DOG, coco, photo
from support import draw_photos, edit_json, rows, write

pytestmark = pytest.mark.usefixtures("in_sequence", "here")

PETS = [f"{kind}/{n}.jpg" for kind in ("cat", "dog", "eel") for n in range(6)]
TABLE = "table", "in", "out", "--label", "kind"


def values(name):
    data = recordmill.open("out")
    return sorted(example[name] for split in data.values() for example in split)


def correct(text):
    return "--corrections", write(".", {"fix.csv": f"key,label,exclude\n{text}\n"}) / "fix.csv"


def test_a_table_with_a_key_and_groups_grows_night_after_night(run):
    splits = {}
    for night in range(4):
        ids = range(40 * night, 40 * night + 40)
        text = "id,patient,kind\n" + "".join(f"{n},p{n % 30},{'ab'[n % 2]}\n" for n in ids)
        write("in", {f"{night}.csv": text})
        run(*TABLE, "--key", "id", "--group-by", "patient")
        for name, split in recordmill.open("out").items():
            assert {splits.setdefault(it["patient"], name) for it in split} == {name}
    assert values("id") == list(range(160))


@pytest.mark.parametrize(
    "flags",
    [
        ("--drop", "size"),
        ("--columns", "id"),
        ("--corrections", "fix.csv"),
        ("--map-class", "a=c"),
        ("--map", "kind=a:x,b:y"),
        ("--dedupe",),
    ],
)
def test_a_flag_that_cleaned_the_data_cannot_be_forgotten(run, flags):
    write("in", {"t.csv": rows(0, 20)}), correct("t.csv:3,,true")
    run(*TABLE, *flags)
    write("in", {"u.csv": rows(20, 25)})
    for more in [], ["--resplit"]:
        assert f"was built with {flags[0]}" in run(*TABLE, *more, status=2)[1]
    assert not Path("out/v0002").exists()
    run("run", "out")
    run(*TABLE, "--allow-recipe-change", "--allow-shrink")
    assert values("size") == [n / 4 for n in range(25)]


def test_nor_can_a_function_or_a_label_file(run):
    source = recordmill.Table(write("in", {"t.csv": rows(0, 20)}), label="kind")
    recordmill.build(source, "rows", function=lambda row: row if row["id"] else None)
    with pytest.raises(recordmill.UsageError, match="built with a function, but"):
        recordmill.build(source, "rows")

    write(".", {"l.csv": "file,y\n" + "".join(f"{it},{it[4] < '3'}\n" for it in PETS)})
    run("images", draw_photos("photos", PETS), "out", "--labels", "l.csv")
    assert "was built with --labels" in run("images", "photos", "out", status=2)[1]


def test_a_correction_by_line_never_passes_to_another_row(run):
    header, *lines = rows(0, 20).splitlines(keepends=True)
    write("in", {"t.csv": rows(0, 20)})
    run(*TABLE, *correct("t.csv:12,,true"))
    write("in", {"t.csv": rows(0, 21)})
    run("run", "out")
    write("in", {"t.csv": "".join([header, "99,1,a\n", *lines])})
    assert "t.csv:12 is not the row that it was" in run("run", "out", status=1)[1]
    run(*TABLE, *correct("t.csv:13,,true"))
    assert values("id") == [*range(10), *range(11, 20), 99]


def test_nor_does_one_by_the_row_numbers_of_pandas(run):
    def save(ids):
        lines = (f"{row},{n},{'ab'[n % 2]}\n" for row, n in enumerate(ids))
        write("in", {"t.csv": ",id,kind\n" + "".join(lines)})

    save(range(20))
    run(*TABLE, *correct("10,,true"))
    save([99, *range(20)])
    assert "10 is not the row that it was" in run("run", "out", status=1)[1]


def test_the_row_numbers_of_pandas_may_start_again_each_night(run):
    for night in range(2):
        lines = (f"{row},{20 * night + row},{'ab'[row % 2]}\n" for row in range(20))
        write("in", {f"{night}.csv": ",id,kind\n" + "".join(lines)})
        run(*TABLE)
    assert list(recordmill.open("out").schema.features) == ["id", "kind"]


def without_corrected_examples():
    """Make the newest version as releases before 0.4 wrote it."""

    def forget(manifest):
        manifest["files"] = [it for it in manifest["files"] if "corrected" not in it["name"]]

    edit_json(Path("out/latest/manifest.json"), forget)


def test_corrections_of_an_earlier_release_are_guarded_too(run):
    write("in", {"t.csv": rows(0, 20)})
    run(*TABLE, *correct("t.csv:12,,true"))
    without_corrected_examples()
    write("in", {"t.csv": rows(-1, 20)})
    assert "names lines of t.csv, which has changed" in run("run", "out", status=1)[1]

    shutil.rmtree("out")
    run("images", draw_photos("photos", PETS), "out", *correct("cat/1.jpg,,true"))
    without_corrected_examples()
    Path("photos/cat/1.jpg").rename("photos/cat/one.jpg")
    assert "match no example: cat/1.jpg" in run("run", "out", status=1)[1]


def test_an_excluded_photo_does_not_come_back_under_another_name(run):
    run("images", draw_photos("in", PETS), "out", *correct("cat/1.jpg,,true"))
    Path("in/cat/1.jpg").rename("in/cat/one.jpg")
    assert "another name or line: cat/1.jpg" in run("run", "out", status=1)[1]
    Path("in/cat/one.jpg").unlink()
    assert "are gone: cat/1.jpg" in run("run", "out")[1]


def test_a_label_that_is_almost_a_class_stops(run):
    errors = run("images", draw_photos("in", PETS), "out", *correct("cat/1.jpg,dogx,"), status=1)[1]
    assert "spelled almost like a class of the source: dogx" in errors


def test_a_folder_of_inputs_cannot_be_the_output(run):
    assert "OUTPUT is in SOURCE" in run("images", draw_photos("in", PETS), "in/eel", status=1)[1]
    assert not Path("in/eel/v0001").exists()


def test_the_limit_on_shrinking_holds_for_each_class(run):
    run("images", draw_photos("in", PETS), "out")
    shutil.rmtree("in/eel")
    assert "'eel' (6 to 0)" in run("images", "in", "out", status=1)[1]
    run("images", "in", "out", "--allow-shrink")
    assert len(values("key")) == 12


def test_the_limit_on_rejects_holds_for_each_class(run):
    write(draw_photos("in", PETS), {f"eel/{n}.jpg": f"no photo {n}" for n in range(6)})
    assert "6 of the 6 inputs of the class 'eel'" in run("images", "in", "out", status=1)[1]
    run("images", "in", "out", "--max-rejects", 6)


@pytest.mark.parametrize("split", ["train", "val"])
def test_other_splits_do_not_hide_the_loss_of_a_class(run, split):
    names = [f"{each}/{it}" for each in ("train", "val", "test") for it in PETS]
    write(draw_photos("in", names), {f"{split}/eel/{n}.jpg": f"no photo {n}" for n in range(6)})
    assert "6 of the 6 inputs of the class 'eel'" in run("images", "in", "out", status=1)[1]
    run("images", draw_photos("in", names), "out")
    shutil.rmtree(f"in/{split}/eel")
    assert f"examples in {split} since" in run("images", "in", "out", status=1)[1]


def test_old_rejects_of_a_table_stay_old(run):
    def unlabelled(ids):
        return "".join(f"{n},1,\n" for n in ids)

    text = rows(0, 40) + unlabelled(range(100, 115))
    write("in", {"t.csv": text})
    run(*TABLE, "--key", "id", "--max-rejects", 15)
    write("in", {"t.csv": text + unlabelled(range(115, 125))})
    run(*TABLE, "--key", "id")
    Path("in/t.csv").rename("in/u.csv")
    run(*TABLE, "--key", "id")
    write("in", {"u.csv": text + unlabelled(range(115, 136))})
    assert "Rejected 11 of" in run(*TABLE, "--key", "id", status=1)[1]


def test_and_for_each_class_of_a_table(run):
    write("in", {"t.csv": rows(0, 40) + "40,big,c\n41,huge,c\n"})
    errors = run(*TABLE, "--type", "size=float32", status=1)[1]
    assert "2 of the 2 inputs of the class 'c'" in errors


def test_corners_in_place_of_a_size_stop_the_build(run):
    objects = {f"{n}.jpg": [(*DOG, {"bbox": list(DOG[1:])})] for n in range(12)}
    write("in", {name: photo(n) for n, name in enumerate(objects)} | {"a.json": coco(objects)})
    assert "12 of the 12 boxes" in run("images", "in", "out", status=1)[1]
    run("images", "in", "out", "--max-rejects", 12)
    run("images", "in", "out", "--rebuild")


def test_a_predefined_test_split_must_be_whole(run):
    draw_photos("in", [*(f"train/{it}" for it in PETS), *(f"test/{n}.jpg" for n in range(20))])
    write("in", {"test/3.jpg": "cut", "test/4.jpg": ""})
    assert "2 inputs of test" in run("images", "in", "out", status=1)[1]
    run("images", "in", "out", "--max-rejects", 2)
    run("images", draw_photos("in", ["train/cat/9.jpg"]), "out")
    assert len(recordmill.open("out")["test"]) == 18


def test_old_rejects_stay_old_when_their_label_file_is_renamed(run):
    names = [f"{n}.jpg" for n in range(30)]
    write(".", {"a.csv": "file,y\n" + "".join(f"{n}.jpg,{'ab'[n % 2]}\n" for n in range(15))})
    run("images", draw_photos("in", names), "out", "--labels", "a.csv", "--max-rejects", 15)
    Path("a.csv").rename("b.csv")
    assert "Nothing changed" in run("images", "in", "out", "--labels", "b.csv")[0]


def test_groups_are_stored_as_hashes_and_still_keep_their_splits(run):
    def build(numbers):
        cells = "".join(f"{n}.jpg,{'ab'[n % 2]},Patient{n % 10}\n" for n in numbers)
        shutil.rmtree("in", ignore_errors=True)
        write(draw_photos("in", [f"{n}.jpg" for n in numbers]), {"l.csv": f"file,y,who\n{cells}"})
        run("images", "in", "out", "--labels", "in/l.csv", "--group-by", "who", "--val-ratio", 0.4)
        return {int(it["key"][:-4]) % 10 for it in recordmill.open("out").get("val", ())}

    val = build(range(20))
    build([n for n in range(20) if n % 10 not in val])
    assert build([*(n for n in range(20) if n % 10 not in val), *(20 + n for n in val)]) == val
    files = [path for path in Path("out").rglob("*") if path.is_file()]
    assert [path for path in files if b"Patient" in path.read_bytes()] == []


@pytest.mark.parametrize("way", ["open", "load"])
def test_a_version_that_is_being_read_is_not_pruned(run, way):
    run("images", draw_photos("in", PETS), "out", "--size", 8, "--val-ratio", 0)
    reading = recordmill.open("out")["train"] if way == "open" else recordmill.load("out").take(99)
    gc.collect()
    run("run", "out", "--rebuild", "--keep", 1)
    assert sum(1 for _ in reading) == 18
    del reading
    gc.collect()
    run("prune", "out", "--keep", 1)
    assert [path.name for path in Path("out").glob("v*")] == ["v0002"]


@pytest.mark.parametrize("versions", [("out", "out/v0001"), ("out/v0002", "out/v0001")])
def test_a_difference_goes_from_older_to_newer(run, versions):
    run("images", draw_photos("in", PETS), "out")
    run("images", draw_photos("in", ["cat/9.jpg"]), "out")
    difference = json.loads(run("diff", *versions, "--json")[0])
    assert (difference["added"], difference["removed"]) == (1, 0)

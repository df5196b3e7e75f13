"""A user's function, night after night."""

import importlib
import sys
import textwrap
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pytest

import recordmill
from recordmill import Images, RunError, SchemaError, Table, UsageError
from support import assert_same, draw_photos, recording, shard_bytes, tf_read, tone, write

pytestmark = pytest.mark.usefixtures("here", "in_sequence")

STEPS = """
import numpy as np

def note(what):
    with open("calls", "a") as file:
        print(what, file=file)

def redness(example):
    note(example["key"])
    return example | {"red": example["image"][..., 0].mean(dtype="float32")}

def tiles(example):
    note(example["key"])
    if "skip" in example["key"]:
        return None
    parts = (example["image"][y : y + 8, x : x + 8] for y in (0, 8) for x in (0, 8))
    return [example | {"image": it} for it in parts]

def words(row):
    note(row["id"])
    for word in row["text"].split():
        yield row | {"text": word}

class Batched:
    batch_size = 4

    def __init__(self):
        note("set up")

    def __call__(self, examples):
        note(len(examples))
        return [it | {"one": 1} for it in examples]
"""


@pytest.fixture(autouse=True)
def steps(tmp_path, monkeypatch):
    """Writes steps.py, as if for a new process."""
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def rewrite(more="", name="steps"):
        write(tmp_path, {f"{name}.py": (STEPS if name == "steps" else "") + textwrap.dedent(more)})
        for module in "steps", "helpers":
            sys.modules.pop(module, None)

    rewrite()
    yield rewrite
    rewrite()


def calls():
    """What the function has noted since the last look."""
    found = Path("calls").read_text().splitlines() if Path("calls").exists() else []
    Path("calls").unlink(missing_ok=True)
    return sorted(found)


def photos(count=10):
    draw_photos("photos", [f"{name}/{n}.jpg" for name in ("cat", "dog") for n in range(count)])
    return Images("photos", size=16)


def stored(data):
    return {it["key"][0].decode(): (name, it) for name in data for it in tf_read(data.path, name)}


def test_it_is_called_only_for_what_is_new_or_changed(run):
    photos()
    command = "images", "photos", "out", "--size", 16, "--function", "steps:redness"
    run(*command)
    assert len(calls()) == 20
    assert "Nothing changed" in run(*command)[0]
    draw_photos("photos", ["cat/new.jpg"])
    Path("photos/cat/1.jpg").rename("photos/dog/moved.jpg")
    Path("photos/dog/2.jpg").unlink()
    run(*command)
    assert calls() == ["cat/new.jpg", "dog/moved.jpg"]

    later, first = recordmill.open("out"), stored(recordmill.open("out/v0001"))
    fresh = stored(recordmill.build(Images("photos", size=16), "fresh", function="steps:redness"))
    assert {key: it[1] for key, it in stored(later).items()} == {
        k: it[1] for k, it in fresh.items()
    }
    assert all(first[key][0] == it[0] for key, it in stored(later).items() if key in first)
    train = later["train"].to_numpy()
    assert later.schema.statistics["red"].mean == pytest.approx(train["red"].mean())
    assert later.schema.statistics["image"].channel_means == pytest.approx(
        train["image"].mean((0, 1, 2)), abs=1
    )
    recordmill.verify(later)


def test_the_flag_and_the_argument_are_one_thing(run):
    source = photos(3)
    run("images", "photos", "out", "--size", 16, "--function", "steps:redness")
    calls()
    assert (
        recordmill.build(source, "out", function=importlib.import_module("steps").redness).version
        == 1
    )
    assert calls() == []


@pytest.mark.parametrize("edited", ["steps", "helpers"])
def test_an_edit_to_its_module_or_to_one_beside_it_calls_it_for_all(edited, steps):
    steps("SCALE = 1", "helpers")
    code = "import helpers\ndef scaled(it): return redness(it) | {'n': helpers.SCALE * %d}"
    steps(code % 1)
    recordmill.build(source := photos(3), "out", function="steps:scaled")
    steps(code % 2) if edited == "steps" else steps("SCALE = 2", "helpers")
    calls()
    data = recordmill.build(source, "out", function="steps:scaled")
    assert (len(calls()), set(data["train"]["n"].tolist())) == (6, {2})


def test_a_value_that_a_closure_carries_counts_as_its_code():
    def times(factor):
        return lambda row: row | {"x": row["x"] * factor}

    arrays = {"x": np.arange(1.0, 11)}
    found = [recordmill.build(arrays, "out", function=times(it), val_ratio=0) for it in (2, 2, 3)]
    assert [(it.version, it["train"]["x"].max()) for it in found] == [(1, 20), (1, 20), (2, 30)]


def test_what_it_passes_through_keeps_its_bytes(tmp_path):
    source = photos(3)
    plain = stored(recordmill.build(source, "plain"))
    data = recordmill.build(source, "out", function="steps:redness")
    assert {k: it[1]["image"] for k, it in stored(data).items()} == {
        k: it[1]["image"] for k, it in plain.items()
    }
    write("calls_", {f"{n % 2}/{n}.wav": recording(tone(pitch=300 + 50 * n)) for n in range(6)})
    sounds = recordmill.Audio("calls_")
    before, after = recordmill.build(sounds, "a"), recordmill.build(sounds, "b", function=dict)
    assert shard_bytes(before.path) == shard_bytes(after.path)
    assert after.schema["audio"] == before.schema["audio"]


def test_an_image_that_is_changed_in_place_is_stored_as_changed():
    def blacken(example):
        if example["key"].startswith("cat"):
            example["image"][:4] = 0
        return example

    data = recordmill.build(photos(3), "out", function=blacken, val_ratio=0)
    for example in data["train"]:
        assert example["image"][:4].any() == example["key"].startswith("dog")
    assert Counter(it[1]["image"][0][:2] for it in stored(data).values()) == {
        b"\xff\xd8": 3,
        b"\x89P": 3,
    }


@pytest.mark.parametrize("settings", [{}, {"allow_leaks": True}, {"folds": 3}, {"shuffle": False}])
def test_the_tiles_of_a_photo_share_its_split_every_night(settings):
    source, where = photos(), defaultdict(set)
    for night, called in enumerate([20, 2, 1]):
        data = recordmill.build(source, "out", function="steps:tiles", **settings)
        assert len(calls()) == called
        for key, (split, record) in stored(data).items():
            where[key.partition("#")[0]].add((split, *record.get("fold", ())))
        assert len(stored(data)) == sum(data.summary.splits.values()) == 4 * (20 + night)
        assert recordmill.verify(data).duplicates == 0
        draw_photos("photos", [f"cat/new{night}.jpg", "dog/skip.jpg"][: 2 - night])
    assert set(map(len, where.values())) == {1}
    assert (data.summary.rejected, data.schema["image"].shape) == (1, (8, 8, 3))
    whole = recordmill.Preprocessor(data.schema.source, features=["image"])("photos/cat/0.jpg")
    assert_same(data["train+val"]["cat/0.jpg#3"]["image"], whole[8:, 8:])


def test_all_tiles_of_a_leaking_copy_are_left_out():
    draw_photos(
        "photos", [f"{s}/{c}/{s}{n}.jpg" for s in ("train", "val") for c in "ab" for n in range(8)]
    )
    Path("photos/train/a/copy.jpg").write_bytes(Path("photos/val/a/val0.jpg").read_bytes())
    data = recordmill.build(Images("photos", size=16), "out", function="steps:tiles")
    assert data.summary.splits == {"train": 64, "val": 64}


def test_rows_become_chunks_and_only_an_edited_row_is_called_again():
    rows = {n: f"{n},one two w{n},{'ab'[n % 2]}\n" for n in range(20)}
    source = Table("t.csv", label="kind", key="id")
    for edit, called in ({}, 20), ({3: "3,edited,b\n", 20: "20,new row,a\n"}, 2):
        rows |= edit
        write(".", {"t.csv": "id,text,kind\n" + "".join(rows.values())})
        data = recordmill.build(source, "out", function="steps:words")
        assert len(calls()) == called
    found = {it["id"]: it["text"] for it in data["train+val"]}
    assert (len(found), found["3#0"], found["4#2"], found["20#1"]) == (60, "edited", "w4", "row")
    assert not {it.split("#")[0] for it in data["train"]["id"]} & {
        it.split("#")[0] for it in data["val"]["id"]
    }
    recordmill.verify(data)


def test_results_in_a_damaged_shard_are_made_again():
    source = photos()
    first = recordmill.build(source, "out", function="steps:tiles", shards=4)
    before, shard = stored(first), Path(first["train"].files[0])
    shard.write_bytes(shard.read_bytes()[:-9] + b"123456789")
    calls()
    assert stored(recordmill.build(source, "out", function="steps:tiles", shards=4)) == before
    assert 0 < len(calls()) < 20


def test_a_class_is_set_up_once_and_takes_batches():
    recordmill.build(source := photos(5), "out", function="steps:Batched", workers=1)
    assert calls() == ["2", "4", "4", "set up"]
    Path("photos/cat/0.jpg").unlink()
    assert recordmill.build(source, "out", function="steps:Batched").version == 2
    assert calls() == []


def test_a_batch_needs_a_result_for_each_example(steps):
    steps("def short(examples): return examples[1:]\nshort.batch_size = 3")
    with pytest.raises(RunError, match="a result for each of 3 examples"):
        recordmill.build(photos(3), "out", function="steps:short")


def test_no_file_runs_code(run, steps):
    steps("note('imported')")
    photos(3)
    run("images", "photos", "out", "--size", 16, "--function", "steps.py:redness")
    steps("note('imported')")
    draw_photos("photos", ["cat/new.jpg"])
    calls()
    for command in "info", "head", "verify", "report", "card":
        run(command, "out")
    for recipe in "out", "out/v0001", "out/v0001/recipe.toml":
        assert "--function steps.py:redness or --allow-function" in run("run", recipe, status=2)[1]
    Path("r.toml").write_text("allow_function = true\n" + Path("out/v0001/recipe.toml").read_text())
    run("run", "r.toml", status=2)
    with pytest.raises(SchemaError, match="Pass function="):
        recordmill.Preprocessor("out")
    assert calls() == []
    run("run", "out", "--allow-function")
    assert calls() == ["cat/new.jpg", "imported"]
    assert "Nothing changed" in run("run", "out", "--function", "steps.py:redness")[0]
    assert "not been through the function" in run("run", "out", "--allow-function", "--dry-run")[0]


def test_the_function_can_be_dropped_and_added_again():
    source = photos(3)
    plain = stored(recordmill.build(source, "out"))
    recordmill.build(source, "out", function="steps:tiles", allow_schema_change=True)
    with pytest.raises(UsageError, match="built with a function"):
        recordmill.build(source, "out")
    allowed = dict.fromkeys(("allow_recipe_change", "allow_schema_change", "allow_shrink"), True)
    assert stored(recordmill.build(source, "out", **allowed)) == plain


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("steps", "expected MODULE:NAME"),
        ("__main__:f", "expected MODULE:NAME"),
        ("absent:f", "No module named 'absent'"),
        ("steps:absent", "no attribute 'absent'"),
        ("steps:np", "not a function"),
    ],
)
def test_a_wrong_name(name, message):
    with pytest.raises(UsageError, match=message):
        recordmill.build(photos(1), "out", function=name)


@pytest.mark.parametrize("encoding", ["auto", "jpeg", "raw"])
def test_the_preprocessor_applies_it_as_the_build_did(encoding):
    def step(example):
        return example | {"sum": example["image"].sum(dtype="float32") / example["height"]}

    photos(3)
    source = Images("photos", width=16, height=12, encoding=encoding)
    data, options = recordmill.build(source, "out", function=step), {"features": ["image", "sum"]}
    prepare, train = recordmill.Preprocessor(data, function=step, **options), data["train"]
    found, expected = prepare([f"photos/{it}" for it in train["key"]]), train.to_numpy(**options)
    for name in expected:
        assert_same(found[name], expected[name])


def test_the_preprocessor_gives_several_results_as_a_batch():
    data = recordmill.build(photos(3), "out", function="steps:tiles")
    prepare = recordmill.Preprocessor(data, function="steps:tiles")
    assert_same(prepare("photos/cat/0.jpg")[2], data["train+val"]["cat/0.jpg#2"]["image"])
    write(".", {"t.csv": "id,x,kind\n" + "".join(f"{n},{n / 2},{'ab'[n % 2]}\n" for n in range(9))})

    def squared(row):
        return row | {"square": row["x"] ** 2}

    data = recordmill.build(Table("t.csv", label="kind", key="id"), "rows", function=squared)
    assert recordmill.Preprocessor(data, function=squared, dense=True)({"x": "3"}).tolist() == [
        3,
        9,
    ]


def numbered_rows():
    rows = "".join(f"{1000 + n},{n if n % 3 else ''},{n},{'ab'[n % 2]}\n" for n in range(30))
    write(".", {"t.csv": "id,age,x,y\n" + rows})
    return Table("t.csv", label="y", key="id")


def test_parts_are_known_by_the_number_that_was_their_key():
    recordmill.build(
        numbered_rows(), "out", function=lambda it: None if it["id"] == 1003 else [it, it]
    )
    assert sorted(it.key for it in recordmill.history("out", "1005").versions) == [
        "1005#0",
        "1005#1",
    ]
    assert [*recordmill.erase("out", "id = 1005").versions.values()] == [2]


def test_the_preprocessor_takes_a_missing_value_that_training_had():
    recordmill.build(numbered_rows(), "out", function=dict)
    recordmill.build(numbered_rows(), "plain")
    row = {"id": 1, "age": None, "x": 3}
    assert_same(
        recordmill.Preprocessor("out", function=dict)(row), recordmill.Preprocessor("plain")(row)
    )


def test_an_imported_constant_counts_as_its_code(steps):
    for value in 1, 22:
        steps(f"T = {value}", "helpers")
        steps("from helpers import T\ndef add(row): return row | {'t': T}")
        recordmill.build(numbered_rows(), "out", function="steps:add")
        assert recordmill.open("out")["train"][0]["t"] == value


def test_a_file_cannot_stand_for_another_module_of_its_name():
    write("lib", {"token.py": "ISEOF = dict"})
    with pytest.raises(UsageError, match=r"that name already means .*token.py. Rename"):
        recordmill.build(numbered_rows(), "out", function="lib/token.py:ISEOF")


def test_a_function_that_keeps_nothing():
    with pytest.raises(recordmill.DataError, match="returned None for every example"):
        recordmill.build(numbered_rows(), "out", function=lambda _: None)

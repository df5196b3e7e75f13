"""`--split-column`, in every source that has columns."""

import numpy as np
import pytest

import recordmill
from column_support import KINDS, build_columns, numbers
from recordmill import DataError, UsageError
from recordmill.sources.examples.stats import BLOCK_ROWS
from row_support import Built, build_here
from support import npz, write

pytestmark = pytest.mark.usefixtures("in_sequence")

VALUES = ["TRAIN", "Test", " valid", "training", "DISCARD", "dev", "", "testing", "extra"]
EXPECTED = {"train": [0, 3], "val": [2, 5], "test": [1, 7], "more": [8]}
OPTIONS = {"split_column": "part", "map_split": {"Extra": "more"}, "shuffle": False}


def ids(data):
    return {name: split.to_numpy()["id"].tolist() for name, split in data.items()}


@pytest.mark.parametrize("kind", ["table", "arrays", "memory"])
def test_usual_spellings_and_mapped_ones(kind, table, arrays, tmp_path):
    options = {"label": "y", "val_ratio": None, **OPTIONS}
    if kind == "table":
        built = table(
            "id,part,y\n" + "".join(f"{n},{it},a\n" for n, it in enumerate(VALUES)), **options
        )
    elif kind == "arrays":
        built = arrays(
            npz(id=np.arange(9), part=np.array(VALUES), y=np.array(["a"] * 9)), "d.npz", **options
        )
    else:
        rows = [{"id": n, "part": it, "y": "a"} for n, it in enumerate(VALUES)]
        built = Built(recordmill.build(rows, tmp_path, **options))
    assert ids(built.data) == EXPECTED
    assert list(built.data.schema.features) == ["id", "y"]
    assert (list(built.rejects.values()), built.data.summary.ignored) == (
        ["it has no split in part"],
        1,
    )


def test_val_is_split_off_if_no_row_has_it_and_later_builds_keep_it(tmp_path):
    def build(count):
        rows = "".join(f"{n},{n % 4 == 0},{'' if n % 4 == 0 else n % 2}\n" for n in range(count))
        source = recordmill.Table(
            write(tmp_path / "in", {"t.csv": f"id,is_test,y\n{rows}"}), label="y"
        )
        mapping = {"true": "test", "false": "train"}
        return recordmill.open(
            build_here(source, tmp_path / "out", split_column="is_test", map_split=mapping)
        )

    first, second = ids(build(40)), ids(data := build(80))
    assert [len(first[name]) for name in ("train", "val", "test")] == [24, 6, 10]
    assert all(set(first[name]) <= set(second[name]) for name in first)
    assert (second["test"], data["test"].schema.label) == (list(range(0, 80, 4)), None)


def test_what_is_wrong_is_named(table):
    with pytest.raises(DataError, match=r"t\.csv:3: found '2' in 's'.*--map-split '2=train'"):
        table("id,s\n1,train\n2,2\n", split_column="s")
    with pytest.raises(UsageError, match=r"has no column 'splits'\. Did you mean 'split'"):
        table("id,split\n1,train\n", split_column="splits")
    with pytest.raises(UsageError, match="--split-column needs --labels"):
        recordmill.Recipe(recordmill.Images("photos"), "out", split_column="s")


PARTS = ["train"] * 10 + ["Test"] * 3 + ["valid"] * 2
MIXED = "pass --no-split-by-name"


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", ["split", "Usage"])
def test_a_column_of_splits_is_obeyed_without_a_flag(kind, name, tmp_path):
    first = build_columns(kind, tmp_path, {name: PARTS})
    assert numbers(first) == {"train": [*range(10)], "val": [13, 14], "test": [10, 11, 12]}
    assert name not in first.schema.features
    said = f"Took the splits from the column '{name}' (--no-split-by-name mixes them)."
    assert said in first.summary.guesses
    later = build_columns(kind, tmp_path, {name: [*PARTS, "test", "train"]})
    assert numbers(later) == {"train": [*range(10), 16], "val": [13, 14], "test": [10, 11, 12, 15]}


@pytest.mark.parametrize("kind", KINDS)
def test_an_earlier_split_by_ratio_stays(kind, tmp_path):
    first = numbers(build_columns(kind, tmp_path, {"set": PARTS}, split_by_name=False))
    later = build_columns(kind, tmp_path, {"set": [*PARTS, "test"]})
    assert [len(it) for it in first.values()] == [12, 3]
    assert numbers(later) == {"train": first["train"], "val": [*first["val"], 15]}
    assert "look like splits" not in "".join(later.summary.warnings)


def test_a_column_that_comes_to_hold_splits_moves_nothing(tmp_path):
    first = numbers(build_columns("table", tmp_path, {}, 15))
    later = build_columns("table", tmp_path, {"split": PARTS})
    assert numbers(later) == first
    assert later.summary.warnings[-1].endswith("with --resplit in a later build): split.")
    settings = {"resplit": True, "allow_schema_change": True}
    again = build_columns("table", tmp_path, {"split": PARTS}, **settings)
    assert numbers(again)["test"] == [10, 11, 12]


@pytest.mark.parametrize(
    ("name", "values", "shown"),
    [
        ("is_train", [0, 1], "0, 1"),
        ("split", [0, 1, 2], "0, 1, 2"),
        ("phase", ["train", "test"], "test, train"),
        ("subset", ["train", "test", "extra"], "test, train, other values"),
        ("split", ["test"], "test"),
    ],
)
@pytest.mark.parametrize("kind", ["table", "label file", "memory"])
def test_doubt_stops_the_build(kind, name, values, shown, tmp_path):
    with pytest.raises(DataError, match=f"'{name}' holds {shown}. .*-column {name}.*{MIXED}"):
        build_columns(kind, tmp_path, {name: values * 5})
    data = build_columns(kind, tmp_path, {name: values * 5}, split_by_name=False)
    assert list(data) == ["train", "val"]


@pytest.mark.parametrize(
    ("name", "values", "settings"),
    [
        ("vehicle", ["train", "bus"], {}),
        ("mode", ["train"], {}),
        ("set", [1, 2, 3], {}),
        ("usage", ["home", "office"], {}),
        ("is_train", [0, 1], {"allow_leaks": True}),
        ("split", ["train", "test"], {"source": {"label": "split"}}),
        ("split", ["train", "test"], {"source": {"type": {"Split": "category"}}}),
        ("split", ["train", "test"], {"source": {"columns": ["n", "split"]}}),
    ],
)
def test_ordinary_columns_are_stored(name, values, settings, tmp_path):
    data = build_columns("table", tmp_path, {name: values * 10}, **settings)
    assert (list(data), name in data.schema.features) == (["train", "val"], True)
    assert data.summary.warnings == ()


def test_blocks_must_agree(tmp_path):
    parts = ["train"] * BLOCK_ROWS + ["test"] * 3
    data = build_columns("arrays", tmp_path / "a", {"split": parts}, val_ratio=0, allow_leaks=True)
    assert data.summary.splits == {"train": BLOCK_ROWS, "test": 3}
    with pytest.raises(DataError, match=f"'split' holds test, train, other values.*{MIXED}"):
        build_columns("arrays", tmp_path / "b", {"split": [*parts, "bus"]}, allow_leaks=True)


def test_the_column_answers_for_names_that_make_no_layout(table):
    files = {"train.csv": "n,split\n0,train\n", "test_public.csv": "n,split\n1,test\n"}
    assert numbers(table(files).data) == {"train": [0], "test": [1]}


def test_files_without_rows_or_of_a_named_split_need_no_say(table):
    files = {"train_1.csv": "n,split\n0,train\n1,val\n", "train_2.csv": "n,split\n"}
    for test in "n\n2\n", "n,split\n2,test\n":
        data = table({**files, "test.csv": test}, val_ratio=None).data
        assert numbers(data) == {"train": [0], "val": [1], "test": [2]}
        assert list(data.schema.features) == ["n"]


def test_skipped_files_and_the_recipe_keep_the_column(tmp_path, run):
    def rows(part, numbers):
        return "n,split\n" + "".join(f"{n},{part}\n" for n in numbers)

    source = write(tmp_path / "in", {"a.csv": rows("train", range(10))})
    run("table", source, out := tmp_path / "out")
    first = numbers(recordmill.open(out))
    write(source, {"b.csv": rows("test", [10, 11])})
    run("run", out)
    write(source, {"c.csv": rows("test", [12])})
    run("table", source, out)
    assert numbers(data := recordmill.open(out)) == {**first, "test": [10, 11, 12]}
    assert data.summary.processed == 1
    with pytest.raises(UsageError, match="--split-column is not set, but was split"):
        build_here(recordmill.Table(source), out, split_by_name=False)

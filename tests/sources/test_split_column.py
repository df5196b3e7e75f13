"""`--split-column`, in every source that has columns."""

import numpy as np
import pytest

import recordmill
from recordmill import DataError, UsageError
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

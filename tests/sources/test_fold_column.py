"""`--fold-column`, in every source that has columns."""

import pytest

import recordmill
from column_support import KINDS, build_columns, numbers
from recordmill import DataError, UsageError
from row_support import Built, build_here
from support import write

pytestmark = pytest.mark.usefixtures("in_sequence")

FIVE = [1, 2, 3, 4, 5] * 3


def folds(data):
    found = {int(it["n"]): int(it["fold"]) for split in data.values() for it in split}
    return [found[n] for n in sorted(found)]


@pytest.mark.parametrize("kind", KINDS)
def test_folds_are_taken_and_last(kind, tmp_path):
    def build(values, **settings):
        return build_columns(kind, tmp_path, {"fold": values}, fold_column="fold", **settings)

    data = build(FIVE)
    assert (folds(data), numbers(data)["val"]) == ([0, 1, 2, 3, 4] * 3, [4, 9, 14])
    assert numbers(recordmill.open(data.path, fold=1))["val"] == [1, 6, 11]
    assert (
        "In 'fold', 1, 2, 3, 4, 5 are the folds 0 to 4. Examples with 5 go to val, unless they "
        "have a split already."
    ) in data.summary.guesses
    data = build([*FIVE, 5, 5, 2])
    assert (folds(data)[15:], numbers(data)["val"]) == ([4, 4, 1], [4, 9, 14, 15, 16])
    assert data.summary.warnings == ()
    with pytest.raises(DataError, match=r"has '2' in 'fold', but had '1' for .*--resplit"):
        build([2, *FIVE[1:], 5, 5, 2])
    with pytest.raises(DataError, match=r"holds 1, 2, 3, 4, 5, 6, but held 1, .*5 for .*--resplit"):
        build([*FIVE, 5, 5, 2, 6])
    data = build([*FIVE, 5, 5, 2, 6], resplit=True)
    assert (data.schema.folds, numbers(data)["val"]) == (6, [18])


@pytest.mark.parametrize(
    ("ratio", "val"), [(0, []), (0.01, [0]), (0.2, [0, 1]), (0.99, [*range(9)])]
)
def test_val_is_the_last_folds_in_natural_order(ratio, val, tmp_path):
    columns = {"part": [f"fold{n}" for n in range(10, 0, -1)]}
    data = build_columns("table", tmp_path, columns, fold_column="Part", val_ratio=ratio)
    assert (folds(data), numbers(data).get("val", [])) == ([*range(9, -1, -1)], val)
    assert list(data.schema.features) == ["n", "fold"]


@pytest.mark.parametrize("kind", ["table", "named files", "label file", "arrays"])
def test_only_test_needs_no_fold(kind, tmp_path):
    columns = {"split": ["train"] * 5 + ["test"] * 2, "cv": ["1", "2.0", "1", "2", "", "", "7"]}
    data = build_columns(kind, tmp_path, columns, fold_column="cv")
    assert numbers(data) == {"train": [0, 2], "val": [1, 3], "test": [5, 6]}
    assert folds(data) == [0, 1, 0, 1, -1, -1]
    assert list(Built(data).rejects.values()) == ["it has no fold in cv"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_dataset_that_gains_folds_keeps_its_splits(kind, tmp_path):
    columns = {"split": ["train"] * 14 + ["test"], "fold": FIVE}
    first = numbers(build_columns(kind, tmp_path, columns))
    is_known_by_fold = kind in ("arrays", "records", "memory")
    settings = {"fold_column": "fold", "allow_schema_change": is_known_by_fold}
    data = build_columns(kind, tmp_path, columns, **settings)
    assert (numbers(data), folds(data)) == (first, [n - 1 for n in FIVE[:14]] + [-1])
    with pytest.raises(UsageError, match="--fold-column is not set, but was fold"):
        build_columns(kind, tmp_path, columns)


def test_skipped_files_keep_their_folds(tmp_path, run):
    source = write(tmp_path / "in", {"a.csv": "n,fold\n0,1\n1,2\n2,3\n"})
    run("table", source, out := tmp_path / "out", "--fold-column", "fold")
    write(source, {"b.csv": "n,fold\n3,3\n4,1\n"})
    run("run", out)
    data = recordmill.open(out)
    assert (folds(data), numbers(data)["val"]) == ([0, 1, 2, 2, 0], [2, 3])
    assert data.summary.processed == 1


def test_a_copy_in_another_fold_is_left_out(tmp_path):
    texts = [f"{n} " + "long text " * 9 for n in [*range(14), 0]]
    data = build_columns("table", tmp_path, {"fold": FIVE, "text": texts}, fold_column="fold")
    assert (numbers(data)["val"], list(Built(data).rejects)) == ([4, 9, 14], ["t.csv:2"])


def test_what_is_wrong_is_named(table, tmp_path):
    with pytest.raises(UsageError, match=r"--fold-column: .*'folds'\. Did you mean 'fold'"):
        table("n,fold\n1,1\n", fold_column="folds")
    with pytest.raises(DataError, match="'fold' holds 1, expected 2 to 100 different values"):
        table("n,fold\n1,1\n", fold_column="fold")
    with pytest.raises(DataError, match="expected 2 to 100 different values"):
        build_columns("memory", tmp_path, {"fold": range(150)}, fold_column="fold")
    for flag, value in ("folds", 5), ("test_ratio", 0.1):
        with pytest.raises(UsageError, match=f"cannot go with --{flag.replace('_', '-')}"):
            build_here(recordmill.Table("t.csv"), "out", fold_column="fold", **{flag: value})
    with pytest.raises(UsageError, match="--fold-column needs --labels"):
        recordmill.Recipe(recordmill.Audio("clips"), "out", fold_column="fold")

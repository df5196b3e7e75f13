"""Where new files change what the earlier ones mean, a later build of arrays reads them all."""

import numpy as np
import pytest

import recordmill
from row_support import build_here
from support import npy, npz, write


@pytest.fixture
def build(tmp_path):
    def run(files, **settings):
        source = recordmill.Arrays(write(tmp_path / "in", files), **settings)
        allowed = {"allow_schema_change": True, "allow_shrink": True}
        return recordmill.open(build_here(source, tmp_path / "out", **allowed))

    return run


def examples(data):
    return [each for split in data.values() for each in split]


def test_a_new_file_that_is_a_new_feature(build):
    build({"x.npy": npy(np.arange(20)), "y.npy": npy(np.arange(20) % 2)}, label="y")
    data = build({"z.npy": npy(np.arange(20) * 3)}, label="y")
    assert data.summary.processed == 3
    assert sorted((each["x"], each["z"]) for each in examples(data)) == [
        (n, 3 * n) for n in range(20)
    ]


def test_a_new_folder_that_moves_the_level_of_the_classes(build):
    build({f"data/{name}/{n}.npy": npy(np.arange(n + 1)) for name in "ab" for n in range(5)})
    data = build({"more/c/0.npy": npy(np.arange(2))})
    assert {data.classes[each["label"]] for each in examples(data)} == {"data", "more"}


def test_a_new_file_whose_rows_have_another_size(build):
    build({"a.npz": npz(x=np.arange(20).reshape(10, 2))})
    data = build({"b.npz": npz(x=np.arange(30).reshape(10, 3))})
    assert sorted(len(each["x"]) for each in examples(data)) == [2] * 10 + [3] * 10


def test_a_new_predefined_split_inside_a_file(build):
    build({"a.npz": npz(x_train=np.arange(20), y_train=np.arange(20) % 2)})
    data = build({"b.npz": npz(x_test=np.arange(20, 24), y_test=np.arange(4) % 2)})
    assert [each["x"] for each in data["test"]] == [20, 21, 22, 23]


def test_the_rejects_of_files_that_are_not_read_stay_listed_once(build):
    files = {f"{name}/{n}.npy": npy(np.arange(n + 1)) for name in "ab" for n in range(5)}
    build(files | {"a/bad.npy": b"\x93NUMPY"})
    summary = build({"b/new.npy": npy(np.arange(2))}).summary
    assert (summary.processed, summary.rejected, sum(summary.splits.values())) == (1, 1, 11)

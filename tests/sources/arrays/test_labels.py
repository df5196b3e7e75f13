"""Where the labels of arrays and records come from, and which are none."""

import io

import numpy as np
import pytest
import tensorflow as tf

import recordmill
from recordmill.errors import DataError
from row_support import build_files
from support import tf_read


def npy(values):
    np.save(file := io.BytesIO(), values)
    return file.getvalue()


def npz(**arrays):
    np.savez(file := io.BytesIO(), **arrays)
    return file.getvalue()


@pytest.mark.parametrize("names", [("cat.npy", "dog.npy"), ("cat/0.npz", "dog/0.npz")])
def test_a_file_for_each_class_is_asked_about_and_then_labels_its_rows(names, arrays):
    rows = np.arange(10).reshape(5, 2)
    save = npy if names[0].endswith("npy") else lambda values: npz(x=values)
    files = dict(zip(names, (save(rows[:2]), save(rows[2:])), strict=True))
    with pytest.raises(DataError, match=r"--npy class .* --npy rows .* --npy feature"):
        arrays(files)
    built = arrays(files, npy="class")
    assert built.columns == {"array": rows.tolist(), "label": ["cat"] * 2 + ["dog"] * 3}


def test_inputs_and_targets_of_one_shape_are_not_asked_about(arrays):
    built = arrays({"x.npy": npy(np.ones((2, 2))), "y.npy": npy(np.zeros((2, 2)))})
    assert list(built.columns) == ["x", "y"]


def test_text_labels_are_one_class_or_are_asked_about(arrays):
    def labelled(*names):
        return arrays(npz(x=np.arange(2), y=np.array(names)), "a.npz", label="y")

    assert labelled("a b", "a\u00a0b").columns["y"] == ["a b", "a b"]
    with pytest.raises(DataError, match="--map-class cat=Cat"):
        labelled("Cat", "cat")


def test_minus_one_throughout_a_test_set_of_arrays_is_no_label(arrays):
    files = {
        "train.npz": npz(x=np.arange(4), y=np.array([0, 1, 0, 1])),
        "test.npz": npz(x=np.arange(4, 6), y=np.array([-1, -1])),
    }
    data = arrays(files, label="y", classes=["no", "yes"]).data
    assert (data.classes, tf_read(data.path, "test")) == (["no", "yes"], [{"x": [4]}, {"x": [5]}])


def test_minus_one_throughout_a_test_set_of_records_is_no_label(tmp_path):
    def records(pairs):
        with tf.io.TFRecordWriter(str(tmp_path / "part")) as writer:
            for x, y in pairs:
                example = tf.train.Example()
                example.features.feature["x"].int64_list.value.append(x)
                example.features.feature["y"].int64_list.value.append(y)
                writer.write(example.SerializeToString())
        return (tmp_path / "part").read_bytes()

    files = {"train.tfrecord": records([(1, 0), (2, 1)]), "test.tfrecord": records([(3, -1)])}
    data = build_files(recordmill.Records, tmp_path, files, label="y").data
    assert (data.classes, tf_read(data.path, "test")) == ([0, 1], [{"x": [3]}])

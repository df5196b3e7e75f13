import collections
import os
import pickle
import struct

import numpy as np
import pytest

from recordmill import DataError
from support import assert_same, noise, npy

X, Y = noise(4, 3, 3), [1, 0, 1, 2]


def python2_pickle(data, labels):
    """A dict of a uint8 matrix and a list, in the opcodes that Python 2's cPickle writes."""

    def text(value):
        return b"T" + struct.pack("<I", len(value)) + value

    def number(value):
        return b"J" + struct.pack("<i", value)

    dtype = b"cnumpy\ndtype\n" + text(b"u1") + b"K\0K\1\x87R(K\3" + text(b"|") + b"NNN"
    dtype += number(-1) * 2 + b"K\0tb"
    array = (
        b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\0\x85" + text(b"b") + b"\x87R"
    )
    array += b"(K\1" + b"".join(map(number, data.shape)) + b"\x86" + dtype + b"\x89"
    array += text(data.tobytes()) + b"tb"
    listed = b"](" + b"".join(map(number, labels)) + b"e"
    title = text(b"batch_label") + text(b"batch 1 of 5")
    return b"\x80\2}(" + text(b"data") + array + text(b"labels") + listed + title + b"u."


@pytest.mark.parametrize("protocol", range(6))
@pytest.mark.parametrize(
    "held",
    [
        {"image": X, "label": Y},
        collections.OrderedDict({b"image": np.asfortranarray(X), b"label": np.array(Y, ">i4")}),
        [X, Y],
        (list(X), np.array(Y)),
        [[image, label] for image, label in zip(X, Y, strict=True)],
        [(image, np.int8(label)) for image, label in zip(X, Y, strict=True)],
        [{"image": image, "label": label} for image, label in zip(X, Y, strict=True)],
    ],
    ids=range(7),
)
def test_each_form_gives_images_and_labels(held, protocol, arrays):
    built = arrays(pickle.dumps(held, protocol), "a.pkl", label="label")
    assert_same(built.stacked("image"), X)
    assert built.stacked("label").tolist() == Y


def test_two_examples_are_not_taken_for_two_arrays(arrays):
    built = arrays(pickle.dumps([[X[0], 1], [X[1], 0]]), "a.pkl")
    assert (built.stacked("image").shape, built.data.classes) == ((2, 3, 3), [0, 1])
    built = arrays(pickle.dumps([X[:2], [1, 0]]), "a.pkl")
    assert (built.stacked("image").shape, built.data.classes) == ((2, 3, 3), [0, 1])


def test_an_npy_of_objects_is_read_as_safely(arrays):
    pairs = np.array([[image, np.eye(4)[label]] for image, label in zip(X, Y, strict=True)], object)
    built = arrays(npy(pairs), "a.npy")
    assert_same(built.stacked("image"), X)
    assert_same(built.stacked("label"), np.eye(4)[Y])


def test_python_2_bytes_above_127_load_exactly(arrays):
    data = noise(2, 3072)
    assert pickle.loads(python2_pickle(data, [3, 9]), encoding="bytes")[b"labels"] == [3, 9]
    assert_same(arrays(python2_pickle(data, [3, 9]), "a.pkl").stacked("data"), data)
    built = arrays({"data_batch_1": python2_pickle(data, [3, 9])}, layout="cifar10")
    assert_same(built.stacked("image"), data.reshape(2, 3, 32, 32).transpose(0, 2, 3, 1))
    assert built.columns["label"] == ["cat", "truck"]


@pytest.mark.parametrize("save", [pickle.dumps, lambda value: npy(np.array([value], object))])
def test_any_other_class_is_refused_by_name_and_never_called(save, arrays, tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(DataError, match=r"a\.pkl: it names the class posix\.mkdir"):
        arrays(save({"x": [MakesFolder()]}), "a.pkl")
    assert not (tmp_path / "ran").exists()


def a_list_in_itself():
    cycle = []
    cycle.append(cycle)
    return cycle


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pickle.dumps([X, Y])[:-9], "not a readable pickle"),
        (pickle.dumps([X, Y]) * 2, "more follows its first object"),
        (pickle.dumps(7), "it holds a int, expected a dict of arrays"),
        (pickle.dumps({"x": [[1, 2], [3, [4]]]}), "'x' holds lists of uneven lengths"),
        (pickle.dumps({"x": np.zeros(2, "i4,i4")}), "expected numbers or strings"),
        (pickle.dumps(a_list_in_itself()), "nested over"),
        (pickle.dumps([[np.zeros(2**16)] * 1000] * 1000), "more than its limit"),
        (b"cnumpy\nndarray\n(I8\nS'O'\ntR.", "bare numpy.ndarray"),
    ],
    ids=range(8),
)
def test_a_bad_pickle_is_named(data, message, arrays):
    with pytest.raises(DataError, match=f"a.pkl: .*{message}"):
        arrays(data, "a.pkl")


@pytest.mark.parametrize(
    ("held", "image", "label"),
    [
        ((X[:, 0], np.eye(4)), X[:, 0], np.eye(4)),
        ((X, X), X, X),
        ([(row, row) for row in X[:, 0]], X[:, 0], X[:, 0]),
        ([(image, np.eye(3)[0]) for image in X[:2]], X[:2], np.eye(3)[[0, 0]]),
        (list(zip(Y, X, strict=True)), X, Y),
        ([("good", 1), ("bad", 0)], ["good", "bad"], [1, 0]),
        (((X[:3], Y[:3]), (X[3:], Y[3:])), X[:3], Y[:3]),
        ({"train": {"image": X, "label": Y}, "test": {"image": X, "label": Y}}, X, Y),
    ],
    ids=range(8),
)
def test_a_pair_is_never_taken_for_two_examples(held, image, label, arrays):
    built = arrays(pickle.dumps(held), "a.pkl", label="label", task="regress", allow_leaks=True)
    np.testing.assert_array_equal(built.stacked("image"), image)
    np.testing.assert_array_equal(built.stacked("label"), label)


def test_a_few_unlike_arrays_without_names_are_refused(arrays):
    with pytest.raises(DataError, match="4 unlike arrays without names"):
        arrays(pickle.dumps([np.ones(3), np.ones(2), np.ones(3), np.ones(2)]), "a.pkl")

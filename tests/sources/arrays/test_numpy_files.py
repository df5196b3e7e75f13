import gzip
import pickle

import numpy as np
import pytest
from PIL import Image

import recordmill
from recordmill import DataError, RecordmillError, UsageError
from recordmill.schemas.specs import DTYPES
from recordmill.sources import archives
from recordmill.sources.examples import stats
from row_support import build_here
from support import assert_same, noise, npy, npz, psnr, tf_decode, tf_read, write


@pytest.fixture(autouse=True)
def many_blocks(monkeypatch):
    monkeypatch.setattr(stats, "BLOCK_BYTES", 300)


def extremes(dtype, *shape):
    """Random bits, which reach every corner of a dtype."""
    if dtype == "bool":
        return noise(*shape) > 127
    return noise(*shape, np.dtype(dtype).itemsize).view(dtype)[..., 0]


def through_both_readers(built):
    loaded = list(recordmill.load(built.data.path).as_numpy_iterator())
    return zip(built.data["train"], loaded, strict=True)


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_tensor_keeps_its_dtype_and_shape_in_any_byte_or_memory_order(dtype, arrays):
    x, one = extremes(dtype, 9, 2, 3), extremes(dtype, 9)
    ragged = [extremes(dtype, n % 3, 2) for n in range(9)]
    swapped = np.asfortranarray(x.astype(x.dtype.newbyteorder()))
    files = {
        "x.npy": npy(x),
        "f.npy": npy(swapped),
        "one.npy": npy(one),
        "r.pkl": pickle.dumps(ragged),
    }
    built = arrays(files)
    shapes = {name: each.shape for name, each in built.data.schema.features.items()}
    assert shapes == {"x": (2, 3), "f": (2, 3), "one": (), "r": (None, 2)}
    for row, examples in enumerate(through_both_readers(built)):
        for example in examples:
            for name, expected in ("x", x), ("f", x), ("one", one), ("r", ragged):
                assert_same(example[name], expected[row])


def test_what_an_example_cannot_hold_is_little_endian_bytes_in_c_order(arrays):
    x = np.asfortranarray(np.arange(6, dtype=">i2").reshape(1, 2, 3))
    (record,) = tf_read(
        arrays({"a.npz": npz(x=x, y=x.astype("f4"), z=x[:, 0, 1])}).data.path, "train"
    )
    assert record == {"x": [b"\0\0\1\0\2\0\3\0\4\0\5\0"], "y": [0, 1, 2, 3, 4, 5], "z": [1]}


def test_an_npz_gives_a_feature_for_each_array_and_its_names_give_splits(arrays):
    x, names = noise(12, 4), np.array(["dog", "cät", "dog"] * 4)
    data = npz(x_train=x[:9], y_train=names[:9], x_test=x[9:], y_test=names[9:], note=np.array(1))
    built = arrays(gzip.compress(data), "a.npz.gz", label="y")
    assert_same(built.stacked("x"), x[:9])
    assert_same(built.stacked("x", "test"), x[9:])
    assert (built.data.classes, built.columns["y"]) == (["cät", "dog"], names[:9].tolist())
    assert "left out: note" in built.warnings


def test_files_named_for_features_and_splits_go_together(arrays):
    x = noise(6, 4)
    files = {
        "X_train.npy": npy(x[:4]),
        "y_train.npy": npy(np.ones((4, 1))),
        "X_test.npy": npy(x[4:]),
    }
    built = arrays(files, label="y")
    assert (built.columns["y"], built.data.classes) == ([1] * 4, [1])
    assert list(built.data["test"][0]) == ["X"]


def test_a_folder_of_examples_has_keys_classes_and_rejects(arrays):
    clips = {f"{'ab'[n % 2]}/{n}.npy": extremes("float32", n + 1, 2) for n in range(4)}
    built = arrays({**{k: npy(v) for k, v in clips.items()}, "a/9.npy": npy(np.ones(9))[:-3]})
    assert built.data.schema["array"].shape == (None, 2)
    assert built.columns["label"] == ["a", "a", "b", "b"]
    for example in built.data["train"]:
        assert_same(example["array"], clips[example["key"]])
    assert "found 197 bytes, but its header's float64 (9,) makes 200" in built.rejects["a/9.npy"]


def test_numbered_files_can_be_more_rows_of_one_array(arrays):
    x = noise(6, 2)
    assert_same(
        arrays({"p2.npy": npy(x[:3]), "p10.npy": npy(x[3:])}, npy="rows").stacked("array"), x
    )


@pytest.mark.parametrize(
    ("y", "settings", "classes", "stored"),
    [
        ([5, 3, 5], {}, [3, 5], [1, 0, 1]),
        ([5.0, 3.0, 5.0], {"classes": ["5", "4", "3"]}, [5, 4, 3], [0, 2, 0]),
        ([1, 0, 1], {"classes": ["no", "yes"]}, ["no", "yes"], [1, 0, 1]),
        ([True, False, True], {}, [False, True], [1, 0, 1]),
        ([0.5, 1.5, 2.5], {}, [], [0.5, 1.5, 2.5]),
        ([[0, 1], [1, 0], [0, 1]], {}, [], [[0, 1], [1, 0], [0, 1]]),
    ],
)
def test_a_label_is_a_class_or_keeps_its_values(y, settings, classes, stored, arrays):
    built = arrays({"a.npz": npz(x=np.arange(3), y=y)}, label="y", **settings)
    assert (built.data.classes, built.stacked("y").tolist()) == (classes, stored)


def test_arrays_are_split_as_rows_are(arrays):
    data = npz(x=noise(100, 8), y=np.arange(100) % 4, who=np.arange(100) // 5, id=np.arange(100))
    built = arrays(
        {"a.npz": data}, label="y", key="id", group_by="who", val_ratio=0.2, shuffle=True
    )
    assert built.data.summary.splits == {"train": 80, "val": 20}
    assert not set(built.stacked("who")) & set(built.stacked("who", "val"))
    assert built.data.schema.statistics["x"].mean == pytest.approx(built.stacked("x").mean())
    twice = np.concatenate([noise(10, 8)] * 2)
    assert_same(arrays({"x.npy": npy(twice)}, dedupe=True).stacked("x"), twice[:10])


def test_image_arrays_are_lossless_unless_asked(arrays):
    x = np.stack(
        [np.asarray(Image.linear_gradient("L").resize((24, 16)).rotate(n)) for n in (0, 90)]
    )
    files = {"x.npy": npy(x)}
    assert_same(arrays(files, image="x").stacked("x"), x[..., None])
    png = tf_read(arrays(files, encoding="png").data.path, "train")[1]["x"][0]
    assert_same(tf_decode(png), x[1, ..., None])
    built = arrays(files, width=12, height=8, channels=3, encoding="jpeg")
    expected = Image.fromarray(x[0]).resize((12, 8), Image.Resampling.BICUBIC).convert("RGB")
    assert psnr(built.stacked("x")[0], expected) > 35
    assert arrays(files, size=12, resize="fit").stacked("x").shape == (2, 8, 12, 1)


@pytest.mark.parametrize(
    ("files", "settings", "message"),
    [
        (
            {"a.npz": npz(x=np.ones(3), y=np.ones(2))},
            {},
            "a.npz: x has 3 rows, y has 2 rows.*--drop",
        ),
        ({"x.npy": npy(np.ones(3)), "y.npy": npy(np.ones(2))}, {}, "x has 3 rows, y has 2 rows"),
        ({"a.npz": npz(x=[1]), "b.npz": npz(z=[1])}, {}, "b.npz and a.npz have different arrays"),
        (
            {"a.npz": npz(x=[1]), "b.npz": npz(x=[1.5])},
            {},
            r"int64 \(\) in a.npz, but float64 \(\) in b",
        ),
        ({"x.npy": npy(np.ones(3)) * 2}, {}, "x.npy: found 304 bytes"),
        ({"x.npy": npy(np.ones(3))[:20]}, {}, "x.npy: its header is damaged"),
        ({"x.npy": npy(np.ones(3, complex))}, {}, "x.npy: it holds complex128"),
        ({"x.npy": npy(np.float64(1))}, {}, "x.npy holds one value"),
        ({"x.npy": b""}, {}, "x.npy: it is no NumPy"),
        ({"a.npz": npz(x=np.ones(99))[:-9]}, {}, "a.npz: it is damaged"),
        (
            {"a.npz": npz(x=[1])},
            {"label": "xx"},
            "--label: there is no feature 'xx'. Did you mean 'x'",
        ),
        ({"a.npz": npz(x=[1], y=[2])}, {"drop": ["z"]}, "--drop: there is no feature 'z'"),
        ({"x.npy": npy(np.ones((2, 4, 4)))}, {"size": 2}, "need one uint8 array of images"),
        ({"x.npy": npy(noise(2, 4, 4, 5))}, {"image": "x"}, "1, 3 or 4 channels"),
        ({"a.npz": npz(x=[0, 2])}, {"label": "x", "classes": ["a", "b"]}, "has the id 2"),
        ({"README.md": "?"}, {}, "Found no examples"),
    ],
)
def test_what_is_wrong_is_named(files, settings, message, arrays):
    with pytest.raises(RecordmillError, match=message):
        arrays(files, **settings)


def test_unpacking_has_a_limit(arrays, monkeypatch):
    monkeypatch.setattr(archives, "MIN_ALLOWANCE", 0)
    for name, data in (
        ("a.npz", npz(x=np.zeros(10**6))),
        ("a.npy.gz", gzip.compress(npy(np.zeros(10**6)))),
    ):
        with pytest.raises(DataError, match="unpacks to more than its limit"):
            arrays(data, name)


def test_a_wrong_description_is_a_usage_error():
    for text in "uint9", "uint8:0", "uint8:2x2:chw", "uint8:2x3:11":
        with pytest.raises(UsageError, match=f"--feature: found 'x={text}'"):
            recordmill.Arrays("a", feature={"x": text})


@pytest.mark.parametrize(
    ("train", "test"), [("trainX", "testX"), ("Xtrain", "Xtest"), ("trainset", "testset")]
)
def test_other_spellings_name_splits_too(train, test, arrays):
    built = arrays({f"{train}.npy": npy(noise(3, 2)), f"{test}.npy": npy(noise(6, 2)[3:])})
    assert built.data.summary.splits == {"train": 3, "test": 3}


@pytest.mark.parametrize(
    ("names", "warning"),
    [
        (["train_0.npy", "test_0.npy"], "test_0.npy was mixed"),
        (["a/more/d.npz", "a/test/d.npz"], "a/test/d.npz was mixed"),
        (["val.npz", "test.npz"], "test, val were combined"),
    ],
)
def test_a_doubtful_arrangement_gets_a_warning(names, warning, arrays):
    files = {n: npz(x=noise(3, 2), z=noise(3)) if "npz" in n else npy(noise(3, 2)) for n in names}
    assert warning in arrays(files, split_by_name=False).warnings


def test_a_split_word_in_one_name_or_a_shared_folder_means_nothing(arrays):
    built = arrays({"a.npz": npz(x=[1], test_score=[2], y=[b"cat"])}, label="y")
    assert built.rows == [{"x": 1, "test_score": 2, "y": "cat"}]
    built = arrays({f"data/{name}/0.npy": npy(np.ones(2)) for name in ("cat", "dog")})
    assert built.data.classes == ["cat", "dog"]


@pytest.mark.parametrize(
    ("files", "settings", "message"),
    [
        ({"x.npy": npy(noise(4, 16))}, {"feature": {"x": "uint8:4x4"}}, "describes itself"),
        ({"0.npy": npy([1]), "1.npy": npy([1]), "labels.npy": npy([1])}, {}, "labels.npy may be"),
        (
            {"0.npy": npy([1]), "1.npy": npy([1]), "2.npy": npy([1.5])},
            {},
            r"2.npy is float64 \(1,\)",
        ),
        ({"a.npz": npz(x=[1], t=np.zeros(1, "M8[D]"))}, {}, "in 't', it holds datetime64"),
    ],
)
def test_what_would_be_misread_is_refused(files, settings, message, arrays):
    with pytest.raises(DataError, match=message):
        arrays(files["x.npy"], "x.npy", **settings) if settings else arrays(files)


def test_names_of_classes_carry_over_to_the_next_version(tmp_path):
    source = write(tmp_path, {"a.npz": npz(x=[1, 2], y=np.array([0, 1], np.uint8))}) / "a.npz"
    for classes in ["no", "yes"], None:
        version = build_here(recordmill.Arrays(source, label="y", classes=classes), tmp_path / "o")
    assert recordmill.open(version).classes == ["no", "yes"]


def kmnist(name, images, labels):
    parts = {"train": slice(0, -2), "test": slice(-2, None)}
    return {
        f"{name}-{split}-{what}.npz": npz(arr_0=array[rows])
        for split, rows in parts.items()
        for what, array in [("imgs", images), ("labels", labels)]
    }


@pytest.mark.parametrize(("name", "classes"), [("kmnist", 10), ("k49", 49)])
def test_npz_files_of_images_and_of_labels_go_together(name, classes, arrays):
    images, labels = noise(100, 6, 5), (np.arange(100) % classes).astype(np.uint8)
    built = arrays(kmnist(name, images, labels))
    assert (built.data.schema.label, built.data.classes) == ("label", list(range(classes)))
    assert_same(built.stacked("image"), images[:-2, ..., None])
    assert_same(built.stacked("image", "test"), images[-2:, ..., None])
    assert built.columns["label"] == labels[:-2].tolist()
    assert built.stacked("label", "test").tolist() == labels[-2:].tolist()


def test_two_sets_of_paired_npz_files_are_not_mixed(arrays):
    images, labels = noise(6, 4, 4), np.arange(6)
    with pytest.raises(DataError, match=r"kmnist-test-imgs.npz and k49-test-imgs.npz both hold"):
        arrays(kmnist("kmnist", images, labels) | kmnist("k49", images, labels))


@pytest.mark.parametrize(
    ("names", "settings", "features"),
    [
        (["x_train", "y_train"], {"label": "y"}, ["x", "y"]),
        (["train", "train_labels"], {}, ["array", "label"]),
        (["sound", "age"], {"label": "age"}, ["sound", "age"]),
        (["a", "b"], {"npy": "feature"}, ["a", "b"]),
    ],
)
def test_npz_files_of_one_array_can_be_features(names, settings, features, arrays):
    values = [noise(5, 3), np.arange(5) / 4]
    files = {f"{name}.npz": npz(arr_0=each) for name, each in zip(names, values, strict=True)}
    built = arrays(files, **settings)
    for feature, expected in zip(features, values, strict=True):
        assert_same(built.stacked(feature), expected)


@pytest.mark.parametrize("names", [["x", "y", "z"], ["images_1", "images_2"]])
def test_other_npz_files_of_one_array_are_more_rows(names, arrays):
    x = noise(len(names), 2, 3)
    built = arrays({f"{name}.npz": npz(arr_0=rows) for name, rows in zip(names, x, strict=True)})
    assert_same(built.stacked("arr_0"), x.reshape(-1, 3))

"""The options that shape what a model takes give the same values in NumPy and in TensorFlow."""

import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf

import recordmill
from annotation_support import HEIGHT, WIDTH, build, mask_file, photo
from recordmill.errors import DataError, RecordmillError
from support import write

TOWNS = """town,size,rooms,y
Oslo,1.5,2,a
Rome,,3,b
Rome,4.5,,a
,3,1,b
Bern,3,2,a
Oslo,3,2,b
Rome,3,2,a
"""
CATEGORY = {"label": "y", "type": {"town": "category"}}
SERVER = """
import sys, keras, numpy as np
sys.modules["recordmill"] = None
given = dict(np.load(sys.argv[1] + "/inputs.npz"))
given = {name: it.astype(object) if it.dtype.kind == "U" else it for name, it in given.items()}
found = keras.saving.load_model(sys.argv[1] + "/model.keras").predict(given, verbose=0)
np.savez(sys.argv[1] + "/found.npz", **found)
"""


def from_both(data, split="train", **options):
    (ours,) = data[split].batches(100, **options)
    (theirs,) = recordmill.load(data, split, batch_size=100, **options).as_numpy_iterator()
    for one, other in zip(*map(tf.nest.flatten, (ours, theirs)), strict=True):
        assert one.dtype == other.dtype
        if one.dtype != object:
            np.testing.assert_allclose(one, other, atol=1e-5)
    return ours


def test_pixels_take_imagenets_levels_or_given_ones(pets_dataset):
    data = recordmill.open(pets_dataset)
    pixels, labels = data["val"].to_numpy(as_supervised=True)
    images, hot = from_both(data, "val", as_supervised=True, normalize="imagenet", one_hot=True)
    expected = (pixels / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    np.testing.assert_allclose(images, expected, atol=1e-5)
    np.testing.assert_array_equal(hot, np.eye(2, dtype=np.float32)[labels])
    images = from_both(data, "val", normalize=(0.5, np.array([0.5])))["image"]
    np.testing.assert_allclose(images, pixels / 127.5 - 1, atol=1e-5)


def test_a_one_hot_mask_is_zero_where_it_is_ignored_or_padded(tmp_path):
    mask = np.tile([0, 1, 2, 255], (HEIGHT, WIDTH // 4))
    files = {"images/a.jpg": photo(), "images/b.jpg": photo(1, 40), "masks/a.png": mask_file(mask)}
    data = build(
        tmp_path, files | {"masks/b.png": mask_file(mask[:, :40])}, val_ratio=0, shuffle=False
    )
    _, masks = from_both(data, as_supervised=True, one_hot=True)
    np.testing.assert_array_equal(masks[0, 0, :4], np.eye(4, 3))
    assert (masks[1, :, :40].sum(), masks[1, :, 40:].sum()) == (HEIGHT * 30, 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"normalize": ([124, 116, 104], [58, 57, 57])}, "pixels from 0 to 1"),
        ({"normalize": ([0.5, 0.5], 0.5)}, "is for 2 channels"),
        ({"normalize": (0.5, 0)}, "mean, std"),
        ({"missing_indicators": True}, "dense=True"),
        ({"category_ids": True}, "--type COLUMN=category"),
    ],
)
def test_options_that_do_not_fit_are_refused(pets_dataset, options, message):
    with pytest.raises(RecordmillError, match=message):
        recordmill.open(pets_dataset)["val"].to_numpy(**options)


def test_categories_become_ids_and_gaps_get_columns(table):
    data = table(TOWNS, min_count=2, **CATEGORY).data
    options = {"dense": True, "missing_indicators": True}
    assert data.schema.vocabulary("town") == ["[UNK]", "Rome", "Oslo"]
    inputs, _ = from_both(data, as_supervised=True, category_ids=True, **options)
    assert inputs["town"].tolist() == [2, 1, 1, 0, 0, 2, 1]
    assert inputs["dense"][:3].tolist() == [[1.5, 2, 0, 0], [3, 3, 1, 0], [4.5, 2, 0, 1]]
    matrix = from_both(data, **options)
    assert matrix[[0, 3, 4]][:, [0, 1, 4]].tolist() == [[0, 1, 0], [0, 0, 1], [0, 0, 0]]
    assert recordmill.Preprocessor(data, **options).dense_columns == [
        *("town=Rome", "town=Oslo", "size", "rooms"),
        *("town is missing", "size is missing", "rooms is missing"),
    ]


def test_a_list_of_words_is_padded_with_the_unknown_id(table):
    lines = '{"tags":["b","a"],"y":0}\n{"tags":["a"],"y":1}\n'
    data = table(lines, name="t.jsonl", label="y", type={"tags": "category"}).data
    assert from_both(data, category_ids=True)["tags"].tolist() == [[2, 1], [1, 0]]


@pytest.mark.parametrize("has_photos", [False, True])
def test_word_ids_never_shift(nights, has_photos):
    def night(words, **settings):
        rows = "".join(f"{n}.jpg,{word},{n % 2}\n" for n, word in enumerate(words))
        path = write(nights.source, {"t.csv": f"file,zip,label\n{rows}"}) / "t.csv"
        source = recordmill.Table(path, key="file", **settings)
        if has_photos:
            source = recordmill.Images(nights.source, labels=path, columns=["zip"], **settings)
        nights.run(source, val_ratio=0)
        return recordmill.open(nights.output).schema.vocabulary("zip")[1:]

    nights.add(*(f"{n}.jpg" for n in range(5 * has_photos)))
    assert night(["7", "007", "7.0", "3", "3"], type={"zip": "category"}) == ["3", "7", "007"]
    assert night(["1", "1", "1", "7", "2"], min_count=2) == ["3", "7", "007", "1"]
    assert recordmill.open(nights.output).preprocess(
        {"zip": 7}, features=["zip"], category_ids=True
    ) == {"zip": 2}


def test_a_category_may_have_thousands_of_words(table):
    data = table(
        "w,y\n" + "".join(f"w{n % 3000},{n % 2}\n" for n in range(4000)),
        label="y",
        type={"w": "category"},
    ).data
    words = np.array(data.schema.vocabulary("w"))
    found = from_both(data, "train[2950:3050]", category_ids=True)["w"]
    assert (len(words), words[found].tolist()) == (3001, data["train[2950:3050]"]["w"].tolist())


def test_the_preprocessor_takes_a_folder_and_many_rows(table):
    data = table(TOWNS, **CATEGORY).data
    options = {"dense": True, "normalize": "train", "missing_indicators": True}
    expected = data["train"].to_numpy(**options)
    prepare, columns = (
        recordmill.Preprocessor(data.path + "/..", **options),
        data["train"].to_arrow(),
    )
    for given in columns, columns.to_pylist(), columns.to_pydict():
        np.testing.assert_array_equal(prepare(given), expected)
    assert prepare([]).shape == (0, expected.shape[1])
    towns = prepare([{"town": it, "size": 1, "rooms": 1} for it in ("Rome", "ROME", "Riga")])
    assert towns[:, :3].tolist() == [[1, 0, 0], [1, 0, 0], [0, 0, 0]]
    with pytest.raises(DataError, match="Row 1: size: found 'big'"):
        prepare(pa.table({"town": ["a", "b"], "size": ["1", "big"], "rooms": [1, 2]}))
    with pytest.raises(DataError, match="columns of 1, 2 cells"):
        prepare({"town": ["a"], "size": [1, 2], "rooms": [1, 2]})


def test_the_preprocessor_takes_a_list_of_photos(pets, pets_dataset):
    val = recordmill.open(pets_dataset)["val"]
    found = recordmill.Preprocessor(pets_dataset)([pets / key for key in val["key"]])
    np.testing.assert_array_equal(found, val["image"])


@pytest.mark.filterwarnings("ignore:When providing `inputs` as a dict")  # For the name a/b.
@pytest.mark.parametrize("flags", [False, True])
def test_a_saved_model_prepares_rows_without_recordmill(table, tmp_path, flags):
    header, *rows = TOWNS.splitlines()
    more = (f"{row},{'xy'[n % 2]},2024-01-01 00:00:0{n},{n > 2}" for n, row in enumerate(rows))
    data = table("\n".join([f"{header},a/b,when,paid", *more]), min_count=2, **CATEGORY).data
    options = {
        "dense": True,
        "normalize": "train",
        "category_ids": True,
        "missing_indicators": True,
    }
    recordmill.Preprocessor(data, **options).to_keras(present_flags=flags).save(
        tmp_path / "model.keras"
    )
    inputs, _ = data["train"].to_numpy(as_supervised=True)
    if not flags:
        inputs["rooms"] = np.where(inputs.pop("rooms_present"), inputs["rooms"], np.nan)
        del inputs["town_present"]
    np.savez(
        tmp_path / "inputs.npz",
        **{
            n: np.array(it.tolist(), None if it.dtype == object else it.dtype)
            for n, it in inputs.items()
        },
    )
    subprocess.run([sys.executable, "-c", SERVER, tmp_path], check=True)
    found, expected = np.load(tmp_path / "found.npz"), data["train"].to_numpy(**options)
    assert found["town"].tolist() == expected["town"].tolist()
    np.testing.assert_allclose(found["dense"], expected["dense"], atol=1e-6)


@pytest.mark.usefixtures("in_sequence")
def test_a_category_outlasts_a_function_and_a_lost_zero_is_restored(tmp_path):
    source = recordmill.Table(
        write(tmp_path / "in", {"t.csv": "zip\n021\n7\n7\n"}), type={"zip": "category"}
    )
    data = recordmill.build(source, tmp_path / "a", function=dict, val_ratio=0)
    assert data.schema.vocabulary("zip") == ["[UNK]", "7", "021"]
    data = recordmill.build(source, tmp_path / "b", val_ratio=0)
    assert data.preprocess({"zip": 21.0}, category_ids=True) == {"zip": 2}

import csv
import datetime
import io
import shutil
from decimal import Decimal

import numpy as np
import pytest

import recordmill
from recordmill import DataError, Preprocessor, SchemaError
from support import assert_alike, assert_same, encoded, noise, npz, picture

TABLE = """id;price;day;sex;port;kids;note;y
1;1.234,5;31.01.2024;male;S;-999;NA;a
2;0,25;02.03.2024;female;;2;x;b
3;;05.06.2024; male;NA;3;;a
"""
SETTINGS = {
    "label": "y",
    "key": "id",
    "map": {"sex": {"male": 0, "female": 1}},
    "default": {"port": "Q"},
    "na": ["-999"],
    "rename": {"price": "cost"},
}


@pytest.mark.parametrize("normalize", [None, "per_image", "train"])
def test_a_photo_becomes_what_training_saw(normalize, pets, pets_dataset, tmp_path):
    data = recordmill.open(pets_dataset)
    alone = Preprocessor(shutil.copy(f"{data.path}/schema.json", tmp_path), normalize=normalize)
    seen = data["val"].to_numpy(normalize=normalize)
    for key, image in zip(seen["key"], seen["image"], strict=True):
        assert_same(data.preprocess(pets / key, normalize=normalize), image)
        assert_same(alone((pets / key).read_bytes()), image)


def test_pixels_are_resized_like_a_lossless_file(pets_dataset):
    data, image = recordmill.open(pets_dataset), picture(90, 70, mode="L")
    assert_same(data.preprocess(np.asarray(image)), data.preprocess(encoded(image, "PNG")))


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("/no/such.jpg", "^/no/such.jpg: it cannot be read"),
        (encoded(picture(), "JPEG")[:700], "^The input: "),
        (np.zeros((4, 4, 3)), r"float64 \(4, 4, 3\), expected a path"),
    ],
    ids=["missing", "cut", "floats"],
)
def test_a_bad_photo_is_refused(value, message, pets_dataset):
    with pytest.raises(DataError, match=message):
        recordmill.open(pets_dataset).preprocess(value)


@pytest.mark.parametrize("view", [{}, {"dense": True, "normalize": "train"}], ids=str)
def test_a_row_of_text_becomes_what_training_saw(view, table):
    data = table(TABLE, **SETTINGS).data
    seen = [
        inputs
        for inputs, _ in recordmill.load(data.path, as_supervised=True, **view).as_numpy_iterator()
    ]
    rows = csv.DictReader(io.StringIO(TABLE), delimiter=";")
    assert_alike([data.preprocess(row, **view) for row in rows], seen)


def test_a_row_may_hold_python_values(table):
    data = table(TABLE, **SETTINGS).data
    row = {"cost": 1.234, "Day": datetime.date(1970, 1, 3), "sex": "female", "port": None}
    found = data.preprocess({**row, "kids": float("nan"), "note": 5, "unused": object()})
    assert found == {
        "cost": np.float32(1.234),
        "day": 2,
        "sex": 1,
        "port": "Q",
        "kids": 0,
        "kids_present": False,
        "note": "5",
        "note_present": True,
    }


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sex": "other"}, "sex: found 'other', expected one of those that --map lists"),
        ({"kids": 1.5}, "kids: found '1.5', expected an integer"),
        ({"kids": [1]}, "expected one value"),
        ({"price": 1e300}, "too large for float32"),
        ({"day": None}, "'day' has no value"),
        ({"day": ...}, "found no 'day'"),
    ],
    ids=str,
)
def test_a_bad_row_is_refused(change, message, table):
    row = {**next(csv.DictReader(io.StringIO(TABLE), delimiter=";")), **change}
    with pytest.raises(DataError, match=message):
        table(TABLE, **SETTINGS).data.preprocess({k: v for k, v in row.items() if v is not ...})


def test_a_dense_row_may_lack_what_training_never_did(table):
    data = table("a,b,tags\n1,x,k\n3,y,k\n").data
    assert data.preprocess({"a": None, "b": "", "tags": "k"}, dense=True).tolist() == [2, 0, 0, 1]


def test_a_row_with_a_list(table):
    data = table('{"xs": [1, 2]}\n{"xs": []}\n', "t.jsonl").data
    assert_same(data.preprocess({"xs": np.array([4, 5, 6])})["xs"], np.array([4, 5, 6]))


def test_an_array_becomes_what_training_saw(arrays):
    images = noise(4, 6, 5)
    data = arrays(npz(x=images, y=[0, 1, 0, 1]), "a.npz", label="y", image="x").data
    seen, _ = data["train"].to_numpy(as_supervised=True, normalize="unit")
    assert_same(data.preprocess(images[2], normalize="unit"), seen[2])
    with pytest.raises(DataError, match=r"found shape \(5, 6, 1\), expected \(6, 5, 1\)"):
        data.preprocess(images[2].T)
    plain = arrays(npz(x=images.astype(np.float32)), "a.npz").data
    assert_same(plain.preprocess(images[1]), plain["train"][1]["x"])


def test_the_results_of_a_function_cannot_be_repeated(tmp_path):
    data = recordmill.build({"x": np.arange(5.0)}, tmp_path, function=lambda e: {"x": e["x"] * 2})
    with pytest.raises(SchemaError, match="Pass function="):
        data.preprocess(1.0)


def test_a_pil_image_is_refused_as_its_palette_would_be_misread(pets_dataset):
    with pytest.raises(DataError, match="found a PIL image"):
        recordmill.open(pets_dataset).preprocess(picture(mode="P"))


def test_cells_lose_their_spaces_as_in_the_file(table):
    text = 'age, job, day\n0, clerk, 2021-03-02\n1," cook", 2021-03-03\n'
    data, row = table(text).data, next(csv.DictReader(io.StringIO(text)))
    assert data.preprocess(row, dense=True).tolist() == [0, 0, 1, 18688]
    row = {"age": 1, "job": " cook", "day": np.datetime64("2021-03-03")}
    assert data.preprocess(row, dense=True).tolist() == [1, 1, 0, 18689]


def test_a_nested_row_is_flattened_and_keeps_its_spaces(table):
    data = table('{"o": {"a": 1, "b": "x"}}\n', "t.jsonl").data
    assert data.preprocess({"o": {"a": 2, "b": " y"}}) == {"o.a": 2, "o.b": " y"}


def test_a_batch_of_rows_is_each_row_alone_whatever_its_cells_types(table):
    data = table(TABLE, **SETTINGS).data
    first, second, third = csv.DictReader(io.StringIO(TABLE), delimiter=";")
    typed = {"cost": 2, "Day": datetime.date(1970, 1, 3), "sex": "male", "port": None}
    rows = [first, {**typed, "kids": 2.0, "note": 5}, second, {**third, "note": 1.5, "kids": 1}] * 3
    batch, alone = data.preprocess(rows), list(map(data.preprocess, rows))
    for name, values in batch.items():
        np.testing.assert_array_equal(values, [row[name] for row in alone])
    assert batch["note"][:4].tolist() == ["", "5", "x", "1.5"]


def test_the_first_wrong_row_of_a_batch_is_named(table):
    rows = [{"x": n} for n in range(100)]
    rows[70]["x"] = rows[37]["x"] = "many"
    with pytest.raises(DataError, match=r"^Row 37: x: found 'many'"):
        table("x,y\n1,a\n2,b\n", label="y").data.preprocess(rows)


def test_a_cell_is_not_spelled_like_its_neighbours(table):
    data = table("x,l,y\nsome,1,a\nother,2,b\n", label="y").data
    rows = [{"x": Decimal(it), "l": 1} for it in ("1.5", "1.25")]
    assert data.preprocess(rows)["x"].tolist() == ["1.5", "1.25"]

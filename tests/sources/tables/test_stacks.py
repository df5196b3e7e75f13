"""`--stack`."""

import json

import numpy as np
import pytest

import recordmill
from recordmill import RecordmillError
from support import assert_alike, assert_same, noise, tf_read

DIGITS = noise(5, 28, 28)
MNIST = "label," + ",".join(f"pixel{n}" for n in range(784)) + "\n"
MNIST += "".join(f"{n % 2},{','.join(map(str, each.ravel()))}\n" for n, each in enumerate(DIGITS))


def test_numbered_columns_become_one_array_on_request(table):
    assert "pass --stack 'image=pixel*:28x28'" in table(MNIST, label="label").warnings
    built = table(MNIST, label="label", stack={"image": "pixel*:28x28"})
    assert [r["image"] for r in tf_read(built.data.path, "train")] == [
        [it.tobytes()] for it in DIGITS
    ]
    images, _ = built.data["train"].to_numpy(as_supervised=True, normalize="unit")
    assert_alike(images, DIGITS / np.float32(255))
    row = {f"pixel{n}": str(value) for n, value in enumerate(DIGITS[0].ravel())}
    for given in row, DIGITS[0], {"image": DIGITS[0]}:
        assert_same(built.data.preprocess(given), DIGITS[0])
    assert built.warnings == ""


def test_a_cell_of_numbers_is_an_array_and_usage_gives_three_splits(table):
    faces, usage = noise(4, 48, 48), ["Training", "PrivateTest", "PublicTest", "Training"]
    cells = [" ".join(map(str, face.ravel())) for face in faces]
    text = "emotion,pixels,Usage\n" + "".join(
        f"0,{a},{b}\n" for a, b in zip(cells, usage, strict=True)
    )
    built = table(
        text,
        label="emotion",
        stack={"pixels": "pixels:48x48"},
        val_ratio=None,
    )
    assert list(built.data.schema.features) == ["emotion", "pixels"]
    for split, rows in {"train": [0, 3], "val": [2], "test": [1]}.items():
        assert_same(built.stacked("pixels", split), faces[rows])
    assert_same(built.data.preprocess({"pixels": cells[1]}), faces[1])


@pytest.mark.parametrize(
    ("text", "settings", "expected"),
    [
        ("v2,y,v1\n1,a,300\n", {}, np.int64([[1, 300]])),
        ("V1,v2,y\n1.5,,a\n", {}, np.float32([[1.5, np.nan]])),
        ("v1;v2;y\n1,5;2;a\n", {}, np.float32([[1.5, 2]])),
        ("v1,v2,y\n1,,a\n", {"default": {"x": 9}}, np.uint8([[1, 9]])),
        ("v1,v2,y\n1,2,a\n", {"type": {"x": "float64"}}, np.float64([[1, 2]])),
        ("v1,v_id,y\n1,2,a\n", {"key": "v_id"}, np.uint8([[1]])),
        ('v,y\n"[[1, 2], [3, -4]]",a\n', {}, np.int64([[1, 2, 3, -4]])),
        ('v,y\n"3,,4",a\n', {"default": {"x": 9}}, np.uint8([[3, 9, 4]])),
        ("v;y\n3,5 1,25;a\n", {"decimal": ","}, np.float32([[3.5, 1.25]])),
        (json.dumps({"v1": 1, "v2": 0.5}), {}, np.float32([[1, 0.5]])),
        (json.dumps({"v": [[1, 2], [3, 4]]}), {}, np.uint8([[1, 2, 3, 4]])),
    ],
)
def test_the_narrowest_type_holds_the_numbers_in_the_tables_order(table, text, settings, expected):
    assert_same(table(text, stack={"x": "v*"}, **settings).stacked("x"), expected)


def test_a_row_that_does_not_fit_is_rejected(table):
    text = "v,y\n1 2 3 4,a\n1 2 3,a\n1 2 x 4,a\n1 2 3 400,a\n,a\n"
    built = table(text, stack={"v": "v:2x2"}, type={"v": "uint8"})
    assert built.columns["v"] == [[[1, 2], [3, 4]], None]
    assert list(built.rejects.values()) == [
        "v: found 3 numbers, expected 4",
        "v: found 'x', expected an integer that int64 can hold",
        "v: found a number that is not from 0 to 255",
    ]
    assert table("v,y\n1 2,a\n3,a\n", stack={"v": "v"}).columns["v"] == [[1, 2], [3]]


def test_a_stack_beside_a_file(table):
    files = {"t.csv": "f,a,b\nx.bin,1,2\n", "x.bin": b"\xff"}
    data = table(files, stack={"v": "[ab]"}, type={"f": "file"}).data
    assert_alike(data["train"][0], {"f": b"\xff", "v": np.uint8([1, 2])})
    recordmill.verify(data)


def test_columns_that_are_sorted_as_text_are_stacked_by_their_numbers(table):
    built = table("p1,p10,p2\n1,10,2\n3,30,4\n", stack={"x": "p*"})
    assert built.stacked("x").tolist() == [[1, 2, 10], [3, 4, 30]]
    assert built.data.schema.columns["x"].stacked == ("p1", "p2", "p10")


@pytest.mark.parametrize(
    ("files", "stack", "message"),
    [
        ("v1,v2\n1,2\n", "w*", "no column of t.csv matches 'w"),
        ("v1,v2\n1,2\n", "v*:2x2", "matches 2 columns, from 'v1' to 'v2'"),
        ("v1,v2,n\na,b,1\n", "v*", "found mostly text"),
        ("v;y\n3,5 1,25;a\n", "v", "t.csv:2: '3,5 1,25' may have decimal commas"),
        ("v1,v2,x\n1,2,3\n", "v*", "a column 'x' already"),
        ({"a.csv": "v1,v2\n1,2\n", "b.csv": "v2,v1\n1,2\n"}, "v*", "another order.*a.csv, b.csv"),
    ],
)
def test_what_is_wrong_is_named(table, files, stack, message):
    with pytest.raises(RecordmillError, match=message):
        table(files, stack={"x": stack})

import csv
import json
import pickle
from pathlib import Path

import numpy as np
import pyarrow.parquet
import pytest
from PIL import Image

import recordmill
from recordmill.cli.main import main
from support import assert_same, noise, npz


@pytest.mark.parametrize("to", ["npz", "pkl"])
def test_arrays_come_out_as_open_gives_them(to, pets_dataset, tmp_path, capsys):
    assert main(["export", str(pets_dataset), str(tmp_path / "x"), "--to", to, "--json"]) == 0
    train, _ = json.loads(capsys.readouterr().out)["written"]
    with open(train, "rb") as file:
        found = dict(np.load(file)) if to == "npz" else pickle.load(file)
    examples = list(recordmill.open(pets_dataset)["train"])
    assert_same(found["image"], np.stack([each["image"] for each in examples]))
    assert [(*pair,) for pair in zip(found["key"], found["label"], strict=True)] == [
        (e["key"], e["label"]) for e in examples
    ]


def test_parquet_keeps_types_gaps_and_shapes(table, arrays, tmp_path):
    built = table('{"n": 1, "x": 0.5, "d": "2024-01-31", "l": [1]}\n{"l": []}\n{"n": 3}\n')
    (path,) = recordmill.export(built.data.path, tmp_path / "a", to="parquet")
    assert table(Path(path).read_bytes()).rows == built.rows
    x = noise(2, 2, 3).astype(np.float16)
    (path,) = recordmill.export(arrays({"a.npz": npz(x=x)}).data.path, tmp_path / "b", to="parquet")
    assert pyarrow.parquet.read_table(path)["x"].to_pylist() == x.tolist()
    with pytest.raises(recordmill.UsageError, match=r"'l' is list of int64.*--to parquet"):
        recordmill.export(built.data.path, tmp_path / "c", to="npz")
    assert not list(tmp_path.glob("c*"))


def test_images_go_into_a_folder_for_each_class_whatever_it_is_called(arrays, tmp_path):
    x = noise(3, 4, 4, 3)
    built = arrays({"a.npz": npz(x=x, y=["../up", "ok", "..?up"])}, label="y", image="x")
    recordmill.export(built.data.path, tmp_path / "x", to="images")
    files = sorted((tmp_path / "x").rglob("*.png"), key=lambda path: path.name)
    assert [f.relative_to(tmp_path / "x/train").as_posix() for f in files] == [
        "0-_._up/0.png",
        "2-ok/1.png",
        "1-_._up/2.png",
    ]
    assert_same(np.stack([Image.open(file) for file in files]), x)


@pytest.mark.parametrize(
    ("name", "header"),
    [
        ("=1+1", "'=1+1"),
        (" @SUM(A1)", "' @SUM(A1)"),
        ("a;-2+3", "a;'-2+3"),
        ("sale price (k$) - net", "sale price (k$) - net"),
    ],
)
def test_no_name_becomes_a_formula(name, header, arrays, tmp_path):
    source = npz(**{"x": noise(2, 4, 4, 3), name: [-1.5, 2.25]})
    built = arrays({"a.npz": source}, label=name, image="x")
    assert main(["export", built.data.path, str(tmp_path / "x"), "--to", "images"]) == 0
    with open(tmp_path / "x/train.csv", newline="") as file:
        assert list(csv.reader(file)) == [["file", header], ["0.png", "-1.5"], ["1.png", "2.25"]]


def test_stored_photos_are_exported_without_encoding_them_again(pets_dataset, tmp_path):
    recordmill.export(pets_dataset, tmp_path / "x", to="images", split="val")
    example = recordmill.open(pets_dataset)["val"][0]
    (file,) = (tmp_path / "x/val").glob(f"{example['key'][:3]}/00-*.jpg")
    assert_same(np.asarray(Image.open(file)), example["image"])


def test_nothing_is_overwritten(pets_dataset, tmp_path):
    (tmp_path / "mine").write_text("kept")
    with pytest.raises(recordmill.UsageError, match="new or empty folder"):
        recordmill.export(pets_dataset, tmp_path, to="npz")


@pytest.mark.parametrize(
    ("to", "name"),
    [("huggingface", "data/val-00001-of-00002.parquet"), ("webdataset", "val-00001-of-00002.tar")],
)
def test_the_command_writes_shards_for_other_loaders(to, name, pets_dataset, tmp_path, capsys):
    assert main(["export", str(pets_dataset), str(tmp_path / "x"), "--to", to, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["written"][-1] == str(tmp_path / "x" / name)

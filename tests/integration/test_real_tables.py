import csv
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import recordmill
from recordmill.cli.main import main
from row_support import build_here, plain_rows
from support import tf_read

pytestmark = pytest.mark.usefixtures("in_process")


def expected_rows(path, encoding="utf-8", delimiter=",", names=None):
    with open(path, newline="", encoding=encoding) as file:
        return list(csv.DictReader(file, names, delimiter=delimiter))


def in_order(path, output, **settings):
    table = recordmill.Table(path, **settings)
    return recordmill.open(build_here(table, output, val_ratio=0, shuffle=False))["train"]


def test_titanic_with_chosen_columns(real_data, tmp_path):
    flags = "--label Survived --columns Age,Fare,Sex,Pclass,Parch,SibSp"
    flags += " --map Sex=male:1,female:0 --default Age=0"
    source = real_data / "csv/titanic/train.csv"
    assert main(["table", str(source), str(tmp_path), *flags.split()]) == 0
    train, val = (tf_read(tmp_path / "v0001", split) for split in ("train", "val"))
    names = ["Age", "Fare", "Pclass", "Parch", "SibSp", "Survived"]
    assert (len(train), len(val)) == (712, 179)
    assert sorted([r[n][0] for n in [*names, "Sex"]] for r in train + val) == sorted(
        [*(float(np.float32(row[n] or 0)) for n in names), row["Sex"] == "male"]
        for row in expected_rows(source)
    )


def test_titanic_whole_with_its_test_set(real_data, tmp_path):
    table = recordmill.Table(real_data / "csv/titanic/train.csv", label="Survived")
    data = recordmill.open(build_here(table, tmp_path / "a"))
    assert (data.summary.splits, len(data.schema.features)) == ({"train": 712, "val": 179}, 12)
    assert (data.schema["Age"].dtype, data.summary.missing["Age"]) == ("float32", 177)
    splits = {"test": real_data / "csv/titanic/test.csv"}
    test = tf_read(build_here(table, tmp_path / "b", splits=splits), "test")
    assert [record["PassengerId"] for record in test] == [[n] for n in range(892, 1310)]


@pytest.mark.parametrize(
    ("name", "dialect"),
    [
        ("titanic/train.csv", {}),
        ("titanic/test.csv", {}),
        ("iris/iris.csv", {}),
        ("iris/iris_noheader.csv", {"names": [f"column_{n}" for n in range(1, 6)]}),
        ("penguins/penguins.csv", {}),
        ("gbk/penguins-chinese.csv", {"encoding": "gbk"}),
        ("wine_quality/winequality-red.csv", {"delimiter": ";"}),
        ("wine_quality/winequality-white.csv", {"delimiter": ";"}),
        ("decimal_comma/AirQualityUCI_clean.csv", {"delimiter": ";"}),
    ],
)
def test_every_cell_equals_pythons_reading(name, dialect, real_data, tmp_path):
    def value(cell, dtype):
        if cell in ("", "NA") or dtype == "string":
            return None if cell in ("", "NA") else cell
        return float(str(np.float32(cell.replace(",", "."))))

    # The air sensors write -200 for a missing value, which Python reads as a number.
    settings = {"not_na": ["-200"]} if "Air" in name else {}
    split = in_order(real_data / "csv" / name, tmp_path, **settings)
    assert plain_rows(split) == [
        {column: value(cell, split.features[column].dtype) for column, cell in row.items()}
        for row in expected_rows(real_data / "csv" / name, **dialect)
    ]
    assert {feature.dtype for feature in split.features.values()} > {"float32"}


def test_wine_quality_becomes_ids_from_zero(real_data, tmp_path):
    table = recordmill.Table(real_data / "csv/wine_quality", label="quality")
    version = build_here(table, tmp_path)
    assert recordmill.open(version).classes == [3, 4, 5, 6, 7, 8, 9]
    assert {record["quality"][0] for record in tf_read(version, "train")} == set(range(7))


def test_csv_spectrum(real_data, tmp_path):
    files = sorted((real_data / "csv/csv_spectrum/csvs").iterdir())
    assert len(files) == 11
    for file in files:
        expected = json.loads((file.parents[1] / "json" / f"{file.stem}.json").read_text())
        if b"\r" not in file.read_bytes():  # Git may have changed the line ends of the CSV alone.
            expected = json.loads(json.dumps(expected).replace("\\r", ""))
        rows = plain_rows(in_order(file, tmp_path / file.stem))
        assert [{k: "" if v is None else str(v) for k, v in r.items()} for r in rows] == expected


def test_the_scores_in_the_guide_to_leaks(real_data, tmp_path):
    root = Path(__file__).parents[2]
    source = real_data / "csv/wine_quality/winequality-white.csv"
    table, printed = recordmill.Table(source, label="quality", task="classify"), []
    for name in "leaky", "wine":
        recordmill.build(table, tmp_path / name, allow_leaks=name == "leaky")
        command = sys.executable, root / "examples/nearest_neighbour.py", tmp_path / name
        printed.append(subprocess.check_output(command, text=True))
    assert printed == re.findall("accuracy: .*\n", (root / "docs/guides/leaks.md").read_text())
    assert recordmill.verify(tmp_path / "leaky").leaks == {"val": 307}

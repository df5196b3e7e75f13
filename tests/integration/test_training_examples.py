import csv
import runpy
from pathlib import Path

import numpy as np


def run(name, *arguments):
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / name))
    return example["main"]([*map(str, arguments)])


def rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def test_mnist(real_data, tmp_path):
    assert run("train_mnist.py", real_data / "mnist", tmp_path) >= 0.95


def test_titanic(real_data, tmp_path):
    assert run("train_titanic.py", real_data / "csv/titanic", tmp_path) >= 0.75
    passengers, answers = (
        rows(real_data / "csv/titanic/test.csv"),
        rows(tmp_path / "submission.csv"),
    )
    assert [row["PassengerId"] for row in answers] == [row["PassengerId"] for row in passengers]
    assert list(answers[0]) == ["PassengerId", "Survived"]
    assert {row["Survived"] for row in answers} == {"0", "1"}
    # Most women survived and most men did not. Answers out of line would agree half of the time.
    pairs = zip(passengers, answers, strict=True)
    assert np.mean([(p["Sex"] == "female") == (a["Survived"] == "1") for p, a in pairs]) > 0.8


def test_cats_and_dogs(real_data, tmp_path, capsys):
    model = run("train_photos.py", real_data / "catsdogs", tmp_path, "--steps", 5)
    assert model.optimizer.iterations == 5
    assert 0 < model.history.history["val_loss"][0] < 1
    assert capsys.readouterr().out.endswith(("looks like: 'cat'\n", "looks like: 'dog'\n"))

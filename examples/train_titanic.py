"""Trains on Kaggle's Titanic table, and writes OUTPUT/submission.csv for its test.csv.

python examples/train_titanic.py TITANIC_FOLDER OUTPUT
"""

import argparse
import csv
from collections.abc import Sequence
from pathlib import Path

import keras

import recordmill

FEATURES = ["Pclass", "Sex", "Age", "SibSp", "Parch", "Fare", "Embarked"]


def main(argv: Sequence[str] | None = None) -> float:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("titanic", type=Path)
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args(argv)

    table = recordmill.Table(arguments.titanic / "train.csv", label="Survived", key="PassengerId")
    data = recordmill.build(
        table, arguments.output, splits={"test": arguments.titanic / "test.csv"}
    )
    options = {"batch_size": 32, "features": FEATURES, "dense": True, "normalize": "train"}
    train = recordmill.load(data.path, "train", as_supervised=True, shuffle=True, seed=0, **options)
    val = recordmill.load(data.path, "val", as_supervised=True, **options)

    keras.utils.set_random_seed(0)
    model = keras.Sequential(
        [keras.layers.Dense(32, activation="relu"), keras.layers.Dense(2, activation="softmax")]
    )
    optimizer = keras.optimizers.Adam(0.01)
    model.compile(optimizer, "sparse_categorical_crossentropy", metrics=["accuracy"])
    model.fit(train, epochs=10, shuffle=False)
    _, accuracy = model.evaluate(val)
    print(f"Accuracy on val: {accuracy:.1%}")

    # The test split keeps the order of its file, so ids and predictions line up.
    passengers = data["test"].to_numpy(features=["PassengerId"])["PassengerId"]
    predictions = model.predict(recordmill.load(data.path, "test", **options)).argmax(axis=1)
    with open(arguments.output / "submission.csv", "w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["PassengerId", "Survived"])
        writer.writerows(zip(passengers, (data.classes[n] for n in predictions), strict=True))
    return accuracy


if __name__ == "__main__":
    main()

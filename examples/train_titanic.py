"""Trains on Kaggle's Titanic table, and writes OUTPUT/submission.csv for its test.csv.

python examples/train_titanic.py TITANIC_FOLDER OUTPUT
"""

import argparse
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

    predictions = data["test"].predict(model.predict_on_batch, **options)
    predictions.to_csv(arguments.output / "submission.csv", header=["PassengerId", "Survived"])
    return accuracy


if __name__ == "__main__":
    main()

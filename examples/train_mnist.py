"""Trains a small network on MNIST's IDX files.

python examples/train_mnist.py MNIST_FOLDER OUTPUT
"""

import argparse
from collections.abc import Sequence

import keras

import recordmill


def main(argv: Sequence[str] | None = None) -> float:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("digits")
    parser.add_argument("output")
    arguments = parser.parse_args(argv)

    data = recordmill.build(recordmill.Arrays(arguments.digits), arguments.output)
    options = {"batch_size": 64, "as_supervised": True, "normalize": "unit", "cache": True}
    train = recordmill.load(data.path, "train", shuffle=True, seed=0, **options)
    val = recordmill.load(data.path, "val", **options)

    keras.utils.set_random_seed(0)
    model = keras.Sequential(
        [
            keras.layers.Conv2D(16, 5, strides=2, activation="relu"),
            keras.layers.Conv2D(32, 3, activation="relu"),
            keras.layers.MaxPool2D(),
            keras.layers.Flatten(),
            keras.layers.Dense(len(data.classes), activation="softmax"),
        ]
    )
    optimizer = keras.optimizers.Adam(0.003)
    model.compile(optimizer, "sparse_categorical_crossentropy", metrics=["accuracy"])
    model.fit(train, epochs=4, shuffle=False)
    _, accuracy = model.evaluate(val)
    print(f"Accuracy on val: {accuracy:.1%}")
    return accuracy


if __name__ == "__main__":
    main()

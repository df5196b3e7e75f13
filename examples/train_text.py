"""Sorts news articles by topic, from a folder of text files for each, as in the BBC set.

python examples/train_text.py ARTICLES OUTPUT
"""

import argparse
from collections.abc import Sequence

import keras

import recordmill


def main(argv: Sequence[str] | None = None) -> float:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("articles")
    parser.add_argument("output")
    arguments = parser.parse_args(argv)

    data = recordmill.build(recordmill.Texts(arguments.articles), arguments.output)
    train = recordmill.load(data, batch_size=32, as_supervised=True, shuffle=True)
    val = recordmill.load(data, "val", batch_size=32, as_supervised=True)

    keras.utils.set_random_seed(0)
    words = keras.layers.TextVectorization(10_000, output_mode="multi_hot")
    words.adapt(train.map(lambda text, label: text))
    model = keras.Sequential([words, keras.layers.Dense(len(data.classes), activation="softmax")])
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    history = model.fit(train, epochs=4, validation_data=val, shuffle=False)
    return history.history["val_accuracy"][-1]


if __name__ == "__main__":
    main()

"""Trains on augmented photos, such as Kaggle's cats and dogs, then classifies one from its file.

python examples/train_photos.py PHOTOS OUTPUT [--steps N]
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import keras

import recordmill


def main(argv: Sequence[str] | None = None) -> keras.Model:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("output")
    parser.add_argument("--steps", type=int, default=500)
    arguments = parser.parse_args(argv)

    data = recordmill.build(recordmill.Images(arguments.photos, size=64), arguments.output)
    options = {"batch_size": 32, "as_supervised": True, "normalize": "train"}
    augment = recordmill.Augment(flip=True, crop=0.8, brightness=0.1)
    train = recordmill.load(data.path, shuffle=True, epochs=None, augment=augment, **options)
    val = recordmill.load(data.path, "val", **options)

    model = keras.Sequential(
        [
            *(keras.layers.Conv2D(n, 3, strides=2, activation="relu") for n in (16, 32, 64)),
            keras.layers.GlobalAvgPool2D(),
            keras.layers.Dense(len(data.classes), activation="softmax"),
        ]
    )
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    model.fit(train, steps_per_epoch=arguments.steps, validation_data=val, shuffle=False)

    key = data["val"][0]["key"]
    image = data.preprocess(arguments.photos / key, normalize="train")
    print(f"{key!r} looks like: {data.classes[model.predict(image[None]).argmax()]!r}")
    return model


if __name__ == "__main__":
    main()

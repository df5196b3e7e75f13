"""Classifies seconds of video, from a folder of files for each class, as in the POCUS lung set.

That set's 34 files show that it works. They are too few for a score to mean much.

python examples/train_video.py VIDEOS OUTPUT
"""

import argparse
from collections.abc import Sequence

import keras

import recordmill


def main(argv: Sequence[str] | None = None) -> dict[str, list[float]]:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos")
    parser.add_argument("output")
    arguments = parser.parse_args(argv)

    videos = recordmill.Video(arguments.videos, size=32, frames=4, clip=1)
    data = recordmill.build(videos, arguments.output)
    options = {"batch_size": 16, "as_supervised": True, "normalize": "train"}
    train = recordmill.load(data, shuffle=True, augment=recordmill.Augment(flip=True), **options)
    val = recordmill.load(data, "val", **options)

    keras.utils.set_random_seed(0)
    model = keras.Sequential(
        [
            keras.Input(data.schema["video"].shape),
            *(keras.layers.Conv3D(n, (2, 3, 3), (1, 2, 2), activation="relu") for n in (16, 32)),
            keras.layers.Flatten(),
            keras.layers.Dense(len(data.classes), activation="softmax"),
        ]
    )
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    return model.fit(train, epochs=8, validation_data=val, shuffle=False).history


if __name__ == "__main__":
    main()

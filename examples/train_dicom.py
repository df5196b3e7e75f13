"""Learns to take noise out of DICOM slices, and validates on patients that the model never saw.

It needs no labels, so any folder of scans will do, such as one with a DICOMDIR.

python examples/train_dicom.py SCANS OUTPUT
"""

import argparse
from collections.abc import Sequence

import keras

import recordmill


def main(argv: Sequence[str] | None = None) -> dict[str, list[float]]:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scans")
    parser.add_argument("output")
    parser.add_argument("--size", type=int, default=16)
    arguments = parser.parse_args(argv)

    scans = recordmill.Images(arguments.scans, size=arguments.size, labels="none")
    data = recordmill.build(scans, arguments.output)
    train, val = (
        recordmill.load(data, name, batch_size=4, shuffle=name == "train", normalize="train").map(
            lambda batch: (batch["image"], batch["image"])
        )
        for name in ("train", "val")
    )

    keras.utils.set_random_seed(0)
    model = keras.Sequential(
        [
            keras.Input(data.schema["image"].shape),
            keras.layers.GaussianNoise(0.3),
            keras.layers.Conv2D(16, 3, padding="same", activation="relu"),
            keras.layers.Conv2D(1, 3, padding="same"),
        ]
    )
    model.compile("adam", "mean_squared_error")
    return model.fit(train, epochs=20, validation_data=val, shuffle=False).history


if __name__ == "__main__":
    main()

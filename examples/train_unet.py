"""Trains a small U-Net on images with masks, and scores it on val.

python examples/train_unet.py SOURCE OUTPUT [--steps N]
"""

import argparse
from collections.abc import Sequence

import keras

import recordmill


def convolved(values: keras.KerasTensor, filters: int) -> keras.KerasTensor:
    return keras.layers.Conv2D(filters, 3, padding="same", activation="relu")(values)


def make_model(classes: int) -> keras.Model:
    values = image = keras.Input((None, None, 3))
    skipped = []
    for filters in 8, 16:
        skipped.append(convolved(values, filters))
        values = keras.layers.MaxPool2D()(skipped[-1])
    values = convolved(values, 32)
    for earlier in reversed(skipped):
        values = keras.layers.Concatenate()([keras.layers.UpSampling2D()(values), earlier])
        values = convolved(values, earlier.shape[-1])
    return keras.Model(image, keras.layers.Conv2D(classes, 1)(values))


def main(argv: Sequence[str] | None = None) -> float:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("output")
    parser.add_argument("--steps", type=int, default=200)
    arguments = parser.parse_args(argv)

    keras.utils.set_random_seed(0)
    source = recordmill.Images(arguments.source, size=256, resize="pad")
    data = recordmill.build(source, arguments.output)
    options = {"batch_size": 6, "as_supervised": True, "normalize": "train"}
    augment = recordmill.Augment(flip="both", rotation=20, crop=64)
    train = recordmill.load(data, shuffle=True, seed=0, epochs=None, augment=augment, **options)

    # Padding, and the corners that a rotation leaves empty, must not count.
    classes, ignore = len(data.classes), data.schema["mask"].ignore
    model = make_model(classes)
    model.compile(
        keras.optimizers.Adam(0.003),
        keras.losses.SparseCategoricalCrossentropy(from_logits=True, ignore_class=ignore),
        metrics=[keras.metrics.MeanIoU(classes, ignore_class=ignore, sparse_y_pred=False)],
    )
    model.fit(train, steps_per_epoch=arguments.steps, shuffle=False, verbose=2)
    _, score = model.evaluate(recordmill.load(data, "val", **options), verbose=0)
    print(f"Mean intersection over union on val: {score:.3f}")
    return score


if __name__ == "__main__":
    main()

"""Trains on the Free Spoken Digit Dataset, and validates on speakers that the model never heard.

Its files are named DIGIT_SPEAKER_TAKE.wav.

python examples/train_spoken_digits.py RECORDINGS OUTPUT [--epochs N]
"""

import argparse
from collections.abc import Sequence

import keras

import recordmill


def main(argv: Sequence[str] | None = None) -> float:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings")
    parser.add_argument("output")
    parser.add_argument("--epochs", type=int, default=30)
    arguments = parser.parse_args(argv)

    digits = recordmill.Audio(arguments.recordings, label_pattern=r"^(\d)_", duration=1)
    data = recordmill.build(digits, arguments.output, group_by=r"_([a-z]+)_")
    train = recordmill.load(data, batch_size=16, as_supervised=True, shuffle=True, seed=0)
    val = recordmill.load(data, "val", batch_size=16, as_supervised=True)

    keras.utils.set_random_seed(0)
    audio = data.schema["audio"]
    model = keras.Sequential(
        [
            keras.Input(audio.shape),
            keras.layers.Flatten(),
            keras.layers.MelSpectrogram(256, 128, sampling_rate=audio.sample_rate, num_mel_bins=24),
            keras.layers.LayerNormalization(axis=(1, 2), center=False, scale=False),
            keras.layers.Permute((2, 1)),  # Time comes first, and the frequencies are channels.
            *(keras.layers.Conv1D(64, 5, strides=n, activation="relu") for n in (1, 2)),
            keras.layers.GlobalMaxPool1D(),
            keras.layers.Dropout(0.3),
            keras.layers.Dense(len(data.classes), activation="softmax"),
        ]
    )
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    history = model.fit(train, epochs=arguments.epochs, validation_data=val, shuffle=False)
    return history.history["val_accuracy"][-1]


if __name__ == "__main__":
    main()

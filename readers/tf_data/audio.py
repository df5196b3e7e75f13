"""Stored WAV files to tensors."""

import tensorflow as tf

from recordmill.schemas.features import Waveform

_FORMAT_AT, _SAMPLES_AT = 20, 44


def decode_audio(feature: Waveform, data: tf.Tensor) -> tf.Tensor:
    """Return the samples of one stored file."""

    def floats() -> tf.Tensor:
        samples = tf.io.decode_raw(tf.strings.substr(data, _SAMPLES_AT, -1), tf.float32)
        return tf.reshape(samples, [-1, feature.shape[1]])

    has_floats = tf.strings.substr(data, _FORMAT_AT, 1) == b"\3"
    return tf.cond(has_floats, floats, lambda: tf.audio.decode_wav(data).audio)

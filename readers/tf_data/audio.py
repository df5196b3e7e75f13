"""Stored WAV files to tensors."""

import tensorflow as tf

from recordmill.schemas.features import Waveform


def decode_audio(feature: Waveform, data: tf.Tensor) -> tf.Tensor:
    """Return the samples of one stored file, or silence if it is missing."""

    def decode() -> tf.Tensor:
        return tf.audio.decode_wav(data).audio

    if not feature.optional:
        return decode()
    return tf.cond(data == b"", lambda: tf.zeros(feature.empty_shape), decode)

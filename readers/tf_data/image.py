"""Stored image files to tensors."""

import tensorflow as tf

from recordmill.schemas.features import Frames, Image


def decode_image(feature: Image, data: tf.Tensor) -> tf.Tensor:
    """Return the pixels of one stored file."""
    channels = feature.shape[2]

    def jpeg() -> tf.Tensor:
        # It reads PNG too. The accurate method gives the pixels that `open` gives.
        return tf.io.decode_jpeg(data, channels, dct_method="INTEGER_ACCURATE")

    def other() -> tf.Tensor:
        return tf.io.decode_image(data, channels, expand_animations=False)

    if channels == 4 or feature.encoding == "png":
        return tf.io.decode_png(data, channels, feature.dtype)
    return tf.cond(tf.io.is_jpeg(data), jpeg, other) if feature.encoding == "original" else jpeg()


def decode_frames(feature: Frames, files: tf.Tensor) -> tf.Tensor:
    """Return one example's JPEGs as one tensor."""

    def decode(data: tf.Tensor) -> tf.Tensor:
        return tf.io.decode_jpeg(data, 3, dct_method="INTEGER_ACCURATE")

    return tf.map_fn(decode, files, fn_output_signature=tf.uint8)

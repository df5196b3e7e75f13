"""Stored masks to tensors."""

import tensorflow as tf

from recordmill.schemas.annotation_features import ClassMask, InstanceMasks


def decode_class_mask(feature: ClassMask, data: tf.Tensor) -> tf.Tensor:
    """Return the class ids of one PNG."""
    return tf.io.decode_png(data, 1, feature.dtype)


def decode_instance_masks(feature: InstanceMasks, files: tf.Tensor) -> tf.Tensor:
    """Return one example's PNGs as one tensor."""

    def decode(data: tf.Tensor) -> tf.Tensor:
        return tf.io.decode_png(data, 1)[..., 0]

    return tf.cond(
        tf.size(files) > 0,
        lambda: tf.map_fn(decode, files, fn_output_signature=tf.uint8),
        lambda: tf.zeros(feature.empty_shape, tf.uint8),
    )

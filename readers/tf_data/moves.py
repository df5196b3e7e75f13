"""Moving an example's annotations along with its pixels."""

from typing import Any, NamedTuple

import tensorflow as tf

from recordmill.schemas.annotation_features import Boxes, ClassMask, InstanceMasks, Keypoints
from recordmill.schemas.schema import Schema

_LEAST_SIDE = 0.5
"""A box of which fewer pixels than this are left, across or down, is gone."""


class Move(NamedTuple):
    """The point (x, y) of the new image is (a*x + b*y + c, d*x + e*y + f) of the old one.

    Points are in pixels from the top left corner, so the first pixel's middle is (0.5, 0.5).
    """

    abcdef: tf.Tensor
    old_size: tf.Tensor
    new_size: tf.Tensor
    """Height and width."""


def moved(example: dict[str, Any], schema: Schema, move: Move) -> dict[str, Any]:
    """Return an example with its annotations moved, less the objects that leave the image."""
    example, kept = dict(example), None
    for name, feature in schema.annotations.items():
        values = example[name]
        match feature:
            case Boxes():
                example[name], kept = _boxes(values, move)
            case Keypoints(mirrored=mirrored):
                example[name] = _keypoints(values, mirrored, move)
            case InstanceMasks():
                example[name] = _pixels(values[..., None], 0, move)[..., 0]
            case ClassMask(ignore=ignore):
                example[name] = _pixels(values[None], ignore, move)[0]
    for name, feature in schema.annotations.items():
        if kept is not None and not isinstance(feature, ClassMask):
            example[name] = tf.boolean_mask(example[name], kept)
    return example


def _points(points: tf.Tensor, move: Move) -> tuple[tf.Tensor, tf.Tensor]:
    """Move points, as fractions y and x of the image. Return them clipped, and which are inside."""
    a, b, c, d, e, f = tf.unstack(move.abcdef)
    old, new = tf.cast(move.old_size, tf.float32), tf.cast(move.new_size, tf.float32)
    y, x = points[..., 0] * old[0] - f, points[..., 1] * old[1] - c
    places = tf.stack([a * y - d * x, e * x - b * y], -1) / (a * e - b * d) / new
    is_inside = tf.reduce_all((places >= -1e-6) & (places <= 1 + 1e-6), -1, keepdims=True)
    return tf.clip_by_value(places, 0, 1), is_inside


def _boxes(boxes: tf.Tensor, move: Move) -> tuple[tf.Tensor, tf.Tensor]:
    """Return the clipped box around each box's four corners, and which boxes are left."""
    corners = tf.gather(boxes, [[0, 1], [0, 3], [2, 1], [2, 3]], axis=1)
    points, is_inside = _points(corners, move)
    low, high = tf.reduce_min(points, 1), tf.reduce_max(points, 1)
    sides = (high - low) * tf.cast(move.new_size, tf.float32)
    is_whole = tf.reduce_all(is_inside, [1, 2])
    return tf.concat([low, high], 1), is_whole | tf.reduce_all(sides >= _LEAST_SIDE, 1)


def _keypoints(points: tf.Tensor, mirrored: Any, move: Move) -> tf.Tensor:
    a, b, _, d, e, _ = tf.unstack(move.abcdef)
    is_mirror_image = a * e < b * d
    points = tf.where(is_mirror_image, tf.gather(points, mirrored, axis=1), points)
    places, is_inside = _points(points, move)
    points = tf.concat([places, points[..., 2:]], -1)
    return tf.where(is_inside & (points[..., 2:] > 0), points, 0.0)


def _pixels(masks: tf.Tensor, outside: int, move: Move) -> tf.Tensor:
    # TensorFlow's own points are the middles of pixels.
    a, b, c, d, e, f = tf.unstack(move.abcdef)
    transform = [a, b, c + (a + b) / 2 - 0.5, d, e, f + (d + e) / 2 - 0.5, 0.0, 0.0]
    result = tf.raw_ops.ImageProjectiveTransformV3(
        images=masks if masks.dtype == tf.uint8 else tf.cast(masks, tf.int32),
        transforms=[transform],
        output_shape=move.new_size,
        fill_value=outside,
        interpolation="NEAREST",
        fill_mode="CONSTANT",
    )
    return tf.cast(result, masks.dtype)

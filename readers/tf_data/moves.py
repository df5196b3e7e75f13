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

    abcdef: list[Any]
    old_size: tf.Tensor
    new_size: tf.Tensor
    """Height and width."""


def moved(example: dict[str, Any], schema: Schema, move: Move) -> dict[str, Any]:
    """Return an example with its annotations moved, less the objects that leave the image."""
    example, kept = dict(example), None
    backward = tf.reshape(tf.stack([tf.cast(each, tf.float32) for each in move.abcdef]), [2, 3])
    for name, feature in schema.annotations.items():
        values = example[name]
        match feature:
            case Boxes():
                example[name], kept = _boxes(values, backward, move)
            case Keypoints(mirrored=mirrored):
                example[name] = _keypoints(values, mirrored, backward, move)
            case InstanceMasks():
                example[name] = _pixels(values[..., None], 0, backward, move)[..., 0]
            case ClassMask(ignore=ignore):
                example[name] = _pixels(values[None], ignore, backward, move)[0]
    for name, feature in schema.annotations.items():
        if kept is not None and not isinstance(feature, ClassMask):
            example[name] = tf.boolean_mask(example[name], kept)
    return example


def _points(ys: tf.Tensor, xs: tf.Tensor, backward: tf.Tensor, move: Move) -> tuple[Any, Any]:
    """Move points, which are fractions of the old image, and return fractions of the new."""
    a, b, c, d, e, f = tf.unstack(tf.reshape(backward, [6]))
    old, new = tf.cast(move.old_size, tf.float32), tf.cast(move.new_size, tf.float32)
    x, y, determinant = xs * old[1] - c, ys * old[0] - f, a * e - b * d
    return (a * y - d * x) / determinant / new[0], (e * x - b * y) / determinant / new[1]


def _boxes(boxes: tf.Tensor, backward: tf.Tensor, move: Move) -> tuple[tf.Tensor, tf.Tensor]:
    """Return the clipped box around each box's four corners, and which boxes are left."""
    corners = (tf.gather(boxes, places, axis=1) for places in ([0, 0, 2, 2], [1, 3, 1, 3]))
    points = tf.stack(_points(next(corners), next(corners), backward, move), -1)
    low, high = (tf.clip_by_value(end(points, 1), 0, 1) for end in (tf.reduce_min, tf.reduce_max))
    sides = (high - low) * tf.cast(move.new_size, tf.float32)
    is_whole = tf.reduce_all((points >= -1e-6) & (points <= 1 + 1e-6), [1, 2])
    return tf.concat([low, high], 1), is_whole | tf.reduce_all(sides >= _LEAST_SIDE, 1)


def _keypoints(points: tf.Tensor, mirrored: Any, backward: tf.Tensor, move: Move) -> tf.Tensor:
    is_mirror_image = backward[0, 0] * backward[1, 1] < backward[0, 1] * backward[1, 0]
    points = tf.where(is_mirror_image, tf.gather(points, mirrored, axis=1), points)
    place = tf.stack(_points(points[..., 0], points[..., 1], backward, move), -1)
    is_inside = tf.reduce_all((place >= -1e-6) & (place <= 1 + 1e-6), -1, keepdims=True)
    points = tf.concat([tf.clip_by_value(place, 0, 1), points[..., 2:]], -1)
    return tf.where(is_inside & (points[..., 2:] > 0), points, 0.0)


def _pixels(masks: tf.Tensor, outside: int, backward: tf.Tensor, move: Move) -> tf.Tensor:
    # TensorFlow's own points are the middles of pixels.
    shift = backward[:, 2:] + tf.reduce_sum(backward[:, :2], 1, keepdims=True) / 2 - 0.5
    transform = tf.concat([tf.reshape(tf.concat([backward[:, :2], shift], 1), [6]), [0.0, 0.0]], 0)
    result = tf.raw_ops.ImageProjectiveTransformV3(
        images=masks if masks.dtype == tf.uint8 else tf.cast(masks, tf.int32),
        transforms=transform[None],
        output_shape=move.new_size,
        fill_value=outside,
        interpolation="NEAREST",
        fill_mode="CONSTANT",
    )
    return tf.cast(result, masks.dtype)

"""Random changes to one example, each drawn from a seed that it is given."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from recordmill.readers.tf_data.moves import Move, moved
from recordmill.schemas.annotation_features import ClassMask, InstanceMasks
from recordmill.schemas.read_options import Augment
from recordmill.schemas.schema import Schema

_ERASED_SIDES = 0.15, 0.55

_Moved = tuple[tf.Tensor, list[Any]]
"""An image, and the `abcdef` of its Move."""


def augment_example(
    example: dict[str, Any], schema: Schema, augment: Augment, seed: tf.Tensor
) -> dict[str, Any]:
    """Return an example with its images changed, and its annotations moved with them."""
    annotations, changed, moves = schema.annotations, dict(example), list[Move]()
    # A reflection would show objects that have no box.
    fill = "CONSTANT" if annotations else "REFLECT"
    for name in schema.images:  # One seed, so that an example's images move together.
        changed[name], moves = augment_image(example[name], augment, seed, fill)
    for name in (it for it in schema.with_pixels if it not in schema.images):  # And all frames.
        changed[name] = tf.map_fn(lambda it: augment_image(it, augment, seed)[0], example[name])
    if not annotations:
        return changed
    for move in moves:
        changed = moved(changed, schema, move)
    sides = changed[next(iter(schema.images))].shape[:2]
    for name, feature in annotations.items():
        shapes = {ClassMask: [*sides, 1], InstanceMasks: [None, *sides]}
        changed[name] = tf.ensure_shape(changed[name], shapes.get(type(feature), feature.shape))
    return changed


def augment_image(
    image: tf.Tensor, augment: Augment, seed: tf.Tensor, fill: str = "REFLECT"
) -> tuple[tf.Tensor, list[Move]]:
    """Return pixels of the same dtype, and how they moved. Only a crop in pixels resizes them."""
    seeds = iter(tf.unstack(tf.random.experimental.stateless_split(seed, 8)))
    shape, dtype, moves = image.shape, image.dtype, []

    def move(step: Callable[..., _Moved], image: tf.Tensor, *arguments: Any) -> tf.Tensor:
        changed, abcdef = step(image, next(seeds), *arguments)
        numbers = tf.stack([tf.cast(each, tf.float32) for each in abcdef])
        moves.append(Move(numbers, tf.shape(image)[:2], tf.shape(changed)[:2]))
        return changed

    if augment.flip and augment.flip != "vertical":
        image = move(_flip, image, 1)
    if augment.flip in ("vertical", "both"):
        image = move(_flip, image, 0)
    if augment.scale or augment.rotation:
        image = move(_turn_and_zoom, image, augment, fill)
    if isinstance(side := augment.crop, int):
        image, shape = move(_crop_square, image, side), (side, side, shape[2])
    elif side < 1:
        image = move(_crop_share, image, side)
    if augment.brightness or augment.contrast:
        white = tf.reduce_max(image) - tf.reduce_min(image) if dtype.is_floating else dtype.max
        image = _relight(tf.cast(image, tf.float32), augment, white, next(seeds), next(seeds))
    if augment.blur:
        image = _blur(tf.cast(image, tf.float32), augment.blur, next(seeds))
    if image.dtype != dtype:
        image = tf.saturate_cast(image + 0.5, dtype)
    if augment.erase:
        image = _erase(image, augment.erase, next(seeds))
    return tf.ensure_shape(image, shape), moves


def augment_arrays(
    example: dict[str, Any], schema: Schema, augment: Augment, seed: tuple[int, int]
) -> dict[str, Any]:
    """Like `augment_example`, for NumPy values."""
    tensors = {name: tf.constant(np.asarray(example[name])) for name in schema.features}
    changed = augment_example(tensors, schema, augment, tf.constant(seed))
    return {name: values.numpy() for name, values in changed.items()}


def _draws(count: int, seed: tf.Tensor) -> list[tf.Tensor]:
    return list(tf.unstack(tf.random.stateless_uniform([count], seed)))


def _size(image: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.shape(image)[:2], tf.float32)


def _flip(image: tf.Tensor, seed: tf.Tensor, axis: int) -> _Moved:
    flips = tf.random.stateless_uniform([], seed) < 0.5
    scale, shift = tf.where(flips, -1.0, 1.0), tf.where(flips, _size(image)[axis], 0.0)
    flipped = tf.cond(flips, lambda: tf.reverse(image, [axis]), lambda: image)
    return flipped, [scale, 0, shift, 0, 1, 0] if axis else [1, 0, 0, 0, scale, shift]


def _turn_and_zoom(image: tf.Tensor, seed: tf.Tensor, augment: Augment, fill: str) -> _Moved:
    turn, zoom = (2 * draw - 1 for draw in _draws(2, seed))
    angle, zoom = turn * math.radians(augment.rotation), 1 + zoom * augment.scale
    cos, sin = tf.cos(angle) / zoom, tf.sin(angle) / zoom

    def around(y: tf.Tensor, x: tf.Tensor) -> list[Any]:
        """Where each new point is in the old image, with one point held still."""
        return [cos, -sin, x - cos * x + sin * y, sin, cos, y - sin * x - cos * y]

    turned = tf.raw_ops.ImageProjectiveTransformV3(
        images=tf.cast(image, tf.float32)[None],
        transforms=tf.stack([*around(*tf.unstack((_size(image) - 1) / 2)), 0, 0])[None],
        output_shape=tf.shape(image)[:2],
        fill_value=0,
        interpolation="BILINEAR",
        fill_mode=fill,
    )
    return turned[0], around(*tf.unstack(_size(image) / 2))


def _crop_square(image: tf.Tensor, seed: tf.Tensor, side: int) -> _Moved:
    padding = tf.maximum(side - tf.shape(image)[:2], 0) // 2
    if min(size or 0 for size in image.shape[:2]) < side:
        image = tf.image.resize_with_crop_or_pad(
            image, *tf.unstack(tf.maximum(tf.shape(image)[:2], side))
        )
    shape = [side, side, image.shape[2]]
    draws = tf.random.stateless_uniform([3], seed, 0, tf.int32.max, tf.int32)
    start = draws % (tf.shape(image) - shape + 1)
    top, left = tf.unstack(start[:2] - padding)
    return tf.slice(image, start, shape), [1, 0, left, 0, 1, top]


def _crop_share(image: tf.Tensor, seed: tf.Tensor, least: float) -> _Moved:
    draw, down, across = _draws(3, seed)
    share = least + (1 - least) * draw
    top, left = down * (1 - share), across * (1 - share)
    box = tf.stack([top, left, tf.minimum(top + share, 1), tf.minimum(left + share, 1)])
    cropped = tf.image.crop_and_resize(image[None], box[None], [0], tf.shape(image)[:2])[0]
    y, x = tf.unstack(box[:2] * (_size(image) - 1) + (1 - share) / 2)  # It joins pixels' middles.
    return cropped, [share, 0, x, 0, share, y]


def _relight(
    image: tf.Tensor, augment: Augment, white: Any, one: tf.Tensor, other: tf.Tensor
) -> tf.Tensor:
    has_alpha = image.shape[2] == 4
    colors = image[..., :3] if has_alpha else image
    if augment.brightness:
        most = white * augment.brightness
        colors += tf.random.stateless_uniform([], one, -most, most)
    if change := augment.contrast:
        colors = tf.image.stateless_random_contrast(colors, 1 - change, 1 + change, other)
    return tf.concat([colors, image[..., 3:]], 2) if has_alpha else colors


def _blur(image: tf.Tensor, most: float, seed: tf.Tensor) -> tf.Tensor:
    radius, deviation = math.ceil(2.5 * most), tf.maximum(most * _draws(1, seed)[0], 0.01)
    offsets = tf.range(-radius, radius + 1, dtype=tf.float32)
    weights = tf.nn.softmax(-0.5 * (offsets / deviation) ** 2)
    # Two passes down the columns, with edges repeated: padding with black would darken them.
    for _ in range(2):
        height = tf.shape(image)[0]
        padded = tf.gather(
            image, tf.clip_by_value(tf.range(-radius, height + radius), 0, height - 1)
        )
        columns = tf.reshape(padded, [1, height + 2 * radius, 1, -1])
        kernel = tf.tile(tf.reshape(weights, [-1, 1, 1, 1]), [1, 1, tf.shape(columns)[3], 1])
        blurred = tf.nn.depthwise_conv2d(columns, kernel, [1, 1, 1, 1], "VALID")
        image = tf.transpose(tf.reshape(blurred, tf.shape(image)), [1, 0, 2])
    return image


def _erase(image: tf.Tensor, share: float, seed: tf.Tensor) -> tf.Tensor:
    chance, *draws = _draws(5, seed)
    least, most = _ERASED_SIDES
    spans = []
    for size, length, place in zip(tf.unstack(_size(image)), draws[:2], draws[2:], strict=True):
        length = tf.math.ceil(size * (least + (most - least) * length))
        offsets = tf.range(size) - tf.floor(place * (size - length + 1))
        spans.append((offsets >= 0) & (offsets < length))
    erased = (spans[0] & (chance < share))[:, None, None] & spans[1][None, :, None]
    return image * tf.cast(~erased, image.dtype)

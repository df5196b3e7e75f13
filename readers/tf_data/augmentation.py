"""Random changes to one image, each drawn from a seed that it is given."""

import math

import tensorflow as tf

from recordmill.formats.images.pixels import Pixels
from recordmill.schemas.read_options import Augment

_ERASED_SIDES = 0.15, 0.55


def augment_image(image: tf.Tensor, augment: Augment, seed: tf.Tensor) -> tf.Tensor:
    """Return pixels of the same dtype, changed. Only a crop in pixels changes their shape."""
    seeds = iter(tf.unstack(tf.random.experimental.stateless_split(seed, 8)))
    shape, dtype = image.shape, image.dtype
    if augment.flip and augment.flip != "vertical":
        image = tf.image.stateless_random_flip_left_right(image, next(seeds))
    if augment.flip in ("vertical", "both"):
        image = tf.image.stateless_random_flip_up_down(image, next(seeds))
    if augment.scale or augment.rotation:
        image = _turn_and_zoom(tf.cast(image, tf.float32), augment, next(seeds))
    if isinstance(side := augment.crop, int):
        image, shape = _crop_square(image, side, next(seeds)), (side, side, shape[2])
    elif side < 1:
        image = _crop_share(image, side, next(seeds))
    if augment.brightness or augment.contrast:
        image = _relight(tf.cast(image, tf.float32), augment, dtype.max, next(seeds), next(seeds))
    if augment.blur:
        image = _blur(tf.cast(image, tf.float32), augment.blur, next(seeds))
    if image.dtype != dtype:
        image = tf.saturate_cast(image + 0.5, dtype)
    if augment.erase:
        image = _erase(image, augment.erase, next(seeds))
    return tf.ensure_shape(image, shape)


def augment_pixels(pixels: Pixels, augment: Augment, seed: tuple[int, int]) -> Pixels:
    """Like `augment_image`, for an array."""
    changed: Pixels = augment_image(tf.constant(pixels), augment, tf.constant(seed)).numpy()
    return changed


def _draws(count: int, seed: tf.Tensor) -> list[tf.Tensor]:
    return list(tf.unstack(tf.random.stateless_uniform([count], seed)))


def _size(image: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.shape(image)[:2], tf.float32)


def _turn_and_zoom(image: tf.Tensor, augment: Augment, seed: tf.Tensor) -> tf.Tensor:
    turn, zoom = (2 * draw - 1 for draw in _draws(2, seed))
    angle, zoom = turn * math.radians(augment.rotation), 1 + zoom * augment.scale
    cos, sin = tf.cos(angle) / zoom, tf.sin(angle) / zoom
    y, x = tf.unstack((_size(image) - 1) / 2)
    # Where each new pixel is in the old image, with the middle held still.
    transform = [cos, -sin, x - cos * x + sin * y, sin, cos, y - sin * x - cos * y, 0, 0]
    return tf.raw_ops.ImageProjectiveTransformV3(
        images=image[None],
        transforms=tf.stack(transform)[None],
        output_shape=tf.shape(image)[:2],
        fill_value=0,
        interpolation="BILINEAR",
        fill_mode="REFLECT",
    )[0]


def _crop_square(image: tf.Tensor, side: int, seed: tf.Tensor) -> tf.Tensor:
    if min(size or 0 for size in image.shape[:2]) < side:
        image = tf.image.resize_with_crop_or_pad(
            image, *tf.unstack(tf.maximum(tf.shape(image)[:2], side))
        )
    return tf.image.stateless_random_crop(image, [side, side, image.shape[2]], seed)


def _crop_share(image: tf.Tensor, least: float, seed: tf.Tensor) -> tf.Tensor:
    draw, down, across = _draws(3, seed)
    share = least + (1 - least) * draw
    top, left = down * (1 - share), across * (1 - share)
    box = tf.stack([top, left, tf.minimum(top + share, 1), tf.minimum(left + share, 1)])
    return tf.image.crop_and_resize(image[None], box[None], [0], tf.shape(image)[:2])[0]


def _relight(
    image: tf.Tensor, augment: Augment, white: int, one: tf.Tensor, other: tf.Tensor
) -> tf.Tensor:
    has_alpha = image.shape[2] == 4
    colors = image[..., :3] if has_alpha else image
    if augment.brightness:
        colors = tf.image.stateless_random_brightness(colors, white * augment.brightness, one)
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

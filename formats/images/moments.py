"""The mean and deviation of pixels, from whole-number sums that any order adds up alike."""

import functools
import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

_ROWS = 256
"""The squares of this many bytes add up exactly in a float32, which is the quickest to add."""
_ONES = np.ones(_ROWS, np.float32)
_CACHED = 2**17
"""This many values stay in the processor's cache."""


def pixel_moments(images: NDArray[Any]) -> NDArray[Any]:
    """Return each image's count of pixels, its channels' sums, and their sums of squares."""
    count, height, width, channels = images.shape
    wide = np.float64 if images.dtype == np.float32 else np.int64
    moments, across = np.zeros((count, 1 + 2 * channels), wide), _ones(width)
    moments[:, 0] = height * width
    if images.dtype != np.uint8:  # No float32 holds the sums of their squares.
        moments[:, 1 : 1 + channels] = images.sum((1, 2), wide)
        moments[:, 1 + channels :] = np.einsum("nhwc,nhwc->nc", images, images, dtype=wide)
        return moments
    step = max(_CACHED // max(height * width * channels, 1), 1)
    for first, top in itertools.product(range(0, count, step), range(0, height, _ROWS)):
        rows = images[first : first + step, top : top + _ROWS]
        sums = _column_sums(rows.reshape(*rows.shape[:2], width * channels))
        by_channel = across @ sums.reshape(len(rows), 2, width, channels)
        moments[first : first + step, 1:] += by_channel.reshape(len(rows), -1).astype(np.int64)
    return moments


def byte_sums(values: NDArray[np.uint8]) -> list[int]:
    """Return the sum of a list of bytes, and that of their squares."""
    padded = np.pad(values, (0, -len(values) % _ROWS)) if len(values) % _ROWS else values
    sums: list[int] = _column_sums(padded.reshape(1, _ROWS, -1)).sum((0, 2), np.int64).tolist()
    return sums


def _column_sums(blocks: NDArray[np.uint8]) -> NDArray[np.float64]:
    """Return the sums and the sums of squares down blocks of at most _ROWS rows."""
    rows, sums = blocks.astype(np.float32), np.empty((len(blocks), 2, blocks.shape[2]))
    down = _ONES[: rows.shape[1]]
    sums[:, 0] = down @ rows
    sums[:, 1] = down @ np.square(rows, out=rows)
    return sums


@functools.lru_cache(64)
def _ones(count: int) -> NDArray[np.float64]:
    return np.ones(count)

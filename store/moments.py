"""The mean and deviation of pixels, from whole-number sums that any order adds up alike."""

import math
from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from recordmill.schemas.features import Image
from recordmill.schemas.schema import Schema, Statistics

_ROWS = 256
"""Up to this many squares of bytes add up exactly in float32, which is the quickest to add."""


def pixel_moments(images: NDArray[np.uint8]) -> NDArray[np.int64]:
    """Return each image's count of pixels, its channels' sums, and their sums of squares."""
    count, height, width, channels = images.shape
    totals = np.zeros((count, 2, width * channels), np.int64)
    for start in range(0, height, _ROWS):
        rows = images[:, start : start + _ROWS].astype(np.float32)
        rows = rows.reshape(count, rows.shape[1], width * channels)
        totals[:, 0] += np.einsum("nhw->nw", rows).astype(np.int64)
        totals[:, 1] += np.einsum("nhw,nhw->nw", rows, rows).astype(np.int64)
    sums = np.einsum("nkwc->nkc", totals.reshape(count, 2, width, channels))
    return np.column_stack([np.full(count, height * width), sums.reshape(count, 2 * channels)])


def with_pixel_statistics(schema: Schema, train: Mapping[Any, int]) -> Schema:
    """Return `schema` with the statistics of its images, from train's contents."""
    statistics = dict(schema.statistics)
    for name, feature in schema.features.items():
        if isinstance(feature, Image) and (pixels := train.get((name, 0))):
            channels = feature.shape[2]
            totals = [train.get((name, 1 + n), 0) for n in range(2 * channels)]
            pairs = list(zip(totals[:channels], totals[channels:], strict=True))
            statistics[name] = Statistics(
                count=pixels,
                channel_means=tuple(total / pixels for total, _ in pairs),
                channel_stds=tuple(math.sqrt(sq * pixels - t * t) / pixels for t, sq in pairs),
            )
    return msgspec.structs.replace(schema, statistics=statistics)

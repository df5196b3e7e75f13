"""An image's fingerprint: a few bytes by which to find its altered copies, and to tell flaws.

A fingerprint has the lowest frequencies of the image in gray, once for all of it and once for its
middle. So a copy that was cropped matches the middle of its original. Versions store these bytes,
and compare them with those of later builds: a change here needs another name for them on disk.
"""

import functools
import hashlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recordmill.formats.images.pixels import Pixels, in_8_bits
from recordmill.formats.images.resizing import shrink

TERMS = 64
FINGERPRINT = np.dtype(
    [
        ("width", "<u4"),
        ("height", "<u4"),
        ("brightness", "u1"),
        ("contrast", "u1"),
        ("edge", "<u2"),
        ("is_symbol", "?"),
        ("views", "i1", (2, TERMS)),
    ]
)
BLANK = 4
"""An image is blank if its gray levels, from 0 to 255, span no more than this."""

Fingerprints = NDArray[Any]

_SIDE = 32
_SMALL_SIDE = 48
_MARGINS = 0, 0.05
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
# Different digits and icons are as alike as the copies of a photo are.
_SYMBOL_STRICTNESS = 25

_FREQUENCIES = 9
_BY_FREQUENCY = sorted(np.ndindex(_FREQUENCIES, _FREQUENCIES), key=lambda it: np.hypot(*it))
_DOWN, _ACROSS = np.array(_BY_FREQUENCY[1 : TERMS + 1]).T
_WEIGHTS = np.hypot(_DOWN, _ACROSS).astype(np.float32)
_CHOSEN = [(_DOWN + at) * 2 * _FREQUENCIES + _ACROSS + at for at in (0, _FREQUENCIES)]
MIRROR = np.where(_ACROSS % 2, -1, 1).astype(np.int8)
"""What mirroring an image multiplies its terms by."""


class Thumbnail(NamedTuple):
    """All that a fingerprint is made of. It is small, so a batch of them can wait."""

    pixels: Pixels
    lines: Pixels
    """Some rows of one channel, in enough detail to show whether any edge is sharp."""
    width: int
    height: int


def thumbnail_of(pixels: Pixels, width: int, height: int) -> Thumbnail:
    """Return the thumbnail of an image whose file has this size."""
    rows, columns, channels = pixels.shape
    pixels = in_8_bits(pixels)
    if max(rows, columns) <= _SMALL_SIDE:
        return Thumbnail(pixels, pixels[..., channels // 3], width, height)
    down, across = max(rows // _SIDE, 1), max(columns // 200, 1)
    lines = pixels[down // 2 :: down, ::across, channels // 3].copy()
    step = max(rows // (2 * _SIDE), 1)  # More rows cost time, and find no more copies.
    return Thumbnail(shrink(pixels[step // 2 :: step], _SIDE), lines, width, height)


def fingerprint_bytes(thumbnails: Sequence[Thumbnail]) -> list[bytes]:
    """Return a FINGERPRINT for each thumbnail."""
    if not thumbnails:
        return []
    found = np.zeros(len(thumbnails), FINGERPRINT)
    pixels, lines, widths, heights = zip(*thumbnails, strict=True)
    _by_shape(_measure, pixels, found)
    found["width"], found["height"] = widths, heights
    _by_shape(_sharpest_edges, lines, found["edge"])
    found["is_symbol"] &= np.maximum(found["width"], found["height"]) <= _SMALL_SIDE
    return list(found.view(f"V{found.itemsize}").tolist())


def similarity(ours: Fingerprints, theirs: Fingerprints) -> NDArray[np.float64]:
    """Return a score of at most 1 for each pair: the cosine of their most alike views."""
    first, second = (unit_vectors(each["views"]) for each in (ours, theirs))
    both_ways = np.concatenate([second, second * MIRROR], axis=1)
    cosines = (first @ both_ways.swapaxes(1, 2)).max(axis=(1, 2)).astype(np.float64)
    scores = 1 - (1 - cosines) * strictness(ours["is_symbol"] & theirs["is_symbol"])
    return np.asarray(scores.round(4).clip(max=1))


def strictness(are_symbols: NDArray[np.bool_]) -> NDArray[np.int64]:
    """Return how many times a difference between two images counts."""
    return np.where(are_symbols, _SYMBOL_STRICTNESS, 1)


def unit_vectors(views: NDArray[np.int8]) -> NDArray[np.float32]:
    """Return views with a length of 1, or 0 if they are of a blank image."""
    vectors = views.astype(np.float32)
    vectors /= np.sqrt(np.maximum(np.einsum("...t,...t", vectors, vectors), 1))[..., None]
    return vectors


def image_hash(stored: Any) -> int:
    """Return a number that only identical bytes share."""
    return int.from_bytes(hashlib.sha256(stored).digest()[:8])


def _by_shape(function: Callable[[Pixels], Any], arrays: Sequence[Pixels], out: Any) -> None:
    """Fill `out` with one call for each shape, as a call costs more than a small image does."""
    rows = defaultdict(list)
    for row, array in enumerate(arrays):
        rows[array.shape].append(row)
    for alike in rows.values():
        for some in (alike[at : at + 256] for at in range(0, len(alike), 256)):
            out[some] = function(np.array([arrays[row] for row in some]))


def _measure(images: Pixels) -> Fingerprints:
    count, height, width, _ = images.shape
    gray, found = _gray(images), np.zeros(count, FINGERPRINT)
    mean, least, most = gray.mean(1, keepdims=True), gray.min(1), gray.max(1)
    found["brightness"], found["contrast"] = mean[:, 0].round(), (most - least).round()
    backgrounds = (gray <= least[:, None] + BLANK).sum(1), (gray >= most[:, None] - BLANK).sum(1)
    found["is_symbol"] = 3 * np.maximum(*backgrounds) > height * width
    waves = _cosines(height) @ (gray - mean).reshape(count, height, width) @ _cosines(width).T
    terms = waves.reshape(count, -1)[:, _CHOSEN] * _WEIGHTS
    # The root keeps one strong feature, such as a horizon, from outweighing all the others.
    terms = np.copysign(np.sqrt(np.abs(terms)), terms)
    found["views"] = (terms * (127 / np.abs(terms).max(2, keepdims=True, initial=1e-3))).round()
    return found


def _gray(images: Pixels) -> NDArray[np.float32]:
    """Return a row of gray levels for each image, as it looks on white."""
    values = images.reshape(-1, images.shape[3]).astype(np.float32)
    gray = values[:, 0] if images.shape[3] == 1 else values[:, :3] @ _LUMA
    if images.shape[3] == 4:
        gray = 255 - (255 - gray) * values[:, 3] / 255
    levels: NDArray[np.float32] = gray.reshape(len(images), -1)
    return levels


def _sharpest_edges(lines: Pixels) -> Any:
    return np.abs(np.diff(lines.astype(np.int16), 2)).max((1, 2), initial=0)


@functools.cache
def _cosines(pixels: int) -> NDArray[np.float32]:
    """Return the DCT of all of a side and then of its middle, integrated over each pixel."""
    frequencies, views = np.arange(_FREQUENCIES)[:, None], []
    for margin in _MARGINS:
        edges = np.clip((np.linspace(0, 1, pixels + 1) - margin) / (1 - 2 * margin), 0, 1)
        integrals = edges * np.sinc(frequencies * edges) / np.where(frequencies, 1, np.sqrt(2))
        views.append(np.diff(integrals))
    return np.concatenate(views).astype(np.float32)

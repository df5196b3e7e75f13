"""Polygons and COCO's run-length encoding (RLE) to pixels and back, by way of pycocotools."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as coco

from recordmill.errors import BadInputError
from recordmill.formats.images.patches import Patch

Runs = Sequence[tuple[int, str]]
"""Each class id with its runs as Kaggle writes them: the first pixel and the length of each."""


class Rle(msgspec.Struct, frozen=True, gc=False):
    """The lengths of runs of 0 and 1, column by column, as a list or in COCO's string."""

    size: tuple[int, int]
    """Height and width."""
    counts: str | list[int]


def fill_polygons(polygons: Sequence[NDArray[Any]], height: int, width: int) -> Patch:
    """Return the union of polygons, each an array of three or more rows of x and y."""
    encoded = coco.frPyObjects([each.ravel().tolist() for each in polygons], height, width)
    return _decoded(coco.merge(encoded))


def decode_rle(rle: Rle, max_pixels: int) -> Patch:
    """Return the pixels of an RLE. Raises BadInputError."""
    return _decoded(_checked(rle, max_pixels))


def encode_rle(mask: NDArray[np.uint8]) -> Rle:
    """The inverse of `decode_rle`."""
    height, width = mask.shape
    return Rle((height, width), coco.encode(np.asfortranarray(mask))["counts"].decode())


def rle_box(rle: Rle, max_pixels: int) -> tuple[float, float, float, float]:
    """Return the left, top, right and bottom of an RLE's pixels. Raises BadInputError."""
    left, top, width, height = coco.toBbox(_checked(rle, max_pixels)).tolist()
    return left, top, left + width, top + height


def fill_runs(runs: Runs, width: int, height: int) -> NDArray[np.int32]:
    """Return the id of each pixel. Runs go down the columns, from 1. Raises BadInputError."""
    pixels = np.zeros(width * height, np.int32)
    for id_, text in runs:
        try:
            starts, lengths = np.array(text.split(), np.int32).astype(np.int64).reshape(-1, 2).T
        except (ValueError, OverflowError):
            raise BadInputError("its EncodedPixels are not pairs of whole numbers") from None
        edges = np.column_stack([starts, starts + lengths])[starts.argsort()].ravel() - 1
        spans = np.diff(edges, prepend=0, append=len(pixels))
        if spans.min() < 0:
            raise BadInputError(
                f"its EncodedPixels overlap, or are not within 1 to {width}x{height} pixels"
            )
        inside = np.repeat(np.arange(len(spans)) % 2 == 1, spans)
        if ((under := pixels[inside]) * (under != id_)).any():
            raise BadInputError("its EncodedPixels give a pixel two classes, which no mask holds")
        pixels[inside] = id_
    return pixels.reshape(width, height).T


def _checked(rle: Rle, max_pixels: int) -> Any:
    """pycocotools trusts the runs, and leaves whatever was in memory where they end early."""
    height, width = rle.size
    runs = _runs(rle.counts) if isinstance(rle.counts, str) else rle.counts
    if min(height, width) < 1 or height * width > max_pixels:
        raise BadInputError(f"its RLE is {width}x{height}, expected 1 to {max_pixels:,} pixels")
    if sum(runs) != height * width or min(runs) < 0:
        raise BadInputError(f"its RLE has runs of {sum(runs):,} pixels, expected {width}x{height}")
    return coco.frPyObjects({"size": [height, width], "counts": runs}, height, width)


def _runs(text: str) -> list[int]:
    """Read COCO's string: five bits a letter, each run as its difference from the last but one."""
    runs, value, bits = list[int](), 0, 0
    for letter in text.encode():
        value, bits = value | ((letter - 48) & 31) << bits, bits + 5
        if not (letter - 48) & 32 or bits > 60:
            value -= 1 << bits if (letter - 48) & 16 else 0
            runs.append(value + runs[-2] if len(runs) > 2 else value)
            value = bits = 0
    return runs


def _decoded(encoded: Any) -> Patch:
    """Decode only the columns that the mask covers."""
    (height, width), edges = encoded["size"], np.cumsum(_runs(encoded["counts"].decode()))
    # Not `toBbox`, which a run of no pixels misleads.
    runs = edges[: len(edges) // 2 * 2].reshape(-1, 2)
    runs = runs[runs[:, 0] < runs[:, 1]]
    if not len(runs):
        return Patch((height, width), np.zeros((0, 0), np.uint8))
    left = int(runs[0, 0] // height)
    across = int((runs[-1, 1] - 1) // height) + 1 - left
    lengths = np.diff(edges.clip(left * height, (left + across) * height), prepend=left * height)
    columns = (np.arange(len(lengths)) & 1).astype(np.uint8).repeat(lengths).reshape(across, height)
    rows = np.flatnonzero(columns.any(axis=0))
    return Patch((height, width), columns.T[rows[0] : rows[-1] + 1], int(rows[0]), left)

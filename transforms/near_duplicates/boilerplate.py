"""Phrases that many texts share, such as a prompt or a footer. They make no two texts alike."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from recordmill.formats.arrow_blobs import load
from recordmill.formats.lists import with_columns
from recordmill.formats.minhash import BINS, bins_of
from recordmill.reporting.stats import Stats
from recordmill.transforms.near_duplicates.images import ImageSlice, ImageTable, fingerprints_in

_MOST_TEXTS, _MOST_SHARE = 20, 0.02
"""A phrase is boilerplate if more texts than both of these have it."""
_FIRSTS = np.arange(BINS) * 256


class BinCounts(Stats):
    """How many texts have each value in each bin of their signatures."""

    counts: Any = 0

    def update(self, other: "BinCounts") -> None:
        self.counts = self.counts + other.counts


def count_bins(slices: Iterable[ImageSlice]) -> BinCounts:
    """Count the values of some texts."""
    bins = (bins_of(fingerprints_in(load(it.blob))) for it in slices)
    return BinCounts(sum(np.bincount((it + _FIRSTS).ravel(), minlength=BINS * 256) for it in bins))


def without_boilerplate(texts: ImageTable, found: BinCounts) -> ImageTable:
    """Return texts with those bins empty that hold boilerplate."""
    is_rare = found.counts <= max(_MOST_TEXTS, _MOST_SHARE * found.counts[:256].sum())
    signatures = fingerprints_in(texts).copy()
    signatures["views"] *= is_rare[bins_of(signatures) + _FIRSTS].reshape(len(texts), 2, BINS // 2)
    column = pa.Array.from_buffers(
        texts["fingerprint"].type, len(texts), [None, pa.py_buffer(signatures.view(np.uint8))]
    )
    return with_columns(texts, fingerprint=column)

"""Phrases that many texts share, such as a prompt or a footer. They make no two texts alike."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from recordmill.formats.arrow_blobs import load
from recordmill.formats.lists import with_columns
from recordmill.formats.minhash import BINS, LEAST_BINS, bins_of
from recordmill.reporting.stats import Stats
from recordmill.transforms.near_duplicates.images import ImageSlice, ImageTable, fingerprints_in

_MOST_TEXTS, _MOST_SHARE = 20, 0.02
"""A phrase is boilerplate if more texts than both of these have it."""
_MOST_OF_COPIES = 0.1
"""The share for a text that has hardly any other phrase, and so is one of many near-copies."""
_FIRSTS = np.arange(BINS, dtype=np.uint16) * 256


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
    signatures = fingerprints_in(texts).copy()
    bins = bins_of(signatures)
    counts, total = found.counts.astype(np.int32)[bins + _FIRSTS], found.counts[:256].sum()
    is_rare = counts <= max(_MOST_TEXTS, _MOST_SHARE * total)
    has_little_else = np.count_nonzero(bins * is_rare, axis=1) < LEAST_BINS
    is_rare[has_little_else] = counts[has_little_else] <= max(_MOST_TEXTS, _MOST_OF_COPIES * total)
    signatures["views"] *= is_rare.reshape(len(texts), 2, BINS // 2)
    column = pa.Array.from_buffers(
        texts["fingerprint"].type, len(texts), [None, pa.py_buffer(signatures.view(np.uint8))]
    )
    return with_columns(texts, fingerprint=column)

"""The search for near-duplicate texts: those that agree in a whole band of their signatures meet.

16 bands of 6 bins find 99% of the pairs with a similarity of 0.8. Each is then scored on all bins.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recordmill.formats.arrow_blobs import load, part_count
from recordmill.formats.hashing import tied
from recordmill.formats.minhash import BINS, LEAST_BINS, Bins, bins_of
from recordmill.formats.scratch import Blob
from recordmill.reporting.stats import Merged
from recordmill.store.builds import BuildContext
from recordmill.transforms.near_duplicates.boilerplate import (
    BinCounts,
    count_bins,
    without_boilerplate,
)
from recordmill.transforms.near_duplicates.images import ImageSlice, fingerprints_in
from recordmill.transforms.near_duplicates.pairs import CANDIDATE
from recordmill.transforms.near_duplicates.search import stage_parts

_BANDS, _ROWS, _STRIDE = 16, 6, 21
_NEIGHBOURS = 3
"""In a crowd, each text is paired with only this many. The pairs still link them all."""
_ENTRY = np.dtype([("code", "u8"), ("id", "u8")])


def survey(texts: ImageSlice, context: BuildContext) -> Iterator[BinCounts]:
    """Yield what tells boilerplate."""
    yield count_bins([texts])


def slice_by_code(
    texts: ImageSlice, context: BuildContext, stats: Merged
) -> Iterator[tuple[int, Blob]]:
    """Stage an entry for each band of each text."""
    table = without_boilerplate(load(texts.blob), stats[BinCounts])
    bins = bins_of(fingerprints_in(table))
    chosen = (np.count_nonzero(bins, axis=1) >= LEAST_BINS) & ~np.asarray(table["dropped"])
    entries = np.zeros((chosen.sum(), _BANDS), _ENTRY)
    entries["code"], entries["id"] = _codes(bins[chosen]), table["id"].to_numpy()[chosen, None]
    count = part_count(context.totals.rows * _BANDS * _ENTRY.itemsize)
    parts = ((entries["code"].ravel() >> np.uint64(40)) % count).astype(np.uint16)
    return stage_parts(entries.ravel()[np.argsort(parts, kind="stable")], parts, context)


def candidates(blobs: Iterable[Blob], context: BuildContext) -> NDArray[Any]:
    """Return pairs of the texts that share a code."""
    entries = np.frombuffer(b"".join(map(Blob.read, blobs)), _ENTRY)
    entries = entries[tied(entries["code"])]
    entries = entries[np.lexsort((entries["id"], entries["code"]))]
    codes, ids, found = entries["code"], entries["id"], []
    for apart in range(1, _NEIGHBOURS + 1):
        rows = np.flatnonzero(codes[:-apart] == codes[apart:])
        found.append(np.rec.fromarrays((ids[rows], ids[rows + apart], rows * 0), CANDIDATE))
    return np.concatenate(found).view(np.ndarray)


def _codes(bins: Bins) -> NDArray[np.uint64]:
    """An empty bin stands for the next one in use, or all short texts would share their codes."""
    marked = (np.arange(BINS, dtype=np.uint16) << 8 | bins) | (bins == 0) * np.uint16(0xFFFF)
    marked[:, -1] = np.minimum(marked[:, -1], marked.min(axis=1, initial=0xFFFF) | 0x8000)
    filled = np.minimum.accumulate(marked[:, ::-1], axis=1)
    codes = np.tile(np.arange(_BANDS, dtype=np.uint64), (len(bins), 1))
    for first in range(0, _ROWS * _STRIDE, _STRIDE):
        codes = (codes << np.uint64(16) ^ codes ^ filled[:, first : first + _BANDS]) * np.uint64(
            0x9E3779B97F4A7C15
        )
    return codes

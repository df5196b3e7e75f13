"""MinHash signatures of texts, which estimate the Jaccard similarity of their word 5-grams.

It is one-permutation hashing: each 5-gram falls into one of 128 bins, which keeps a byte of its
lowest hash, or 0 if it is empty. A signature has the layout of an image's fingerprint, with the
bins as its `views`. Versions store these bytes: a change here needs another name for them on disk.
"""

import itertools
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recordmill.formats.byte_rows import binary, offsets_of
from recordmill.formats.images.fingerprints import FINGERPRINT, Fingerprints

BINS = 128
LEAST_BINS = 8
"""With fewer in use, a text is too short to tell a near-duplicate from chance."""
Bins = NDArray[np.uint8]
_WORDS = 5
_BYTES_AT_ONCE, _TEXTS_AT_ONCE = 2**18, 2048
_ODD = np.uint64(0x9E3779B97F4A7C15)
_MASKS = np.array([2 ** (8 * n) - 1 for n in range(9)], np.uint64)


def signatures(given: pa.Array) -> pa.Array:
    """Return the signature of each text, or null for one that is too short."""
    rows, texts = np.flatnonzero(given.is_valid()), given.drop_null().cast(pa.large_string())
    texts = pc.utf8_lower(texts) if pc.string_is_ascii(texts).false_count else texts
    data, bounds = np.frombuffer(texts.buffers()[2] or b"", np.uint8), offsets_of(texts)
    found = np.zeros(len(texts), FINGERPRINT)
    found["width"], found["height"] = np.diff(bounds), 1
    # A little at a time stays in the processor's cache.
    runs = bounds[:-1] // _BYTES_AT_ONCE + np.arange(len(texts)) // _TEXTS_AT_ONCE
    for a, b in itertools.pairwise([*np.flatnonzero(np.diff(runs, prepend=-1)), len(texts)]):
        bins = _lowest(data[bounds[a] : bounds[b]], bounds[a : b + 1] - bounds[a])
        found["views"][a:b] = bins.view(np.int8).reshape(b - a, 2, -1)
    is_long = np.count_nonzero(bins_of(found), axis=1) >= LEAST_BINS
    column = binary(found.view(np.uint8), np.full(len(found), found.itemsize)).cast(pa.binary())
    places = np.full(len(given), -1)
    places[rows[is_long]] = np.flatnonzero(is_long)
    return column.take(pa.array(places, mask=places < 0))


def bins_of(found: Fingerprints) -> Bins:
    """Return the bins of some signatures."""
    return np.asarray(found["views"].reshape(-1, BINS).view(np.uint8))


def similarity(ours: Fingerprints, theirs: Fingerprints) -> NDArray[np.float64]:
    """Return for each pair the share of the bins in use that agree."""
    first, second = bins_of(ours), bins_of(theirs)
    same = np.count_nonzero((first == second) & (first > 0), axis=1)
    shares = same / np.count_nonzero(first | second, axis=1).clip(1)
    return np.asarray(shares.round(4) * (same >= LEAST_BINS))


def _lowest(data: NDArray[np.uint8], bounds: NDArray[Any]) -> Bins:
    words, starts = _words(data, bounds)
    of_word = np.repeat(np.arange(len(bounds) - 1), np.diff(starts.searchsorted(bounds)))
    count = max(len(words) - _WORDS + 1, 0)
    grams = np.zeros(count, np.uint64)
    for n in range(_WORDS):
        grams += words[n : n + count]
        grams *= _ODD
    is_whole = of_word[:count] == of_word[_WORDS - 1 :]
    grams = (grams[is_whole] >> np.uint64(32)).astype(np.uint32)
    lowest = np.full((len(bounds) - 1) * BINS, 2**32 - 1, np.uint32)
    np.minimum.at(lowest, of_word[:count][is_whole] * BINS + (grams >> 25), grams)
    bins: Bins = np.maximum(lowest.astype(np.uint8), 1) * (lowest != 2**32 - 1)
    return bins.reshape(-1, BINS)


def _words(data: NDArray[np.uint8], bounds: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return a hash of each word's length and first 8 bytes, and where it starts."""
    text = np.append(data | np.uint8(32), np.zeros(8, np.uint8))  # In lower case.
    is_in_word = (text[:-8] - np.uint8(97) < 26) | (data - np.uint8(48) < 10) | (data > 127)
    is_first = np.zeros(len(data) + 1, bool)
    if data.max(initial=0) > 127:
        # Marks and spaces: U+0080 to U+00BF, U+2000 to U+303F and U+FF00 to U+FF3F.
        pairs = np.ndarray(len(data), ">u2", np.append(data, np.uint8(0)), strides=(1,))
        marks = (data == 0xE2) | (pairs == 0xE380) | (pairs == 0xEFBC)
        for starts, size in (np.flatnonzero(marks), 3), (np.flatnonzero(data == 0xC2), 2):
            is_in_word[starts[:, None] + np.arange(size)] = False
        is_first[:-1] = data - np.uint8(0xE3) < 7  # In Chinese and Japanese, a character is a word.
    is_first[bounds] = True
    is_first[1:-1] |= is_in_word[1:] != is_in_word[:-1]
    edges = np.flatnonzero(is_first)
    chosen = np.flatnonzero(is_in_word[edges[:-1]])
    starts, sizes = edges[chosen], np.diff(edges)[chosen]
    heads = np.ndarray(len(data), "<u8", text, strides=(1,))[starts] & _MASKS.take(
        sizes, mode="clip"
    )
    hashes = (heads + sizes.astype(np.uint64)) * _ODD
    return hashes ^ hashes >> np.uint64(29), starts

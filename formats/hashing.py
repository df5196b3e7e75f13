"""Hashes of whole columns at once.

Splits depend on these bits, so they must never change. Arrow offers no hash that promises that,
and a hashing library would need a Python call for each cell.
"""

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recordmill.formats.draws import Hashes, draw, mix
from recordmill.formats.lists import is_list, items, lengths
from recordmill.formats.ranges import Positions

_LANES = np.array([[0x9E3779B97F4A7C15], [0xD1B54A32D192ED03]], np.uint64)
_TAIL_MASKS = np.array([2**64 - 1, *(2 ** (8 * n) - 1 for n in range(1, 8))], np.uint64)


def hash_rows(columns: Iterable[tuple[str, pa.Array]], rows: int, words: int = 2) -> Hashes:
    """Return 64-bit words for each row of some named columns, in the shape (words, rows).

    The order of the columns makes no difference, nor does a column without a value. A number has
    one hash, whether it is held as an integer or as a float.
    """
    total, lanes = np.zeros((words, rows), np.uint64), _LANES[:words]
    for name, column in columns:
        if column.null_count < rows:
            hashes = mix(_words(column, lanes) + mix(lanes ^ np.uint64(draw(0, "column", name))))
            total += hashes * _numpy(column.is_valid()) if column.null_count else hashes
    return total


def hash_texts(texts: pa.Array) -> Hashes:
    """Return 64 bits for each text, and 0 for a missing one."""
    hashes: Hashes = hash_rows([("", texts)], len(texts), 1)[0]
    return hashes


def _words(column: pa.Array, lanes: Hashes) -> Hashes:
    """Return one word, or one for each lane, that stands for each value."""
    if is_list(column):
        words, sizes = _words(inner := items(column), lanes), lengths(column)
        return _sequences(np.where(_numpy(inner.is_valid()), words, lanes), sizes, sizes, lanes)
    if pa.types.is_dictionary(column.type):
        return _words(column.dictionary, lanes).take(_numbers(column.indices, pa.int64()), axis=-1)
    if pa.types.is_large_binary(column.type):
        return _words(column.cast(pa.binary()), lanes)
    if pa.types.is_string(column.type) or pa.types.is_binary(column.type):
        return _strings(column.view(pa.binary()).fill_null(b""), lanes)
    if not pa.types.is_floating(column.type):
        return _numbers(column, pa.int64()).view(np.uint64)
    floats = _numbers(column, pa.float64())
    whole = (floats == np.floor(floats)) & (np.abs(floats) < 2.0**63)
    integers = np.where(whole, floats, 0).astype(np.int64).view(np.uint64)
    return np.where(whole, integers, mix(floats.view(np.uint64)))


def _strings(column: pa.Array, lanes: Hashes) -> Hashes:
    _, offsets, data = column.buffers()
    ends = np.frombuffer(offsets, np.int32, len(column) + 1, 4 * column.offset)
    padded = np.append(np.frombuffer(data, np.uint8)[ends[0] : ends[-1]], np.zeros(8, np.uint8))
    word_at = np.ndarray(len(padded) - 7, "<u8", padded, strides=(1,))
    sizes = np.diff(ends)
    if sizes.max(initial=0) <= 8:  # The same result, without the bookkeeping of runs.
        words = word_at[ends[:-1] - ends[0]] & _TAIL_MASKS[sizes & 7]
        return mix(words + lanes) * (sizes > 0) + sizes.astype(np.uint64)
    counts = (sizes + 7) >> 3
    firsts = np.cumsum(counts) - counts
    starts = np.repeat(ends[:-1] - ends[0] - 8 * firsts, counts)
    words = word_at[starts + 8 * np.arange(len(starts))]
    words[(firsts + counts - 1)[counts > 0]] &= _TAIL_MASKS[sizes[counts > 0] & 7]
    return _sequences(words, counts, sizes, lanes)


def _sequences(words: Hashes, counts: NDArray[Any], sizes: NDArray[Any], lanes: Hashes) -> Hashes:
    """Hash runs of `counts` words, each together with its size."""
    ends = np.cumsum(counts)
    places = np.arange(1, words.shape[-1] + 1) - np.repeat(ends - counts, counts)
    sums = np.zeros((len(lanes), len(places) + 1), np.uint64)
    np.cumsum(mix(places.view(np.uint64) * lanes + words), axis=1, out=sums[:, 1:])
    hashes: Hashes = np.diff(sums.take(ends, axis=1), prepend=np.uint64(0))
    return hashes + sizes.astype(np.uint64)


def _numbers(column: pa.Array, kind: pa.DataType) -> NDArray[Any]:
    column = column if column.type == kind else column.cast(kind)
    return _numpy(column.fill_null(0) if column.null_count else column)


def _numpy(column: pa.Array) -> NDArray[Any]:
    values: NDArray[Any] = column.to_numpy(zero_copy_only=False)
    return values


def places_among(values: Hashes, known: Hashes) -> Positions:
    """Return where each value first is among some known ones, or -1."""
    return np.asarray(pc.index_in(pa.array(values), pa.array(known)).fill_null(-1), np.int64)


def repeats(hashes: NDArray[Any]) -> Positions:
    """Return how many equal hashes come before each one."""
    before, rows = np.zeros(len(hashes), np.int64), tied(hashes)
    rows = rows[np.argsort(hashes[rows], kind="stable")]
    before[rows] = np.arange(len(rows)) - hashes[rows].searchsorted(hashes[rows])
    return before


def tied(hashes: NDArray[Any]) -> Positions:
    """Return the places of the hashes that occur more than once."""
    ordered = np.sort(hashes)
    again = ordered[1:][ordered[1:] == ordered[:-1]]
    return np.flatnonzero(places_among(hashes, again) >= 0) if len(again) else np.zeros(0, np.int64)


def pair_rows(rules: Iterable[tuple[Hashes, Hashes]]) -> Positions:
    """Return the row of one table that each row of another is, or -1. No row is taken twice.

    A rule is a hash for each row of the two tables. It pairs the rows that earlier rules have left.
    """
    first = next(rules := iter(rules))
    places = np.full(len(first[0]), -1)
    rows, others = (np.arange(len(it)) for it in first)
    for ours, theirs in itertools.chain([first], rules):
        found = places_among(_numbered(ours[rows]), _numbered(theirs[others]))
        places[rows[found >= 0]] = others[found[found >= 0]]
        rows, others = rows[found < 0], np.delete(others, found[found >= 0])
        if not (len(rows) and len(others)):
            break
    return places


def _numbered(hashes: Hashes) -> Hashes:
    """Tell equal hashes apart by counting them up."""
    return hashes + repeats(hashes).view(np.uint64)

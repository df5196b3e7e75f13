"""The search for near-duplicates, by locality-sensitive hashing.

Each view of an image gets a code in each of several tables: the sides of some random planes that it
lies on. Similar views have codes that start alike. So once all are sorted by their codes, each is
compared only with a short run of its neighbours, and the work grows as the images do.
"""

import functools
import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from recordmill.formats.arrow_blobs import load, part_count
from recordmill.formats.draws import draws
from recordmill.formats.hashing import places_among
from recordmill.formats.images.fingerprints import (
    BLANK,
    MIRROR,
    TERMS,
    Fingerprints,
    strictness,
    unit_vectors,
)
from recordmill.formats.scratch import Blob, stage_bytes
from recordmill.reporting.stats import Merged, Stats
from recordmill.store.builds import BuildContext
from recordmill.transforms.near_duplicates.images import (
    ImageSlice,
    ImageTable,
    fingerprints_in,
    threshold,
)
from recordmill.transforms.near_duplicates.pairs import CANDIDATE, continues_search

MOST_PAIRS = 10
"""How many pairs each image adds at most. A thousand frames of one scene would have 499,500."""

_TABLES, _BITS = 12, 24
_RUN, _RUNS_AT_ONCE = 128, 64
_VIEWS_A_CELL = 32
_ENTRY = np.dtype(
    [("code", "u4"), ("id", "u8"), ("is_new", "?"), ("is_symbol", "?"), ("view", "i1", TERMS)]
)
_ODD = MIRROR < 0
_INFINITY = np.float32("inf").view(np.uint32)


class NewCells(Stats):
    """The starts of codes that new images have. An old image is shuffled only if it shares one."""

    cells: set[int] = set()

    def update(self, other: "NewCells") -> None:
        self.cells |= other.cells


def survey(images: ImageSlice, context: BuildContext) -> Iterator[NewCells]:
    """Yield where a later build has new images to compare."""
    if continues_search(context):
        table = load(images.blob)
        codes, _ = _codes(fingerprints_in(_searched(table.filter(~_flags(table, "was_compared")))))
        yield NewCells(set(np.unique(codes >> _cell_shift(context)).tolist()))


def slice_by_code(
    images: ImageSlice, context: BuildContext, stats: Merged
) -> Iterator[tuple[int, Blob]]:
    """Stage an entry for each view and table, so that those with similar codes meet."""
    table = _searched(load(images.blob))
    found, continues = fingerprints_in(table), continues_search(context)
    codes, mirrored = _codes(found)
    wanted = np.full(_TABLES << _BITS >> _cell_shift(context), not continues)
    wanted[list(stats[NewCells].cells)] = True
    chosen = np.flatnonzero(wanted[codes >> _cell_shift(context)])
    parts = (codes.ravel()[chosen] >> (_BITS - 8)) % _part_count(context)
    chosen = chosen[np.argsort(parts.astype(np.uint16), kind="stable")]

    views = np.zeros((len(found), 2, 2), _ENTRY)  # Each of the two, as it is and mirrored.
    views["id"] = table["id"].to_numpy()[:, None, None]
    views["is_new"] = ~(_flags(table, "was_compared") & continues)[:, None, None]
    views["is_symbol"] = found["is_symbol"][:, None, None]
    views["view"] = np.stack([found["views"], found["views"] * MIRROR], axis=2)
    entries = _take(views.ravel(), chosen // _TABLES * 2 + mirrored.ravel()[chosen])
    entries["code"] = codes.ravel()[chosen]
    yield from stage_parts(entries, parts, context)


def candidates(blobs: Iterable[Blob], context: BuildContext) -> NDArray[Any]:
    """Sort one part's entries, and return the pairs that are alike within each run of them."""
    entries = np.frombuffer(b"".join(map(Blob.read, blobs)), _ENTRY)
    order = np.argsort(entries["code"].astype(np.uint64) << 32 | entries["id"] >> 32)
    starts, least = range(0, len(order), _RUN * _RUNS_AT_ONCE), threshold(context)
    runs = (_take(entries, order[start : start + starts.step]) for start in starts)
    return np.concatenate([_alike(each, least) for each in runs])


def stage_pairs(found: NDArray[Any], context: BuildContext) -> Iterator[tuple[int, Blob]]:
    """Stage the closest of some pairs, by their first images."""
    pairs = _closest(found)
    parts = pairs["a"] % part_count(context.totals.rows * MOST_PAIRS * CANDIDATE.itemsize)
    parts = parts.astype(np.int64)
    yield from stage_parts(pairs[np.argsort(parts, kind="stable")], parts, context)


def merge_pairs(group: tuple[int, Iterable[Blob]], context: BuildContext) -> Iterator[Blob]:
    """Stage the pairs of some images, each once, though several tables may have found it."""
    pairs = _closest(np.frombuffer(b"".join(map(Blob.read, group[1])), CANDIDATE))
    yield from stage_bytes([pairs.tobytes()], context.scratch)


def _flags(images: ImageTable, name: str) -> NDArray[np.bool_]:
    return np.asarray(images[name])


def _searched(images: ImageTable) -> ImageTable:
    """An image that is blank, or has only a few pixels, would be like unrelated ones."""
    found = fingerprints_in(images)
    has_detail = (found["contrast"] > BLANK) & (found["width"] * found["height"] >= TERMS)
    return images.filter(has_detail & ~_flags(images, "dropped"))


def _codes(found: Fingerprints) -> tuple[NDArray[np.uint32], NDArray[np.bool_]]:
    """Return the code of each view in each table, and whether it is that of its mirror image.

    One plane of each table picks the same one of an image and its mirror image, whichever it gets.
    """
    views, planes = found["views"].reshape(-1, TERMS).astype(np.float32), _planes()
    even, odd = (views[:, terms] @ planes[terms] for terms in (~_ODD, _ODD))
    even, odd = (each.reshape(-1, _TABLES, 1 + _BITS) for each in (even, odd))
    mirrored = odd[..., 0] < 0
    odd *= np.where(mirrored, np.float32(-1), np.float32(1))[..., None]
    sides = (np.add(even, odd, out=even) > 0).astype(np.float32)
    codes = (sides @ np.append(0, 2 ** np.arange(_BITS)[::-1]).astype(np.float32)).astype(np.uint32)
    return codes | np.arange(_TABLES, dtype=np.uint32) << _BITS, mirrored


@functools.cache
def _planes() -> NDArray[np.float32]:
    """Return whole numbers, with which every processor finds the same sides."""
    drawn = draws(0, "planes", np.arange(TERMS * _TABLES * (1 + _BITS), dtype=np.uint64))
    return (drawn >> 56).astype(np.float32).reshape(TERMS, -1) * 2 - 255


def _cell_shift(context: BuildContext) -> int:
    return max(_BITS - int(math.log2(2 * context.totals.rows / _VIEWS_A_CELL + 1)), 0)


def _part_count(context: BuildContext) -> int:
    return part_count(context.totals.rows * 2 * _TABLES * _ENTRY.itemsize)


def _take(records: NDArray[Any], rows: NDArray[Any]) -> NDArray[Any]:
    """As plain bytes, NumPy copies records many times as fast."""
    return records.view(f"V{records.itemsize}").take(rows).view(records.dtype)


def stage_parts(
    ordered: NDArray[Any], parts: NDArray[Any], context: BuildContext
) -> Iterator[tuple[int, Blob]]:
    """Stage records that are in the order of their parts."""
    sizes = np.bincount(parts)
    filled = np.flatnonzero(sizes).tolist()
    runs = np.split(ordered.view(np.uint8), np.cumsum(sizes) * ordered.itemsize)
    blobs = stage_bytes([runs[part].data for part in filled], context.scratch)
    return zip(filled, blobs, strict=True)


def _alike(entries: NDArray[Any], least: float) -> NDArray[Any]:
    """Return each entry's closest pairs in its run that score `least`, and have a new image."""
    vectors = unit_vectors(np.pad(entries["view"], ((0, -len(entries) % _RUN), (0, 0))))
    runs = vectors.reshape(-1, _RUN, TERMS)
    cosines = (runs @ np.ascontiguousarray(runs.swapaxes(1, 2))).reshape(-1, _RUN)
    cosines.reshape(len(runs), -1)[:, :: _RUN + 1] = 0
    least -= 1e-4  # Scores are rounded.
    rows = np.flatnonzero(cosines.max(axis=1) >= least)
    ids, is_new, is_symbol = (
        np.pad(entries[name], (0, len(vectors) - len(entries)))
        for name in ("id", "is_new", "is_symbol")
    )

    def of_run(values: NDArray[Any]) -> Any:
        return values.reshape(-1, _RUN)[rows // _RUN]

    distances = np.abs(1 - cosines[rows])
    if is_symbol.any():
        distances *= strictness(is_symbol[rows, None] & of_run(is_symbol))
    is_wanted = (ids[rows, None] < of_run(ids)) & (is_new[rows, None] | of_run(is_new))
    # Positive floats sort as their bits do. With its column in the lowest, none is tied.
    keys = distances.view(np.uint32) & ~np.uint32(_RUN - 1) | np.arange(_RUN, dtype=np.uint32)
    keys |= ~is_wanted * _INFINITY
    keys = np.sort(keys)[:, :MOST_PAIRS]
    near, nth = np.nonzero(keys <= np.float32(1 - least).view(np.uint32))
    rows, keys = rows[near], keys[near, nth]
    columns = ids[rows], ids[rows - rows % _RUN + keys % _RUN], (keys - keys % _RUN).view("f4")
    return np.rec.fromarrays(columns, CANDIDATE).view(np.ndarray)


def _closest(pairs: NDArray[Any]) -> NDArray[Any]:
    """Return each pair once, and only the closest of those that share their first image."""
    ids = np.sort(pc.unique(ends := np.concatenate([pairs["a"], pairs["b"]])))
    a, b = places_among(ends, ids).reshape(2, -1)
    # Sorting one number for each pair is far quicker than sorting by three.
    wide = len(ids).bit_length()
    fine = min(63 - 2 * wide, 31)
    distances = pairs["distance"].view(np.int32) >> 31 - fine
    keys = np.sort((a << wide | b) << fine | distances)
    keys = keys[np.diff(keys >> fine, prepend=-1) > 0]
    a, b, distances = keys >> fine + wide, keys >> fine & 2**wide - 1, keys & 2**fine - 1
    keys = np.sort((a << fine | distances) << wide | b)
    keys = keys[np.append(np.full(MOST_PAIRS, -1), a)[: len(a)] != a]
    distances = ((keys >> wide & 2**fine - 1) << 31 - fine).astype(np.int32).view("f4")
    columns = ids[keys >> fine + wide], ids[keys & 2**wide - 1], distances
    return np.rec.fromarrays(columns, CANDIDATE).view(np.ndarray)

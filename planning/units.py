"""Units: what a ratio is applied to. Each is a group or, without groups, one example."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recordmill.formats.draws import Hashes
from recordmill.formats.lists import is_list, items, lengths
from recordmill.planning.buckets import IndexBucket
from recordmill.planning.index import Positions
from recordmill.store.layout import CARVED

StratumId = tuple[int, int]
"""A stratum as numbers: its class's place among the classes by rarity, and its size."""
BucketPart = tuple[int, int]
"""A bucket, and a part of it."""
LastUnit = tuple[int, StratumId, BucketPart]
"""The draw, stratum and cell of the last unit that holds some class."""
Ranks = dict[int, tuple[int, int]]
"""By bucket: where a stratum's units, sorted by their draws, stop going to val and to test."""


class Units(NamedTuple):
    """The units of one bucket. Examples that are dropped or in a ready-made split are in none."""

    rows: Positions
    """The rows that are in any unit."""
    of_row: Positions
    """The unit of each of those."""
    draws: Hashes
    """Each unit's seeded number."""
    labels: Positions
    """Each unit's rarest class, which is the hardest to get into every split."""
    sizes: Positions
    holders: Positions
    classes: Positions
    """Each class of each example, beside its unit in `holders`."""


def find_units(
    bucket: IndexBucket, by_rarity: Sequence[int], draw: Callable[[Hashes], Hashes]
) -> Units:
    """Return a bucket's units. A class is its place in `by_rarity`, and no class comes last."""
    index = bucket.index
    rows = np.flatnonzero(~bucket.held_out & ~index.dropped)
    if (units := index.units) is not None:
        hashes, of_row, sizes = np.unique(units[rows], return_inverse=True, return_counts=True)
    else:
        hashes, of_row, sizes = (
            bucket.distinct_ids()[rows],
            np.arange(len(rows)),
            np.ones_like(rows),
        )
    column = index.batch["label"].take(rows)
    holders = np.repeat(of_row, lengths(column)) if is_list(column) else of_row
    places = pc.index_in(items(column), pa.array(by_rarity, items(column).type))
    classes = places.fill_null(len(by_rarity)).to_numpy().astype(np.int64)
    labels = np.full(len(hashes), len(by_rarity))
    np.minimum.at(labels, holders, classes)
    return Units(rows, of_row, draw(hashes), labels, sizes, holders, classes)


def split_by_ratio(drawn: Hashes, ratios: Mapping[str, Fraction]) -> Positions:
    """Return the place in CARVED that the ratios alone give each draw."""
    ends = itertools.accumulate(ratios.get(split, Fraction(0)) for split in CARVED[:2])
    return np.searchsorted(np.array([int(end * 2**64) for end in ends], np.uint64), drawn, "right")

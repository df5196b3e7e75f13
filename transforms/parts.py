"""Keeping together the several results that a function has made of one example.

Only the first is searched for copies, linked and split. The others then follow it.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
import numpy as np
from apache_beam.pvalue import PCollection, TaggedOutput

from recordmill.formats.hashing import places_among
from recordmill.store.builds import BuildContext
from recordmill.transforms.index import Index, IndexSlice, buckets_of, slices_by_key
from recordmill.transforms.stages import Result, Stage, flat_map, flatten

_FOLLOWED = ("split", "fold", "dropped", "occurrence")


class FollowFirstParts(Stage):
    """Buckets of first parts that have their splits, to buckets of all parts."""

    def __init__(self, context: PCollection[BuildContext], later: PCollection[Any]) -> None:
        super().__init__(context)
        self._later = later

    def expand(self, buckets: PCollection[Index]) -> Result[Index]:
        firsts = (buckets | flat_map(slice_by_parent, self.context)).main
        grouped = flatten("Parts", firsts, self._later) | beam.GroupByKey()
        return Result((grouped | flat_map(follow_first_parts, self.context)).main, ())


def set_later_parts_aside(index: Index, context: BuildContext) -> Iterator[Index | TaggedOutput]:
    """Yield a bucket with only first parts, and tag slices of the others."""
    if (is_first := index["part"] == 0).any():
        yield index.take(is_first).staged(context.scratch)
    if not is_first.all():
        yield from (
            TaggedOutput("later", it)
            for it in slice_by_parent(index.take(~is_first), context, "later")
        )


def slice_by_parent(
    index: Index, context: BuildContext, kind: str = ""
) -> Iterator[tuple[int, IndexSlice]]:
    """Stage a bucket so that the parts of each example meet."""
    buckets = buckets_of(index["parent"] + index["id"], context)
    return slices_by_key(f"{kind}{index.bucket:09d}", index.select(), buckets, context.scratch)


def follow_first_parts(
    group: tuple[int, Iterable[IndexSlice]], context: BuildContext
) -> Iterator[Index]:
    """Yield a bucket in which each part has what was decided for the first."""
    index = Index.gather(group[1], group[0])
    parents, rows = index["parent"], np.arange(len(index))
    firsts = np.where(index["part"], places_among(parents, parents), rows)
    yield index.with_columns(**{it: index[it][firsts] for it in index.names(_FOLLOWED)}).staged(
        context.scratch
    )

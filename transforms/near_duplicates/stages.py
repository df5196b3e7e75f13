"""The stages that search the index for near-duplicates, and that review its images."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import apache_beam as beam
from apache_beam.pvalue import AsIter, AsSingleton, PCollection

from recordmill.formats.scratch import Blob
from recordmill.reporting.stats import Merged
from recordmill.store.builds import BuildContext
from recordmill.transforms.index import Index
from recordmill.transforms.near_duplicates import search, text_search
from recordmill.transforms.near_duplicates.images import ImageSlice, are_texts, stage_images
from recordmill.transforms.near_duplicates.joining import apply_joins, plan_joins
from recordmill.transforms.near_duplicates.pairs import list_pairs
from recordmill.transforms.near_duplicates.search import merge_pairs
from recordmill.transforms.stages import AllFindings, Stage, as_side_input, flat_map, once, summed
from recordmill.transforms.suspect_images import count_measures, flag_images


class NearDuplicates(NamedTuple):
    """The buckets of the index, and the staged pairs of images that may look the same."""

    buckets: PCollection[Index]
    pairs: PCollection[Blob]
    findings: AllFindings


class FindNearDuplicates(Stage):
    """Searches for near-duplicates and, if the recipe asks, joins or drops them."""

    def __init__(self, context: PCollection[BuildContext], joins: bool) -> None:
        super().__init__(context)
        self._joins = joins

    def expand(self, buckets: PCollection[Index]) -> NearDuplicates:
        images = (buckets | flat_map(stage_images, self.context)).main
        new = summed("Survey", (images | flat_map(survey, self.context)).stats)
        entries = (
            images | flat_map(slice_by_code, self.context, new)
        ).main | "ByCode" >> beam.GroupByKey()
        alike = (
            entries | flat_map(compare_neighbours, self.context)
        ).main | "ByImage" >> beam.GroupByKey()
        pairs = (alike | flat_map(merge_pairs, self.context)).main
        if not self._joins:
            return NearDuplicates(buckets, pairs, ())
        joins = once(
            buckets.pipeline, plan_joins, self.context, AsIter(pairs), as_side_input(images)
        )
        joined = buckets | flat_map(apply_joins, self.context, AsSingleton(joins.main))
        return NearDuplicates(joined.main, pairs, (joins.findings,))


class ReviewExamples(Stage):
    """Lists the near-duplicates among examples that have their splits, and `flags` images."""

    def __init__(
        self, context: PCollection[BuildContext], pairs: PCollection[Blob] | None, flags: bool
    ) -> None:
        super().__init__(context)
        self._pairs, self._flags = pairs, flags

    def expand(self, buckets: PCollection[Index]) -> AllFindings:
        images = (buckets | flat_map(stage_images, self.context)).main
        findings: AllFindings = ()
        if self._flags:
            usual = summed("Measures", (images | flat_map(count_measures)).stats)
            findings += ((images | flat_map(flag_images, self.context, usual)).findings,)
        if self._pairs:
            listed = once(
                buckets.pipeline,
                list_pairs,
                self.context,
                AsIter(self._pairs),
                as_side_input(images),
            )
            findings += (listed.findings,)
        return findings


def survey(images: ImageSlice, context: BuildContext) -> Iterator[Any]:
    """Yield the Stats that `slice_by_code` needs."""
    return _search(context).survey(images, context)


def slice_by_code(images: ImageSlice, context: BuildContext, stats: Merged) -> Iterator[Any]:
    """Stage entries so that those of similar examples meet."""
    return _search(context).slice_by_code(images, context, stats)


def compare_neighbours(group: tuple[int, Iterable[Blob]], context: BuildContext) -> Iterator[Any]:
    """Stage the pairs that may be alike."""
    return search.stage_pairs(_search(context).candidates(group[1], context), context)


def _search(context: BuildContext) -> Any:
    return text_search if are_texts(context) else search

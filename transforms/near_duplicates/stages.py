"""The stages that search the index for near-duplicates, and that review its images."""

from typing import NamedTuple

import apache_beam as beam
from apache_beam.pvalue import AsIter, AsSingleton, PCollection

from recordmill.formats.scratch import Blob
from recordmill.store.builds import BuildContext
from recordmill.transforms.index import Index
from recordmill.transforms.near_duplicates.images import stage_images
from recordmill.transforms.near_duplicates.joining import apply_joins, plan_joins
from recordmill.transforms.near_duplicates.pairs import list_pairs
from recordmill.transforms.near_duplicates.search import (
    compare_neighbours,
    find_new_cells,
    merge_pairs,
    slice_by_code,
)
from recordmill.transforms.stages import AllFindings, Stage, as_side_input, flat_map, once, summed
from recordmill.transforms.suspect_images import count_measures, flag_images


class NearDuplicates(NamedTuple):
    """The buckets of the index, and the staged pairs of images that may look the same."""

    buckets: PCollection[Index]
    pairs: PCollection[Blob]
    findings: AllFindings


class FindNearDuplicates(Stage):
    """Searches for images that look the same and, if the recipe asks, joins or drops them."""

    def __init__(self, context: PCollection[BuildContext], joins: bool) -> None:
        super().__init__(context)
        self._joins = joins

    def expand(self, buckets: PCollection[Index]) -> NearDuplicates:
        images = (buckets | flat_map(stage_images, self.context)).main
        new = summed("NewCells", (images | flat_map(find_new_cells, self.context)).stats)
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


class ReviewImages(Stage):
    """Lists the near-duplicates and the suspects among images that have their splits."""

    def __init__(self, context: PCollection[BuildContext], pairs: PCollection[Blob] | None) -> None:
        super().__init__(context)
        self._pairs = pairs

    def expand(self, buckets: PCollection[Index]) -> AllFindings:
        images = (buckets | flat_map(stage_images, self.context)).main
        usual = summed("Measures", (images | flat_map(count_measures)).stats)
        findings: AllFindings = ((images | flat_map(flag_images, self.context, usual)).findings,)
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

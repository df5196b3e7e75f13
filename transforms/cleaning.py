"""The transforms that find near-duplicates and suspect images."""

from collections.abc import Iterator
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsIter, AsList, AsSingleton, PCollection

from recordmill.planning.blocks import Block
from recordmill.planning.cleaning import images, joining, pairs, search, suspect_images
from recordmill.planning.context import BuildContext
from recordmill.reporting.findings import Finding
from recordmill.schemas.recipe import Recipe
from recordmill.sources.kinds import reader_for
from recordmill.transforms.previous import add_totals
from recordmill.transforms.steps import Flow, FlowTransform, Outputs, copy_of, once, per_key, step


class JoinNearDuplicates(FlowTransform):
    """For `group` and `drop`: joins the near-duplicates in Blocks, or marks them as dropped.

    That takes their fingerprints before the split, so new files are decoded here as well.
    """

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self._has_images, self._joins = recipe.source.may_have_images, recipe.joins_near_duplicates

    def expand(self, flow: Flow) -> Flow:
        if not self._has_images:
            return flow
        context = AsSingleton(flow.context)
        blocks = (flow.elements | step(_fingerprint, context)).results
        if not self._joins:
            return flow._replace(elements=blocks)
        gathered = _gather_images(blocks, flow)
        found = _search(gathered, flow)
        joins = flow.context | step(joining.plan_joins, AsIter(found), copy_of(gathered.results))
        joined = blocks | step(joining.apply_joins, context, AsSingleton(joins.results))
        counted = once(flow.context, [joined.stats], add_totals)
        return flow.after(joins, elements=joined.results, context=counted.results, pairs=(found,))


class ReviewImages(FlowTransform):
    """Lists the near-duplicates and the suspects among the images of `blocks`.

    Those that the flow's last step has rejected do not count.
    """

    def __init__(self, recipe: Recipe, blocks: PCollection[Block]) -> None:
        super().__init__()
        self._has_images, self._blocks = recipe.source.may_have_images, blocks

    def expand(self, flow: Flow) -> Flow:
        if not self._has_images:
            return flow
        context, rejected = AsSingleton(flow.context), AsList(flow.findings[-1])
        gathered = _gather_images(self._blocks, flow)
        slices, (found,) = gathered.results, flow.pairs or [_search(gathered, flow)]
        # If this and the step that publishes both took the context as their input, FnApiRunner
        # would have each wait for the other.
        begin = flow.context.pipeline | beam.Impulse()
        listed = begin | step(_list_pairs, context, AsIter(found), copy_of(slices), rejected)
        usual = AsList((slices | step(suspect_images.count_measures)).stats)
        suspects = slices | step(suspect_images.flag_images, context, usual, rejected)
        # ReportDuplicates too takes the last findings for those of loading.
        return flow._replace(findings=(listed.findings, suspects.findings, *flow.findings))


def _gather_images(blocks: PCollection[Block], flow: Flow) -> Outputs:
    context = AsSingleton(flow.context)
    staged = blocks | step(images.block_images, context)
    return per_key([staged.keyed, *flow.images], search.gather_images, context)


def _search(gathered: Outputs, flow: Flow) -> PCollection[Any]:
    context = AsSingleton(flow.context)
    entries = gathered.results | step(search.slice_by_code, context, AsList(gathered.stats))
    compared = per_key([entries.keyed], search.compare_neighbours, context)
    return per_key([compared.keyed], search.merge_pairs, context).results


def _fingerprint(block: Block, context: BuildContext) -> Iterator[Block]:
    yield reader_for(context).fingerprint(block)


def _list_pairs(_: bytes, *inputs: Any) -> Iterator[Finding]:
    return pairs.list_pairs(*inputs)

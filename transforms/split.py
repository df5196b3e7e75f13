"""The transforms that decide each example's split and fold."""

import apache_beam as beam
from apache_beam.pvalue import AsIter, AsSingleton

from recordmill.planning import folds, splits
from recordmill.schemas.recipe import Recipe
from recordmill.transforms.previous import by_origin
from recordmill.transforms.steps import Flow, FlowTransform, once, per_key, step


class AssignSplits(FlowTransform):
    """Blocks to Blocks whose examples have splits: exact in count, stratified, whole in groups.

    Only the index is shuffled. An example keeps any split that an earlier version gave it.
    """

    def expand(self, flow: Flow) -> Flow:
        context = AsSingleton(flow.context)
        slices = flow.elements | step(splits.slice_by_unit, context)
        buckets = slices.keyed | beam.GroupByKey()
        counts = buckets | step(splits.count_units, context, grouped=True)
        cuts = once(flow.context, [counts.stats], splits.plan_cuts)
        assign = step(splits.assign_splits, context, AsSingleton(cuts.results), grouped=True)
        assigned = buckets | assign
        blocks = per_key([assigned.keyed, by_origin(flow.elements)], splits.attach_assignments)
        return flow.after(cuts, assigned, elements=blocks.results)


class SplitByTime(FlowTransform):
    """For `--split-by-time`: marks each example in Blocks with the split that its time gives it."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self._needed = recipe.split_by_time

    def expand(self, flow: Flow) -> Flow:
        if not self._needed:
            return flow
        from recordmill.sources import split_time  # It imports the parsers of tables.

        context = AsSingleton(flow.context)
        times = flow.elements | step(split_time.stage_times, context)
        starts = flow.context | step(split_time.plan_starts, AsIter(times.results))
        marked = flow.elements | step(split_time.mark_splits, context, AsSingleton(starts.results))
        return flow.after(starts, marked, elements=marked.results)


class AssignFolds(FlowTransform):
    """For `--folds`: adds each example's fold to the cells of Blocks that have their splits."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self._needed = recipe.folds

    def expand(self, flow: Flow) -> Flow:
        if not self._needed:
            return flow
        context = AsSingleton(flow.context)
        buckets = (flow.elements | step(folds.slice_for_folds, context)).keyed | beam.GroupByKey()
        counts = buckets | step(folds.count_folds, context, grouped=True)
        cuts = once(flow.context, [counts.stats], folds.plan_folds)
        assign = step(folds.assign_folds, context, AsSingleton(cuts.results), grouped=True)
        assigned = buckets | assign
        blocks = per_key([assigned.keyed, by_origin(flow.elements)], folds.attach_folds, context)
        return flow.after(cuts, assigned, elements=blocks.results)

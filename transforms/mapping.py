"""The transform that applies a user's function to each example."""

from collections.abc import Iterator
from typing import Any

from apache_beam.pvalue import AsSingleton

from recordmill.planning.context import BuildContext
from recordmill.planning.description import Description, complete_schema, describe_rows
from recordmill.planning.results import Merged
from recordmill.readers import mapping
from recordmill.readers.mapping import Function, Mapped
from recordmill.sources.examples.plan import ExamplePlan
from recordmill.sources.examples.stats import ExampleStats
from recordmill.store.vocabularies import with_word_ids
from recordmill.store.writer import Batch
from recordmill.transforms.steps import Flow, FlowTransform, once, step


class MapExamples(FlowTransform):
    """Batches to Batches of what `function` makes of each example, with the schema of those.

    The function takes a dict as readers give it, and returns another, or None to leave it out.
    """

    def __init__(self, function: Function | None) -> None:
        super().__init__()
        self._function = function

    def expand(self, flow: Flow) -> Flow:
        if self._function is None:
            return flow
        mapped = flow.elements | step(_map, AsSingleton(flow.context), self._function)
        plan = AsSingleton(once(flow.context, [mapped.stats], _plan).results)
        # Converting twice is cheaper than holding every batch until the schema is complete.
        described = mapped.results | step(_describe, plan)
        context = once(flow.context, [described.stats], _complete, plan).results
        batches = mapped.results | step(_convert, plan)
        return flow.after(mapped, elements=batches.results, context=context)


def _map(batch: Batch, context: BuildContext, function: Function) -> Iterator[Any]:
    return mapping.map_batch(batch, context.schema, function, context.scratch)


def _plan(context: BuildContext, stats: Merged) -> Iterator[ExamplePlan]:
    yield mapping.plan_mapped(stats[ExampleStats], context.schema)


def _describe(mapped: Mapped, plan: ExamplePlan) -> Iterator[Description]:
    batch = mapping.to_batch(mapped, plan)
    yield describe_rows(batch.columns, batch.place.split, None, plan.schema)


def _complete(context: BuildContext, stats: Merged, plan: ExamplePlan) -> Iterator[Any]:
    schema = yield from complete_schema(stats[Description], plan.schema)
    yield context._replace(
        schema=(yield from with_word_ids(schema, context.recipe, context.previous))
    )


def _convert(mapped: Mapped, plan: ExamplePlan) -> Iterator[Batch]:
    yield mapping.to_batch(mapped, plan)

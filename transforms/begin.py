"""The first transform of every build."""

from collections.abc import Iterator
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import PBegin

from recordmill.planning.context import BuildContext, begin_unwatched
from recordmill.reporting.findings import Finding
from recordmill.schemas.recipe import Recipe
from recordmill.sources.corrections import with_corrections
from recordmill.transforms.steps import Flow, FlowTransform, step


class Begin(FlowTransform):
    """Starts a Flow with the context of one run.

    Given a recipe, it finds the previous version and draws the run's id each time the pipeline
    runs. A launcher that has done that already gives the context instead.
    """

    def __init__(self, build: Recipe | BuildContext, **given: Any) -> None:
        super().__init__()
        self._build, self._given = build, given

    def expand(self, begin: PBegin) -> Flow:
        begun = begin | beam.Impulse() | step(_begin, self._build, self._given)
        context = begun.results
        if isinstance(self._build, Recipe):
            # A runner may repeat a step, which must not give later steps two different ids.
            context |= beam.Reshuffle()
        return Flow(context, context, questions=(begun.questions,)).after(begun)


def _begin(
    _: bytes, build: Recipe | BuildContext, given: dict[str, Any]
) -> Iterator[BuildContext | Finding]:
    context = begin_unwatched(build, **given) if isinstance(build, Recipe) else build
    yield (yield from with_corrections(context))

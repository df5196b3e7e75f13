"""The first stage: one context for all steps of a run."""

from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsIter, PBegin, PCollection

from recordmill.reporting.findings import Finding
from recordmill.schemas.recipe import Recipe
from recordmill.sources.archives import Share
from recordmill.sources.corrections import with_corrections
from recordmill.sources.kinds import reader_for
from recordmill.store.builds import BuildContext, begin_unwatched
from recordmill.transforms.stages import Composite, Result, Stage, flat_map, once


class BeginBuild(Composite):
    """Gives the context of one run, with any corrections read and any ZIP archives unpacked.

    Given a recipe, it finds the previous version and draws the run's id each time the pipeline
    runs. A launcher that has done that already gives the context instead.
    """

    def __init__(self, build: Recipe | BuildContext, **given: Any) -> None:
        super().__init__()
        self._build, self._given = build, given

    def expand(self, begin: PBegin) -> Result[BuildContext]:
        build = self._build
        begun = once(begin.pipeline, begin_run, build, self._given)
        context, recipe = begun.main, build if isinstance(build, Recipe) else build.recipe
        if isinstance(build, Recipe):
            # A runner may repeat a step, which must not give later steps two different ids.
            context |= beam.Reshuffle()
        if recipe.source.has_files and any(".zip" in path.lower() for path in recipe.input_paths):
            context = begin | _Unzip(context)
        return Result(context, (begun.findings,))


class _Unzip(Stage):
    """Unpacks on several workers what ListFiles would on one."""

    def expand(self, begin: PBegin) -> PCollection[BuildContext]:
        shares = once(begin.pipeline, list_shares, self.context).main | beam.GroupByKey()
        unzipped = shares | flat_map(unzip_share, self.context)
        return once(begin.pipeline, end_unzipping, self.context, AsIter(unzipped.main)).main


def begin_run(
    build: Recipe | BuildContext, given: dict[str, Any]
) -> Iterator[BuildContext | Finding]:
    """Yield the context, with the rows of the recipe's corrections file."""
    context = begin_unwatched(build, **given) if isinstance(build, Recipe) else build
    yield (yield from with_corrections(context))


def list_shares(context: BuildContext) -> Iterator[tuple[int, Share]]:
    """Yield the shares in which to unpack the source's ZIP archives."""
    return enumerate(reader_for(context).search().zip_shares())


def unzip_share(group: tuple[int, Iterable[Share]], context: BuildContext) -> Iterator[bool]:
    """Unpack one share into scratch."""
    for share in group[1]:
        reader_for(context).search().unzip(share, context.scratch)
        yield True


def end_unzipping(context: BuildContext, done: Iterable[bool]) -> Iterator[BuildContext]:
    """Yield the context once every share is unpacked."""
    yield context._replace(unzipped=any(done))

"""The one step of reading that sees the stats of the whole source."""

from collections.abc import Iterator, Sequence

import apache_beam as beam
from apache_beam.pvalue import PCollection

from recordmill.formats.scratch import stage_value
from recordmill.reporting.findings import CountedWarning, Finding
from recordmill.reporting.stats import Merged, Stats
from recordmill.sources.base import FilesRead
from recordmill.sources.kinds import reader_for
from recordmill.sources.split_column import SplitColumns, judge_columns
from recordmill.store.builds import BuildContext
from recordmill.store.shard_reader import is_sound
from recordmill.transforms.stages import Result, Stage, flat_map, once, summed

_DAMAGED = "Damaged shards of the previous version, whose files were read again"


class DamagedShards(Stats):
    """The previous version's shards whose records cannot be reused, counted over all splits."""

    numbers: set[int] = set()

    def update(self, other: "DamagedShards") -> None:
        self.numbers |= other.numbers


class PlanSource(Stage):
    """The stats of a source to the context with its plan, such as the types of its columns."""

    def expand(self, stats: Sequence[PCollection[Merged]]) -> Result[BuildContext]:
        pipeline = stats[0].pipeline
        # This is the last step before anything is reused, and the checks run beside the parsing.
        shards = once(pipeline, list_shards, self.context).main | "Spread" >> beam.GroupByKey()
        checked = shards | flat_map(check_shard, self.context)
        planned = once(pipeline, plan_source, self.context, summed("Stats", *stats, checked.stats))
        return Result(planned.main, (checked.findings, planned.findings))


def list_shards(context: BuildContext) -> Iterator[tuple[int, None]]:
    """Yield the previous version's shards, unless all is to be made again."""
    return (
        (number, None) for number in range(0 if context.recipe.rebuild else len(context.old_shards))
    )


def check_shard(
    group: tuple[int, object], context: BuildContext
) -> Iterator[DamagedShards | Finding]:
    """Check every byte of a shard. Versions share it, so its damage would last."""
    info = context.old_shards[group[0]].info
    if not is_sound(context.version, info):
        yield from (DamagedShards({group[0]}), CountedWarning(_DAMAGED, info.name))


def plan_source(context: BuildContext, stats: Merged) -> Iterator[BuildContext | Finding]:
    """Yield the context with the source's plan."""
    yield from judge_columns(stats[SplitColumns], context)
    for name in filter(None, stats[SplitColumns].taken):  # Names of files then raise no doubt.
        context = context._replace(recipe=context.recipe.with_settings({"split_column": name}))
    plan = yield from reader_for(context).plan(stats)
    plan = plan._replace(files=stage_value(stats[FilesRead].files, context.scratch))
    yield context._replace(
        plan=plan, schema=plan.schema, damaged=stats[DamagedShards].numbers, given=()
    )

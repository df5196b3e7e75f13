"""The transforms that read a source, by way of its SourceReader."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from apache_beam.pvalue import AsSingleton

from recordmill.errors import UsageError
from recordmill.planning.context import BuildContext
from recordmill.planning.results import Keyed, Merged
from recordmill.reporting import events
from recordmill.reporting.findings import Finding, Findings, with_findings
from recordmill.schemas.recipe import Recipe
from recordmill.sources.archives import Share
from recordmill.sources.base import SourceReader
from recordmill.sources.kinds import reader_for, reader_type
from recordmill.store.vocabularies import with_word_ids
from recordmill.store.writer import Batch
from recordmill.transforms.steps import (
    Flow,
    FlowTransform,
    Method,
    all_of,
    once,
    per_key,
    run_passes,
    step,
)

Reader = Callable[[BuildContext], SourceReader[Any]]


class Unzip(FlowTransform):
    """Unpacks the source's ZIP archives on several workers, which Scan would do on one."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        paths = recipe.input_paths if recipe.source.has_files else []
        self._needed = any(".zip" in path.lower() for path in paths)

    def expand(self, flow: Flow) -> Flow:
        if not self._needed:
            return flow
        shares = flow.context | step(_list_shares)
        unzipped = per_key([shares.keyed], _unzip_shares, AsSingleton(flow.context))
        return flow._replace(context=once(flow.context, [unzipped.stats], _end_unzipping).results)


class Scan(FlowTransform):
    """Finds and reads the source's inputs, as far as it takes to plan their splits."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self._passes = reader_type(recipe.source).passes

    def expand(self, flow: Flow) -> Flow:
        started = flow.context | step(_start)
        flow = flow.after(started, elements=started.keyed, context=started.results)
        flow = flow._replace(questions=(*flow.questions, started.questions))
        return flow | ReadInputs(reader_for, self._passes)


class ReadInputs(FlowTransform):
    """Takes Keyed items through a reader's passes, makes its plan, and converts them by that."""

    def __init__(self, reader: Reader, passes: Sequence[str]) -> None:
        super().__init__()
        self._reader, self._passes = reader, passes

    def expand(self, flow: Flow) -> Flow:
        passes = run_passes([flow.elements], self._reader, self._passes, flow.context)
        planned = once(flow.context, [each.stats for each in passes], plan_source, self._reader)
        convert = Method(self._reader, "convert")
        converted = per_key([passes[-1].keyed], convert, AsSingleton(planned.results))
        steps = *passes, planned, converted
        flow = flow._replace(questions=(*flow.questions, *(each.questions for each in steps)))
        return flow.after(*steps, elements=converted.keyed, context=planned.results)


class InferSchema(FlowTransform):
    """Adds the schema, with its statistics, to the context of Blocks that have their splits.

    It is the last step before files are decoded and written, so it asks the build's questions.
    """

    def __init__(self, reader: Reader) -> None:
        super().__init__()
        self._reader = reader

    def expand(self, flow: Flow) -> Flow:
        described = flow.elements | step(
            Method(self._reader, "describe"), AsSingleton(flow.context)
        )
        questions = all_of(flow.questions, "Questions")
        completed = once(flow.context, [described.stats], _complete, self._reader, questions)
        return flow.after(described, completed, context=completed.results)


class Load(FlowTransform):
    """Batches of cells to Batches of features. Here photos are decoded, and bad ones rejected."""

    def __init__(self, reader: Reader) -> None:
        super().__init__()
        self._reader = reader

    def expand(self, flow: Flow) -> Flow:
        loaded = flow.elements | step(_load, AsSingleton(flow.context), self._reader)
        return flow.after(loaded, elements=loaded.results, images=(loaded.keyed,))


def plan_source(
    context: BuildContext, stats: Merged, reader: Reader
) -> Iterator[BuildContext | Finding]:
    """Yield the context with the source's plan."""
    yield context._replace(plan=(yield from reader(context).plan(stats)), given=())


def _list_shares(context: BuildContext) -> Iterator[Keyed]:
    return (Keyed(str(share.number), share) for share in reader_for(context).search().zip_shares())


def _unzip_shares(shares: list[Share], context: BuildContext) -> Iterator[Counter[str]]:
    for share in shares:
        reader_for(context).search().unzip(share, context.scratch)
    yield Counter(shares=len(shares))


def _end_unzipping(context: BuildContext, stats: Merged) -> Iterator[BuildContext]:
    yield context._replace(unzipped=bool(stats[Counter]))


def _start(context: BuildContext) -> Iterator[BuildContext | Keyed | Finding]:
    context = yield from reader_for(context).open()
    yield from reader_for(context).start()
    yield context


def _complete(
    context: BuildContext, stats: Merged, reader: Reader, questions: Iterable[Findings]
) -> Iterator[BuildContext | Finding]:
    found = Merged(questions)[Findings]

    def note(finding: Finding) -> Finding:
        found.add(finding)
        return finding

    try:
        schema, splits = yield from with_findings(reader(context).complete(stats), note)
    finally:  # Any other error may come from the reading that a question left open.
        found.raise_questions()
    if context.recipe.class_changes and splits and not schema.classes:
        raise UsageError(
            "--map-class, --drop-class and --retire-class need labels that are classes."
        )
    schema = yield from with_word_ids(schema, context.recipe, context.previous)
    yield context._replace(schema=schema, splits=splits)


def _load(batch: Batch, context: BuildContext, reader: Reader) -> Iterator[Any]:
    yield from reader(context).load(batch)
    events.send(events.Advanced(max(map(len, batch.columns.values()))))

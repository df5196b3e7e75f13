"""What lets a transform of release 0.1 take part in a Flow, though it has only PCollections.

Those transforms learn of the output at different points, and PublishVersion learns last. So what
must be found when the pipeline runs comes from steps that it configures after they were added.
"""

import dataclasses
import os
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import apache_beam as beam
from apache_beam.pvalue import AsIter, AsList, AsSingleton, PCollection

from recordmill.errors import UsageError
from recordmill.formats.scratch import INLINE
from recordmill.planning.context import BuildContext, SourcePlan
from recordmill.planning.results import Merged
from recordmill.reporting.findings import DatasetWarning, Finding, Findings, Guess
from recordmill.schemas.images import Images
from recordmill.schemas.manifest import Compression
from recordmill.schemas.recipe import DEFAULT_RATIOS, AnySource, Recipe
from recordmill.storage.files import storage_for
from recordmill.store.recorded import previous_classes, recorded_settings
from recordmill.store.staging import Staging
from recordmill.store.versions import newest_version
from recordmill.text import some
from recordmill.transforms.steps import Flow, FlowTransform, Outputs, step

_ANY_FILES = Images(".")
_RUNS: weakref.WeakKeyDictionary[beam.Pipeline, dict[Staging, "LateStep"]]
_RUNS = weakref.WeakKeyDictionary()


class LateStep:
    """Yields `function(**arguments)` once, with the arguments as they are when the graph is run."""

    def __init__(self, pipeline: beam.Pipeline, function: Callable[..., Any], **given: Any) -> None:
        run = beam.ParDo(_LateFn(function, given))
        self.arguments: dict[str, Any] = run.fn.arguments
        self.result = pipeline | function.__name__ >> (beam.Impulse() | run | beam.Reshuffle())


class Audit:
    """Gathers what the transforms of one dataset have to say besides their results.

    Pass the same one to each of them, and last to PublishVersion.
    """

    def __init__(self) -> None:
        self._findings: list[PCollection[Findings]] = []
        self._lookups: list[LateStep] = []
        self._has_matched = False

    def add(self, findings: PCollection[Findings]) -> None:
        """Include the findings of a step."""
        self._findings.append(findings)

    def include(self, other: "Audit") -> None:
        """Include all that another has so far."""
        self._findings += other._findings
        self._lookups += other._lookups

    def as_side_input(self, pipeline: beam.Pipeline) -> AsSingleton:
        """Return all that has been included so far, as one Findings."""
        parts = AsIter(findings_in(self, pipeline))
        return AsSingleton(pipeline | "Once" >> beam.Impulse() | beam.Map(_merged, parts))


class Adapter(FlowTransform):
    """A transform that makes a context of its own arguments, for the transforms that it calls."""

    def __init__(self, audit: Audit | None, context: BuildContext) -> None:
        super().__init__()
        self._audit, self._context = audit or Audit(), context

    def _flow(self, elements: PCollection[Any], **late: PCollection[Any] | None) -> Flow:
        """Begin a flow. Each of `late` holds at most one value, for that field of the context."""
        given = {name: each for name, each in late.items() if each is not None}
        fill = step(_fill_in, self._context, list(given), *map(AsList, given.values()))
        return Flow(elements, (elements.pipeline | "Begin" >> beam.Impulse() | fill).results)

    def _previous(self, pipeline: beam.Pipeline) -> PCollection[str | None]:
        """Return the version to continue: the one that was given, or else the output's newest."""
        self._audit._lookups.append(
            lookup := LateStep(pipeline, _find_previous, given=self._context.previous)
        )
        return lookup.result

    def _splitting_flow(self, elements: PCollection[Any], **late: PCollection[Any] | None) -> Flow:
        """Begin a flow that keeps the newest version's splits, if they were drawn alike."""
        flow = self._flow(elements, previous=self._previous(elements.pipeline), **late)
        compared = flow.context | step(_compare_settings, self._context.previous)
        return flow.after(compared, context=compared.results)

    def _report(self, flow: Flow, *steps: Outputs) -> None:
        for findings in flow.after(*steps).findings:
            self._audit.add(findings)


def context_of(
    source: AnySource = _ANY_FILES,
    scratch: str = INLINE,
    previous: str | None = None,
    **settings: Any,
) -> BuildContext:
    """Return the context of a transform that knows only some of a recipe's settings."""
    if any(getattr(source, it, None) for it in ("keeps_cells", "file_types", "needs_annotations")):
        raise UsageError(
            "The transforms of release 0.1 take neither files with columns nor columns of files, "
            "nor annotations. Use BuildDataset."
        )
    # A split without a ratio may turn out to be ready-made, so its default must not be checked.
    unset = {split: "." for split in DEFAULT_RATIOS if settings.get(f"{split}_ratio") is None}
    recipe = Recipe(source, ".", splits=unset if source.has_files else {}, **settings)
    return BuildContext(recipe, Staging("", "", 0, None), scratch, previous=previous)


def findings_in(audit: Audit, pipeline: beam.Pipeline) -> PCollection[Findings]:
    """Return all that an audit has so far."""
    return audit._findings | "Audit" >> beam.Flatten(pipeline=pipeline)


def run_of(pipeline: beam.Pipeline, staging: Staging) -> LateStep:
    """Return the step that gives a staging to all that use it: a new one, if it has been used."""
    runs_of_pipeline = _RUNS.setdefault(pipeline, {})
    if staging not in runs_of_pipeline:
        runs_of_pipeline[staging] = LateStep(pipeline, _find_run, staging=staging)
    return runs_of_pipeline[staging]


def bind(audit: Audit, recipe: Recipe, staging: Staging) -> None:
    """Tell the transforms that have used an audit which dataset they build."""
    for lookup in audit._lookups:
        lookup.arguments.update(staging=staging, resplit=recipe.resplit)


class _LateFn(beam.DoFn):
    def __init__(self, function: Callable[..., Any], arguments: dict[str, Any]) -> None:
        self._function, self.arguments = function, arguments

    def process(self, _: bytes) -> Iterator[Any]:
        yield self._function(**self.arguments)


class Run(NamedTuple):
    """Where a run stages, and how. Shards are not compressed if any transform was told so."""

    staging: Staging
    compression: Compression


def _find_run(staging: Staging, compression: Compression = "gzip") -> Run:
    is_used = staging.is_overtaken() or storage_for(staging.output).stat(staging.verdict)
    return Run(Staging.begin(staging.output) if is_used else staging, compression)


def _find_previous(
    given: str | None, staging: Staging | None = None, resplit: bool = False
) -> str | None:
    if staging is None or resplit or given not in (None, staging.parent):
        return given
    return newest_version(staging.output)


def _fill_in(
    _: bytes, context: BuildContext, names: list[str], *values: list[Any]
) -> Iterator[Any]:
    late = {name: each[0] for name, each in zip(names, values, strict=True) if each}
    if previous := late.get("previous"):
        # The classes that were given may be those of a version that is no longer the newest.
        given, found = (
            context.previous_classes,
            tuple(map(str, previous_classes(previous, "label"))),
        )
        late["previous_classes"] = tuple(dict.fromkeys(found + given))
    late["staging"] = context.staging._replace(run=os.urandom(8).hex())
    if run := late.pop("run", None):
        late["staging"] = run.staging
        late["recipe"] = dataclasses.replace(context.recipe, compression=run.compression)
    if draft := late.pop("draft", None):
        late["plan"] = SourcePlan(draft)
    yield context._replace(**late)


def _compare_settings(context: BuildContext, given: str | None) -> Iterator[BuildContext | Finding]:
    recipe = context.recipe
    asked = {"seed": recipe.seed, "val_ratio": recipe.val_ratio, "test_ratio": recipe.test_ratio}
    yield Guess({"seed": recipe.seed})
    then = recorded_settings(context.version) if context.previous and not given else {}
    if changed := [
        n for n, value in asked.items() if value is not None and then.get(n, value) != value
    ]:
        yield DatasetWarning(
            f"Splits were drawn afresh, as {context.previous} has another {some(changed)}. "
            "Metrics are no longer comparable with earlier versions'."
        )
    yield context._replace(previous=None) if changed else context


def _merged(_: bytes, parts: Iterable[Findings]) -> Findings:
    return Merged(parts)[Findings]

"""Running a plain generator function as a step of the graph.

What the function yields goes to one of five outputs, by its type:

| Output | Takes | For |
|---|---|---|
| `keyed` | Keyed | A `per_key` step, which gets all items of one key as a list |
| `stats` | Stats and Counters | A `once` step, which gets their sums |
| `findings` | Rejects, warnings, guesses | The step that publishes |
| `questions` | What among those may stop the build | The last step before decoding |
| `results` | Anything else | The next `step` |
"""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import apache_beam as beam
from apache_beam.metrics import Metrics
from apache_beam.pvalue import AsIter, AsSingleton, PCollection, TaggedOutput
from apache_beam.transforms.window import GlobalWindows

from recordmill.errors import RunError
from recordmill.planning.context import BuildContext
from recordmill.planning.results import Keyed, Merged, Stats
from recordmill.reporting import events
from recordmill.reporting.findings import (
    DUPLICATES,
    FILES_LISTED,
    IGNORED,
    PROCESSED,
    Finding,
    Findings,
)
from recordmill.store.writer import WrittenShard
from recordmill.transforms.beam_internals import Stateless, UncheckedByBeam
from recordmill.transforms.packing import pack_each, unpack_items
from recordmill.version import VERSION

StepFunction = Callable[..., Iterable[Any]]

_BUFFERED = 32_768


class Outputs(Protocol):
    """The tagged outputs of a step."""

    keyed: PCollection[tuple[str, bytes]]
    stats: PCollection[Any]
    findings: PCollection[Findings]
    questions: PCollection[Findings]
    results: PCollection[Any]


class Flow(NamedTuple):
    """What each transform of a build hands to the next."""

    elements: PCollection[Any]
    context: PCollection[BuildContext]
    """It has one element."""
    findings: tuple[PCollection[Findings], ...] = ()
    questions: tuple[PCollection[Findings], ...] = ()
    """Those of the steps that read the source. Any others are asked at publishing."""
    linked: tuple[PCollection[WrittenShard], ...] = ()
    """The shards of the previous version that need no writing."""
    images: tuple[PCollection[Any], ...] = ()
    """The Keyed images that got their fingerprints as they were loaded."""
    pairs: tuple[PCollection[Any], ...] = ()
    """The near-duplicates, if they were searched for before the split."""

    def after(self, *steps: Outputs, **changes: Any) -> "Flow":
        """Return this flow with the findings of some steps, and with other fields changed."""
        findings = (*self.findings, *(each.findings for each in steps))
        return self._replace(findings=findings, **changes)


class FlowTransform(UncheckedByBeam, beam.PTransform):
    """A transform that takes or gives a Flow. mypy checks its annotations, as Beam cannot."""


class StepFn(Stateless, beam.DoFn):
    """Calls a function on each element or, if they are `grouped`, on the items of each key."""

    def __init__(self, function: StepFunction, grouped: bool = False) -> None:
        self._function, self._grouped, self._release = function, grouped, VERSION

    def default_label(self) -> str:
        return _label(self._function)

    def setup(self) -> None:
        if self._release != VERSION:
            raise RunError(
                f"The workers have Recordmill {VERSION}, but the job is of {self._release}. "
                "Install the same release on both."
            )

    def start_bundle(self) -> None:
        self._keyed: list[Keyed] = []
        self._stats, self._findings = Merged(), Findings()

    def process(self, element: Any, *args: Any) -> Iterator[Any]:
        with events.reporting_failure():
            if self._grouped:
                element = [item for packed in element[1] for item in unpack_items(packed)]
            for result in self._function(element, *args):
                if isinstance(result, Keyed):
                    self._keyed.append(result)
                    yield from self._send_keyed() if len(self._keyed) >= _BUFFERED else ()
                elif isinstance(result, Finding):
                    self._findings.add(result)
                elif isinstance(result, (Stats, Counter)):
                    self._stats.add(result)
                else:
                    yield result

    def finish_bundle(self) -> Iterator[TaggedOutput]:
        with events.reporting_failure():
            yield from self._send_keyed()
        yield from (_tagged("stats", each) for each in self._stats.by_type.values())
        if self._findings != Findings():
            _count_findings(self._findings)
            yield _tagged("findings", self._findings)
            yield _tagged("questions", self._findings.open_questions())

    def _send_keyed(self) -> Iterator[TaggedOutput]:
        groups = defaultdict(list)
        for key, item in self._keyed:
            groups[key].append(item)
        self._keyed = []
        pairs = zip(groups, pack_each(groups.values()), strict=True)
        return (_tagged("keyed", pair) for pair in pairs)


def step(function: StepFunction, *args: Any, grouped: bool = False) -> beam.PTransform:
    """Return a ParDo of `function(element, *args)` that has the five outputs."""
    run = beam.ParDo(StepFn(function, grouped), *args)
    return run.fn.default_label() >> run.with_outputs(main="results")


def per_key(keyed: Sequence[PCollection[Any]], function: StepFunction, *args: Any) -> Outputs:
    """Apply `function(items, *args)` to the items of each key in some `keyed` outputs."""
    groups = union(keyed, f"To{_label(function)}") | f"Group{_label(function)}" >> beam.GroupByKey()
    return groups | step(function, *args, grouped=True)


def once(
    context: PCollection[BuildContext],
    stats: Sequence[PCollection[Any]],
    function: StepFunction,
    *args: Any,
) -> Outputs:
    """Apply `function(context, sums, *args)` to the sums of some `stats` outputs."""
    return context | step(_WithSums(function), all_of(stats, f"To{_label(function)}"), *args)


def run_passes(
    keyed: Sequence[PCollection[Any]],
    make: Callable[[BuildContext], Any],
    methods: Sequence[str],
    context: PCollection[BuildContext],
) -> list[Outputs]:
    """Apply each of some methods per key, to the `keyed` output of the one before."""
    passes = []
    for name in methods:
        passes.append(per_key(keyed, Method(make, name), AsSingleton(context)))
        keyed = [passes[-1].keyed]
    return passes


def union(parts: Sequence[PCollection[Any]], label: str) -> PCollection[Any]:
    """Flatten PCollections, unless there is only one."""
    return parts[0] if len(parts) == 1 else tuple(parts) | label >> beam.Flatten()


def all_of(parts: Sequence[PCollection[Any]], label: str) -> AsIter:
    """Return the elements of several PCollections as one side input."""
    return AsIter(union(parts, label))


def copy_of(elements: PCollection[Any]) -> AsIter:
    """Return, as a side input, a PCollection that is also the main input of some step.

    FnApiRunner can take that step for its producer, and the side input is then silently empty.
    """
    return AsIter((elements | step(_copy)).results)


@dataclasses.dataclass(frozen=True)
class Method:
    """A step's function that calls a method of the object that `make` builds from the context."""

    make: Callable[[BuildContext], Any]
    name: str

    def __call__(self, element: Any, context: BuildContext) -> Any:
        return getattr(self.make(context), self.name)(element)


def count(name: str, value: int = 1) -> None:
    """Add to a Beam counter in the namespace `recordmill`."""
    if value:
        Metrics.counter("recordmill", name).inc(value)


@dataclasses.dataclass(frozen=True)
class _WithSums:
    function: StepFunction

    def __call__(self, context: BuildContext, parts: Iterable[Any], *args: Any) -> Iterable[Any]:
        return self.function(context, Merged(parts), *args)

    @property
    def name(self) -> str:
        return self.function.__name__


def _copy(element: Any) -> Iterator[Any]:
    yield element


def _label(function: Any) -> str:
    name: str = getattr(function, "name", None) or function.__name__
    return name.title().replace("_", "")


def _tagged(tag: str, value: Any) -> TaggedOutput:
    return TaggedOutput(tag, GlobalWindows.windowed_value(value))


def _count_findings(findings: Findings) -> None:
    count("rejected", findings.rejected)
    count(IGNORED, findings.counts[IGNORED])
    for name in FILES_LISTED, PROCESSED, DUPLICATES:
        count(name, findings.counters[name])

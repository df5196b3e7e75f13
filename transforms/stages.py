"""What every stage of a build is made of: plain generator functions, run as ParDos.

A function yields its elements. It may also yield findings (rejects, warnings, questions) and Stats,
which go to outputs of their own. A helper that has findings to yield and a value to give returns
the value, so its caller writes `value = yield from helper()`.
"""

import functools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import apache_beam as beam
from apache_beam.metrics import Metrics
from apache_beam.pvalue import AsIter, AsSingleton, PCollection, TaggedOutput
from apache_beam.transforms.window import GlobalWindows

from recordmill.errors import RunError
from recordmill.reporting import events
from recordmill.reporting.findings import (
    DUPLICATES,
    FILES_LISTED,
    IGNORED,
    PROCESSED,
    Finding,
    Findings,
)
from recordmill.reporting.stats import Merged, Stats
from recordmill.store.builds import BuildContext
from recordmill.transforms.beam_internals import Stateless, UncheckedByBeam
from recordmill.version import VERSION

T = TypeVar("T")

AllFindings = tuple[PCollection[Findings], ...]
"""Those of each of a transform's steps. Beam would take a list for the elements of one input."""


class Outputs(Protocol):
    """The outputs of `flat_map`."""

    main: PCollection[Any]
    findings: PCollection[Findings]
    stats: PCollection[Merged]

    def __getitem__(self, tag: str) -> PCollection[Any]: ...


class Result(NamedTuple, Generic[T]):
    """What a stage gives: its elements, and the findings of its steps."""

    elements: PCollection[T]
    findings: AllFindings

    def then(self, stage: beam.PTransform) -> "Result[Any]":
        """Apply a stage to the elements, and return its Result with these findings too."""
        elements, findings = self.elements | stage
        return Result(elements, (*self.findings, *findings))


class Composite(UncheckedByBeam, beam.PTransform):
    """A transform that takes or gives a tuple of PCollections. Beam cannot check its types."""


class Stage(Composite):
    """A transform of one PCollection, whose steps get the build's context as a side input."""

    def __init__(self, context: PCollection[BuildContext]) -> None:
        super().__init__()
        self.context = AsSingleton(context)


class ReportingFn(Stateless, beam.DoFn):
    """Like FlatMap, with the further outputs `findings` and `stats`."""

    def __init__(self, function: Callable[..., Iterable[Any]], takes_element: bool = True) -> None:
        self._function, self._takes_element, self._release = function, takes_element, VERSION

    def default_label(self) -> str:
        return self._function.__name__.title().replace("_", "")

    def setup(self) -> None:
        if self._release != VERSION:
            raise RunError(
                f"The workers have Recordmill {VERSION}, but the job is of {self._release}. "
                "Install the same release on both."
            )

    def start_bundle(self) -> None:
        self._findings, self._stats = Findings(), Merged()

    def process(self, element: Any, *side_inputs: Any) -> Iterator[Any]:
        arguments = (element, *side_inputs) if self._takes_element else side_inputs
        with events.reporting_failure():
            for result in self._function(*arguments):
                if isinstance(result, Finding):
                    self._findings.add(result)
                elif isinstance(result, Stats | Counter):
                    self._stats.add(result)
                else:
                    yield result

    def finish_bundle(self) -> Iterator[TaggedOutput]:
        if self._stats.by_type:
            yield TaggedOutput("stats", GlobalWindows.windowed_value(self._stats))
        if (found := self._findings) != Findings():
            count("rejected", found.rejected)
            count(IGNORED, found.counts[IGNORED])
            for name in FILES_LISTED, PROCESSED, DUPLICATES:
                count(name, found.counters[name])
            yield TaggedOutput("findings", GlobalWindows.windowed_value(found))


class SumStatsFn(beam.CombineFn):
    """Adds up Stats, each to those of its own type."""

    def create_accumulator(self) -> Merged:
        return Merged()

    def add_input(self, total: Merged, stats: Merged) -> Merged:
        with events.reporting_failure():  # Files whose features disagree show only here.
            total.update(stats)
        return total

    def merge_accumulators(self, totals: Iterable[Merged]) -> Merged:
        return functools.reduce(self.add_input, totals, Merged())

    def extract_output(self, total: Merged) -> Merged:
        return total


def flat_map(function: Callable[..., Iterable[Any]], *side_inputs: Any) -> beam.PTransform:
    """Return a ParDo of `function(element, *side_inputs)`, which gives Outputs."""
    return _par_do(ReportingFn(function), side_inputs)


def once(
    pipeline: beam.Pipeline, function: Callable[..., Iterable[Any]], *side_inputs: Any
) -> Outputs:
    """Run `function(*side_inputs)` on one worker.

    All of its inputs are side inputs. FnApiRunner can silently give an empty side input for a
    PCollection that is also some step's main input, so no PCollection here is used as both.
    """
    fn = ReportingFn(function, takes_element=False)
    outputs: Outputs = (
        pipeline | f"Start{fn.default_label()}" >> beam.Impulse() | _par_do(fn, side_inputs)
    )
    return outputs


def flatten(label: str, *parts: PCollection[Any]) -> PCollection[Any]:
    """Flatten PCollections, unless there is only one."""
    return parts[0] if len(parts) == 1 else parts | label >> beam.Flatten()


def summed(label: str, *stats: PCollection[Merged]) -> AsSingleton:
    """Return the sums of some steps' stats, as a side input."""
    total = (
        flatten(f"Flatten{label}", *stats)
        | f"Sum{label}" >> beam.CombineGlobally(SumStatsFn()).without_defaults()
    )
    return AsSingleton(total, default_value=Merged())


def all_findings(findings: AllFindings) -> AsIter:
    """Return the findings of some steps, as a side input."""
    return AsIter(flatten("Findings", *findings))


def as_side_input(elements: PCollection[Any]) -> AsIter:
    """Return a PCollection that is also some step's main input as a side input. See `once`."""
    return AsIter((elements | flat_map(_copy)).main)


def count(name: str, value: int = 1) -> None:
    """Add to a Beam counter in the namespace `recordmill`."""
    if value:
        Metrics.counter("recordmill", name).inc(value)


def _par_do(fn: ReportingFn, side_inputs: Sequence[Any]) -> beam.PTransform:
    return fn.default_label() >> beam.ParDo(fn, *side_inputs).with_outputs(main="main")


def _copy(element: T) -> Iterator[T]:
    yield element

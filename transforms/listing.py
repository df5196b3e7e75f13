"""Listing the source's files."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import apache_beam as beam
from apache_beam.pvalue import AsSingleton, PCollection, TaggedOutput

from recordmill.reporting.findings import Finding
from recordmill.reporting.stats import Merged
from recordmill.sources.grouping import KV
from recordmill.sources.kinds import reader_for
from recordmill.sources.listing import listing_once
from recordmill.store.builds import BuildContext
from recordmill.transforms.grouping import GroupItems
from recordmill.transforms.stages import AllFindings, Composite, Result, flat_map, once


class Listed(NamedTuple):
    """Lists of files that must be read together, and the context after a first look at them."""

    files: PCollection[list[Any]]
    context: PCollection[BuildContext]
    stats: PCollection[Merged]
    findings: AllFindings


class ListFiles(Composite):
    """Lists the source's top folders on separate workers. Archives are unpacked first."""

    def expand(self, begun: Result[BuildContext]) -> Listed:
        opened = once(begun.elements.pipeline, open_source, AsSingleton(begun.elements))
        context = opened["context"]
        listed = opened.main | beam.GroupByKey() | flat_map(list_files, AsSingleton(context))
        findings = (*begun.findings, opened.findings, listed.findings)
        return Listed(listed.main | GroupItems(), context, listed.stats, findings)


def open_source(context: BuildContext) -> Iterator[KV | TaggedOutput | Finding]:
    """Yield the parts of the source that can each be listed alone, and the context."""
    with listing_once():
        return iter(list(_opened(context)))


def _opened(context: BuildContext) -> Iterator[KV | TaggedOutput | Finding]:
    context = yield from reader_for(context).open()
    yield from reader_for(context).start()
    yield TaggedOutput("context", context)


def list_files(group: tuple[str, Iterable[Any]], context: BuildContext) -> Iterator[Any]:
    """Yield the files in some of those parts."""
    return reader_for(context).list_files(list(group[1]))

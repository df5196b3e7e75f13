"""Listing the source's files."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import apache_beam as beam
from apache_beam.pvalue import AsSingleton, PBegin, PCollection, TaggedOutput

from recordmill.reporting.findings import Finding
from recordmill.reporting.stats import Merged
from recordmill.sources.grouping import KV
from recordmill.sources.kinds import reader_for
from recordmill.store.builds import BuildContext
from recordmill.transforms.findings import AllFindings, Stage, flat_map, once
from recordmill.transforms.shuffle import GroupItems


class Listed(NamedTuple):
    """Lists of files that must be read together, and the context after a first look at the source."""

    files: PCollection[list[Any]]
    context: PCollection[BuildContext]
    stats: PCollection[Merged]
    findings: AllFindings


class ListFiles(Stage):
    """Lists the source's top folders on separate workers. Archives are unpacked first."""

    def expand(self, begin: PBegin) -> Listed:
        opened = once(begin.pipeline, open_source, self.context)
        listed = (
            opened.main | beam.GroupByKey() | flat_map(list_files, AsSingleton(opened["context"]))
        )
        return Listed(
            listed.main | GroupItems(),
            opened["context"],
            listed.stats,
            [opened.findings, listed.findings],
        )


def open_source(context: BuildContext) -> Iterator[KV | TaggedOutput | Finding]:
    """Yield the parts of the source that can each be listed alone, and the context."""
    context = yield from reader_for(context).open()
    yield from reader_for(context).start()
    yield TaggedOutput("context", context)


def list_files(group: tuple[str, Iterable[Any]], context: BuildContext) -> Iterator[Any]:
    """Yield the files in some of those parts."""
    return reader_for(context).list_files(list(group[1]))

"""Labelling examples that have files of their own, before any file is decoded."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from apache_beam.pvalue import AsSingleton, PCollection

from recordmill.formats.arrow_blobs import scatter
from recordmill.formats.lists import with_columns
from recordmill.reporting.stats import Merged
from recordmill.schemas.recipe import Recipe
from recordmill.schemas.tables import Table
from recordmill.sources.files.decoding import without_faults
from recordmill.sources.files.links import with_links
from recordmill.sources.files.table import FileSlice, key_hashes
from recordmill.sources.kinds import file_reader
from recordmill.store.builds import BuildContext
from recordmill.transforms.grouping import GroupItems
from recordmill.transforms.listing import Listed
from recordmill.transforms.plan import PlanSource
from recordmill.transforms.stages import AllFindings, Composite, flat_map
from recordmill.transforms.stored_files import file_buckets


class Labelled(NamedTuple):
    """Tables of labelled files, by the buckets of their keys, and the context with their plan."""

    files: PCollection[tuple[int, FileSlice]]
    context: PCollection[BuildContext]
    stats: PCollection[Merged]
    findings: AllFindings


class LabelFiles(Composite):
    """Gives files their labels, columns and annotations: from their paths, or by one join.

    If the source is a table that names the files, that is parsed first.
    """

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self._is_table = isinstance(recipe.source, Table)

    def expand(self, listed: Listed) -> Labelled:
        items, context, steps = listed.files, AsSingleton(listed.context), []
        if self._is_table:
            cut = items | flat_map(cut_tables, context)
            parsed = cut.main | "SpreadParts" >> GroupItems() | flat_map(parse_tables, context)
            items, steps = parsed.main | "GroupNames" >> GroupItems(), [cut, parsed]
        steps.append(joined := items | flat_map(join_files, context))
        planned = (listed.stats, *(it.stats for it in steps)) | PlanSource(listed.context)
        labelled = joined.main | GroupItems() | flat_map(label_files, AsSingleton(planned.elements))
        findings = (*listed.findings, *(it.findings for it in steps), *planned.findings)
        return Labelled(
            labelled.main, planned.elements, labelled.stats, (*findings, labelled.findings)
        )


def cut_tables(files: list[Any], context: BuildContext) -> Iterator[Any]:
    """Yield the parts of tables whose rows name the files."""
    return file_reader(context).cut(files)


def parse_tables(parts: list[Any], context: BuildContext) -> Iterator[Any]:
    """Yield the rows of some of those parts."""
    return file_reader(context).parse(parts)


def join_files(items: list[Any], context: BuildContext) -> Iterator[Any]:
    """Match files with the rows, captions or annotations that name them."""
    return file_reader(context).join(items)


def label_files(items: list[Any], context: BuildContext) -> Iterator[Any]:
    """Apply the source's plan, and stage the files by the buckets of their keys."""
    files = yield from file_reader(context).label(items)
    files = yield from without_faults(files)
    files = yield from with_links(files, context.plan.schema)
    files = with_columns(files, key_hash=key_hashes(files))
    for bucket, blob in scatter(
        files, file_buckets(files["key_hash"].to_numpy(), context), context.scratch
    ):
        yield bucket, FileSlice(blob)

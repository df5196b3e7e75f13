"""The last stage: publishing a version, or describing the one that a dry run would."""

from collections.abc import Iterable, Iterator

import pyarrow as pa
from apache_beam.pvalue import AsIter, AsSingleton, PCollection
from msgspec.structs import replace

from recordmill.formats.byte_rows import join_rows
from recordmill.formats.lists import concat_batches
from recordmill.reporting.findings import Findings
from recordmill.reporting.logs import log_findings
from recordmill.reporting.rejects import Reject
from recordmill.reporting.stats import Merged
from recordmill.schemas.changes import Changes
from recordmill.schemas.schema import Schema
from recordmill.schemas.summary import Summary, summarize
from recordmill.store import comparison, publishing
from recordmill.store.builds import BuildContext
from recordmill.store.parts import all_rejects
from recordmill.store.pruning import tidy
from recordmill.store.versions import open_version
from recordmill.store.writer import WrittenShard
from recordmill.transforms.attach import AssignedBatch
from recordmill.transforms.describe import Described
from recordmill.transforms.encode import encoded
from recordmill.transforms.index import split_names
from recordmill.transforms.stages import (
    AllFindings,
    Stage,
    all_findings,
    as_side_input,
    flat_map,
    once,
)


class PublishVersion(Stage):
    """Shards to the path of the version that they become, in one step. Safe to retry.

    It fails, and publishes nothing, at too many rejects, no examples, or a change that the recipe
    does not allow. If nothing has changed, it gives the previous version's path.
    """

    def __init__(
        self,
        context: PCollection[BuildContext],
        described: PCollection[Described],
        findings: AllFindings,
    ) -> None:
        super().__init__(context)
        self._described, self._findings = AsSingleton(described), findings

    def expand(self, shards: PCollection[WrittenShard]) -> PCollection[str]:
        inputs = self._described, AsIter(shards), all_findings(self._findings)
        return once(shards.pipeline, publish_version, self.context, *inputs).main


class PreviewVersion(PublishVersion):
    """Batches with their splits to the Summary of the version that they would become."""

    def expand(self, batches: PCollection[AssignedBatch]) -> PCollection[Summary]:
        inputs = self._described, as_side_input(batches), all_findings(self._findings)
        return once(batches.pipeline, preview_version, self.context, *inputs).main


class TidyUp(Stage):
    """Does for a published version what the launcher would: sweeps, prunes, and logs warnings."""

    def expand(self, version: PCollection[str]) -> PCollection[str]:
        return (version | flat_map(tidy_up, self.context)).main


def publish_version(
    context: BuildContext,
    described: Described,
    shards: Iterable[WrittenShard],
    findings: Iterable[Findings],
) -> Iterator[str]:
    """Yield the path of the newest version, once all is checked and committed."""
    found = Merged(findings)[Findings]
    yield publishing.publish(
        shards, described.splits, described.schema, found, context.recipe, context.staging
    )


def preview_version(
    context: BuildContext,
    described: Described,
    batches: Iterable[AssignedBatch],
    findings: Iterable[Findings],
) -> Iterator[Summary]:
    """Yield what a build would publish, or fail as it would."""
    found = Merged(findings)[Findings]
    summary = publishing.preview(
        described.splits, described.schema, found, context.recipe, context.staging
    )
    changes = _planned_changes(context, described.schema, batches, all_rejects(found))
    yield replace(summary, changes=changes) if changes else summary


def tidy_up(path: str, context: BuildContext) -> Iterator[str]:
    """Yield a version's path, once nothing is left of its run."""
    context.staging.discard()
    tidy(context.staging.output, version := open_version(path), context.recipe.keep)
    log_findings(summarize(path, version.manifest, version.schema))
    yield path


def _planned_changes(
    context: BuildContext, schema: Schema, batches: Iterable[AssignedBatch], rejects: list[Reject]
) -> Changes | None:
    """Return them, unless there is no previous version to go by, or comparing would take long."""
    if not context.previous or context.transformed or (old := context.version).schema.transformed:
        return None
    size = max(context.totals.rows, sum(it.records for it in old.manifest.splits.values()))
    if size > (comparison.MOST_EXAMPLES if old.lists_files else comparison.MOST_PARSED):
        return None
    tables, records = [], []
    for index, values in map(AssignedBatch.load, batches):
        index, values = index.take(~index["dropped"]), values.filter(~index["dropped"])
        places = pa.array(map(index.key, range(len(index))), pa.string())
        splits = split_names(index["split"], context)
        tables.append(index.with_columns(split=splits, place=places).select())
        if not index.lists_files:
            records += join_rows(*encoded(values, context)).to_pylist()
    new = comparison.Examples(
        schema, concat_batches(tables), lambda rows: map(records.__getitem__, rows)
    )
    stored = comparison.examples_of(old, [shard for _, shard in old.shards])
    return comparison.compare(stored, new, rejects, comparison.LISTED)

"""The one graph that builds a dataset from any source."""

from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsSingleton, PBegin, PCollection

from recordmill.errors import UsageError
from recordmill.formats.draws import Hashes
from recordmill.reporting.findings import Findings
from recordmill.schemas.recipe import Recipe
from recordmill.storage.files import absolute
from recordmill.store.builds import BuildContext, Function
from recordmill.transforms.assigned import ReturnToBatches
from recordmill.transforms.batches import Batch, SourceExamples
from recordmill.transforms.beam_internals import UncheckedByBeam
from recordmill.transforms.begin import BeginBuild
from recordmill.transforms.copies import FindCopies, ReportCopies
from recordmill.transforms.decode import DecodeFiles
from recordmill.transforms.describe import DescribeExamples
from recordmill.transforms.findings import Result, once
from recordmill.transforms.folds import AssignFolds
from recordmill.transforms.function import MapExamples
from recordmill.transforms.index import Index, Regroup
from recordmill.transforms.label import LabelFiles
from recordmill.transforms.listing import ListFiles
from recordmill.transforms.match import MatchPrevious
from recordmill.transforms.near_duplicates.stages import FindNearDuplicates, ReviewImages
from recordmill.transforms.publish import PreviewVersion, PublishVersion, TidyUp
from recordmill.transforms.reuse import PlanShards
from recordmill.transforms.rows import ParseRows, ReadRows, list_given
from recordmill.transforms.splits import AssignSplits
from recordmill.transforms.times import SplitByTime
from recordmill.transforms.write import WriteShards


class ReadSource(UncheckedByBeam, beam.PTransform):
    """Gives a source's examples as Batches: labelled, decoded, and passed through any function."""

    def __init__(
        self, recipe: Recipe, begun: Result[BuildContext], function: Function | None = None
    ) -> None:
        super().__init__()
        self._recipe, self._begun, self._function = recipe, begun, function

    def expand(self, begin: PBegin) -> SourceExamples:
        source, (context, findings) = self._recipe.source, self._begun
        if not source.has_files:
            blocks = once(begin.pipeline, list_given, AsSingleton(context)).main
            examples: SourceExamples = blocks | ParseRows(context, findings)
        else:
            listed = begin | ListFiles(context)
            listed = listed._replace(findings=[*findings, *listed.findings])
            if source.file_features:
                labelled = listed.files | LabelFiles(self._recipe, listed)
                examples = labelled.files | DecodeFiles(labelled)
            else:
                examples = listed.files | ReadRows(listed)
        return (
            examples.batches | MapExamples(examples, self._function) if self._function else examples
        )


class PlanExamples(UncheckedByBeam, beam.PTransform):
    """Batches to the buckets of their index, in which each example has its split and its fold."""

    def __init__(self, recipe: Recipe, examples: SourceExamples) -> None:
        super().__init__()
        self._recipe, self._examples = recipe, examples

    def expand(self, batches: PCollection[Batch]) -> Result[Index]:
        recipe, context, findings = (
            self._recipe,
            self._examples.context,
            list[PCollection[Findings]](),
        )

        def after(result: Result[Index]) -> PCollection[Index]:
            findings.extend(result.findings)
            return result.elements

        index, pairs = after(batches | MatchPrevious(self._examples)), None
        if recipe.allow_schema_change or recipe.rebuild:
            index |= "ById" >> Regroup(
                context, _ids
            )  # Rows may have been matched by their records.
        index = after(index | FindCopies(context))
        if recipe.joins_near_duplicates or (
            recipe.source.may_have_images and recipe.near_duplicates != "off"
        ):
            index, pairs, found = index | FindNearDuplicates(context, recipe.joins_near_duplicates)
            findings += found
        if recipe.group_by or recipe.joins_near_duplicates:
            index |= "ByGroup" >> Regroup(context, _links)
        if recipe.split_by_time:
            index = after(index | SplitByTime(context))
        index = after(index | AssignSplits(context))
        if recipe.folds:
            index = after(index | AssignFolds(context))
        findings += index | ReportCopies(context)
        if recipe.source.may_have_images:
            findings += index | ReviewImages(context, pairs)
        return Result(index, findings)


class StoreExamples(UncheckedByBeam, beam.PTransform):
    """Batches to the path of the version that they become or, in a dry run, to its Summary."""

    def __init__(self, recipe: Recipe, examples: SourceExamples, dry_run: bool = False) -> None:
        super().__init__()
        self._recipe, self._examples, self._dry_run = recipe, examples, dry_run

    def expand(self, batches: PCollection[Batch]) -> PCollection[Any]:
        examples, context = self._examples, self._examples.context
        index = batches | PlanExamples(self._recipe, examples)
        plan = index.elements | PlanShards(context)
        assigned = index.elements | ReturnToBatches(examples, plan.elements)
        described = assigned.batches | DescribeExamples(context, plan.elements, assigned.stats)
        findings = [
            found for it in (examples, index, plan, assigned, described) for found in it.findings
        ]
        if self._dry_run:
            return assigned.batches | PreviewVersion(context, described.elements, findings)
        shards = index.elements | WriteShards(context, plan.elements, assigned.batches)
        return shards.elements | PublishVersion(
            context, described.elements, [*findings, *shards.findings]
        )


class BuildDataset(beam.PTransform):
    """A PTransform that builds a recipe's next version, and gives that version's path.

    If nothing has changed, it gives the newest version's path. See docs/reference/own-code.md.

    Args:
        recipe: What to build. Its `workers` and `beam_args` have no effect, as the pipeline has its
            own runner.
        function: Takes each example as a dict, and returns the dict to store, or None to leave the
            example out.
    """

    def __init__(self, recipe: Recipe, *, function: Function | None = None) -> None:
        super().__init__()
        if not (isinstance(recipe, Recipe) and recipe.source.has_files):
            raise UsageError(f"Found {recipe!r}, expected recordmill.Recipe(source, output).")
        self._recipe, self._function = recipe.with_paths(absolute), function

    def expand(self, begin: PBegin) -> PCollection[str]:
        recipe, function = self._recipe, self._function
        begun = begin | BeginBuild(recipe, transformed=function is not None)
        examples = begin | ReadSource(recipe, begun, function)
        return examples.batches | StoreExamples(recipe, examples) | TidyUp(begun.elements)


def _ids(index: Index) -> Hashes:
    return index["id"]


def _links(index: Index) -> Hashes:
    return index.links

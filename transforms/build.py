"""The one graph that builds a dataset from any source."""

from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsSingleton, PBegin, PCollection

from recordmill.errors import UsageError
from recordmill.formats.draws import Hashes
from recordmill.schemas.audio import Audio
from recordmill.schemas.recipe import Recipe
from recordmill.sources.functions import Function, with_function
from recordmill.sources.pretrained import Model, with_model
from recordmill.storage.files import absolute
from recordmill.store.builds import BuildContext
from recordmill.transforms.attach import AttachSplits
from recordmill.transforms.batches import SourceExamples
from recordmill.transforms.begin import BeginBuild
from recordmill.transforms.copies import FindCopies, ReportCopies
from recordmill.transforms.decode import DecodeFiles
from recordmill.transforms.describe import DescribeExamples
from recordmill.transforms.embed import EmbedImages
from recordmill.transforms.folds import AssignFolds
from recordmill.transforms.function import MapExamples
from recordmill.transforms.index import Index, Regroup
from recordmill.transforms.label import LabelFiles
from recordmill.transforms.links import LinkExamples
from recordmill.transforms.listing import ListFiles
from recordmill.transforms.match import MatchPrevious
from recordmill.transforms.near_duplicates.stages import FindNearDuplicates, ReviewExamples
from recordmill.transforms.parts import FollowFirstParts, set_later_parts_aside
from recordmill.transforms.publish import PreviewVersion, PublishVersion, TidyUp
from recordmill.transforms.rows import ListGiven, ParseRows, ReadRows
from recordmill.transforms.shard_plan import PlanShards
from recordmill.transforms.splits import AssignSplits
from recordmill.transforms.stages import Composite, Result, flat_map
from recordmill.transforms.times import SplitByTime
from recordmill.transforms.write import WriteShards


class ReadSource(Composite):
    """Gives a source's examples as Batches: labelled, decoded, and passed through any function."""

    def __init__(self, recipe: Recipe, function: Function | None = None) -> None:
        super().__init__()
        self._recipe, self._function = recipe, function

    def expand(self, begun: Result[BuildContext]) -> SourceExamples:
        examples: SourceExamples
        if not self._recipe.source.has_files:
            examples = begun | ListGiven() | ParseRows()
        elif self._recipe.source.file_features:
            examples = begun | ListFiles() | LabelFiles(self._recipe) | DecodeFiles()
        else:
            examples = begun | ListFiles() | ReadRows()
        return examples | MapExamples(self._function) if self._function else examples


class SplitExamples(Composite):
    """Examples to the buckets of their index, in which each has its split and its fold."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self._recipe = recipe

    def expand(self, examples: SourceExamples) -> Result[Index]:
        recipe, context, pairs = self._recipe, examples.context, None
        index: Result[Index] = examples | MatchPrevious()
        if recipe.function:
            parts = index.elements | flat_map(set_later_parts_aside, AsSingleton(context))
            index = index._replace(elements=parts.main)
        if recipe.allow_schema_change or recipe.rebuild:
            # Rows may have been matched by their records.
            index = index.then("ById" >> Regroup(context, _ids))
        index = index.then(FindCopies(context))
        if recipe.near_duplicates != "off" and not isinstance(recipe.source, Audio):
            buckets, pairs, found = index.elements | FindNearDuplicates(
                context, recipe.joins_near_duplicates
            )
            index = Result(buckets, (*index.findings, *found))
        index = index.then(LinkExamples(context))
        if recipe.split_by_time:
            index = index.then(SplitByTime(context))
        index = index.then(AssignSplits(context))
        if recipe.folds or recipe.fold_column:
            index = index.then(AssignFolds(context))
        findings = (*index.findings, *(index.elements | ReportCopies(context)))
        if pairs or recipe.source.may_have_images:
            findings += index.elements | ReviewExamples(
                context, pairs, recipe.source.may_have_images
            )
        index = Result(index.elements, findings)
        return index.then(FollowFirstParts(context, parts["later"])) if recipe.function else index


class StoreExamples(Composite):
    """Examples to the path of the version that they become or, in a dry run, to its Summary."""

    def __init__(self, recipe: Recipe, dry_run: bool = False) -> None:
        super().__init__()
        self._recipe, self._dry_run = recipe, dry_run

    def expand(self, examples: SourceExamples) -> PCollection[Any]:
        context = examples.context
        index = examples | SplitExamples(self._recipe)
        plan = index.elements | PlanShards(context)
        assigned = index.elements | AttachSplits(examples, plan.elements)
        described = assigned.batches | DescribeExamples(context, plan.elements, assigned.stats)
        findings = tuple(
            found for it in (examples, index, plan, assigned, described) for found in it.findings
        )
        if self._dry_run:
            return assigned.batches | PreviewVersion(context, described.elements, findings)
        shards = index.elements | WriteShards(context, plan.elements, assigned.batches)
        if name := self._recipe.embed:
            model = Model(name, self._recipe.embed_digest or "")
            shards = shards.then(EmbedImages(context, described.elements, model))
        return shards.elements | PublishVersion(
            context, described.elements, (*findings, *shards.findings)
        )


class BuildDataset(beam.PTransform):
    """A PTransform that builds a recipe's next version, and gives that version's path.

    If nothing has changed, it gives the newest version's path. See docs/reference/own-code.md.

    Args:
        recipe: What to build. Its `workers` and `beam_args` have no effect, as the pipeline has its
            own runner.
        function: A step of your own for each example, as for `build`.
    """

    def __init__(self, recipe: Recipe, *, function: Function | str | None = None) -> None:
        super().__init__()
        if not (isinstance(recipe, Recipe) and recipe.source.has_files):
            raise UsageError(f"Found {recipe!r}, expected recordmill.Recipe(source, output).")
        self._recipe, self._function = with_function(
            with_model(recipe.with_paths(absolute)), function
        )

    def expand(self, begin: PBegin) -> PCollection[str]:
        recipe, function = self._recipe, self._function
        begun = begin | BeginBuild(recipe)
        return begun | ReadSource(recipe, function) | StoreExamples(recipe) | TidyUp(begun.elements)


def _ids(index: Index) -> Hashes:
    return index["id"]

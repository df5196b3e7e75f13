"""What the graph asks of a source. Each kind of source has one module that answers it."""

import abc
import functools
from collections import Counter
from collections.abc import Generator, Iterator, Mapping
from typing import Any, ClassVar, Generic, TypeVar, cast

import pyarrow as pa

from recordmill.formats.pieces import load
from recordmill.planning.append_cache import append_of
from recordmill.planning.blocks import Block
from recordmill.planning.context import BuildContext, SourcePlan
from recordmill.planning.results import Keyed, Merged, Stats, bucket_of
from recordmill.planning.shard_planner import ShardPlanner
from recordmill.reporting.findings import Finding
from recordmill.schemas.inputs import Input
from recordmill.schemas.manifest import SplitInfo
from recordmill.schemas.schema import Schema
from recordmill.schemas.settings import SourceSettings
from recordmill.sources.corrections import Corrections
from recordmill.sources.file_search import FileSearch
from recordmill.sources.globs import Accept, but_for
from recordmill.sources.listing import Branch
from recordmill.sources.split_names import Naming
from recordmill.store.writer import Batch

S = TypeVar("S", bound=SourceSettings)
Described = tuple[Schema, Mapping[str, SplitInfo]]


class SourceReader(abc.ABC, Generic[S]):
    """Reads one kind of source. The methods are in the order in which a build calls them.

    Any of them may also yield findings. Stats that it yields are added up for `plan` or, from
    `describe`, for `complete`.
    """

    passes: ClassVar[tuple[str, ...]]
    """The methods between `start` and `convert`. Each takes the items of one key from the method
    before it, and yields Keyed items for the next."""

    def __init__(self, context: BuildContext) -> None:
        self.context, self.source = context, cast(S, context.recipe.source)

    @functools.cached_property
    def corrections(self) -> Corrections:
        """What the recipe lays over the source's labels."""
        return Corrections.of(self.context)

    @abc.abstractmethod
    def accepts(self, paths: list[str]) -> Accept:
        """Return what tells its files from others, under the paths that the user gave."""

    def search(self) -> FileSearch:
        """Return where its files are."""
        recipe, path = self.context.recipe, str(self.context.recipe.source.path)
        splits = {name: str(each) for name, each in recipe.splits.items()}
        naming = Naming(recipe.nameable_splits, self.source.files_name_splits)
        accept = self.accepts([path, *splits.values()])
        if recipe.corrections:
            accept = but_for(str(recipe.corrections), accept)
        return FileSearch(
            path,
            splits,
            str(recipe.output),
            accept,
            naming,
            recipe.zip_encoding,
            self.context.snapshot,
            self.context.unzipped,
            self.context.unpacked,
        )

    def can_append(self) -> bool:
        """Whether new files alone can show how to read them, given the previous version."""
        recipe = self.context.recipe
        # A ready-made split may have grown, and the others need a look at the earlier examples.
        leaves_out = recipe.corrections or recipe.drop_class
        compares = recipe.joins_near_duplicates or recipe.folds or recipe.split_by_time
        return not (recipe.split_column or leaves_out or compares)

    def open(self) -> Generator[Finding, None, BuildContext]:
        """Return the context with whatever a first look at the source settles."""
        yield from ()
        return self.context

    def start(self) -> Iterator[Keyed | Finding]:
        """Yield the folders to list or, in a build that appends, the files that are new."""
        if append := append_of(self.context):
            return (Keyed(bucket_of(item.key), item) for item in append.fresh)
        return self.search().find_branches(self.context.scratch)

    def list_files(self, parts: list[Any]) -> Iterator[Keyed | Finding]:
        """The first pass: yield each file as an Input, under its `file_group`."""
        found = self.files_of(parts)
        return (it if isinstance(it, Finding) else Keyed(self.file_group(it), it) for it in found)

    def files_of(self, parts: list[Any]) -> Iterator[Any]:
        """Yield the files in some of what `start` has yielded, and findings of all else there."""
        return self.search().list_branches(parts) if isinstance(parts[0], Branch) else iter(parts)

    def file_group(self, item: Input) -> str:
        """Return what a file shares with those that the next pass must see beside it."""
        return bucket_of(item.key)

    @abc.abstractmethod
    def plan(self, stats: Merged) -> Generator[Finding, None, SourcePlan]:
        """Decide whatever takes a look at all examples, such as the types of columns."""

    @abc.abstractmethod
    def convert(self, items: list[Any]) -> Iterator[Keyed | Finding]:
        """Apply the plan, and yield the examples.

        If each is a file, yield `file_table.by_key` of them: MatchPrevious makes Blocks of those,
        even in a first build. Otherwise yield Blocks.
        """

    def fingerprint(self, block: Block) -> Block:
        """Return a block with the fingerprints that `load` would give too late, or not at all."""
        return block

    def column(self, block: Block, name: str) -> pa.Array:
        """Return a block's values of a feature that takes no loading."""
        return load(block.cells)[name]

    @abc.abstractmethod
    def describe(self, block: Block) -> Iterator[Stats | Counter[Any] | Finding]:
        """Yield what a block holds, now that its examples have their splits."""

    @abc.abstractmethod
    def complete(self, stats: Merged) -> Generator[Finding, None, Described]:
        """Return the schema, and the splits as they will be if every example loads."""

    @abc.abstractmethod
    def shard_planner(self) -> ShardPlanner:
        """Return what decides which old shards stay, and which examples are to be written."""

    def load(self, batch: Batch) -> Iterator[Batch | Keyed | Finding]:
        """Turn the cells of consecutive examples into the features to store.

        Images that get their fingerprints only now are also yielded as `decoded_images`.
        """
        yield batch

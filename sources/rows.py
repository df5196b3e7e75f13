"""What all sources with many examples in a file share: they convert them before any is split."""

import abc
from collections.abc import Generator, Iterable, Iterator
from typing import Any, ClassVar, NamedTuple

from recordmill.formats.checksums import digest
from recordmill.formats.scratch import load_value, stage_value
from recordmill.planning.append_cache import (
    AppendCache,
    append_of,
    appendable_schema,
    cache_block,
    save_cache,
)
from recordmill.planning.appending import AppendedShards
from recordmill.planning.blocks import Block
from recordmill.planning.checkpoints import checkpointed
from recordmill.planning.cleaning.suspect_columns import flag_columns
from recordmill.planning.context import SourcePlan
from recordmill.planning.description import Description, complete_schema, describe_block
from recordmill.planning.results import Keyed, Merged, Stats, bucket_of
from recordmill.planning.shard_planner import ShardPlanner
from recordmill.reporting.findings import Finding, Increment
from recordmill.schemas.inputs import Input
from recordmill.schemas.schema import Schema
from recordmill.sources import listing
from recordmill.sources.base import Described, S, SourceReader
from recordmill.sources.split_column import warn_if_split
from recordmill.store.parts import for_each_file, record_sources


class Portion(NamedTuple):
    """A part of the source that one worker can parse alone, and the state of its files."""

    part: Any
    """Whatever the reader's `parse` takes. It has an Origin."""
    fingerprint: str


class FileToDigest(NamedTuple):
    """A file whose digest the version must record. That is work beside the parsing of its parts."""

    item: Input


class FilesRead(Stats):
    """The files that a build reads."""

    files: list[Input] = []

    def update(self, other: "FilesRead") -> None:
        self.files += other.files


class RowReader(SourceReader[S]):
    """A subclass cuts files into parts, parses those into blocks, plans, and converts each block.

    From this class it gets the digests of its files, resuming after a crash, and appending.
    """

    passes: ClassVar[tuple[str, ...]] = ("list_files", "cut_files", "parse_portions")

    @abc.abstractmethod
    def cut(self, files: list[Any]) -> Iterator[Any]:
        """Yield the parts of some files that can each be parsed alone."""

    @abc.abstractmethod
    def parse(self, part: Any) -> Iterator[Any]:
        """Yield the staged blocks of one part, each with an Origin, and Stats of them."""

    @abc.abstractmethod
    def plan_rows(self, stats: Merged) -> Generator[Finding, None, SourcePlan]:
        """Return the schema's draft, and all that `convert_block` needs."""

    @abc.abstractmethod
    def convert_block(self, block: Any) -> Iterator[Block | Finding]:
        """Yield a parsed block as features and their index."""

    def inputs_of(self, files: list[Any]) -> list[Input]:
        """Return the Inputs of what `cut` takes."""
        return files

    def cut_files(self, files: list[Any]) -> Iterator[Keyed | Stats | Finding]:
        """Hand out the portions of some files, and the taking of their digests."""
        inputs = self.inputs_of(files)
        fingerprint = _fingerprint(inputs)
        yield FilesRead(inputs)
        yield from (Keyed(bucket_of(item.key), FileToDigest(item)) for item in inputs)
        for found in self.cut(files):
            if isinstance(found, Finding | Stats):
                yield found
            else:
                yield Keyed(found.origin.order, Portion(found, fingerprint))

    def parse_portions(
        self, tasks: list[Portion | FileToDigest]
    ) -> Iterator[Keyed | Stats | Finding]:
        """Parse portions, unless a dead run has, and take the digests of files."""
        yield from record_digests(tasks)
        for part, fingerprint in (task for task in tasks if isinstance(task, Portion)):
            name = "parse", fingerprint, part.origin
            for found in checkpointed(self.context, name, self.parse(part)):
                yield (
                    found
                    if isinstance(found, Finding | Stats)
                    else Keyed(found.origin.order, found)
                )

    def plan(self, stats: Merged) -> Generator[Finding, None, SourcePlan]:
        plan, files = (yield from self.plan_rows(stats)), stats[FilesRead].files
        if self.context.append:
            plan = plan._replace(schema=appendable_schema(plan.schema, self.context))
        staged = stage_value(files, self.context.scratch)
        return plan._replace(files=staged, fingerprint=_fingerprint(files))

    def convert(self, items: list[Any]) -> Iterator[Keyed | Finding]:
        for block in items if self.context.plan.details else ():
            name = "convert", self.context.plan.fingerprint, block.origin
            for found in checkpointed(self.context, name, self.convert_block(block)):
                yield found.keyed() if isinstance(found, Block) else found

    def describe(self, block: Block) -> Iterator[Stats]:
        if not block.origin.written:
            yield from describe_block(block, self.context)
        if self.context.writes_cache:
            yield cache_block(block, self.context)

    def complete(self, stats: Merged) -> Generator[Finding, None, Described]:
        context, description = self.context, stats[Description]
        if context.plan.files:
            list(for_each_file(listing.confirm_unchanged, load_value(context.plan.files)))
        if (append := append_of(context)) and append.cache.description:
            description.update(load_value(append.cache.description))
            # The records will be linked, copied or encoded before the writer could count them.
            for split, contents in description.contents.items():
                yield from (Increment((split, what), count) for what, count in contents.items())
        if not description.rows:
            return Schema(features={}), {}
        schema = yield from complete_schema(description, context.plan.schema)
        yield from flag_columns(description.samples, schema, context.recipe.group_by)
        for name, found in () if context.recipe.split_column else schema.statistics.items():
            yield from warn_if_split(name, found.vocabulary or ())
        if context.writes_cache:
            save_cache(stats[AppendCache], description, context)
        schema = schema.with_folds(context.recipe.folds)
        return schema, description.splits(schema)

    def shard_planner(self) -> ShardPlanner:
        return (AppendedShards if self.context.append else ShardPlanner)(self.context)


def record_digests(tasks: list[Portion | FileToDigest]) -> Iterator[Finding]:
    """Yield the version's line for each file among some tasks."""
    if files := [task.item for task in tasks if isinstance(task, FileToDigest)]:
        yield from record_sources(files)


def _fingerprint(files: Iterable[Input]) -> str:
    return digest(ascii(sorted((f.key, f.size, f.revision, f.split) for f in files)).encode())

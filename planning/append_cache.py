"""The cache by which a build of rows reads only the files that are new, or have grown.

It holds every example's index, and the sums behind the statistics. Without it, the next build
reads every file.
"""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec.structs import replace

from recordmill.errors import CannotAppendError
from recordmill.formats.pieces import stage
from recordmill.formats.scratch import Piece, load_value, stage_bytes, stage_value
from recordmill.planning.blocks import Block
from recordmill.planning.checkpoints import read_sealed, write_sealed
from recordmill.planning.context import BuildContext
from recordmill.planning.description import Description
from recordmill.planning.index import index_of
from recordmill.planning.results import Stats
from recordmill.reporting.findings import CARRIED, Finding, Increment
from recordmill.schemas.changes import stores_alike
from recordmill.schemas.inputs import Input
from recordmill.schemas.manifest import SourceRecord
from recordmill.schemas.schema import Schema
from recordmill.store import runs
from recordmill.store.parts import read_rejects, source_part, stage_rejects
from recordmill.store.versions import Version
from recordmill.version import VERSION

_CONTENTS = "contents"


class AppendCache(Stats):
    """A cache's table of contents."""

    blocks: list[Block] = []
    last_lines: dict[str, int] = {}
    """The line of each file's last example."""
    description: Piece | None = None
    memory: Piece | None = None
    """That of the source's plan."""
    release: str = VERSION

    def update(self, other: "AppendCache") -> None:
        self.blocks += other.blocks
        for file, line in other.last_lines.items():
            self.last_lines[file] = max(line, self.last_lines.get(file, line))


class Append(NamedTuple):
    """What a build needs to add examples to the previous version."""

    cache: AppendCache
    fresh: list[Input]
    """The files that are new, or have more lines at their end."""
    unread_files: list[SourceRecord]
    findings: list[Finding]
    """What listing all files had to say."""


def append_of(context: BuildContext) -> Append | None:
    """Return what a build appends, if it does."""
    return _loaded(context.append) if context.append else None


def open_cache(output: str, version: Version) -> AppendCache | None:
    """Return a version's cache, unless it is missing, damaged or another release's."""
    cache = read_sealed(f"{runs.cache_folder(output, version.manifest.run)}/{_CONTENTS}")
    return cache if isinstance(cache, AppendCache) and cache.release == VERSION else None


def cache_block(block: Block, context: BuildContext) -> AppendCache:
    """Put a block's index into this run's cache."""
    index = index_of(block)
    if block.origin.written and "dropped" not in index:
        piece = block.index.linked_into(_folder(context))
    else:  # The next build's new blocks come without that column, and all must be alike.
        (piece,) = stage([index.with_column("dropped", None).batch], _folder(context), codec="lz4")
    cached = Block(block.origin._replace(written=True), Piece(""), piece, block.totals)
    return AppendCache([cached], {block.origin.file: int(index["line"].max())})


def save_cache(cache: AppendCache, description: Description, context: BuildContext) -> None:
    """Complete this run's cache."""
    folder, memory = _folder(context), context.plan.memory
    cache.description = stage_value(description, folder)
    cache.memory = stage_bytes([memory.read()], folder)[0] if memory else None
    write_sealed(f"{folder}/{_CONTENTS}", cache)


def carried_findings(append: Append, context: BuildContext) -> Iterator[Finding]:
    """Yield what still holds of the files that are not read."""
    fresh = {item.key for item in append.fresh}
    unread = {source.key for source in append.unread_files}
    yield from append.findings
    yield from map(source_part, append.unread_files)
    carried = (block for block in append.cache.blocks if block.origin.file not in fresh)
    yield Increment(CARRIED, sum(block.totals.rows for block in carried))
    rejects = [
        replace(old, fault=False)
        for old in read_rejects(context.version)
        if old.cause != "duplicate" and _files_of(old.key) & unread  # Copies are found again.
    ]
    yield from stage_rejects(rejects, "", context.scratch)


def remembered(context: BuildContext) -> Any:
    """Return the `memory` of the source's plan in the build that this one appends to, if any."""
    append = append_of(context)
    return load_value(append.cache.memory) if append and append.cache.memory else None


def appendable_schema(draft: Schema, context: BuildContext) -> Schema:
    """Return the fresh files' draft in the previous version's terms. Raises CannotAppendError."""
    old = context.version.schema
    if draft.features.keys() != old.features.keys():
        raise CannotAppendError("The fresh files have other features, or no examples.")
    features = {name: draft[name] for name in old.features}
    draft = replace(draft, features=features, columns=old.columns)
    if not stores_alike(old, draft):
        raise CannotAppendError("The fresh files have other types.")
    return draft


def _files_of(key: str) -> set[str]:
    """Return the files that FILE, FILE:LINE or FILE#SPLIT:LINE may name."""
    file = key.rpartition(":")[0]
    return {key, file, file.rpartition("#")[0]}


def _folder(context: BuildContext) -> str:
    return runs.cache_folder(context.staging.output, context.staging.run)


@functools.lru_cache(1)
def _loaded(piece: Piece) -> Append:
    append: Append = load_value(piece)
    return append

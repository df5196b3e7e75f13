"""Image files as a source."""

import itertools
from collections import Counter
from collections.abc import Generator, Iterator
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recordmill.formats.images.signatures import is_image
from recordmill.formats.images.stored import estimate_stored_sizes
from recordmill.formats.pieces import stage
from recordmill.planning.blocks import Block
from recordmill.planning.context import SourcePlan
from recordmill.planning.file_blocks import assigned_files
from recordmill.planning.file_table import (
    FileSlice,
    FileTable,
    Kinds,
    by_key,
    decode_labels,
    gather_files,
    held_out,
    mask_of,
    read_digests,
    to_table,
    values_of,
    with_columns,
)
from recordmill.planning.index import Positions
from recordmill.planning.results import Keyed, Merged, Stats, bucket_of
from recordmill.planning.shard_planner import ShardPlanner
from recordmill.reporting.findings import Finding, Reject
from recordmill.schemas.images import Images
from recordmill.schemas.inputs import Input
from recordmill.schemas.schema import Schema
from recordmill.sources.base import Described, SourceReader
from recordmill.sources.file_search import FileSearch
from recordmill.sources.globs import Accept
from recordmill.sources.images.label_file import read_label_file
from recordmill.sources.images.label_guess import guess_labels
from recordmill.sources.images.label_join import join_key, match_rows
from recordmill.sources.images.labels import (
    alike_files,
    label_files,
    labelled_keys,
    labelled_splits,
    layout_keys,
)
from recordmill.sources.images.loading import Chunk, load_images
from recordmill.sources.images.model_garden import batch_for_model_garden, schema_for_model_garden
from recordmill.sources.images.schema import infer_schema, label_keys, planned_splits
from recordmill.sources.images.shards import ImageShards
from recordmill.sources.snapshot import PAGE
from recordmill.store.gates import check_gates
from recordmill.store.versions import open_version
from recordmill.store.writer import Batch
from recordmill.text import search_key

_PARTS = 64
"""How many groups the pages of the listing are spread over."""


class ImageStats(Stats):
    """What the names and sizes of any number of files show."""

    layout: Counter[Any] = msgspec.field(default_factory=Counter)
    labelled: set[tuple[str, str | None, str]] = set()
    sizes: Counter[int] = msgspec.field(default_factory=Counter)

    def update(self, other: "ImageStats") -> None:
        self.layout.update(other.layout)
        self.labelled |= other.labelled
        self.sizes.update(other.sizes)


class ImagePlan(NamedTuple):
    """How to label the files, and which of them could be copies."""

    images: Images
    layout: Counter[Any]
    labelled: set[str | None]
    shared_sizes: Positions


class ImageReader(SourceReader[Images]):
    """Plans from names and sizes alone. A file is decoded last, by the worker that writes it."""

    passes = ("list_files", "survey_names")

    def accepts(self, paths: list[str]) -> Accept:
        return is_image

    def search(self) -> FileSearch:
        search = super().search()
        # A version that records no encoding read names in cp437. Its classes must keep their ids.
        if not search.zip_encoding and any(map(_may_be_cp437, self.context.previous_classes)):
            return search._replace(zip_encoding="cp437")
        return search

    def start(self) -> Iterator[Keyed | Finding]:
        yield from super().start()
        if self.source.label_file:
            yield Keyed("labels", self.source.label_file)

    def list_files(self, parts: list[Any]) -> Iterator[Keyed | Finding]:
        if parts == [self.source.label_file]:
            parts = list(read_label_file(self.source, self.context.previous, self.context.scratch))
        if self.source.label_file:
            yield from super().list_files(parts)
            return
        found = self.files_of(parts)
        while page := list(itertools.islice(found, PAGE)):
            yield from (it for it in page if not isinstance(it, Input))
            yield from self._staged(to_table([it for it in page if isinstance(it, Input)]))

    def file_group(self, item: Input) -> str:
        return bucket_of(join_key(item))

    def survey_names(self, items: list[Any]) -> Iterator[Keyed | Stats | Finding]:
        """Join files with the rows of any label file, and count what their names and sizes show."""
        images = self.source
        if images.label_file:
            items = list(match_rows(items, images.label_file))
            yield from (it for it in items if not isinstance(it, Input))
        files = gather_files(items)
        yield from self._staged(files)
        stats = ImageStats(sizes=Counter(size_classes(files).tolist()))
        kinds, examples = alike_files(files, images)
        for item, count in zip(examples, kinds.counts, strict=True):
            stats.labelled.update(labelled_keys(item, images))
            for key in () if images.label_file or images.label_pattern else layout_keys(item):
                stats.layout[key] += count
        yield stats

    def plan(self, stats: Merged) -> Generator[Finding, None, SourcePlan]:
        images, found = self.source, stats[ImageStats]
        if images.labels == "auto" and not images.label_pattern and found.layout:
            images = yield from guess_labels(found.layout, images)
        labelled = labelled_splits(found.labelled, images, found.layout)
        # A later build takes the digest of every new file as it matches them.
        shared = shared_sizes(Counter() if self.context.previous else found.sizes)
        plan = ImagePlan(images, found.layout, labelled, shared)
        return SourcePlan(details=plan, file_count=found.sizes.total())

    def convert(self, items: list[Any]) -> Iterator[Keyed | Finding]:
        plan: ImagePlan = self.context.plan.details
        files = yield from label_files(gather_files(items), plan.images, plan.layout, plan.labelled)
        if pattern := self.context.recipe.group_by:
            files = yield from with_groups(files, pattern)
        stored = estimate_stored_sizes(files["size"].to_numpy(), self.source.preprocessing)
        files = with_columns(with_digests(files, plan.shared_sizes), stored_size=stored)
        yield from by_key(files, self.context)

    def describe(self, block: Block) -> Iterator[Counter[Any]]:
        files, tally = assigned_files(block, self.context), Counter[Any]()
        kinds = Kinds.by(files["split"], files["label"])
        splits = values_of(files["split"].take(kinds.firsts))
        labels = decode_labels(files["label"].take(kinds.firsts))
        for split, label, count in zip(splits, labels, kinds.counts, strict=True):
            for key in label_keys(split, label) if split else ():
                tally[key] += count
        yield tally

    def complete(self, stats: Merged) -> Generator[Finding, None, Described]:
        context, recipe, counts = self.context, self.context.recipe, stats[Counter]
        if not counts:
            return Schema(features={}), {}
        schema = yield from infer_schema(counts, self.source, context.previous_classes)
        schema = schema_for_model_garden(schema) if recipe.feature_names else schema
        schema = schema.renamed(recipe.rename) if recipe.rename else schema
        splits = planned_splits(counts, schema)
        # Publishing checks this too, but only once every file has been decoded.
        if context.staging.parent and not (context.transformed or context.dry_run):
            records = {name: split.records for name, split in splits.items()}
            check_gates(schema, records, recipe, open_version(context.staging.parent))
        return schema, splits

    def shard_planner(self) -> ShardPlanner:
        return ImageShards(self.context)

    def load(self, batch: Batch) -> Iterator[Batch | Finding]:
        recipe = self.context.recipe
        for found in load_images(Chunk.of(batch), self.source.preprocessing):
            if isinstance(found, Batch):
                found = batch_for_model_garden(found) if recipe.feature_names else found
                found = found.renamed(recipe.rename)
            yield found

    def _staged(self, files: FileTable) -> Iterator[Keyed]:
        if files.num_rows:
            (piece,) = stage([files], self.context.scratch)
            yield Keyed(bucket_of(str(files["key"][0]), _PARTS), FileSlice(piece))


def with_groups(files: FileTable, pattern: str) -> Generator[Finding, None, FileTable]:
    """Give each file the group that a regular expression finds in its key."""
    groups = pa.array([search_key(pattern, key) for key in values_of(files["key"])], pa.string())
    kept = mask_of(groups.is_valid()) | held_out(files)
    for key in values_of(files["key"].filter(~kept)):
        yield Reject(key, "its path does not match --group-by")
    return with_columns(files, group=groups).filter(kept)


def size_classes(files: FileTable) -> Positions:
    """Return what each file's size is counted as. Folding sizes bounds the memory of the count."""
    return np.asarray(files["size"], np.int64) % 2**20


def shared_sizes(sizes: Counter[int]) -> Positions:
    """Return the sizes that several files have."""
    return np.array([size for size, count in sizes.items() if count > 1], np.int64)


def with_digests(files: FileTable, sizes: Positions) -> FileTable:
    """Give a digest to each file of a shared size, as only those can be copies."""
    digests = read_digests(files, np.isin(size_classes(files), sizes))
    return with_columns(files, digest=pc.coalesce(digests, files["digest"]))


def _may_be_cp437(name: str) -> bool:
    return not name.isascii() and len(name.encode("cp437", "ignore")) == len(name)

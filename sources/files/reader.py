"""What all sources share whose examples have files of their own."""

from collections import Counter
from collections.abc import Generator, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from recordmill.formats.pieces import load
from recordmill.planning.blocks import Block
from recordmill.planning.cleaning.images import decoded_images
from recordmill.planning.cleaning.suspect_columns import flag_columns, sample_rows
from recordmill.planning.description import Description, complete_schema, describe_rows
from recordmill.planning.file_blocks import assigned_files, with_fingerprints
from recordmill.planning.file_table import (
    FileTable,
    columns_from,
    decode_labels,
    encode_labels,
    mask_of,
    read_digests,
    to_inputs,
    values_of,
    with_columns,
)
from recordmill.planning.index import Assignments, index_of
from recordmill.planning.results import Keyed, Merged, Stats
from recordmill.planning.shard_planner import ShardPlanner
from recordmill.reporting.findings import Code, Finding
from recordmill.schemas.schema import FOLD, Schema
from recordmill.sources.base import Described, S, SourceReader
from recordmill.sources.corrections import Parse
from recordmill.sources.files.cells import cell_columns
from recordmill.sources.files.headers import Headers, read_headers, settle_files
from recordmill.sources.files.loading import Chunk, load_files, plain_columns
from recordmill.sources.files.shards import FileShards
from recordmill.sources.files.statistics import of_cells, train_values
from recordmill.sources.files.transcripts import CutClips, find_cut_clips
from recordmill.sources.images.questions import with_questions
from recordmill.store.corrections import Corrected
from recordmill.store.decoders import DECODERS
from recordmill.store.gates import check_gates
from recordmill.store.layout import Place
from recordmill.store.parts import source_part, source_record
from recordmill.store.versions import open_version
from recordmill.store.writer import Batch

_DROPPED = ""
"""Stands for the split of an input that is left out."""


class FileReader(SourceReader[S]):
    """Plans from names, sizes and cells. A file is decoded last, by the worker that writes it.

    A subclass finds the inputs, and puts their files and cells into the draft of the schema. From
    this class it gets later builds that decode only what is new, and resuming after a crash.
    """

    def finish(self, schema: Schema, stats: Merged) -> Generator[Finding, None, Described]:
        """Return the splits, and the schema with all that the draft had no place for."""
        yield from ()
        return schema, stats[Description].splits(schema)

    def corrected(
        self, files: FileTable, parse: Parse | None = None
    ) -> Generator[Finding, None, FileTable]:
        """Return files with the recipe's corrections. An excluded one counts as removed."""
        if not self.corrections:
            return files
        keys, labels = values_of(files["key"]), decode_labels(files["label"])
        if self.corrections.rows:
            sizes = values_of(files["size"])
            digests = read_digests(files, np.array(self.corrections.may_concern(keys, sizes), bool))
            found = zip(keys, values_of(digests), sizes, strict=True)
            yield from self.corrections.follow(Corrected(*each) for each in found if each[1])
        labels, stays = yield from self.corrections.apply(keys, labels, parse, self.context.scratch)
        return with_columns(files, label=encode_labels(labels)).filter(pa.array(stays, pa.bool_()))

    def fingerprint(self, block: Block) -> Block:
        context, joins = self.context, self.context.recipe.joins_near_duplicates
        if not context.plan.schema.images or not (
            joins or (context.previous and not context.dry_run)
        ):
            return block
        files = load(block.cells)
        lacking = mask_of(files["fingerprint"].is_null()) & ~index_of(block).dropped
        # A record from a release without fingerprints is copied, and so never decoded.
        lacking &= joins | mask_of(files["shard"].is_valid())
        if not lacking.any():
            return block
        batches = (it for it in self.try_loading(files.filter(lacking)) if isinstance(it, Batch))
        sources = [source for batch in batches for source in batch.sources]
        found = columns_from(sources, {n: files[n].type for n in ("key", "digest", "fingerprint")})
        places = pc.index_in(files["key"], found.pop("key"))
        columns = {n: pc.coalesce(files[n], each.take(places)) for n, each in found.items()}
        return with_fingerprints(block, with_columns(files, **columns), context.scratch)

    def try_loading(self, files: FileTable) -> Iterator[Batch | Finding]:
        """Decode files before they have a place, to see what comes of them."""
        chunk = Chunk(Place("", 0, 0, 0), to_inputs(files), self.context.recipe)
        return load_files(chunk, self.context.plan.schema)

    def column(self, block: Block, name: str) -> pa.Array:
        cells = values_of(load(block.cells)["cells"])
        return cell_columns(cells, self.context.plan.schema.cells)[name]

    def describe(self, block: Block) -> Iterator[Stats | Counter[Any] | Finding]:
        files, draft = assigned_files(block, self.context), self.context.plan.schema
        yield from _remember_dropped(files)
        yield from read_headers(files, self.context)
        yield from find_cut_clips(files, self.context)
        yield from self.describe_files(files)
        if not draft.columns:
            return
        labels, cells = decode_labels(files["label"]), of_cells(draft)
        found = plain_columns(labels, values_of(files["cells"]), draft)
        columns = {name: found[name] for name in cells.features}
        inputs = to_inputs(files) if files["files"][0].is_valid else []
        for number, name in enumerate(draft.files):
            has_file = [it.files[number] and True for it in inputs] or [True] * files.num_rows
            columns[name] = pa.array(has_file, pa.bool_())
        shuffle_keys = Assignments.of(block).shuffle_keys
        # An input that was rejected before counts too, or a feature could stop being optional.
        splits = files["split"].fill_null(_DROPPED)
        for split in splits.unique().to_pylist():
            described = describe_rows(columns, split, chosen := pc.equal(splits, split), cells)
            lacking = {name: columns[name].filter(chosen).null_count for name in draft.files}
            described.contents[split].update(lacking)
            if split != _DROPPED:
                described.samples[split] = sample_rows(found, mask_of(chosen), shuffle_keys, draft)
            yield described

    def describe_files(self, files: FileTable) -> Iterator[Stats | Counter[Any]]:
        """Yield whatever else `finish` needs to know of files that have their splits."""
        return iter(())

    def complete(self, stats: Merged) -> Generator[Finding, None, Described]:
        context, description, draft = self.context, stats[Description], self.context.plan.schema
        yield Code(DECODERS)
        yield from stats[CutClips].questions()
        files = yield from settle_files(stats[Headers], context)
        schema = yield from complete_schema(
            description, replace(draft, features=draft.features | files)
        )
        yield from flag_columns(description.samples, schema, context.recipe.group_by)
        description.rows.pop(_DROPPED, None)
        schema, splits = yield from self.finish(schema, stats)
        if not splits:
            return Schema(features={}), {}
        schema = schema.with_folds(context.recipe.folds)
        # Publishing checks this too, but only once every file has been decoded.
        if context.staging.parent and not (context.transformed or context.dry_run):
            records = {name: split.records for name, split in splits.items()}
            check_gates(schema, records, context.recipe, open_version(context.staging.parent))
        return schema, splits

    def shard_planner(self) -> ShardPlanner:
        return FileShards(self.context)

    def load(self, batch: Batch) -> Iterator[Batch | Keyed | Finding]:
        chunk, decoded = Chunk.of(batch, self.context.recipe), []
        known = {item.key for item in chunk.inputs if item.fingerprint}
        for found in with_questions(self.load_chunk(chunk), self.source):
            if isinstance(found, Batch):
                if self.context.recipe.folds:
                    folds = pa.array([it.fold for it in found.sources], pa.int64())
                    found = found._replace(columns={**found.columns, FOLD: folds})
                decoded += [it for it in found.sources if it.fingerprint and it.key not in known]
                if not self.context.transformed:
                    yield from train_values(found.columns, found.place.split, self.context.schema)
            yield found
        yield from decoded_images(decoded, self.context) if decoded else ()

    def load_chunk(self, chunk: Chunk) -> Iterator[Batch | Finding]:
        """Yield a chunk's examples, under the names that their features are stored by."""
        return load_files(chunk, self.context.schema)


def _remember_dropped(files: FileTable) -> Iterator[Finding]:
    """Keep the fingerprints of dropped images, so that no later build decodes them again."""
    dropped = files.filter(pc.and_(files["split"].is_null(), files["fingerprint"].is_valid()))
    return (source_part(source_record(it, split=it.previous)) for it in to_inputs(dropped))

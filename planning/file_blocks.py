"""Blocks whose examples are files. Their cells describe each file, and hold none of its bytes."""

import functools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recordmill.formats.draws import draw, draw_each
from recordmill.formats.hashing import hash_rows, hash_texts
from recordmill.formats.pieces import load, stage
from recordmill.planning.blocks import Block, Origin
from recordmill.planning.context import BuildContext
from recordmill.planning.file_table import (
    FileTable,
    Kinds,
    decode_labels,
    held_out,
    mask_of,
    values_of,
    with_columns,
)
from recordmill.planning.index import DROPPED, Assignments, Index, index_of, stage_block
from recordmill.schemas.inputs import Input
from recordmill.schemas.manifest import Label, class_names, label_text
from recordmill.store.writer import columns_of

FILES = "\0files"

_LEAST_SIZE = 16_000
"""However small its files are, a chunk is to hold no more than it would of this size."""
_DECODER = msgspec.msgpack.Decoder(Input)


def stage_files(files: FileTable, context: BuildContext) -> Iterator[Block]:
    """Stage a block for each old shard that has some of the files, and each ready-made split."""
    files = files.sort_by("key")
    splits = pc.if_else(held_out(files), files["split"], None)
    kinds = Kinds.by(files["shard"], splits)
    for kind, first in enumerate(kinds.firsts.tolist()):
        yield _stage(files.filter(kinds.of_row == kind), splits[first].as_py(), context)


def _stage(files: FileTable, split: str | None, context: BuildContext) -> Block:
    seed, keys, is_rejected = context.recipe.seed, files["key"], files["rejected"].is_valid()
    # Only files that share a size have a digest in a first build. No other can be a copy.
    content = pc.coalesce(files["digest"], pc.binary_join_element_wise("key:", keys, ""))
    units = pc.coalesce(pc.binary_join_element_wise("group:", files["group"], ""), content)
    inputs = hash_rows([("content", content)], len(keys))
    # Rows that name the same files are copies only if their other cells are the same too.
    of_rows = [(name, files[name]) for name in ("cells", "label") if files["files"][0].is_valid]
    ids, contents = inputs + hash_rows(of_rows, len(keys))
    kinds = Kinds.by(files["label"])
    labels = decode_labels(files["label"].take(kinds.firsts))
    classes = list(map(class_names, labels))
    numbers = {name: _hash(name) for names in classes for name in names}

    def by_label(values: Iterable[Any], kind: pa.DataType) -> pa.Array:
        return pa.array(list(values), kind).take(kinds.of_row)

    columns = {
        "line": np.arange(len(keys)),
        "id": ids,
        "content": contents,
        "label": by_label(([numbers[n] for n in each] for each in classes), pa.list_(pa.int64())),
        "group": draw_each(seed, "split", values_of(units)),
        "group_name": files["group"],
        "inputs": inputs[0] * (mask_of(files["digest"].is_valid()) & ~mask_of(is_rejected)),
        "answer": by_label((0 if it is None else _hash(it) for it in labels), pa.int64()),
        "key": keys,
        "order": files["order"],
        "label_text": by_label(map(label_text, labels), pa.string()),
        "shuffle_key": draw_each(seed, "shuffle", values_of(keys)),
        "size": pc.max_element_wise(files["size"], files["stored_size"], _LEAST_SIZE),
        "stored_size": files["stored_size"],
        "previous_split": files["previous"],
        "fallback_split": files["fallback_split"],
        "is_new": pc.or_(files["replaced"], files["previous"].is_null()),
        "dropped": pc.and_(is_rejected, context.reuses_records),
    }
    if context.plan.schema.images:
        stays = pc.and_(files["shard"].is_valid(), files["fits"])
        columns |= {"image_key": keys, "file_size": files["size"], "was_compared": mask_of(stays)}
        columns |= _of_images(files)
    shard = files["shard"][0].as_py()
    # Blocks of records that stay in a rewritten shard must sort in the order of the old shards.
    origin = Origin(f"{'' if shard is None else shard}/{keys[0]}", 0, split)
    names = {number: name for name, number in numbers.items()}
    return stage_block(origin, files, Index(pa.record_batch(columns)), names.get, context.scratch)


def with_fingerprints(block: Block, files: FileTable, scratch: str) -> Block:
    """Return a block whose files have gained fingerprints and digests."""
    index = pa.record_batch(columns_of(index_of(block).batch) | _of_images(files))
    staged_cells, staged_index = stage([files, index], scratch)
    return block._replace(cells=staged_cells, index=staged_index)


def _of_images(files: FileTable) -> dict[str, pa.Array]:
    return {"fingerprint": files["fingerprint"], "image_hash": hash_texts(files["digest"])}


def file_cells(files: Iterable[Input]) -> pa.RecordBatch:
    """Return files as the one column that ordering moves about."""
    return pa.record_batch({FILES: pa.array(map(msgspec.msgpack.encode, files), pa.binary())})


def files_in(cells: Mapping[str, pa.Array]) -> list[Input]:
    """The inverse of `file_cells`."""
    return list(map(_DECODER.decode, cells[FILES].to_pylist()))


def assigned_files(block: Block, context: BuildContext) -> FileTable:
    """Return a block's files, each with its split, or null if it is dropped."""
    splits = Assignments.of(block).splits
    names = pa.array(context.totals.splits).take(pa.array(splits, mask=splits == DROPPED))
    return with_columns(load(block.cells), split=names)


@functools.lru_cache(2**15, typed=True)
def _hash(label: Label) -> int:
    return draw(0, "label", repr(label)) >> 1

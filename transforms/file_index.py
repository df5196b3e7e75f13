"""The rows of the index for examples that are files, and what those of the previous one say."""

import math
from collections.abc import Iterator
from posixpath import splitext

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recordmill.formats.draws import Hashes, draw
from recordmill.formats.hashing import hash_rows, hash_texts
from recordmill.formats.lists import Distinct, columns_of, only_columns, values_of, with_columns
from recordmill.schemas.annotation_features import Boxes, ClassMask
from recordmill.schemas.manifest import ExampleFacts, Pixels, class_names
from recordmill.sources.files.decoding import FileExample, new_examples
from recordmill.sources.files.table import (
    FileTable,
    are_rows,
    columns_from,
    decode_labels,
    held_out,
)
from recordmill.store.builds import BuildContext
from recordmill.store.links import FILE, KINDS, PIXELS
from recordmill.store.parts import cells_digest
from recordmill.transforms.index import Index
from recordmill.transforms.stored_files import file_ids

_HISTORY = (
    "previous_split",
    "previous_fold",
    "fallback_split",
    "fallback_fold",
    "was_predefined",
)
_RECORD_BYTES = 100
"""About what a record takes besides its files, its key and its annotations."""
_DESCRIBING = ("key", "key_hash", "size", "revision", "digest", "line", "segments")


def known_examples(files: FileTable, context: BuildContext) -> list[FileExample]:
    """Return examples with whatever still holds of what the previous version made of them."""
    examples, known = new_examples(files), Index.of(files)
    if "facts" not in known:
        return examples
    dtypes = [(it.dtype, it.shape[2:]) for it in context.schema.files.values()]
    before = context.version.schema
    has_same_depth = dtypes == [(it.dtype, it.shape[2:]) for it in before.as_read.files.values()]
    is_stored = (
        (known["record_hash"] == _record_hashes(files))
        & (known["old_shard"] >= 0)
        & (context.keeps_records and not (context.transformed or before.transformed))
    )
    texts = (
        values_of(known.column(name)) for name in ("facts", "fingerprint", "reason", "old_key")
    )
    places = zip(known["old_shard"].tolist(), known["old_record"].tolist(), strict=True)
    decode = msgspec.json.Decoder(ExampleFacts).decode
    for example, place, stored, facts, fingerprint, reason, old_key in zip(
        examples, places, is_stored.tolist(), *texts, strict=True
    ):
        # Some files are rejected for their suffix.
        if reason and splitext(old_key)[1] == splitext(example.input.key)[1]:
            example.reason = reason
        elif facts and has_same_depth:
            found = decode(facts)
            # An earlier release may not have taken the hashes that copies are found by.
            has_hashes = all(it.content for it in found.files if it) or not found.files[1:]
            if has_hashes and (
                fingerprint or all(it.content and not it.pixels for it in found.files if it)
            ):
                example.facts, example.fingerprint, example.is_stored = found, fingerprint, stored
                example.record = place if place[0] >= 0 and not before.transformed else None
    return examples


def index_of_files(
    examples: list[FileExample], files: FileTable, context: BuildContext
) -> pa.RecordBatch:
    """Return the index of a table of files, once they are decoded as `examples`."""
    inputs = [it.input for it in examples]
    files = with_columns(files, **columns_from(inputs, {"digest": pa.string(), "size": pa.int64()}))
    known_by, distinct = identities(files), Distinct.by(files["label"])
    ids = known_by["id"]
    labels = decode_labels(files["label"].take(distinct.firsts))
    class_ids = {str(name): id_ for id_, name in enumerate(context.schema.classes)}
    classes = [[class_ids[name] for name in class_names(it) if name in class_ids] for it in labels]
    groups = [
        draw(0, "group", group) if group else id_
        for group, id_ in zip(values_of(files["group"]), ids.tolist(), strict=True)
    ]
    texts = pa.array([msgspec.json.encode(it).decode() for it in labels])
    columns = {
        **columns_of(only_columns(files, (*_DESCRIBING, *_HISTORY))),
        **known_by,
        "record_hash": _record_hashes(files),
        "group": np.array(groups, np.uint64),
        "group_name": files["group"],
        **({"fold_name": files["fold_name"]} if context.recipe.fold_column else {}),
        "inputs_hash": ids,
        "label_hash": hash_texts(pc.if_else(pc.equal(texts, "null"), None, texts)).take(
            distinct.of_row
        ),
        "class_ids": pa.array(classes, pa.list_(pa.int32())).take(distinct.of_row),
        "label": texts.take(distinct.of_row),
        "cells": _digests(files["cells"]),
        "annotations": _digests(files["annotation_digest"]),
        "file": files["table"],
        "predefined": pc.if_else(held_out(files), files["split"], None),
        "facts": pa.array(
            [it.facts and msgspec.json.encode(it.facts) for it in examples], pa.string()
        ),
        "reason": pa.array([it.input.digest and it.reason for it in examples], pa.string()),
        "fingerprint": pa.array([it.fingerprint for it in examples], pa.binary()),
        "stored_size": np.array([_stored_size(it, context) for it in examples]),
        **{name: it for name, it in columns_of(files).items() if name.startswith(KINDS)},
        **{name: it for name, it in _content_links(examples, context) if it.any()},
    }
    is_blank = [
        bool(it.files) and all(_is_blank(file.pixels) for file in it.files if file)
        for it in examples
    ]
    columns |= (
        {"is_blank": pa.array(is_blank)} if any(is_blank) and not context.schema.cells else {}
    )
    if context.schema.name_of(ClassMask) and not context.schema.name_of(Boxes):
        boxes = [it.facts and it.facts.mask_boxes for it in examples]
        columns["boxes"] = pa.array(boxes, pa.binary())
    return pa.record_batch(columns)


def identities(files: FileTable) -> dict[str, Hashes]:
    """Return the `id` and the `content` of files that have their digests."""
    # Rows that name the same files are copies only if their other cells are the same too.
    of_rows = [(name, files[name]) for name in ("cells", "label") if are_rows(files)]
    return {"id": file_ids(files), "content": hash_rows(of_rows, len(files))[0]}


def _content_links(
    examples: list[FileExample], context: BuildContext
) -> Iterator[tuple[str, Hashes]]:
    """Yield the links of files that decode alike, whatever their bytes and their columns.

    A blank image has none, or the blank slices of scans would make all patients one group.
    """
    for number in range(len(context.schema.files)):
        facts = (it.files[number] if it.files else None for it in examples)
        hashes = [
            it.content if it and it.content and not _is_blank(it.pixels) else 0 for it in facts
        ]
        yield f"{FILE}{number}", np.array(hashes, np.uint64)
    firsts = (next((it.pixels for it in each.files if it and it.pixels), None) for each in examples)
    images = [None if _is_blank(it) else it for it in firsts]
    moments = pa.array(
        [it and [int(abs(n)) % 2**64 for n in it.moments] for it in images], pa.list_(pa.uint64())
    )
    fingerprints = pa.array(
        [it and each.fingerprint for it, each in zip(images, examples, strict=True)], pa.binary()
    )
    yield PIXELS, hash_rows([("moments", moments), ("", fingerprints)], len(examples), 1)[0]


def _is_blank(pixels: Pixels | None) -> bool:
    """Whether no channel varies."""
    if not pixels:
        return False
    count, *sums = pixels.moments
    channels = zip(sums, sums[len(sums) // 2 :], strict=False)
    return all(
        math.isclose(total**2, count * squares, rel_tol=1e-12) for total, squares in channels
    )


def _record_hashes(files: FileTable) -> Hashes:
    """Return a hash of all that each example's record is made of."""
    names = ["key", "digest", "label", "cells", "annotation_digest", "split"]
    hashes: Hashes = hash_rows(columns_of(files.select(names)).items(), len(files))[0]
    return hashes


def _digests(column: pa.Array) -> pa.Array:
    return pa.array([it and cells_digest(it) for it in values_of(column)], pa.string())


def _stored_size(example: FileExample, context: BuildContext) -> int:
    """Return about how many bytes an example's record takes."""
    if example.record:
        shard = context.old_shards[example.record[0]].info
        return shard.size // shard.records
    size = sum(it[1] for it in example.staged if it) if example.staged else example.input.size
    return size + len(example.annotation or b"") + len(example.input.key) + _RECORD_BYTES

"""The history that formats 1 to 3 kept, in the terms of today's index.

Files were listed, so their lists are converted. Rows were not: a row's split followed from its
hash, the ratios and a few exceptions. A row that is away at the upgrade must still come back to its
split, so every later version keeps that rule, for the rows that its index does not know.
"""

import itertools
import re
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recordmill.formats.draws import Hashes, draw, draw_each, draws
from recordmill.formats.hashing import hash_rows, places_among
from recordmill.formats.lists import values_of
from recordmill.formats.ranges import Positions
from recordmill.reporting.findings import Part
from recordmill.schemas.manifest import ExampleFacts, FileFacts, FileInfo, Label, Pixels
from recordmill.store.layout import DRAWN_SPLITS, REMOVED
from recordmill.store.recorded import recorded_settings
from recordmill.store.versions import Version, read_checked

SHARES = "index/shares.json"
OVERRIDES = "index/flips"
FOLDS = "index/folds"
RULE_FILES = (SHARES, OVERRIDES, FOLDS)
ENTRY = np.dtype([("hash", "<u8"), ("split", "u1")])
"""A split, as its place in DRAWN_SPLITS, or a fold."""
REMOVED_FILE = np.dtype([("key", "<u8"), ("digest", "<u8"), ("group", "<u8"), ("split", "u1")])


class _Line(msgspec.Struct, gc=False):
    key: str
    split: str | None
    size: int
    revision: int
    digest: str | None
    label: Label = None
    group: str | None = None
    pixels: Pixels | None = None
    files: dict[str, FileFacts | None] | None = None
    cells: str | None = None
    mask_ids: tuple[int, ...] | None = None
    fingerprint: bytes | None = None
    fold: int | None = None


def converted_list(version: Version, file: FileInfo) -> pa.RecordBatch:
    """Return a list of files as rows of the index."""
    lines = msgspec.json.Decoder(_Line).decode_lines(read_checked(version.path, file))
    ids = [draw(0, "digest", it.digest or it.key) for it in lines]
    groups = [
        _group_hash(it.group) if it.group else id_ for it, id_ in zip(lines, ids, strict=True)
    ]
    plain = {
        "size": pa.int64(),
        "revision": pa.int64(),
        "fingerprint": pa.binary(),
        "fold": pa.int16(),
    }
    plain |= dict.fromkeys(("key", "digest", "cells", "split"), pa.string())
    columns = {
        **{
            name: pa.array([getattr(it, name) for it in lines], kind)
            for name, kind in plain.items()
        },
        "id": pa.array(ids, pa.uint64()),
        "key_hash": draw_each(0, "key", (it.key for it in lines)),
        "group": pa.array(groups, pa.uint64()),
        "label": pa.array([msgspec.json.encode(it.label) for it in lines], pa.binary()).cast(
            pa.string()
        ),
        "facts": pa.array(map(_facts, lines), pa.binary()).cast(pa.string()),
    }
    if version.schema.annotations:  # Such an image had no cells, so their digest was of these.
        columns["annotations"] = columns.pop("cells")
    return _with_predefined(columns, version)


def converted_removed(version: Version) -> pa.RecordBatch:
    """Return the files that had left a version's source as rows of the index, the latest first."""
    rows = np.frombuffer(version.read(REMOVED), REMOVED_FILE)[::-1]
    columns = {
        "id": rows["digest"].copy(),
        "key_hash": rows["key"].copy(),
        "group": np.where(rows["group"], rows["group"], rows["digest"]),
        "split": pa.array(DRAWN_SPLITS).take(rows["split"].copy()),
    }
    return _with_predefined(columns, version)


def splits_by_rule(version: Version, seed: int, hashes: Hashes) -> tuple[Positions, Positions]:
    """Return the splits that rows or their groups must have, and those that they have by default.

    Each is a place in DRAWN_SPLITS, or -1.
    """
    drawn = draws(seed, "split", hashes)
    shares = msgspec.json.decode(version.read(SHARES))
    ends = itertools.accumulate(Fraction(shares.get(split, 0)) for split in DRAWN_SPLITS[:2])
    by_ratio = np.array([int(end * 2**64) for end in ends], np.uint64).searchsorted(drawn, "right")
    listed = _look_up(version, OVERRIDES, drawn)
    # With near-duplicates joined, every row was listed. Otherwise most were where the ratios say.
    lists_all = recorded_settings(version).get("near_duplicates") in ("group", "drop")
    if version.manifest.format_version < 4 and not lists_all:
        listed = np.where(listed < 0, by_ratio, listed)
    return listed, by_ratio


def folds_by_rule(version: Version, seed: int, index: pa.RecordBatch) -> Positions:
    """Return the fold that was stored for each example or its group, or -1."""
    if "key" in index.schema.names:
        digests, names = values_of(index["digest"]), values_of(index["group_name"])
        groups = (
            f"group:{name}" if name else str(it) for name, it in zip(names, digests, strict=True)
        )
        of_key = draw_each(seed, "shuffle", values_of(index["key"]))
        of_bytes = hash_rows([("content", index["digest"])], index.num_rows)[0]
        hashes = [of_key + of_bytes, of_bytes, draw_each(seed, "split", groups), of_key]
    else:
        hashes = [index[name].to_numpy() for name in ("id", "group") if name in index.schema.names]
    found = [_look_up(version, FOLDS, each) for each in hashes]
    return np.select([each >= 0 for each in found], found, -1)


def rule_parts(version: Version) -> Iterator[Part]:
    """Yield the files of the rule, for the next version to keep."""
    return (Part(name, "", version.read(name)) for name in RULE_FILES if version.has(name))


def _look_up(version: Version, name: str, hashes: Hashes) -> Positions:
    entries = np.frombuffer(version.read(name) if version.has(name) else b"", ENTRY)
    values = np.append(entries["split"].astype(np.int8), -1)
    return values[places_among(hashes, entries["hash"].copy())].astype(np.int64)


def _group_hash(group: str) -> int:
    """An early list has the group's name, and a later one its hash."""
    stored = re.fullmatch("hash:([0-9a-f]{16})", group)
    return int(stored[1], 16) if stored else draw(0, "group", group)


def _facts(line: _Line) -> bytes | None:
    files: list[FileFacts | None] | None = (
        list(line.files.values())
        if line.files
        else [FileFacts(line.pixels)]
        if line.pixels
        else None
    )
    return msgspec.json.encode(ExampleFacts(files, line.mask_ids)) if files else None


def _with_predefined(columns: dict[str, Any], version: Version) -> pa.RecordBatch:
    settings = recorded_settings(version)
    drawn = [
        "train",
        *(it for it in DRAWN_SPLITS if {f"{it}_ratio", f"{it}_from"} & settings.keys()),
    ]
    was_predefined = pc.invert(pc.is_in(columns["split"], pa.array(drawn)))
    return pa.record_batch({**columns, "was_predefined": was_predefined})

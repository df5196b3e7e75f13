"""Auditing a version's index: which held-out examples are linked with one in train."""

from collections.abc import Iterator

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from recordmill.formats.lists import concat_batches, mask_of
from recordmill.schemas.flaws import NearDuplicate
from recordmill.schemas.summary import Summary
from recordmill.store import links
from recordmill.store.codes import codes_of
from recordmill.store.index import shard_index
from recordmill.store.layout import NEAR_DUPLICATES
from recordmill.store.versions import Version
from recordmill.text import counted, printable

_NAMING = ("key", "image_key", "file", "line")


def with_leaks(summary: Summary, version: Version) -> Summary:
    """Return a summary with its `leaks`, and a warning for each link that crosses from train.

    It holds the index of one held-out split at a time, and of one shard of train.
    """
    names = links.recorded_links(codes_of(version.manifest))
    if version.manifest.format_version < 4:
        if not version.lists_files:
            return summary
        names = [links.GROUP, links.BYTES]
    leaks, warnings = {}, []
    for split in (it for it in summary.splits if it != "train" and summary.splits[it]):
        held_out = concat_batches(list(_tables(version, split, [*names, *_NAMING, "is_blank"])))
        found = {name: np.full(len(held_out), False) for name in names}
        for train in _tables(version, "train", names):
            # A file or a text links rows whichever of their columns it is in.
            theirs = pa.concat_arrays(train.columns)
            theirs = theirs.filter(theirs.cast(pa.bool_()))
            for name in found.keys() & held_out.schema.names:
                found[name] |= np.asarray(pc.is_in(held_out[name], theirs))
        if "is_blank" in held_out.schema.names:
            for name in found.keys() & {links.BYTES, links.INPUTS}:
                found[name] &= ~mask_of(held_out["is_blank"])
        found[links.NEAR] = _has_near_duplicate(version, split, held_out)
        leaks[split] = int(np.any(list(found.values()), axis=0).sum())
        warnings += [
            f"{links.LEAK}{rows.sum():,} of the {counted(len(held_out), 'example')} in {split} "
            f"{'has' if rows.sum() == 1 else 'have'} {links.link_text(name)} as one in train, "
            f"such as {_name(held_out, int(rows.argmax()))}."
            for name, rows in found.items()
            if rows.any()
        ]
    return replace(summary, leaks=leaks, warnings=(*summary.warnings, *warnings))


def _tables(version: Version, split: str, names: list[str]) -> Iterator[pa.RecordBatch]:
    for name, shard in version.shards:
        if name == split and shard.records:
            yield from filter(None, [shard_index(version, shard, names)])


def _has_near_duplicate(version: Version, split: str, held_out: pa.RecordBatch) -> np.ndarray:
    names = [it for it in ("key", "image_key") if it in held_out.schema.names]
    if not (names and version.has(NEAR_DUPLICATES)):
        return np.full(len(held_out), False)
    pairs = msgspec.json.Decoder(NearDuplicate).decode_lines(version.read(NEAR_DUPLICATES))
    keys = [
        it.b if it.splits[0] == "train" else it.a
        for it in pairs
        if {*it.splits} == {"train", split}
    ]
    return np.asarray(pc.is_in(held_out[names[0]], pa.array(keys, pa.string())))


def _name(rows: pa.RecordBatch, row: int) -> str:
    found = rows.slice(row, 1).to_pylist()[0]
    return printable(found.get("key") or f"{found['file']}:{found['line']}")

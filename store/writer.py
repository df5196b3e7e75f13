"""Writing chunks of records, and joining them into shards."""

import struct
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, TypeVar

import msgspec
import numpy as np
import pyarrow as pa

from recordmill.features.contents import Contents, count_contents, stored_columns
from recordmill.formats.byte_rows import Lookup
from recordmill.formats.checksums import checksum, crc32c
from recordmill.formats.example_encoder import encode_examples, example_pieces
from recordmill.formats.members import INDEX_ROW, Index, Packing, ShardWriter
from recordmill.formats.offsets import offset_lines
from recordmill.formats.packing import pack_members
from recordmill.schemas.documents import to_json
from recordmill.schemas.manifest import Compression, FileInfo, ShardInfo, SourceRecord
from recordmill.schemas.schema import Schema
from recordmill.storage.files import concurrently, new_path, read_file, storage_for
from recordmill.store.layout import CHUNKS, Place, shard_names
from recordmill.store.parts import write_small_file
from recordmill.store.shard_reader import fingerprint
from recordmill.store.staging import Staging
from recordmill.store.versions import Version

RECORDS = "\0records"
"""The one column of a Batch that is encoded already. Its contents are counted elsewhere."""

F = TypeVar("F", bound=FileInfo)

_CHUNK_HEADER = struct.Struct("<QQI")
_MAX_HEAD_BYTES = 2**30


class Batch(NamedTuple):
    """Consecutive examples of one shard, as columns. Class labels are still names."""

    place: Place
    columns: Mapping[str, pa.Array]
    sources: list[SourceRecord]

    def renamed(self, names: Mapping[str, str]) -> "Batch":
        """Return this batch with features renamed, old name to new."""
        ends = "/shape", "/moments", ""
        names = {old + end: new + end for end in ends for old, new in names.items()}

        def rekeyed(entries: Mapping[str, Any]) -> dict[str, Any]:
            return {names.get(name, name): entry for name, entry in entries.items()}

        # A feature that is renamed may take the place of a column that the schema does not have.
        columns = rekeyed(dict(sorted(self.columns.items(), key=lambda item: item[0] in names)))
        sources = [
            msgspec.structs.replace(it, files=rekeyed(it.files)) if it.files and names else it
            for it in self.sources
        ]
        return Batch(self.place, columns, sources)


class WrittenChunk(NamedTuple):
    """A staged file that `read_chunk` reads."""

    place: Place
    path: str
    contents: Contents


class WrittenShard(NamedTuple):
    """A finished shard in a run's draft."""

    split: str
    info: ShardInfo
    contents: Contents


def columns_of(cells: pa.RecordBatch) -> dict[str, pa.Array]:
    """Return the columns of an Arrow batch by name."""
    return dict(zip(cells.schema.names, cells.columns, strict=True))


def encode_cells(cells: pa.RecordBatch, schema: Schema) -> pa.Array:
    """Return rows as serialized Examples."""
    return encode_examples(stored_columns(columns_of(cells), schema))


def write_chunk(
    batch: Batch, schema: Schema, staging: Staging, compression: Compression
) -> WrittenChunk:
    """Encode and stage one batch. Each attempt has its own file, so retries cannot collide."""
    columns = dict(batch.columns)
    if (records := columns.pop(RECORDS, None)) is None:
        pieces = example_pieces(stored_columns(columns, schema))
    else:
        pieces = [Lookup(records)]
    members = pack_members(pieces, _packing(schema, compression))
    index, sources = members.rows.tobytes(), msgspec.json.Encoder().encode_lines(batch.sources)
    path = new_path(staging.folder, CHUNKS)
    with storage_for(path).create(path, durable=False) as file:
        file.write(_CHUNK_HEADER.pack(len(index), len(sources), crc32c(index + sources)))
        for part in index, sources, *members.data:
            file.write(part)
    return WrittenChunk(
        batch.place, path, count_contents(columns, schema) if columns else Counter()
    )


def read_chunk(path: str) -> tuple[Index, bytes, int]:
    """Return the index and sources of a staged chunk, and where its members start.

    Raises ValueError if it is damaged, as it may be after a power cut.
    """
    header = read_file(path, 0, _CHUNK_HEADER.size).ljust(_CHUNK_HEADER.size)
    size = min(sum(_CHUNK_HEADER.unpack(header)[:2]), _MAX_HEAD_BYTES)
    return _parse_chunk(header + read_file(path, len(header), size), path)


def write_shard(
    chunks: Iterable[WrittenChunk], staging: Staging, compression: Compression
) -> WrittenShard:
    """Join one shard's chunks in order, then delete them. A retry gives the same result."""
    chunks = sorted(chunks, key=lambda chunk: chunk.place)
    split, shard, _, _ = chunks[0].place
    storage = storage_for(staging.folder)
    receipt = f"{staging.folder}/receipts/{split}-{shard}.json"
    try:
        info = _join(chunks, staging.draft, compression)
        with storage.create(receipt, durable=False) as file:
            file.write(to_json(info))
    except FileNotFoundError:
        if not storage.stat(receipt):
            raise
        info = msgspec.json.decode(read_file(receipt), type=ShardInfo)  # Another attempt finished.
    contents: Contents = Counter()
    for chunk in chunks:
        contents.update(chunk.contents)
    storage.remove_files([chunk.path for chunk in chunks])
    return WrittenShard(split, info, contents)


def link_shard(version: Version, info: ShardInfo, place: Place, staging: Staging) -> ShardInfo:
    """Put a published shard and its index into the draft, under the name of their new place."""
    names = shard_names(*place[:3], version.manifest.compression)

    def linked(file: F, name: str) -> F:
        storage_for(staging.draft).link(f"{version.path}/{file.name}", f"{staging.draft}/{name}")
        return msgspec.structs.replace(file, name=name)

    return msgspec.structs.replace(
        linked(info, names.shard),
        members=linked(info.members, names.members),
        sources=None,
        offsets=info.offsets and linked(info.offsets, names.offsets),
    )


def _parse_chunk(data: bytes, path: str) -> tuple[Index, bytes, int]:
    index, sources, crc = _CHUNK_HEADER.unpack_from(data)
    head = data[_CHUNK_HEADER.size : _CHUNK_HEADER.size + index + sources]
    if crc32c(head) != crc:
        raise ValueError(f"{path} is damaged")
    return np.frombuffer(head[:index], INDEX_ROW), head[index:], _CHUNK_HEADER.size + len(head)


def _join(chunks: list[WrittenChunk], folder: str, compression: Compression) -> ShardInfo:
    names, is_plain = shard_names(*chunks[0].place[:3], compression), compression == "none"
    path = f"{folder}/{names.shard}"
    sources, offsets = [], []
    with storage_for(path).create(path) as file:
        shard = ShardWriter(file, compressed=not is_plain)
        paths = [chunk.path for chunk in chunks]
        for chunk, data in zip(paths, concurrently(read_file, paths, folder), strict=True):
            rows, lines, start = _parse_chunk(data, chunk)
            data = data[start:]
            offsets.append(offset_lines(data, rows, shard.size) if is_plain else b"")
            shard.add(data, rows)
            sources.append(lines)
        index = shard.finish()
    return ShardInfo(
        name=names.shard,
        size=shard.size,
        checksum=checksum(shard.crc),
        records=shard.records,
        fingerprint=checksum(fingerprint(path, shard.size)),
        members=write_small_file(folder, names.members, index.tobytes()),
        sources=write_small_file(folder, names.sources, b"".join(sources))
        if any(sources)
        else None,
        offsets=write_small_file(folder, names.offsets, b"".join(offsets)) if is_plain else None,
    )


def _packing(schema: Schema, compression: Compression) -> Packing:
    if compression == "none":
        return "plain"
    # Deflating JPEG or PNG gains about 1%, and slows both the build and every epoch.
    return "stored" if any(each.is_file for each in schema.features.values()) else "deflated"

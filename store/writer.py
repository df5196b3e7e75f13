"""Writing chunks of records, and joining them into shards."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from recordmill.formats.checksums import checksum, crc32c
from recordmill.formats.example_encoder import encode_examples
from recordmill.formats.files import new_path, read_file, storage_for, write_file
from recordmill.formats.members import INDEX_ROW, Packing, ShardWriter
from recordmill.formats.packing import pack_members
from recordmill.schemas.documents import to_json
from recordmill.schemas.features import Image
from recordmill.schemas.manifest import Compression, FileInfo, ShardInfo, SourceRecord
from recordmill.schemas.schema import Schema
from recordmill.store.chunks import Place
from recordmill.store.contents import Contents, count_contents, stored_columns
from recordmill.store.layout import shard_names
from recordmill.store.shard_reader import fingerprint
from recordmill.store.staging import Staging


class Batch(NamedTuple):
    """Consecutive examples of one shard, as columns. Class labels are still names."""

    place: Place
    columns: Mapping[str, pa.Array]
    sources: list[SourceRecord]

    def renamed(self, names: Mapping[str, str]) -> "Batch":
        """Return this batch with features renamed, old name to new."""
        ends = "/shape", "/moments", ""
        names = {old + end: new + end for end in ends for old, new in names.items()}
        return self._replace(columns={names.get(n, n): c for n, c in self.columns.items()})


class WrittenChunk(NamedTuple):
    """A staged file of members, then their index from `index_at`, then their sources."""

    place: Place
    path: str
    index_at: int
    sources_at: int
    contents: Contents


class WrittenShard(NamedTuple):
    """A finished shard in a run's draft."""

    split: str
    info: ShardInfo
    contents: Contents


def write_chunk(
    batch: Batch, schema: Schema, staging: Staging, compression: Compression
) -> WrittenChunk:
    """Encode and stage one batch. Each attempt has its own file, so retries cannot collide."""
    records = encode_examples(stored_columns(batch.columns, schema))
    members = pack_members(records, _packing(schema, compression))
    path = new_path(staging.folder, "chunks")
    with storage_for(path).create(path, durable=False) as file:
        index_at = sum(map(file.write, members.data))
        sources_at = index_at + file.write(members.rows.tobytes())
        file.write(msgspec.json.Encoder().encode_lines(batch.sources))
    contents = count_contents(batch.columns, schema)
    return WrittenChunk(batch.place, path, index_at, sources_at, contents)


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
        storage.remove(chunk.path)
    return WrittenShard(split, info, contents)


def _write_small_file(folder: str, name: str, data: bytes) -> FileInfo:
    write_file(f"{folder}/{name}", data)
    return FileInfo(name=name, size=len(data), checksum=checksum(crc32c(data)))


def _join(chunks: list[WrittenChunk], folder: str, compression: Compression) -> ShardInfo:
    name, index_name, sources_name = shard_names(*chunks[0].place[:3], compression)
    path = f"{folder}/{name}"
    sources = []
    with storage_for(path).create(path) as file:
        shard = ShardWriter(file, compression == "gzip")
        for chunk in chunks:
            data = read_file(chunk.path)
            shard.add(data, np.frombuffer(data[chunk.index_at : chunk.sources_at], INDEX_ROW))
            sources.append(data[chunk.sources_at :])
        index = shard.finish()
    return ShardInfo(
        name=name,
        size=shard.size,
        checksum=checksum(shard.crc),
        records=shard.records,
        fingerprint=checksum(fingerprint(path, shard.size)),
        members=_write_small_file(folder, index_name, index.tobytes()),
        sources=_write_small_file(folder, sources_name, b"".join(sources))
        if any(sources)
        else None,
    )


def _packing(schema: Schema, compression: Compression) -> Packing:
    if compression == "none":
        return "plain"
    # Deflating JPEG or PNG gains about 1%, and slows both the build and every epoch.
    images = [feature for feature in schema.features.values() if isinstance(feature, Image)]
    return "stored" if any(image.encoding != "raw" for image in images) else "deflated"

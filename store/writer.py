"""Writing chunks of records, and joining them into shards."""

from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, Protocol, TypeVar

import msgspec
import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from recordmill.formats.arrow_blobs import load_each
from recordmill.formats.byte_rows import Lookup, bytes_column
from recordmill.formats.checksums import checksum
from recordmill.formats.members import (
    INDEX_ROW,
    Index,
    Packing,
    ShardWriter,
    without_padding,
)
from recordmill.formats.offsets import offset_lines
from recordmill.formats.packing import Members, pack_members
from recordmill.formats.ranges import Positions
from recordmill.formats.scratch import Blob
from recordmill.schemas.documents import to_json
from recordmill.schemas.manifest import Compression, FileInfo, ShardInfo
from recordmill.schemas.schema import Schema
from recordmill.storage.files import concurrently, new_path, read_file, storage_for
from recordmill.store.index import write_table
from recordmill.store.layout import CHUNKS, Place, ShardNames, shard_names
from recordmill.store.parts import write_small_file
from recordmill.store.shard_reader import ShardReader, fingerprint
from recordmill.store.staging import Staging
from recordmill.store.versions import Version

F = TypeVar("F", bound=FileInfo)


class WrittenChunk(NamedTuple):
    """Consecutive records of one shard, which wait in a file to be joined with the others."""

    place: Place
    path: str
    members: bytes
    """The index of its members."""
    index: Blob  # type: ignore[assignment]

    def load(self) -> tuple[bytes, Index]:
        """Return its members end to end, and their index."""
        return read_file(self.path), np.frombuffer(self.members, INDEX_ROW)


class Chunk(Protocol):
    """Consecutive records of one shard."""

    @property
    def place(self) -> Place: ...

    @property
    def index(self) -> Blob: ...

    def load(self) -> tuple[bytes, Index]: ...


class WrittenShard(NamedTuple):
    """A finished shard in a run's draft."""

    split: str
    info: ShardInfo


def packing_of(schema: Schema, compression: Compression) -> Packing:
    """Return how to pack a schema's records."""
    if compression == "none":
        return "plain"
    # Deflating JPEG or PNG gains about 1%, and slows both the build and every epoch.
    return "stored" if any(each.is_file for each in schema.features.values()) else "deflated"


def write_chunk(place: Place, members: Members, index: Blob, staging: Staging) -> WrittenChunk:
    """Stage one chunk. Each attempt has its own file, so retries cannot collide."""
    path = new_path(staging.folder, CHUNKS)
    with storage_for(path).create(path, durable=False) as file:
        for member in members.data:
            file.write(member)
    return WrittenChunk(place, path, members.rows.tobytes(), index)


def write_shard(
    chunks: Iterable[Chunk], staging: Staging, compression: Compression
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
    storage.remove_files([it.path for it in chunks if isinstance(it, WrittenChunk)])
    return WrittenShard(split, info)


def link_shard(
    version: Version,
    info: ShardInfo,
    place: Place,
    staging: Staging,
    index: pa.RecordBatch | None = None,
) -> WrittenShard:
    """Put a published shard into the draft, at a new place, with its own index or a new one."""
    names = shard_names(*place[:3], version.manifest.compression)

    def linked(file: F, name: str) -> F:
        storage_for(staging.draft).link(f"{version.path}/{file.name}", f"{staging.draft}/{name}")
        return replace(file, name=name)

    info = replace(
        linked(info, names.shard),
        members=linked(info.members, names.members),
        offsets=info.offsets and linked(info.offsets, names.offsets),
        index=write_table(staging.draft, names.index, [index])
        if index
        else info.index and linked(info.index, names.index),
    )
    return WrittenShard(place.split, info)


def rewrite_members(
    reader: ShardReader, numbers: Positions, new: Mapping[int, bytes], packing: Packing
) -> Members:
    """Return members with only the records `numbers` of a shard, some of them replaced by `new`.

    A member that loses nothing is copied as it is.
    """
    numbers = numbers.astype(np.int64)
    data, counts, is_replaced = [], [], np.isin(numbers, list(new))
    for member in reader.members(range(numbers[0], numbers[-1] + 1)):
        first, stop = numbers.searchsorted((member.numbers.start, member.numbers.stop))
        staying = numbers[first:stop]
        if len(staying) == len(member.numbers) and not is_replaced[first:stop].any():
            data.append(without_padding(member.data) if reader.compressed else member.data)
            counts.append(len(staying))
        elif len(staying):
            found = reader.unpack(member)
            old = [found[number - member.numbers.start] for number in staying.tolist()]
            records = list(map(new.get, staying.tolist(), old))
            packed = pack_members([Lookup(bytes_column(records))], packing)
            data += packed.data
            counts += np.diff(packed.rows["records"].astype(np.int64), prepend=0).tolist()
    return Members.of(data, counts)


def write_members(
    chunks: Iterable[tuple[bytes, Index]], folder: str, names: ShardNames
) -> ShardInfo:
    """Write a shard of some members, with all of its files but its index."""
    path, offsets, is_plain = f"{folder}/{names.shard}", [], not names.shard.endswith(".gz")
    with storage_for(path).create(path) as file:
        shard = ShardWriter(file, compressed=not is_plain)
        for data, rows in chunks:
            offsets.append(offset_lines(data, rows, shard.size) if is_plain else b"")
            shard.add(data, rows)
        members = shard.finish()
    return ShardInfo(
        name=names.shard,
        size=shard.size,
        checksum=checksum(shard.crc),
        records=shard.records,
        fingerprint=checksum(fingerprint(path, shard.size)),
        members=write_small_file(folder, names.members, members.tobytes()),
        offsets=write_small_file(folder, names.offsets, b"".join(offsets)) if is_plain else None,
    )


def _join(chunks: list[Chunk], folder: str, compression: Compression) -> ShardInfo:
    names = shard_names(*chunks[0].place[:3], compression)
    with ThreadPoolExecutor(1) as pool:
        # At the end of a job, most cores have nothing else to do.
        index = pool.submit(
            lambda: write_table(folder, names.index, load_each([it.index for it in chunks]))
        )
        info = write_members(concurrently(lambda it: it.load(), chunks, folder), folder, names)
    return replace(info, index=index.result())

"""The embeddings that `--embed` keeps beside each shard."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from recordmill.errors import UsageError
from recordmill.formats.ranges import Positions
from recordmill.schemas.manifest import FileInfo
from recordmill.store.index import read_table
from recordmill.store.layout import embeddings_name
from recordmill.store.split_reader import SplitReader
from recordmill.store.versions import Version
from recordmill.text import printable

if TYPE_CHECKING:
    import pyarrow as pa

Vectors = NDArray[np.floating]
"""A row for each example. One without an image has zeros."""


def read_embeddings(reader: SplitReader) -> Vectors:
    """Return the embeddings of a reader's examples."""
    parts = list(_by_shard(reader)) or [(np.zeros(0, int), np.zeros((0, 0), np.float32))]
    places, vectors = map(np.concatenate, zip(*parts, strict=True))
    return np.asarray(vectors[np.argsort(places)])


def similarities(reader: SplitReader, vector: Vectors) -> Vectors:
    """Return the cosine of each example's embedding with a vector."""
    found = np.zeros(len(reader), np.float32)
    for places, vectors in _by_shard(reader):
        found[places] = unit_vectors(vectors) @ unit_vectors(vector)
    return found


def unit_vectors(vectors: Vectors) -> Vectors:
    """Return each at a length of 1."""
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12))


def stored_vectors(version: Version, file: FileInfo) -> Vectors:
    """Return all of one file's embeddings."""
    column: pa.Array = read_table(version, file, ["embedding"])["embedding"]
    values = np.frombuffer(column.buffers()[1] or b"", "<f2").astype(np.float32)
    width = column.type.byte_width // 2
    return values[: len(column) * width].reshape(len(column), width)


def _by_shard(reader: SplitReader) -> Iterator[tuple[Positions, Vectors]]:
    version = reader.version
    if not (files := version.embeddings):
        raise UsageError(f"{printable(version.path)} has no embeddings. Build it with --embed.")
    for places, part in reader.by_shard():
        file = files[embeddings_name(part.shards[0].info.name)]
        yield places, stored_vectors(version, file)[part.numbers]

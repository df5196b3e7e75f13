"""The names of a dataset's files and folders."""

import re
from typing import NamedTuple

from recordmill.schemas.manifest import Compression

MANIFEST = "manifest.json"
SCHEMA = "schema.json"
RECIPE = "recipe.toml"
REJECTS = "rejects.jsonl"
ANNOTATIONS = "annotations.jsonl"
NEAR_DUPLICATES = "near_duplicates.jsonl"
SUSPECTS = "suspects.jsonl"
CORRECTIONS = "corrections.csv"
PROFILE = "profile.json"
LABEL_MAP = "label_map.pbtxt"
TFDV_SCHEMA = "schema.pbtxt"
TFDS_FEATURES = "features.json"
TFDS_INFO = "dataset_info.json"
SOURCES = "index/sources.jsonl"
IDENTITY = "index/identity.json"
FILE_SETS = "index/file_sets.jsonl"
NOTES = "index/notes"
LEFT_OUT = "index/left_out"
REMOVED = "index/removed"
EMBEDDINGS = "embeddings/"
MASKS = "index/masks.jsonl"
CLASSES = "index/classes.json"
CORRECTED = "index/corrected.jsonl"
ERASING = "erasing"
LATEST = "latest"
TAGS = "tags"
TAG_NAME = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}"
ERASED = "erased.json"
SCRATCH = ".recordmill"
STAMP = f"{SCRATCH}/stamp"
LAST_BUILD = f"{SCRATCH}/last_build.toml"
RECOVERED = f"{SCRATCH}/recovered"
CHUNKS = "chunks"
FINISHED = "finished"
DRAFT = "version"

DRAWN_SPLITS = ("val", "test", "train")
"""The splits that ratios make."""


class ShardNames(NamedTuple):
    """The names of a shard and of its files in the index."""

    shard: str
    members: str
    index: str  # type: ignore[assignment]
    offsets: str


def version_name(number: int) -> str:
    """Return the name of a version's folder."""
    return f"v{number:04d}"


def version_number(name: str) -> int | None:
    """Return the number that a folder's name claims, if it claims one."""
    match = re.fullmatch(r"v([0-9]{4}|[1-9][0-9]{4,})", name)
    return int(match[1]) if match else None


def is_version_name(name: str) -> bool:
    """Whether a name in a dataset's folder means one of its versions."""
    return name == LATEST or version_number(name) is not None


def shard_names(split: str, shard: int, shards: int, compression: Compression) -> ShardNames:
    """Return the names of one shard's files."""
    stem = f"{split}-{shard:05d}-of-{shards:05d}"
    suffix = ".tfrecord.gz" if compression == "gzip" else ".tfrecord"
    index = (f"index/{stem}.{end}" for end in ("members", "parquet", "idx"))
    return ShardNames(stem + suffix, *index)


def parse_shard_name(name: str) -> ShardNames | None:
    """Return the names of a shard's files, if `name` is a shard's."""
    match = re.fullmatch(r"(\w+)-([0-9]{5})-of-([0-9]{5})\.tfrecord(\.gz)?", name, re.ASCII)
    if match is None:
        return None
    return shard_names(match[1], int(match[2]), int(match[3]), "gzip" if match[4] else "none")


def embeddings_name(shard: str) -> str:
    """Return the name of the file that has a shard's embeddings."""
    return f"{EMBEDDINGS}{shard.partition('.')[0]}.parquet"


def split_order(name: str) -> tuple[int, str]:
    """Return what a split sorts by: train, val, test, then any others."""
    return {"train": 0, "val": 1, "test": 2}.get(name, 3), name


class Place(NamedTuple):
    """Where a run of records goes. `position` orders it within its split."""

    split: str
    shard: int
    shards: int
    position: int

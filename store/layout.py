"""The names of a dataset's files and folders."""

import re

from recordmill.schemas.manifest import Compression

MANIFEST = "manifest.json"
SCHEMA = "schema.json"
RECIPE = "recipe.toml"
REJECTS = "rejects.jsonl"
SOURCES = "index/sources.jsonl"
IDENTITY = "index/identity.json"
SHARES = "index/shares.json"
FLIPS = "index/flips"
SAMPLE = "index/sample"
LATEST = "latest"
SCRATCH = ".recordmill"
STAMP = f"{SCRATCH}/stamp"
CHUNKS = "chunks"
DRAFT = "version"


def version_name(number: int) -> str:
    """Return the name of a version's folder."""
    return f"v{number:04d}"


def version_number(name: str) -> int | None:
    """Return the number that a folder's name claims, if it claims one."""
    match = re.fullmatch(r"v([0-9]{4}|[1-9][0-9]{4,})", name)
    return int(match[1]) if match else None


def shard_names(split: str, shard: int, shards: int, compression: Compression) -> list[str]:
    """Return the names of a shard, its member index and its list of sources."""
    stem = f"{split}-{shard:05d}-of-{shards:05d}"
    suffix = ".tfrecord.gz" if compression == "gzip" else ".tfrecord"
    return [stem + suffix, f"index/{stem}.members", f"index/{stem}.sources.jsonl"]


def split_order(name: str) -> tuple[int, str]:
    """Return what a split sorts by: train, val, test, then any others."""
    return {"train": 0, "val": 1, "test": 2}.get(name, 3), name

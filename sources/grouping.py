"""How a source hands items to its next step, which gets all those of one key together."""

import zlib
from typing import Any

KV = tuple[str, Any]
"""A key and an item."""


def bucket_of(text: str, buckets: int = 256) -> str:
    """Return one of some keys for a text, the same in every process."""
    return str(zlib.crc32(text.encode()) % buckets)

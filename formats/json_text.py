"""Python's values as JSON text."""

import json
from typing import Any

import msgspec


def _plain(value: Any) -> Any:
    try:
        return value.tolist() if hasattr(value, "tolist") else msgspec.to_builtins(value)
    except TypeError:
        raise ValueError(f"{type(value).__name__}, which JSON cannot hold") from None


to_json = json.JSONEncoder(ensure_ascii=False, default=_plain).encode
"""It keeps the order of keys, and NaN. A time becomes ISO 8601, and bytes become base64."""

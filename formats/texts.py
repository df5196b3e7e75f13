"""Arrow columns of text, changed by a Python function."""

from collections.abc import Callable
from typing import Any

import pyarrow as pa


def map_texts(texts: pa.Array, change: Callable[[str], Any], type_: pa.DataType) -> pa.Array:
    """Return what a function makes of each text. It is called once for those that repeat."""
    encoded = texts.dictionary_encode()
    return pa.array(map(change, encoded.dictionary.to_pylist()), type_).take(encoded.indices)
